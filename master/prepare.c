#include "graph/lower.h"
#include "graph/partition.h"
#include "graph/validate.h"
#include "master/inquiry.h"
#include "master/program.h"
#include "tensor/wire.h"

enum { PARTITION_GRAPHS_FIELD = 3 };  // Of RunMetadata.

typedef struct {
  tr_program_t *program;
  tr_graph_t graph;
  tr_partitions_t partitions;
} preparation_t;

static tr_status_t extract_and_lower(void *context) {
  preparation_t *job = context;
  tr_program_t *program = job->program;
  const tr_session_t *session = program->session;
  TR_TRY(
      tr_graph_extract(&session->graph, &session->names, &program->spec.signature, &job->graph, program->feed_dtypes));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(&job->graph, &has_new_nodes));
  TR_TRY(tr_graph_check_runnable(&job->graph));
  return has_new_nodes ? tr_graph_place(&job->graph, &session->placement, job->graph.arena) : TR_OK;
}

static tr_status_t keep_reach(void *context) {
  preparation_t *job = context;
  tr_reach_init(&job->program->reach, &job->program->arena, &job->graph, job->program->spec.signature.fetches.count);
  return TR_OK;
}

static tr_status_t partition(void *context) {
  preparation_t *job = context;
  const tr_program_t *program = job->program;
  return tr_graph_partition(&job->graph, program->session->placement.cluster, program->spec.signature.feeds.count,
                            &job->partitions);
}

static tr_status_t keep_shares(void *context) {
  preparation_t *job = context;
  tr_program_t *program = job->program;
  for (int32_t i = 0; i < job->partitions.count; i++) {
    const tr_partition_t *partition = &job->partitions.items[i];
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

static tr_status_t build(preparation_t *job) {
  tr_program_t *program = job->program;
  tr_lock(&program->session->graph_mutex);
  tr_status_t status = tr_arena_guard(job->graph.arena, extract_and_lower, job);
  tr_unlock(&program->session->graph_mutex);
  TR_TRY(status);
  if (program->spec.is_partial) TR_TRY(tr_arena_guard(&program->arena, keep_reach, job));
  TR_TRY(tr_arena_guard(job->graph.arena, partition, job));
  return tr_arena_guard(&program->arena, keep_shares, job);
}

static void registered(const tr_inquiry_t *inquiry, tr_status_t status) {
  tr_program_t *program = inquiry->context;
  tr_lock(&inquiry->master->mutex);
  for (int32_t i = 0; i < inquiry->count; i++) {
    if (inquiry->questions[i].has_succeeded) program->session->task_states[inquiry->questions[i].task] = TR_TASK_JOINED;
  }
  tr_unlock(&inquiry->master->mutex);
  tr_program_settle(program, status);
}

static void register_partition(tr_inquiry_t *inquiry, const tr_program_t *program, const tr_partition_t *partition) {
  tr_session_t *session = program->session;
  Tryst__V1__RegisterPartition message = TRYST__V1__REGISTER_PARTITION__INIT;
  message.session = session->entry.hash;
  message.cluster = (char *)session->master->options.cluster_spec;
  message.task = partition->task;
  message.config = (Tensorflow__ConfigProto *)session->config;
  message.partition = program->id;
  message.graph = partition->def;
  tr_lock(&session->master->mutex);
  message.expects_session = session->task_states[partition->task] == TR_TASK_JOINED;
  if (!message.expects_session) session->task_states[partition->task] = TR_TASK_ASKED;
  tr_unlock(&session->master->mutex);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION;
  request.register_partition = &message;
  tr_inquiry_ask(inquiry, partition->task, &request);
}

void tr_program_prepare(tr_program_t *program) {
  tr_session_t *session = program->session;
  TR_AUTO_ARENA arena = {0};
  preparation_t job = {.program = program,
                       .graph = {.arena = &arena, .ops = session->master->options.ops, .library = &session->library}};
  tr_status_t status = build(&job);
  tr_inquiry_t *inquiry = status ? NULL : tr_inquiry_create(session->master, job.partitions.count, registered, program);
  if (!inquiry) {
    tr_program_settle(program, status ? status : tr_out_of_memory());
    return;
  }
  for (int32_t i = 0; i < job.partitions.count; i++) {
    register_partition(inquiry, program, &job.partitions.items[i]);
    tr_agenda_clear();  // This task can start to compile while the next partition is packed.
  }
  tr_inquiry_close(inquiry);
}
