// Clients know sessions and partial runs by handles. A handle is an id in hexadecimal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  char text[sizeof(uint64_t) * 2 + 1];
} tr_handle_text_t;

tr_handle_text_t tr_handle_format(uint64_t id);

// Returns false if `text` is no hexadecimal number.
bool tr_handle_parse(const char *text, uint64_t *out_id);
