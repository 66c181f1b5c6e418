#include "master/preparation.h"

#include "base/alloc.h"
#include "executor/instance.h"
#include "graph/passes/checkpoints.h"
#include "graph/passes/embeddings.h"
#include "master/feed_keeping.h"
#include "master/session_internal.h"
#include "master/session_tasks.h"
#include "master/task_link.h"
#include "tensor/wire.h"

enum { PARTITION_GRAPHS_FIELD = 3 };  // Of RunMetadata.

// What is needed only until the partitions have been sent to their tasks.
typedef struct tr_preparation_scratch {
  tr_arena_t arena;
  tr_graph_t graph;
  tr_partitions_t partitions;      // In the same order as the result's.
  tr_task_identity_t *identities;  // By position in the cluster view.
  bool *takes_part;                // By position in the cluster view.
  bool has_stock_tasks;
} scratch_t;

static const tr_master_options_t *options_of(const tr_preparation_t *preparation) {
  return tr_session_master_options(preparation->session);
}

static const char *address_of(const tr_preparation_t *preparation, int32_t task) {
  return tr_cluster_view_task(tr_session_view(preparation->session), task)->address;
}

static tr_status_t keep_feed_dependencies(void *context) {
  tr_preparation_t *preparation = context;
  tr_feed_dependencies_init(&preparation->result.feed_dependencies, preparation->arena, &preparation->scratch->graph,
                            preparation->spec.signature.fetches.count);
  return TR_OK;
}

static tr_status_t partition_graph(void *context) {
  tr_preparation_t *preparation = context;
  scratch_t *scratch = preparation->scratch;
  if (!scratch->has_stock_tasks && !preparation->spec.is_partial) {
    tr_optimizer_options_t optimizer =
        tr_optimizer_from_options(tr_session_config(preparation->session)->graph_options);
    TR_TRY(tr_graph_move_embedding_work(&scratch->graph, &optimizer, tr_kernel_may_wait));
    TR_TRY(tr_graph_stream_checkpoints(&scratch->graph));
  }
  return tr_graph_partition(&scratch->graph, tr_session_view(preparation->session)->cluster,
                            preparation->spec.signature.feeds.count, &scratch->partitions);
}

static tr_status_t keep_partitions(void *context) {
  tr_preparation_t *preparation = context;
  tr_partitioned_graph_t *result = &preparation->result;
  const tr_partitions_t *partitions = &preparation->scratch->partitions;
  for (int32_t i = 0; i < partitions->count; i++) {
    const tr_partition_t *partition = &partitions->items[i];
    tr_remote_partition_t kept = {.task = partition->task};
    for (int32_t j = 0; j < partition->feeds.count; j++)
      TR_PUSH(preparation->arena, &kept.feeds, partition->feeds.items[j]);
    TR_PUSH(preparation->arena, &result->partitions, kept);
    if (!preparation->spec.keeps_graphs) continue;
    tr_wire_write_header(&result->partition_graphs, PARTITION_GRAPHS_FIELD,
                         protobuf_c_message_get_packed_size(&partition->def->base));
    tr_message_pack(partition->def, &result->partition_graphs);
  }
  return tr_buf_status(&result->partition_graphs);
}

static tr_status_t build_graph(tr_preparation_t *preparation) {
  const tr_prepared_graph_spec_t *spec = &preparation->spec;
  scratch_t *scratch = preparation->scratch = TR_NEW(scratch_t);
  if (!scratch) return tr_out_of_memory();
  int32_t task_count = tr_cluster_view_count(tr_session_view(preparation->session));
  scratch->identities = TR_ARENA_NEW(&scratch->arena, tr_task_identity_t, task_count);
  scratch->takes_part = TR_ARENA_NEW(&scratch->arena, bool, task_count);
  preparation->result.feed_dtypes = TR_ARENA_NEW(preparation->arena, tr_dtype_t, spec->signature.feeds.count);
  if (!scratch->identities || !scratch->takes_part || !preparation->result.feed_dtypes) return tr_out_of_memory();
  if (spec->partitions) return TR_OK;
  TR_TRY(tr_session_build_step_graph(preparation->session, &spec->signature, &scratch->arena, &scratch->graph,
                                     preparation->result.feed_dtypes));
  tr_graph_mark_tasks(&scratch->graph, scratch->takes_part);
  preparation->result.may_keep_feeds = spec->signature.feeds.count && tr_graph_may_keep_feeds(&scratch->graph);
  return spec->is_partial ? tr_arena_guard(preparation->arena, keep_feed_dependencies, preparation) : TR_OK;
}

