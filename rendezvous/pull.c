#include "rendezvous/pull.h"

#include "base/alloc.h"
#include "base/sweep.h"
#include "proto/worker.pb-c.h"
#include "tensor/wire.h"
#include "worker/state.h"

enum { RESPONSE_TENSOR = 1 };  // The field of RecvTensorResponse.

typedef struct {
  tr_worker_t *worker;
  tr_recv_t *recv;
  tr_unary_t call;  // Over the link, it only describes the pull for its errors.
  tr_pull_table_t *log;
  int64_t start_time;

  // Over the link. Whoever takes it out of the worker's table ends it.
  tr_entry_t entry;
  tr_peer_t *peer;
  tr_watch_t watch;
} pull_t;

static void add_to_log(const pull_t *pull) {
  tr_trace_event_t event = {.name = "RecvTensor",
                            .op_name = "RecvTensor",
                            .input_names = &pull->call.task,
                            .input_count = 1,
                            .outputs = &pull->recv->value,
                            .output_count = 1,
                            .timing = {pull->start_time, pull->start_time, tr_now(), tr_thread_id()}};
  tr_lock(&pull->worker->mutex);
  tr_status_free(tr_trace_add(&pull->log->log, &event));
  tr_unlock(&pull->worker->mutex);
}

static void end(pull_t *pull, tr_status_t status) {
  tr_recv_t *recv = pull->recv;
  if (pull->log && !status) add_to_log(pull);
  if (status && !(recv->cancel && tr_cancel_has_fired(recv->cancel)))
    status = tr_status_blame(status, (tr_origin_t){.task = pull->call.task});
  tr_peer_release(pull->peer);
  tr_free(pull);
  recv->done(recv, status);
}

static tr_status_t read_response(pull_t *pull, tr_reader_t response) {
  TR_AUTO_BUF rest = {0};
  TR_AUTO_ARENA arena = {0};
  tr_reader_t tensor = {0};
  Tensorflow__RecvTensorResponse *message;
  TR_TRY(tr_wire_extract(response, RESPONSE_TENSOR, tr_wire_keep_field, &tensor, &rest));
  TR_TRY(tr_message_unpack(&tensorflow__recv_tensor_response__descriptor, tr_buf_str(&rest), &arena, &message));
  return message->is_dead ? TR_OK
                          : tr_wire_read_tensor(pull->worker->options.device->memory, tensor, &pull->recv->value);
}

static void on_response(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  pull_t *pull = TR_CONTAINER_OF(call, pull_t, call);
  if (!status) status = tr_status_annotate(read_response(pull, response), "receiving a tensor from %s", call->task);
  end(pull, status);
}

static void pull_by_call(pull_t *pull, const tr_pull_source_t *source, uint64_t step_id) {
  TR_AUTO_BUF key = {0};
  tr_key_write(source->edge_name, pull->recv->key, &key);
  if (key.failed) {
    end(pull, tr_out_of_memory());
    return;
  }
  Tensorflow__RecvTensorRequest request = TENSORFLOW__RECV_TENSOR_REQUEST__INIT;
  request.step_id = (int64_t)step_id;
  request.rendezvous_key = key.data;
  tr_unary_start_message(tr_links_async_client(pull->worker->options.links), &pull->call, &request);
}

static pull_t *take(tr_worker_t *worker, uint64_t id) {
  tr_lock(&worker->mutex);
  tr_entry_t *entry = tr_table_find(&worker->pulls, id);
  if (entry) tr_table_remove(&worker->pulls, entry);
  tr_unlock(&worker->mutex);
  return entry ? TR_CONTAINER_OF(entry, pull_t, entry) : NULL;
}

static void end_taken(pull_t *pull, tr_status_t status) {
  if (pull->recv->cancel) tr_cancel_unwatch(pull->recv->cancel, &pull->watch);
  end(pull, status);
}

static void withdraw(tr_peer_t *peer, uint64_t id) {
  tr_peer_notify(peer, &(tr_packet_t){.kind = TR_PACKET_WITHDRAW, .id = id});
}

