#include "device/graph_constants.h"

typedef struct {
  size_t node;
  tr_constant_t *constant;
} item_t;

static size_t count_of(const tr_detached_t *detached) { return detached->items.size / sizeof(item_t); }

static const item_t *item_at(const tr_detached_t *detached, size_t index) {
  return (const item_t *)detached->items.data + index;
}

void tr_detached_deinit(tr_detached_t *detached) {
  for (size_t i = 0; i < count_of(detached); i++) tr_release(&item_at(detached, i)->constant->object);
  tr_buf_deinit(&detached->items);
}

bool tr_detached_equal(const tr_detached_t *a, const tr_detached_t *b, size_t node_count) {
  for (size_t i = 0;; i++) {
    const item_t *left = i < count_of(a) && item_at(a, i)->node < node_count ? item_at(a, i) : NULL;
    const item_t *right = i < count_of(b) && item_at(b, i)->node < node_count ? item_at(b, i) : NULL;
    if (!left || !right) return left == right;
    if (left->node != right->node ||
        !tr_str_equal(tr_constant_bytes(left->constant), tr_constant_bytes(right->constant)))
      return false;
  }
}

int tr_def_find_value(const Tensorflow__NodeDef *node) {
  if (strcmp(node->op, "Const") != 0) return -1;
  for (int i = (int)node->n_attr - 1; i >= 0; i--) {
    const Tensorflow__AttrValue *value = node->attr[i]->value;
    if (strcmp(node->attr[i]->key, "value") == 0 && value)
      return value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TENSOR && value->tensor ? i : -1;
  }
  return -1;
}

typedef tr_status_t visit_fn(void *context, size_t number, ProtobufCBinaryData *content);

static tr_status_t visit_nodes(Tensorflow__NodeDef **nodes, size_t count, size_t *number, visit_fn *visit,
                               void *context) {
  for (size_t i = 0; i < count; i++, ++*number) {
    int position = tr_def_find_value(nodes[i]);
    if (position >= 0) TR_TRY(visit(context, *number, &nodes[i]->attr[position]->value->tensor->tensor_content));
  }
  return TR_OK;
}

static tr_status_t visit_constants(Tensorflow__GraphDef *def, visit_fn *visit, void *context) {
  size_t number = 0;
  TR_TRY(visit_nodes(def->node, def->n_node, &number, visit, context));
  for (size_t i = 0; def->library && i < def->library->n_function; i++) {
    const Tensorflow__FunctionDef *function = def->library->function[i];
    TR_TRY(visit_nodes(function->node_def, function->n_node_def, &number, visit, context));
  }
  return TR_OK;
}

typedef struct {
  tr_constants_t *pool;
  tr_detached_t *detached;
} detaching_t;

static tr_status_t detach(void *context, size_t number, ProtobufCBinaryData *content) {
  const detaching_t *job = context;
  if (content->len < TR_MIN_SHARED_CONSTANT_BYTES) return TR_OK;
  item_t item = {.node = number};
  TR_TRY(tr_constant_of_bytes(job->pool, tr_str_of_bytes(*content), &item.constant));
  tr_buf_append(&job->detached->items, &item, sizeof item);
  if (job->detached->items.failed) tr_release(&item.constant->object);
  *content = (ProtobufCBinaryData){0};
  return tr_buf_status(&job->detached->items);
}

tr_status_t tr_constants_detach(tr_constants_t *pool, Tensorflow__GraphDef *def, tr_detached_t *out_detached) {
  return visit_constants(def, detach, &(detaching_t){pool, out_detached});
}

typedef struct {
  const tr_detached_t *detached;
  tr_arena_t *arena;
  size_t next;
} attaching_t;

static tr_status_t attach(void *context, size_t number, ProtobufCBinaryData *content) {
  attaching_t *job = context;
  if (job->next == count_of(job->detached) || item_at(job->detached, job->next)->node != number) return TR_OK;
  *content = tr_bytes_of_str(tr_constant_bytes(item_at(job->detached, job->next++)->constant));
  if (job->arena) content->data = tr_arena_copy(job->arena, content->data, content->len);
  return content->data ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_constants_attach(const tr_detached_t *detached, Tensorflow__GraphDef *def, tr_arena_t *arena) {
  return count_of(detached) ? visit_constants(def, attach, &(attaching_t){detached, arena, 0}) : TR_OK;
}
