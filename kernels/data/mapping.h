#pragma once

#include "kernels/data/dataset.h"

// Has one element: the state after the function has been applied to all of its input.
extern const tr_dataset_kind_t tr_reduction;
