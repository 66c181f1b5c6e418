// Adapts a program's partitions to its stock tasks, and works out the keys of their feeds and fetches.
#include "master/stock.h"
#include "rendezvous/key.h"

typedef struct {
  tr_prepared_graph_t *program;
  int32_t *positions;  // By task: among the partitions, which are in the order of the shares.
} adaptation_t;

static tr_status_t rewrite(void *context) {
  adaptation_t *job = context;
  const tr_session_t *session = job->program->session;
  tr_draft_t *draft = job->program->draft;
  TR_TRY(tr_partitions_adapt_to_stock(&draft->graph, session->roster.cluster, draft->identities, job->program->id,
                                      &draft->partitions));
  job->positions = TR_ARENA_NEW(&draft->arena, int32_t, tr_cluster_view_count(&session->roster));
  for (int32_t i = 0; i < draft->partitions.count; i++) {
    job->positions[draft->partitions.items[i].task] = i;
    draft->partitions.items[i].def->versions = session->versions;
  }
  return TR_OK;
}

static tr_status_t keep_keys(void *context) {
  const adaptation_t *job = context;
  tr_prepared_graph_t *program = job->program;
  const tr_draft_t *draft = program->draft;
  tr_arena_t *arena = &program->arena;
  for (tr_share_t *share = program->shares.items; share < program->shares.items + program->shares.count; share++) {
    if (!draft->identities[share->task].is_stock) continue;
    share->stock = TR_ARENA_NEW(arena, tr_stock_share_t, 1);
    share->stock->feed_keys = TR_ARENA_NEW(arena, const char *, program->spec.signature.feeds.count);
  }
  for (int32_t id = 0; id < draft->graph.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&draft->graph, id);
    tr_stock_share_t *share = program->shares.items[job->positions[node->task]].stock;
    if (!share || !tr_node_is_partitioners(node) || !tr_attr_bool(node, "client_terminated")) continue;
    tr_named_edge_t edge = tr_named_edge_of(node);
    char *key = tr_arena_printf(arena, TR_EDGE_NAME_FORMAT ";0:0", TR_EDGE_NAME_ARGS(edge));
    int64_t number = tr_attr_int(node, "_edge");
    if (tr_node_role(node) == TR_ROLE_SEND) {
      TR_PUSH(arena, &share->fetch_keys, key);
    } else if (number >= 0 && number < program->spec.signature.feeds.count) {
      share->feed_keys[number] = key;
    }
  }
  return TR_OK;
}

tr_status_t tr_stock_adapt(tr_prepared_graph_t *program) {
  tr_draft_t *draft = program->draft;
  adaptation_t job = {program, NULL};
  TR_TRY(tr_arena_guard(&draft->arena, rewrite, &job));
  return tr_arena_guard(&program->arena, keep_keys, &job);
}
