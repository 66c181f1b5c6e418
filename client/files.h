// The files that users bring and get. Errors name the file.
#pragma once

#include "base/arena.h"
#include "proto/graph.pb-c.h"
#include "tensor/tensor.h"

// Reads a GraphDef in the binary or the text format. It lives in `arena`.
tr_status_t tr_load_graph(const char *path, tr_arena_t *arena, Tensorflow__GraphDef **out_graph);

tr_status_t tr_load_npy(const char *path, tr_tensor_t *out_tensor);
tr_status_t tr_save_npy(const char *path, const tr_tensor_t *tensor);

// Foresees the usual reasons why saving would fail, and changes nothing.
tr_status_t tr_check_writable(const char *path);
