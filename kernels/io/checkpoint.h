#pragma once

#include "executor/kernel.h"

// Checks the first inputs of a SaveV2 or a RestoreV2: its prefix, and the names and slices of `tensor_count` tensors.
tr_status_t tr_check_listing(const tr_call_t *call, int tensor_count);
