#include "worker/sent_constants.h"

#include "base/alloc.h"
#include "device/graph_constants.h"

typedef struct {
  tr_entry_t entry;  // Its hash is the constant's number.
  tr_constant_t *constant;
} sent_t;

void tr_sent_constants_deinit(tr_sent_constants_t *sent) {
  for (tr_entry_t *entry = tr_table_next(&sent->by_number, NULL), *next; entry; entry = next) {
    next = tr_table_next(&sent->by_number, entry);
    tr_release(&((sent_t *)entry)->constant->object);
    tr_free(entry);
  }
  tr_table_deinit(&sent->by_number);
}

static const tr_constant_t *find(tr_sent_constants_t *sent, uint32_t number) {
  tr_lock(&sent->mutex);
  const sent_t *found = (sent_t *)tr_table_find(&sent->by_number, number);
  tr_unlock(&sent->mutex);
  return found ? found->constant : NULL;
}

// Two requests that race may both add a constant. Their entries then share it.
static tr_status_t add(tr_sent_constants_t *sent, tr_constants_t *pool, uint32_t number, tr_str_t content) {
  sent_t *added = TR_NEW(sent_t);
  tr_status_t status = added ? tr_constant_of_bytes(pool, content, &added->constant) : tr_out_of_memory();
  if (status) {
    tr_free(added);
    return status;
  }
  tr_lock(&sent->mutex);
  tr_table_insert(&sent->by_number, &added->entry, number);
  tr_unlock(&sent->mutex);
  return TR_OK;
}

tr_status_t tr_sent_constants_resolve(tr_sent_constants_t *sent, tr_constants_t *pool,
                                      const Tryst__V1__RegisterPartition *message) {
  const Tensorflow__GraphDef *graph = message->graph;
  for (size_t i = 0; i < message->n_constants; i++) {
    const Tryst__V1__SharedConstant *shared = message->constants[i];
    int position = graph && shared->node < graph->n_node ? tr_def_find_value(graph->node[shared->node]) : -1;
    TR_REQUIRE(position >= 0, "node %u of the partition is no constant", shared->node);
    const Tensorflow__NodeDef *node = graph->node[shared->node];
    ProtobufCBinaryData *content = &node->attr[position]->value->tensor->tensor_content;
    if (content->len >= TR_MIN_SHARED_CONSTANT_BYTES && !find(sent, shared->number))
      TR_TRY(add(sent, pool, shared->number, tr_str_of_bytes(*content)));
    const tr_constant_t *constant = find(sent, shared->number);
    TR_REQUIRE(constant, "the value of the constant '%s' has not been sent", node->name);
    *content = tr_bytes_of_str(tr_constant_bytes(constant));
  }
  return TR_OK;
}
