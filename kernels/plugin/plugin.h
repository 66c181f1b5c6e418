#pragma once

#include "graph/op.h"

// Loads a shared library that was written against include/tryst/plugin.h, and adds its kernels. It is never unloaded.
tr_status_t tr_ops_add_plugin(tr_ops_t *ops, const char *path);
