#include "base/str.h"

#include <xxhash.h>

bool tr_str_consume(tr_str_t *text, const char *prefix) {
  size_t size = strlen(prefix);
  if (text->size < size || memcmp(text->data, prefix, size) != 0) return false;
  *text = (tr_str_t){text->data + size, text->size - size};
  return true;
}

tr_str_t tr_str_split(tr_str_t *text, char separator) {
  const char *found = text->size ? memchr(text->data, separator, text->size) : NULL;
  tr_str_t head = {text->data, found ? (size_t)(found - text->data) : text->size};
  size_t taken = head.size + (found != NULL);
  *text = (tr_str_t){text->data + taken, text->size - taken};
  return head;
}

bool tr_str_to_index(tr_str_t text, int32_t *out_value) {
  int64_t value = 0;
  for (size_t i = 0; i < text.size; i++) {
    if (text.data[i] < '0' || text.data[i] > '9') return false;
    value = value * 10 + (text.data[i] - '0');
    if (value > INT32_MAX) return false;
  }
  *out_value = (int32_t)value;
  return text.size > 0;
}

uint64_t tr_str_hash(tr_str_t text) { return XXH3_64bits(text.data, text.size); }
