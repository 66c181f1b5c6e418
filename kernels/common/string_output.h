// The string inputs, outputs and attrs of kernels.
#pragma once

#include "executor/kernel.h"
#include "tensor/strings.h"

// Makes an output that is a scalar string.
tr_status_t tr_call_output_string(tr_call_t *call, int index, const tr_buf_t *buf);

// Reads an input that must be a scalar string.
tr_status_t tr_call_string_input(const tr_call_t *call, int index, const char *name, tr_str_t *out_text);

// A copy of a string attr, followed by a zero, for a kernel's state. Free it with tr_kept_string_free.
tr_status_t tr_attr_keep_string(const tr_node_t *node, const char *name, tr_str_t *out_text);
void tr_kept_string_free(tr_str_t text);

// The `work` of a kernel whose time goes with the bytes of the strings in its inputs.
double tr_string_work(const tr_call_t *call);
