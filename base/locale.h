// Keeps the locale of a program that embeds Tryst from changing how numbers are read and written.
#pragma once

#include <locale.h>

#include "base/macros.h"

// Switches this thread to the "C" locale until the end of the scope, so that numbers have a decimal point. glibc's "C"
// locale is static, so the switch cannot fail and leaves nothing to free.
#define TR_USE_PLAIN_LOCALE               \
  TR_UNUSED TR_CLEANUP(tr_restore_locale) \
  locale_t former_locale_ = uselocale(newlocale(LC_ALL_MASK, "C", NULL))
static inline void tr_restore_locale(locale_t *locale) { uselocale(*locale); }