static void free_scratch(tr_preparation_t *preparation) {
  if (preparation->scratch) tr_arena_deinit(&preparation->scratch->arena);
  tr_free(preparation->scratch);
  preparation->scratch = NULL;
}

static void finish(tr_preparation_t *preparation, tr_status_t status) {
  free_scratch(preparation);
  preparation->done(preparation, status);
}

// Runs `next` on a blocking stream, unless `status` is a failure, which then ends the preparation.
static void continue_with(tr_preparation_t *preparation, tr_status_t status, void (*next)(tr_work_t *work)) {
  if (status) {
    finish(preparation, status);
  } else {
    preparation->work.run = next;
    tr_streams_submit(options_of(preparation)->env->blocking_streams, &preparation->work);
  }
}

// If this returns NULL, the preparation has failed and ended.
static tr_fan_out_t *create_fan_out(tr_preparation_t *preparation, tr_fan_out_done_fn *done) {
  tr_fan_out_t *fan_out =
      tr_fan_out_create(preparation->fan_outs, tr_session_view(preparation->session), done, preparation);
  if (!fan_out) finish(preparation, tr_out_of_memory());
  return fan_out;
}

static void note_confirmations(const tr_preparation_t *preparation, const tr_task_reply_t *replies, int32_t count) {
  tr_session_tasks_t *tasks = tr_session_tasks(preparation->session);
  for (int32_t i = 0; i < count; i++) {
    if (replies[i].has_succeeded) tr_session_tasks_note_confirmed(tasks, replies[i].task);
  }
}

static tr_known_constants_t *known_constants(const tr_preparation_t *preparation) {
  return tr_session_tasks_constants(tr_session_tasks(preparation->session));
}

static void on_registered(void *context, tr_status_t status, const tr_task_reply_t *replies, int32_t count) {
  tr_preparation_t *preparation = context;
  note_confirmations(preparation, replies, count);
  if (!status) status = tr_known_constants_add(known_constants(preparation), &preparation->sent_constants);
  finish(preparation, status);
}

static tr_status_t register_on_link(tr_fan_out_t *fan_out, tr_preparation_t *preparation,
                                    const tr_partition_t *partition) {
  const tr_session_t *session = preparation->session;
  Tryst__V1__RegisterPartition message = TRYST__V1__REGISTER_PARTITION__INIT;
  message.session = tr_session_id(session);
  message.cluster = (char *)tr_session_view(session)->spec;
  message.task = partition->task;
  message.config = (Tensorflow__ConfigProto *)tr_session_config(session);
  message.resources_of = tr_session_options(session)->resources_of;
  message.job = (char *)tr_session_options(session)->job;
  message.partition = preparation->id;
  message.graph = partition->def;
  TR_TRY(tr_known_constants_omit(known_constants(preparation), &message, preparation->arena,
                                 &preparation->sent_constants));
  message.expects_session = tr_session_tasks_note_request(tr_session_tasks(session), partition->task, false);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION;
  request.register_partition = &message;
  tr_fan_out_send(fan_out, partition->task, &request, NULL);
  return TR_OK;
}

static void register_partitions(tr_work_t *work) {
  tr_preparation_t *preparation = TR_CONTAINER_OF(work, tr_preparation_t, work);
  tr_fan_out_t *fan_out = create_fan_out(preparation, on_registered);
  if (!fan_out) return;
  for (int32_t i = 0; i < preparation->result.partitions.count; i++) {
    const tr_partition_t *partition = &preparation->scratch->partitions.items[i];
    tr_stock_partition_t *stock = preparation->result.partitions.items[i].stock;
    if (stock) {
      tr_stock_request_t request = tr_stock_register_graph(stock, partition->def);
      tr_fan_out_send(fan_out, partition->task, NULL, &request);
    } else {
      tr_fan_out_fail(fan_out, register_on_link(fan_out, preparation, partition));
    }
    tr_hand_over_deferred();  // The task can then start to compile while the next partition is encoded.
  }
  free_scratch(preparation);
  tr_fan_out_close(fan_out);
}

static void on_stock_sessions_created(void *preparation, tr_status_t status, const tr_task_reply_t *replies,
                                      int32_t count) {
  note_confirmations(preparation, replies, count);
  continue_with(preparation, status, register_partitions);
}

