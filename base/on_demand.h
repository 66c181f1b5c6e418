// Loads the shared libraries that only some programs need. The Python wheel carries its own copies of them, whose files
// and symbols have private names (python/wheel_hook.py). So those names are tried first. `name` is a string literal.
#pragma once

#include <dlfcn.h>

#define TR_OPEN_ON_DEMAND(name, flags)                            \
  ({                                                              \
    void *carried_ = dlopen("tryst-" name, (flags) | RTLD_LOCAL); \
    carried_ ? carried_ : dlopen(name, (flags) | RTLD_LOCAL);     \
  })

static inline void *tr_find_either_symbol(void *library, const char *first, const char *second) {
  void *symbol = dlsym(library, first);
  return symbol ? symbol : dlsym(library, second);
}

#define TR_FIND_ON_DEMAND(library, name) tr_find_either_symbol(library, "tryst_" name, name)
