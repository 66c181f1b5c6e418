#include "executor/awaited.h"

#include "executor/layout.h"

void tr_awaited_describe(const tr_awaited_t *awaited, tr_buf_t *text) {
  enum { MAX_NAMED = 4 };
  int count = 0;
  for (int place = 0; place < TR_AWAITED_PLACES; place++) {
    const tr_node_details_t *node = atomic_load_explicit(&awaited->places[place], memory_order_relaxed);
    if (node && count++ < MAX_NAMED)
      tr_buf_printf(text, "%s'%.200s' (%s)", count > 1 ? ", " : "", node->name, node->op_name);
  }
  if (count > MAX_NAMED) tr_buf_printf(text, " and more");
}
