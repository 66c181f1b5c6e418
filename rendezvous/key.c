#include "rendezvous/key.h"

#include <ctype.h>
#include <stdlib.h>

tr_named_edge_t tr_named_edge_of(const tr_node_t *node) {
  return (tr_named_edge_t){tr_attr_string(node, "send_device"), (uint64_t)tr_attr_int(node, "send_device_incarnation"),
                           tr_attr_string(node, "recv_device"), tr_attr_string(node, "tensor_name")};
}

void tr_edge_name_write(const tr_named_edge_t *edge, tr_buf_t *text) {
  tr_buf_printf(text, TR_EDGE_NAME_FORMAT, TR_EDGE_NAME_ARGS(*edge));
}

void tr_key_write(tr_str_t edge_name, tr_key_t key, tr_buf_t *text) {
  tr_buf_printf(text, "%.*s;%" PRIu64 ":%" PRIu64, TR_STR_ARGS(edge_name), key.frame, key.iteration);
}

uint64_t tr_edge_number(tr_str_t edge_name) { return tr_str_hash(edge_name) >> 2 | UINT64_C(1) << 62; }

// Reads what follows `*separator`, and moves that on to the `terminator`.
static bool read_number(const char **separator, int base, char terminator, uint64_t *out_number) {
  if (!*separator || !isxdigit((unsigned char)(*separator)[1])) return false;
  const char *digits = *separator + 1;
  *out_number = strtoull(digits, (char **)separator, base);
  return *separator != digits && **separator == terminator;
}

tr_status_t tr_key_parse(const char *text, tr_key_t *out_key, uint64_t *out_incarnation) {
  const char *first = strchr(text, ';');
  const char *last = strrchr(text, ';');
  const char *place = last;
  TR_REQUIRE(read_number(&first, 16, ';', out_incarnation) && first < last &&
                 read_number(&place, 10, ':', &out_key->frame) && read_number(&place, 10, '\0', &out_key->iteration),
             "'%.1000s' is not a rendezvous key", text);
  out_key->edge = tr_edge_number((tr_str_t){text, (size_t)(last - text)});
  return TR_OK;
}
