// Small macros, and short names for compiler attributes.
#pragma once

#include <stddef.h>

#define TR_CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define TR_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TR_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TR_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TR_ALWAYS_INLINE static inline __attribute__((always_inline))
#define TR_UNUSED __attribute__((unused))
#define TR_PRINTF(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

// Marks a local variable. When the variable leaves scope, `cleanup_function` is called with its address.
#define TR_CLEANUP(cleanup_function) __attribute__((cleanup(cleanup_function)))
