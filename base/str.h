// A borrowed run of bytes. It may contain zeros and need not end in one.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  const char *data;
  size_t size;
} tr_str_t;

// The two arguments of a "%.*s".
#define TR_STR_ARGS(text) (int)(text).size, (text).data

static inline tr_str_t tr_str(const char *text) { return (tr_str_t){text, strlen(text)}; }

static inline bool tr_str_equal(tr_str_t a, tr_str_t b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool tr_str_is(tr_str_t a, const char *b) { return tr_str_equal(a, tr_str(b)); }

// Drops `prefix` from the front of `*text`, if it is there.
bool tr_str_consume(tr_str_t *text, const char *prefix);

// Returns what comes before the first `separator`, or everything, and leaves what follows it in `*text`.
tr_str_t tr_str_split(tr_str_t *text, char separator);

// Accepts only decimal digits, for a value of at most INT32_MAX.
bool tr_str_to_index(tr_str_t text, int32_t *out_value);

uint64_t tr_str_hash(tr_str_t text);
