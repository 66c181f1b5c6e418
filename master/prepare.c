#include "base/alloc.h"
#include "graph/passes/lower.h"
#include "graph/validate.h"
#include "master/draft.h"
#include "tensor/wire.h"

enum { PARTITION_GRAPHS_FIELD = 3 };  // Of RunMetadata.

static tr_status_t extract_and_lower(void *context) {
  tr_prepared_graph_t *program = context;
  tr_draft_t *draft = program->draft;
  const tr_session_t *session = program->session;
  TR_TRY(tr_graph_extract(&session->graph, &session->names, &program->spec.signature, &draft->graph,
                          program->feed_dtypes));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(&draft->graph, &has_new_nodes));
  TR_TRY(tr_graph_check_runnable(&draft->graph));
  return has_new_nodes ? tr_graph_place_lowered(&draft->graph, &session->placement) : TR_OK;
}

static tr_status_t keep_reach(void *context) {
  tr_prepared_graph_t *program = context;
  tr_draft_t *draft = program->draft;
  tr_reach_init(&program->reach, &program->arena, &draft->graph, program->spec.signature.fetches.count);
  return TR_OK;
}

static tr_status_t partition(void *context) {
  tr_prepared_graph_t *program = context;
  tr_draft_t *draft = program->draft;
  return tr_graph_partition(&draft->graph, program->session->placement.cluster, program->spec.signature.feeds.count,
                            &draft->partitions);
}

static tr_status_t keep_shares(void *context) {
  tr_prepared_graph_t *program = context;
  tr_draft_t *draft = program->draft;
  for (int32_t i = 0; i < draft->partitions.count; i++) {
    const tr_partition_t *partition = &draft->partitions.items[i];
    tr_share_t share = {.task = partition->task};
    for (int32_t j = 0; j < partition->feeds.count; j++)
      TR_PUSH(&program->arena, &share.feeds, partition->feeds.items[j]);
    TR_PUSH(&program->arena, &program->shares, share);
    if (!program->spec.keeps_graphs) continue;
    tr_wire_write_header(&program->partition_graphs, PARTITION_GRAPHS_FIELD,
                         protobuf_c_message_get_packed_size(&partition->def->base));
    tr_message_pack(partition->def, &program->partition_graphs);
  }
  return tr_buf_status(&program->partition_graphs);
}

static tr_status_t build(tr_prepared_graph_t *program) {
  tr_draft_t *draft = program->draft;
  if (program->spec.partitions) {
    draft->partitions = *program->spec.partitions;
    return tr_arena_guard(&program->arena, keep_shares, program);
  }
  tr_lock(&program->session->graph_mutex);
  tr_status_t status = tr_arena_guard(&draft->arena, extract_and_lower, program);
  tr_unlock(&program->session->graph_mutex);
  TR_TRY(status);
  if (program->spec.is_partial) TR_TRY(tr_arena_guard(&program->arena, keep_reach, program));
  TR_TRY(tr_arena_guard(&draft->arena, partition, program));
  return tr_arena_guard(&program->arena, keep_shares, program);
}

void tr_prepared_graph_prepare(tr_prepared_graph_t *program) {
  const tr_session_t *session = program->session;
  tr_draft_t *draft = program->draft = TR_NEW(tr_draft_t);
  if (!draft) {
    tr_prepared_graph_settle(program, tr_out_of_memory());
    return;
  }
  draft->graph =
      (tr_graph_t){.arena = &draft->arena, .ops = session->master->options.ops, .library = &session->library};
  tr_prepared_graph_register(program, build(program));
}
