#include "master/tf_compat/step_peer.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "executor/trace.h"
#include "proto/worker.pb-c.h"
#include "proto/worker_service.h"
#include "rpc/grpc/tensors.h"
#include "worker/packets.h"

enum { REQUEST_SEND = 3, RESPONSE_RECV = 1 };  // The fields that hold tensors.

typedef enum {
  NEW,
  STARTED,     // The start packet has come, and no call has been made yet.
  OPENING,     // The call that opens a partial run is under way.
  OPEN,        // The partial run is open, and its fetches have been requested.
  ENDING,      // The last call has been made.
  CLEANED_UP,  // The step has failed, and CleanupGraph has been sent.
} phase_t;

typedef struct {
  tr_peer_t peer;
  tr_stock_step_t step;
  const tr_stock_session_t *session;
  const tr_task_t *task;
  tr_cancel_t cancel;  // Fires when the step fails.

  tr_mutex_t mutex;  // Guards the fields below it.
  phase_t phase;
  bool is_traced;
  tr_rope_t feeds;  // The feeds that have not been sent yet, encoded as fields of a RunGraphRequest.
  int32_t missing_feed_count;
  int32_t call_count;  // The RunGraph calls that are under way.
} step_peer_t;

// One RunGraph call.
typedef struct {
  tr_unary_t unary;
  step_peer_t *peer;
  int32_t missing_fetch_count;
  bool is_last;
} call_t;

static void clean_up(const step_peer_t *self) {
  Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;
  request.step_id = (int64_t)self->step.step_id;
  tr_unary_notify(tr_links_async_client(self->session->links), self->task->address, TR_WORKER_PATH("CleanupGraph"),
                  &request);
}

// The clean-up waits until now because other tasks may pull tensors from this one until the whole step is over.
static void destroy(tr_object_t *object) {
  step_peer_t *self = (step_peer_t *)object;
  clean_up(self);
  tr_rope_deinit(&self->feeds);
  tr_cancel_deinit(&self->cancel);
  tr_release(self->step.owner);
  tr_free(self);
}

// Consumes the packet.
static void dispatch_to_master(step_peer_t *self, tr_packet_t *packet) {
  tr_dispatch(tr_links_dispatcher(self->session->links), &self->peer, packet);
  tr_packet_deinit(packet);
}

// Consumes `status`.
static void report_failure(step_peer_t *self, tr_status_t status) {
  tr_cancel_fire(&self->cancel, tr_status_clone(status));
  dispatch_to_master(self, &(tr_packet_t){.kind = TR_PACKET_FINISH, .id = self->step.step_id, .failure = status});
}

static tr_status_t forward_fetch(void *context, tr_reader_t field) {
  call_t *call = context;
  step_peer_t *self = call->peer;
  TR_AUTO_ARENA arena = {0};
  const char *key;
  tr_reader_t value;
  TR_TRY(tr_wire_split_named_tensor(field, &arena, &key, &value));
  const char *number = strrchr(key, '_');
  TR_REQUIRE(number, "it has sent '%.200s', which was not asked for", key);
  tr_packet_t packet = {.kind = TR_PACKET_FETCH,
                        .id = self->step.step_id,
                        .fields = TR_MAKE_FIELDS(tensor, .key.edge = strtoull(number + 1, NULL, 10))};
  packet.failure = tr_wire_read_tensor(self->session->memory, value, &packet.payload);
  dispatch_to_master(self, &packet);
  call->missing_fetch_count--;
  return TR_OK;
}

static tr_status_t read_response(call_t *call, tr_reader_t response) {
  step_peer_t *self = call->peer;
  TR_AUTO_BUF rest = {0};
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RunGraphResponse *message;
  TR_TRY(tr_wire_extract(response, RESPONSE_RECV, forward_fetch, call, &rest));
  TR_TRY(tr_message_unpack(&tensorflow__run_graph_response__descriptor, tr_buf_str(&rest), &arena, &message));
  if (message->status_code) {
    bool is_known = message->status_code > 0 && message->status_code <= TR_UNAUTHENTICATED;
    return tr_error(is_known ? (tr_code_t)message->status_code : TR_UNKNOWN, "%s", message->status_error_message);
  }
  if (call->missing_fetch_count) return tr_error(TR_INTERNAL, "it has not sent the tensors that were asked for");
  if (!call->is_last) return TR_OK;
  tr_packet_t packet = {.kind = TR_PACKET_FINISH, .id = self->step.step_id};
  if (message->step_stats && message->step_stats->n_dev_stats) {
    TR_TRY(tr_packet_set_message(&packet, self->session->memory, message->step_stats->dev_stats[0]));
  }
  dispatch_to_master(self, &packet);
  return TR_OK;
}

static void advance_and_unlock(step_peer_t *self);

static void end_call(step_peer_t *self, tr_status_t status) {
  if (status) report_failure(self, status);
  tr_lock(&self->mutex);
  self->call_count--;
  advance_and_unlock(self);
  tr_peer_release(&self->peer);
}

static void on_response(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  TR_AUTO_FREE call_t *call = TR_CONTAINER_OF(unary, call_t, unary);
  const tr_task_t *task = call->peer->task;
  if (!status) {
    status = tr_status_annotate(read_response(call, response), "on %s", task->name);
  } else if (tr_status_code(status) == TR_UNAVAILABLE) {
    status = tr_status_annotate(status, "cannot reach %s at %s", task->name, task->address);
  }
  end_call(call->peer, status);
}

