#include "master/sent_constants.h"

#include <xxhash.h>

#include "device/graph_constants.h"

typedef struct {
  tr_known_constants_t *known;
  Tryst__V1__RegisterPartition *message;
  tr_arena_t *arena;
  tr_constant_keys_t *sent;
} omission_t;

#define COPY_OF(arena, pointer) ((__typeof__(pointer))tr_arena_copy(arena, pointer, sizeof *(pointer)))

// The node's attrs belong to the session's graph, so all on the way to the content are copied.
static void leave_content_out(tr_arena_t *arena, Tensorflow__NodeDef *node, int position) {
  node->attr = tr_arena_copy(arena, node->attr, node->n_attr * sizeof(Tensorflow__NodeDef__AttrEntry *));
  Tensorflow__NodeDef__AttrEntry *entry = node->attr[position] = COPY_OF(arena, node->attr[position]);
  entry->value = COPY_OF(arena, entry->value);
  entry->value->tensor = COPY_OF(arena, entry->value->tensor);
  entry->value->tensor->tensor_content = (ProtobufCBinaryData){0};
}

static bool is_known(tr_known_constants_t *known, tr_constant_key_t key) {
  tr_lock(&known->mutex);
  bool has_key = tr_index_get(&known->keys, TR_KEY_OF(key)) >= 0;
  tr_unlock(&known->mutex);
  return has_key;
}

static tr_status_t omit(void *context) {
  const omission_t *job = context;
  const Tensorflow__GraphDef *graph = job->message->graph;
  TR_VECTOR(Tryst__V1__SharedConstant *) listed = {0};
  for (size_t i = 0; i < graph->n_node; i++) {
    int position = tr_def_find_value(graph->node[i]);
    if (position < 0) continue;
    ProtobufCBinaryData content = graph->node[i]->attr[position]->value->tensor->tensor_content;
    if (content.len < TR_MIN_SHARED_CONSTANT_BYTES) continue;
    XXH128_hash_t hash = XXH3_128bits(content.data, content.len);
    tr_constant_key_t key = {job->message->task, {hash.low64, hash.high64}};
    Tryst__V1__SharedConstant *shared = tr_message_new(&tryst__v1__shared_constant__descriptor, job->arena);
    shared->node = (uint32_t)i;
    shared->digest = (ProtobufCBinaryData){sizeof key.digest, tr_arena_copy(job->arena, key.digest, sizeof key.digest)};
    TR_PUSH(job->arena, &listed, shared);
    if (is_known(job->known, key)) {
      leave_content_out(job->arena, graph->node[i], position);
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
