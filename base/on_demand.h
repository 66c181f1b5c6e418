// Loads the shared libraries that only some programs need.
#pragma once

#include <dlfcn.h>

// Opens the library whose soname is the literal `name`. The Python wheel carries its own copies under names that start
// with "tryst-", so that they are never confused with those that other packages bring into the process.
// python/wheel_hook.py lists them.
#define TR_OPEN_ON_DEMAND(name, flags)                            \
  ({                                                              \
    void *carried_ = dlopen("tryst-" name, (flags) | RTLD_LOCAL); \
    carried_ ? carried_ : dlopen(name, (flags) | RTLD_LOCAL);     \
  })
