// A stock task's part in one step. An ordinary run is one RunGraph, made once all the feeds are there. A partial run
// is one that opens it, then one for each fetch and for each batch of feeds, and a last one that waits for its end.
#include <stdlib.h>

#include "base/alloc.h"
#include "executor/trace.h"
#include "master/stock.h"
#include "proto/worker.pb-c.h"
#include "rpc/grpc/tensors.h"

enum { REQUEST_SEND = 3, RESPONSE_RECV = 1 };  // The fields that hold tensors.

typedef enum { NEW, STARTED, OPENING, OPEN, ENDING, CLEANED_UP } phase_t;

typedef struct {
  tr_peer_t peer;
  tr_prepared_graph_t *program;
  const tr_stock_share_t *share;
  const tr_task_t *task;
  uint64_t step_id;
  tr_cancel_t cancel;

  tr_mutex_t mutex;  // Guards the rest.
  phase_t phase;
  bool is_traced;
  tr_rope_t feeds;  // Those that have not gone out, as fields of a request.
  int32_t missing_feed_count;
  int32_t call_count;
} member_t;

typedef struct {
  tr_unary_t unary;
  member_t *member;
  int32_t missing_fetch_count;
  bool is_last;
} call_t;

static void clean_up(const member_t *member) {
  Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;
  request.step_id = (int64_t)member->step_id;
  tr_unary_notify(tr_links_async_client(member->program->session->master->options.links), member->task->address,
                  TR_WORKER_PATH("CleanupGraph"), &request);
}

// Only now is the step over on all its tasks, so that nobody pulls from this one any more.
static void destroy(tr_object_t *object) {
  member_t *member = (member_t *)object;
  clean_up(member);
  tr_rope_deinit(&member->feeds);
  tr_cancel_deinit(&member->cancel);
  tr_prepared_graph_release(&member->program);
  tr_free(member);
}

// Consumes the packet.
static void tell_master(member_t *member, tr_packet_t *packet) {
  tr_dispatch(tr_links_dispatcher(member->program->session->master->options.links), &member->peer, packet);
  tr_packet_deinit(packet);
}

// Consumes `status`.
static void report_failure(member_t *member, tr_status_t status) {
  tr_cancel_fire(&member->cancel, tr_status_clone(status));
  tell_master(member, &(tr_packet_t){.kind = TR_PACKET_FINISH, .id = member->step_id, .failure = status});
}

static tr_status_t pass_fetch_on(void *context, tr_reader_t field) {
  call_t *call = context;
  member_t *member = call->member;
  TR_AUTO_ARENA arena = {0};
  const char *key;
  tr_reader_t value;
  TR_TRY(tr_wire_split_named_tensor(field, &arena, &key, &value));
  const char *number = strrchr(key, '_');
  TR_REQUIRE(number, "it has sent '%.200s', which was not asked for", key);
  tr_packet_t packet = {.kind = TR_PACKET_FETCH,
                        .id = member->step_id,
                        .fields = TR_MAKE_FIELDS(tensor, .key.edge = strtoull(number + 1, NULL, 10))};
  packet.failure =
      tr_wire_read_tensor(member->program->session->master->options.device->memory, value, &packet.payload);
  tell_master(member, &packet);
  call->missing_fetch_count--;
  return TR_OK;
}

static tr_status_t read_response(call_t *call, tr_reader_t response) {
  member_t *member = call->member;
  TR_AUTO_BUF rest = {0};
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RunGraphResponse *message;
  TR_TRY(tr_wire_extract(response, RESPONSE_RECV, pass_fetch_on, call, &rest));
  TR_TRY(tr_message_unpack(&tensorflow__run_graph_response__descriptor, tr_buf_str(&rest), &arena, &message));
  if (message->status_code) {
    bool is_known = message->status_code > 0 && message->status_code <= TR_UNAUTHENTICATED;
    return tr_error(is_known ? (tr_code_t)message->status_code : TR_UNKNOWN, "%s", message->status_error_message);
  }
  if (call->missing_fetch_count) return tr_error(TR_INTERNAL, "it has not sent the tensors that were asked for");
  if (!call->is_last) return TR_OK;
  tr_packet_t packet = {.kind = TR_PACKET_FINISH, .id = member->step_id};
  if (message->step_stats && message->step_stats->n_dev_stats) {
    TR_TRY(tr_packet_set_message(&packet, member->program->session->master->options.device->memory,
                                 message->step_stats->dev_stats[0]));
  }
  tell_master(member, &packet);
  return TR_OK;
}

static void advance_and_unlock(member_t *member);

static void end_call(member_t *member, tr_status_t status) {
  if (status) report_failure(member, status);
  tr_lock(&member->mutex);
  member->call_count--;
  advance_and_unlock(member);
  tr_peer_release(&member->peer);
}

static void on_response(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  TR_AUTO_FREE call_t *call = TR_CONTAINER_OF(unary, call_t, unary);
  const tr_task_t *task = call->member->task;
  end_call(call->member, status ? tr_master_blame_link(task, NULL, status)
                                : tr_status_annotate(read_response(call, response), "on %s", task->name));
}