// Starts a RunGraph call, which `call_count` must include already. Consumes `feeds`.
//
// A stock task must not get a feed for a partial run that it has not opened, or has cleaned up. So calls that wait for
// nothing are never cancelled, and the clean-up waits for them.
static void start_call(step_peer_t *self, tr_rope_t *feeds, char **fetch_keys, int32_t fetch_count, bool is_last) {
  tr_peer_retain(&self->peer);
  call_t *call = tr_alloc(sizeof *call);
  if (!call) {
    tr_rope_deinit(feeds);
    end_call(self, tr_out_of_memory());
    return;
  }
  *call = (call_t){{self->task->address, self->task->name, TR_WORKER_PATH("RunGraph"),
                    .cancel = is_last || fetch_count ? &self->cancel : NULL, .done = on_response},
                   self,
                   fetch_count,
                   is_last};
  Tensorflow__ExecutorOpts options = TENSORFLOW__EXECUTOR_OPTS__INIT;
  options.record_timeline = self->is_traced;
  Tensorflow__RunGraphRequest request = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
  request.session_handle = (char *)self->session->handle;
  request.create_worker_session_called = true;
  request.graph_handle = self->step.partition->graph_handle;
  request.step_id = (int64_t)self->step.step_id;
  request.exec_opts = &options;
  request.recv_key = fetch_keys;
  request.n_recv_key = (size_t)fetch_count;
  request.is_partial = self->step.is_partial;
  request.is_last_partial_run = request.is_partial && is_last;
  request.store_errors_in_response_body = true;
  tr_message_pack(&request, &feeds->own);
  tr_unary_start(tr_links_async_client(self->session->links), &call->unary, feeds);
}

typedef enum { WAIT, SEND_FEEDS, REQUEST_FETCHES, RUN_TO_END, CLEAN_UP } action_t;

static action_t enter_locked(step_peer_t *self, phase_t phase, action_t action) {
  self->phase = phase;
  return action;
}

static action_t choose_action_locked(step_peer_t *self) {
  if (tr_cancel_has_fired(&self->cancel))
    return self->call_count || self->phase == CLEANED_UP ? WAIT : enter_locked(self, CLEANED_UP, CLEAN_UP);
  bool is_complete = !self->missing_feed_count && !self->call_count;
  switch (self->phase) {
    case STARTED:
      if (self->step.is_partial) return enter_locked(self, OPENING, SEND_FEEDS);
      return is_complete ? enter_locked(self, ENDING, RUN_TO_END) : WAIT;
    case OPENING: return self->call_count ? WAIT : enter_locked(self, OPEN, REQUEST_FETCHES);
    case OPEN:
      if (tr_rope_size(&self->feeds)) return SEND_FEEDS;
      return is_complete ? enter_locked(self, ENDING, RUN_TO_END) : WAIT;
    default: return WAIT;
  }
}

static void advance_and_unlock(step_peer_t *self) {
  char **keys = self->step.partition->fetch_keys.items;
  int32_t key_count = self->step.partition->fetch_keys.count;
  for (action_t action; (action = choose_action_locked(self)) != WAIT; tr_lock(&self->mutex)) {
    bool takes_feeds = action == SEND_FEEDS || action == RUN_TO_END;
    tr_rope_t feeds = takes_feeds ? self->feeds : (tr_rope_t){0};
    if (takes_feeds) self->feeds = (tr_rope_t){0};
    self->call_count += action == REQUEST_FETCHES ? key_count : takes_feeds;
    tr_unlock(&self->mutex);
    if (takes_feeds) start_call(self, &feeds, keys, self->step.is_partial ? 0 : key_count, action == RUN_TO_END);
    for (int32_t i = 0; action == REQUEST_FETCHES && i < key_count; i++)
      start_call(self, &(tr_rope_t){0}, &keys[i], 1, false);
    if (action == CLEAN_UP) clean_up(self);
  }
  tr_unlock(&self->mutex);
}

static tr_status_t handle_packet(tr_peer_t *peer, tr_packet_t *packet) {
  step_peer_t *self = (step_peer_t *)peer;
  tr_status_t status = TR_OK;
  if (packet->kind == TR_PACKET_ABORT) tr_cancel_fire(&self->cancel, tr_error(TR_CANCELLED, "the step has failed"));
  tr_lock(&self->mutex);
  if (packet->kind == TR_PACKET_START && self->phase == NEW) {
    self->phase = STARTED;
    self->is_traced = TR_FIELDS(start, packet)->is_traced == TR_TRACE_ALL;  // A stock task cannot keep a trace short.
  } else if (packet->kind == TR_PACKET_TENSOR) {
    status =
        tr_wire_write_tensor(&self->feeds, REQUEST_SEND,
                             self->step.partition->feed_keys[TR_FIELDS(tensor, packet)->key.edge], &packet->payload);
    self->missing_feed_count -= !status;
  }
  advance_and_unlock(self);
  tr_packet_deinit(packet);
  return status;
}

tr_status_t tr_stock_step_peer_create(tr_stock_step_t step, tr_peer_t **out_peer) {
  static const tr_class_t type = {"stock step peer", destroy};
  step_peer_t *self = TR_NEW(step_peer_t);
  *out_peer = (tr_peer_t *)self;
  if (!self) return tr_out_of_memory();
  tr_object_init(&self->peer.object, &type);
  tr_retain(step.owner);
  self->step = step;
  self->session = step.partition->session;
  self->task = step.partition->task;
  self->peer.address = self->task->address;
  self->peer.send = handle_packet;
  self->missing_feed_count = step.feed_count;
  return TR_OK;
}
