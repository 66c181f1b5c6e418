#pragma once

#include "graph/op.h"

// Adds every op that a server knows.
tr_status_t tr_ops_add_all(tr_ops_t *ops);
