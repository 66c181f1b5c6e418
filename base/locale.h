#pragma once

#include <locale.h>

#include "base/macros.h"

// Until the end of the scope, this thread reads and writes numbers with a point, whatever locale the program has set.
// glibc's "C" locale is static, so there is nothing to fail or to free.
#define TR_USE_PLAIN_LOCALE               \
  TR_UNUSED TR_CLEANUP(tr_restore_locale) \
  locale_t former_locale_ = uselocale(newlocale(LC_ALL_MASK, "C", NULL))
static inline void tr_restore_locale(locale_t *locale) { uselocale(*locale); }
