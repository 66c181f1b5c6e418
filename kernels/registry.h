#pragma once

#include "graph/op.h"

// Adds every kernel that Tryst comes with, and the composite ops that are made of those.
tr_status_t tr_ops_add_standard_kernels(tr_ops_t *ops);
