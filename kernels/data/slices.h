// Cuts an element into the rows of its components.
#pragma once

#include "kernels/data/iterator.h"

// Fails unless all components have the same first dimension.
tr_status_t tr_element_count_slices(const tr_element_t *batch, int64_t *out_count);

tr_next_t tr_element_slice(const tr_element_t *batch, int64_t index);