// The call is counted already. Consumes `feeds`.
//
// A stock task must not get a feed for a partial run that it has not opened, or has cleaned up. So calls that wait for
// nothing are never cancelled, and the clean-up waits for them.
static void call_task(member_t *member, tr_rope_t *feeds, char **fetch_keys, int32_t fetch_count, bool is_last) {
  tr_peer_retain(&member->peer);
  call_t *call = tr_alloc(sizeof *call);
  if (!call) {
    tr_rope_deinit(feeds);
    end_call(member, tr_out_of_memory());
    return;
  }
  *call = (call_t){{member->task->address, member->task->name, TR_WORKER_PATH("RunGraph"),
                    .cancel = is_last || fetch_count ? &member->cancel : NULL, .done = on_response},
                   member,
                   fetch_count,
                   is_last};
  const tr_session_t *session = member->program->session;
  tr_handle_text_t handle = tr_handle_format(session->entry.hash);
  Tensorflow__ExecutorOpts options = TENSORFLOW__EXECUTOR_OPTS__INIT;
  options.record_timeline = member->is_traced;
  Tensorflow__RunGraphRequest request = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
  request.session_handle = handle.text;
  request.create_worker_session_called = true;
  request.graph_handle = member->share->graph_handle;
  request.step_id = (int64_t)member->step_id;
  request.exec_opts = &options;
  request.recv_key = fetch_keys;
  request.n_recv_key = (size_t)fetch_count;
  request.is_partial = member->program->spec.is_partial;
  request.is_last_partial_run = request.is_partial && is_last;
  request.store_errors_in_response_body = true;
  tr_message_pack(&request, &feeds->own);
  tr_unary_start(tr_links_async_client(session->master->options.links), &call->unary, feeds);
}

typedef enum { WAIT, SEND_FEEDS, ASK_FOR_FETCHES, RUN_TO_END, CLEAN_UP } move_t;

static move_t enter_locked(member_t *member, phase_t phase, move_t move) {
  member->phase = phase;
  return move;
}

static move_t choose_move_locked(member_t *member) {
  if (tr_cancel_has_fired(&member->cancel))
    return member->call_count || member->phase == CLEANED_UP ? WAIT : enter_locked(member, CLEANED_UP, CLEAN_UP);
  bool is_complete = !member->missing_feed_count && !member->call_count;
  switch (member->phase) {
    case STARTED:
      if (member->program->spec.is_partial) return enter_locked(member, OPENING, SEND_FEEDS);
      return is_complete ? enter_locked(member, ENDING, RUN_TO_END) : WAIT;
    case OPENING: return member->call_count ? WAIT : enter_locked(member, OPEN, ASK_FOR_FETCHES);
    case OPEN:
      if (tr_rope_size(&member->feeds)) return SEND_FEEDS;
      return is_complete ? enter_locked(member, ENDING, RUN_TO_END) : WAIT;
    default: return WAIT;
  }
}

static void advance_and_unlock(member_t *member) {
  char **keys = member->share->fetch_keys.items;
  int32_t key_count = member->share->fetch_keys.count;
  for (move_t move; (move = choose_move_locked(member)) != WAIT; tr_lock(&member->mutex)) {
    bool takes_feeds = move == SEND_FEEDS || move == RUN_TO_END;
    tr_rope_t feeds = takes_feeds ? member->feeds : (tr_rope_t){0};
    if (takes_feeds) member->feeds = (tr_rope_t){0};
    member->call_count += move == ASK_FOR_FETCHES ? key_count : takes_feeds;
    tr_unlock(&member->mutex);
    if (takes_feeds)
      call_task(member, &feeds, keys, member->program->spec.is_partial ? 0 : key_count, move == RUN_TO_END);
    for (int32_t i = 0; move == ASK_FOR_FETCHES && i < key_count; i++)
      call_task(member, &(tr_rope_t){0}, &keys[i], 1, false);
    if (move == CLEAN_UP) clean_up(member);
  }
  tr_unlock(&member->mutex);
}

static tr_status_t take_packet(tr_peer_t *peer, tr_packet_t *packet) {
  member_t *member = (member_t *)peer;
  tr_status_t status = TR_OK;
  if (packet->kind == TR_PACKET_ABORT) tr_cancel_fire(&member->cancel, tr_error(TR_CANCELLED, "the step has failed"));
  tr_lock(&member->mutex);
  if (packet->kind == TR_PACKET_START && member->phase == NEW) {
    member->phase = STARTED;
    member->is_traced = TR_FIELDS(start, packet)->is_traced == TR_TRACE_ALL;  // A stock task cannot keep a trace short.
  } else if (packet->kind == TR_PACKET_TENSOR) {
    status = tr_wire_write_tensor(&member->feeds, REQUEST_SEND,
                                  member->share->feed_keys[TR_FIELDS(tensor, packet)->key.edge], &packet->payload);
    member->missing_feed_count -= !status;
  }
  advance_and_unlock(member);
  tr_packet_deinit(packet);
  return status;
}

tr_status_t tr_stock_member_create(tr_prepared_graph_t *program, const tr_share_t *share, uint64_t step_id,
                                   tr_peer_t **out_peer) {
  static const tr_class_t type = {"stock member", destroy};
  member_t *member = TR_NEW(member_t);
  *out_peer = (tr_peer_t *)member;
  if (!member) return tr_out_of_memory();
  tr_object_init(&member->peer.object, &type);
  member->task = tr_cluster_view_task(&program->session->roster, share->task);
  member->peer.address = member->task->address;
  member->peer.send = take_packet;
  member->program = (tr_prepared_graph_t *)tr_retain(&program->object);
  member->share = share->stock;
  member->step_id = step_id;
  member->missing_feed_count = share->feeds.count;
  return TR_OK;
}
