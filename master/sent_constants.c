#include "master/sent_constants.h"

#include "device/graph_constants.h"

// Returns NULL unless the node is a large constant.
static const uint8_t *content_of(const Tensorflow__NodeDef *node) {
  int position = tr_def_find_value(node);
  const ProtobufCBinaryData *content = position < 0 ? NULL : &node->attr[position]->value->tensor->tensor_content;
  return content && content->len >= TR_MIN_SHARED_CONSTANT_BYTES ? content->data : NULL;
}

typedef struct {
  tr_known_constants_t *known;
  const Tensorflow__GraphDef *def;
} indexing_t;

static void index_nodes(tr_known_constants_t *known, Tensorflow__NodeDef *const *nodes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    uintptr_t address = (uintptr_t)content_of(nodes[i]);
    if (address) tr_index_add_copy(&known->numbers, &known->arena, TR_KEY_OF(address), (int32_t)known->numbers.count);
  }
}

static tr_status_t index_locked(void *context) {
  const indexing_t *job = context;
  const Tensorflow__FunctionDefLibrary *library = job->def->library;
  index_nodes(job->known, job->def->node, job->def->n_node);
  for (size_t i = 0; library && i < library->n_function; i++)
    index_nodes(job->known, library->function[i]->node_def, library->function[i]->n_node_def);
  return TR_OK;
}

tr_status_t tr_known_constants_index(tr_known_constants_t *known, const Tensorflow__GraphDef *def) {
  tr_lock(&known->mutex);
  tr_status_t status = def ? tr_arena_guard(&known->arena, index_locked, &(indexing_t){known, def}) : TR_OK;
  tr_unlock(&known->mutex);
  return status;
}

typedef struct {
  tr_known_constants_t *known;
  Tryst__V1__RegisterPartition *message;
  tr_arena_t *arena;
  tr_constant_keys_t *sent;
} omission_t;

#define COPY_OF(arena, pointer) ((__typeof__(pointer))tr_arena_copy(arena, pointer, sizeof *(pointer)))

// The node's attrs belong to the session's graph, so all on the way to the content are copied.
static void leave_content_out(tr_arena_t *arena, Tensorflow__NodeDef *node) {
  int position = tr_def_find_value(node);
  node->attr = tr_arena_copy(arena, node->attr, node->n_attr * sizeof(Tensorflow__NodeDef__AttrEntry *));
  Tensorflow__NodeDef__AttrEntry *entry = node->attr[position] = COPY_OF(arena, node->attr[position]);
  entry->value = COPY_OF(arena, entry->value);
  entry->value->tensor = COPY_OF(arena, entry->value->tensor);
  entry->value->tensor->tensor_content = (ProtobufCBinaryData){0};
}

// Sets the key's number, which is negative if the content has none. Returns whether the key's task has the content.
static bool look_up(tr_known_constants_t *known, uintptr_t address, tr_constant_key_t *key) {
  tr_lock(&known->mutex);
  key->number = tr_index_get(&known->numbers, TR_KEY_OF(address));
  bool has_key = tr_index_get(&known->keys, TR_KEY_OF(*key)) >= 0;
  tr_unlock(&known->mutex);
  return has_key;
}

static tr_status_t omit(void *context) {
  const omission_t *job = context;
  const Tensorflow__GraphDef *graph = job->message->graph;
  TR_VECTOR(Tryst__V1__SharedConstant *) listed = {0};
  for (size_t i = 0; i < graph->n_node; i++) {
    uintptr_t address = (uintptr_t)content_of(graph->node[i]);
    tr_constant_key_t key = {job->message->task, -1};
    bool is_known = address && look_up(job->known, address, &key);
    if (key.number < 0) continue;
    Tryst__V1__SharedConstant *shared = tr_message_new(&tryst__v1__shared_constant__descriptor, job->arena);
    shared->node = (uint32_t)i;
    shared->number = (uint32_t)key.number;
    TR_PUSH(job->arena, &listed, shared);
    if (is_known) {
      leave_content_out(job->arena, graph->node[i]);
    } else {
      TR_PUSH(job->arena, job->sent, key);
    }
  }
  job->message->constants = listed.items;
  job->message->n_constants = (size_t)listed.count;
  return TR_OK;
}

tr_status_t tr_known_constants_omit(tr_known_constants_t *known, Tryst__V1__RegisterPartition *message,
                                    tr_arena_t *arena, tr_constant_keys_t *sent) {
  return tr_arena_guard(arena, omit, &(omission_t){known, message, arena, sent});
}

typedef struct {
  tr_known_constants_t *known;
  const tr_constant_keys_t *sent;
} addition_t;

static tr_status_t add_locked(void *context) {
  const addition_t *job = context;
  for (int32_t i = 0; i < job->sent->count; i++)
    tr_index_add_copy(&job->known->keys, &job->known->arena, TR_KEY_OF(job->sent->items[i]), 0);
  return TR_OK;
}

tr_status_t tr_known_constants_add(tr_known_constants_t *known, const tr_constant_keys_t *sent) {
  tr_lock(&known->mutex);
  tr_status_t status = tr_arena_guard(&known->arena, add_locked, &(addition_t){known, sent});
  tr_unlock(&known->mutex);
  return status;
}