static void on_cancel(tr_watch_t *watch) {
  pull_t *pull = TR_CONTAINER_OF(watch, pull_t, watch);
  if (!take(pull->worker, pull->entry.hash)) return;
  withdraw(pull->peer, pull->entry.hash);
  end(pull, tr_cancel_reason(pull->recv->cancel));
}

// Once the pull is in the table, it may end on another thread.
static void pull_by_link(pull_t *pull, tr_peer_t *peer, const tr_pull_source_t *source, uint64_t step_id) {
  tr_worker_t *worker = pull->worker;
  tr_cancel_t *cancel = pull->recv->cancel;
  pull->peer = tr_peer_retain(peer);
  tr_packet_t packet = {.kind = TR_PACKET_PULL,
                        .fields = TR_MAKE_FIELDS(pull, pull->recv->key, step_id),
                        .payload = tr_tensor_scalar(TR_UINT64, &source->incarnation)};
  tr_lock(&worker->mutex);
  uint64_t id = packet.id = worker->next_pull_id++;
  bool is_wanted = !cancel || tr_cancel_watch(cancel, &pull->watch, on_cancel);
  if (is_wanted) tr_table_insert(&worker->pulls, &pull->entry, id);
  pull->entry.hash = id;
  tr_unlock(&worker->mutex);
  if (!is_wanted) {
    end(pull, tr_cancel_reason(cancel));
    return;
  }
  tr_status_t status = peer->send(peer, &packet);
  tr_lock(&worker->mutex);
  bool has_ended = !tr_table_find(&worker->pulls, id);
  tr_unlock(&worker->mutex);
  if (has_ended) withdraw(peer, id);  // A cancel may have overtaken the packet.
  pull_t *failed = status ? take(worker, id) : NULL;
  if (failed) {
    end_taken(failed, tr_unary_blame(&failed->call, status));
  } else {
    tr_status_free(status);
  }
}

void tr_pull(tr_worker_t *worker, const tr_pull_source_t *source, uint64_t step_id, tr_pull_table_t *log,
             tr_recv_t *recv) {
  recv->value = (tr_tensor_t){0};
  pull_t *pull = tr_alloc(sizeof *pull);
  if (!pull) {
    recv->done(recv, tr_out_of_memory());
    return;
  }
  *pull = (pull_t){.worker = worker,
                   .recv = recv,
                   .call = {.address = source->task->address,
                            .task = source->task->name,
                            .method = TR_WORKER_PATH("RecvTensor"),
                            .cancel = recv->cancel,
                            .done = on_response},
                   .log = log,
                   .start_time = log ? tr_now() : 0};
  tr_peer_t *peer = NULL;
  if (tr_links_protocol(worker->options.links, source->task->address) == TR_PROTOCOL_LINK)
    tr_status_free(tr_links_find(worker->options.links, source->task->address, false, &peer));
  if (peer) {
    pull_by_link(pull, peer, source, step_id);
  } else {
    pull_by_call(pull, source, step_id);
  }
  tr_peer_release(peer);
}

void tr_pulls_receive_answer(tr_worker_t *worker, tr_packet_t *packet) {
  pull_t *pull = take(worker, packet->id);
  if (!pull) return;
  tr_status_t status = tr_packet_status(packet);
  if (!status) tr_tensor_move(&packet->payload, &pull->recv->value);
  end_taken(pull, packet->code ? tr_unary_blame(&pull->call, status)
                               : tr_status_annotate(status, "receiving a tensor from %s", pull->call.task));
}

typedef struct {
  const tr_peer_t *peer;
  tr_status_t reason;
} loss_t;

static void *take_if_lost(tr_entry_t *entry, void *context) {
  pull_t *pull = TR_CONTAINER_OF(entry, pull_t, entry);
  if (pull->peer != ((const loss_t *)context)->peer) return NULL;
  tr_table_remove(&pull->worker->pulls, entry);
  return pull;
}

static void end_lost(void *item, void *context) {
  pull_t *pull = item;
  end_taken(pull, tr_unary_blame(&pull->call, tr_status_clone(((const loss_t *)context)->reason)));
}

void tr_pulls_lose_peer(tr_worker_t *worker, const tr_peer_t *peer, tr_status_t reason) {
  tr_table_sweep(&worker->pulls, &worker->mutex, take_if_lost, end_lost, &(loss_t){peer, reason});
}
