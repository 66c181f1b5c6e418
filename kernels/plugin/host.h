// Presents a plugin's kernel to the executor, and the executor to the plugin.
#pragma once

#include "executor/kernel.h"
#include "include/tryst/plugin.h"

// It borrows `kernel`.
tr_kernel_def_t tr_plugin_kernel_def(const tryst_kernel_t *kernel);
