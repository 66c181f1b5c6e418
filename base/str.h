// A borrowed run of bytes, with its size. It may contain zero bytes, and need not end in one.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  const char *data;
  size_t size;
} tr_str_t;

// Expands to the two arguments that printf's "%.*s" takes.
#define TR_STR_ARGS(text) (int)(text).size, (text).data

static inline tr_str_t tr_str(const char *text) { return (tr_str_t){text, strlen(text)}; }

static inline bool tr_str_equal(tr_str_t a, tr_str_t b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool tr_str_is(tr_str_t a, const char *b) { return tr_str_equal(a, tr_str(b)); }

// If `*text` starts with `prefix`, removes the prefix and returns true.
bool tr_str_consume(tr_str_t *text, const char *prefix);

// Returns the part of `*text` before the first `separator`, and leaves the part after it in `*text`. If there is no
// separator, returns all of the text and leaves nothing.
tr_str_t tr_str_split(tr_str_t *text, char separator);

// Parses a number from 0 to INT32_MAX. Returns false unless `text` consists of decimal digits alone.
bool tr_str_to_index(tr_str_t text, int32_t *out_value);

uint64_t tr_str_hash(tr_str_t text);
