// Parses the text form of attr values, such as "[1, 2, 2, 1]" or "float". docs/library.md lists the forms.
#pragma once

#include "graph/op.h"

// Fills in `value`, whose kind the caller has set from `def`. A tensor gets the dtype `tensor_dtype`. `arena` must be
// guarded, and the value borrows nothing from `text`.
tr_status_t tr_attr_parse(tr_arena_t *arena, const tr_attr_def_t *def, const char *text, tr_dtype_t tensor_dtype,
                          tr_attr_t *value);
