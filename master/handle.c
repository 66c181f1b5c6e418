#include "master/handle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

tr_handle_text_t tr_handle_format(uint64_t id) {
  tr_handle_text_t handle;
  snprintf(handle.text, sizeof handle.text, "%016" PRIx64, id);
  return handle;
}

bool tr_handle_parse(const char *text, uint64_t *out_id) {
  char *end;
  *out_id = strtoull(text, &end, 16);
  return *text && !*end;
}