static void set_up_stock_tasks(tr_preparation_t *preparation) {
  scratch_t *scratch = preparation->scratch;
  tr_session_tasks_t *tasks = tr_session_tasks(preparation->session);
  tr_stock_adaptation_t adaptation = {.session = tr_session_tasks_stock_session(tasks),
                                      .graph = &scratch->graph,
                                      .partitions = &scratch->partitions,
                                      .identities = scratch->identities,
                                      .id = preparation->id,
                                      .feed_count = preparation->spec.signature.feeds.count};
  tr_stock_partition_t **by_task;
  tr_status_t status = tr_stock_adapt(adaptation, preparation->arena, &by_task);
  if (status) {
    finish(preparation, status);
    return;
  }
  tr_fan_out_t *fan_out = create_fan_out(preparation, on_stock_sessions_created);
  if (!fan_out) return;
  for (int32_t i = 0; i < preparation->result.partitions.count; i++) {
    tr_remote_partition_t *partition = &preparation->result.partitions.items[i];
    partition->stock = by_task[partition->task];
    if (!partition->stock || tr_session_tasks_note_request(tasks, partition->task, true)) continue;
    tr_stock_request_t request = tr_stock_create_session(adaptation.session, partition->task);
    tr_fan_out_send(fan_out, partition->task, NULL, &request);
  }
  tr_fan_out_close(fan_out);
}

static void make_partitions(tr_work_t *work) {
  tr_preparation_t *preparation = TR_CONTAINER_OF(work, tr_preparation_t, work);
  scratch_t *scratch = preparation->scratch;
  if (preparation->spec.partitions) scratch->partitions = *preparation->spec.partitions;
  tr_status_t status =
      preparation->spec.partitions ? TR_OK : tr_arena_guard(&scratch->arena, partition_graph, preparation);
  if (!status) status = tr_arena_guard(preparation->arena, keep_partitions, preparation);
  if (status) {
    finish(preparation, status);
  } else if (scratch->has_stock_tasks) {
    set_up_stock_tasks(preparation);
  } else {
    register_partitions(work);
  }
}

static void on_identified(void *context, tr_status_t status, const tr_task_reply_t *replies, int32_t count) {
  tr_preparation_t *preparation = context;
  for (const tr_task_reply_t *reply = replies; reply < replies + count; reply++) {
    preparation->scratch->identities[reply->task] = (tr_task_identity_t){reply->is_stock, reply->incarnation};
    preparation->scratch->has_stock_tasks |= reply->is_stock;
  }
  continue_with(preparation, status, make_partitions);
}

static void identify_tasks(tr_preparation_t *preparation) {
  tr_fan_out_t *fan_out = create_fan_out(preparation, on_identified);
  if (!fan_out) return;
  for (int32_t task = 0; task < tr_cluster_view_count(tr_session_view(preparation->session)); task++) {
    if (preparation->scratch->takes_part[task]) tr_fan_out_get_status(fan_out, task);
  }
  tr_fan_out_close(fan_out);
}

static bool all_tasks_have_links(const tr_preparation_t *preparation) {
  for (int32_t task = 0; task < tr_cluster_view_count(tr_session_view(preparation->session)); task++) {
    if (preparation->scratch->takes_part[task] &&
        tr_links_protocol(options_of(preparation)->links, address_of(preparation, task)) != TR_PROTOCOL_LINK)
      return false;
  }
  return true;
}

// How the graph is cut depends on whether it has stock tasks, so those are identified first.
static void prepare(tr_work_t *work) {
  tr_preparation_t *preparation = TR_CONTAINER_OF(work, tr_preparation_t, work);
  tr_status_t status = build_graph(preparation);
  if (status) {
    finish(preparation, status);
  } else if (all_tasks_have_links(preparation)) {
    make_partitions(work);
  } else {
    identify_tasks(preparation);
  }
}

void tr_preparation_start(tr_preparation_t *preparation) { continue_with(preparation, TR_OK, prepare); }

void tr_preparation_describe_wait(const tr_preparation_t *preparation, tr_buf_t *text) {
  tr_fan_outs_describe_wait(preparation->fan_outs, preparation, text);
}

void tr_preparation_deinit(tr_preparation_t *preparation) {
  bool tells_tasks = !tr_session_is_closed(preparation->session);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_RELEASE_PARTITION;
  request.release_partition = preparation->id;
  for (int32_t i = 0; i < preparation->result.partitions.count; i++) {
    const tr_remote_partition_t *partition = &preparation->result.partitions.items[i];
    if (partition->stock) {
      if (tells_tasks) tr_stock_deregister_graph(partition->stock);
      tr_stock_partition_deinit(partition->stock);
    } else if (tells_tasks) {
      tr_task_link_notify(options_of(preparation), address_of(preparation, partition->task), &request);
    }
  }
  tr_buf_deinit(&preparation->result.partition_graphs);
}
