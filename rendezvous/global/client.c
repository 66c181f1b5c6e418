#include "rendezvous/global/client.h"

#include "base/alloc.h"
#include "base/random.h"
#include "rendezvous/global/packets.h"

enum { REMEMBERED_TENSORS = 1 << 14 };

typedef struct {
  tr_global_transfer_t transfer;
  tr_global_client_t *client;
  const tr_task_t *home;
  tr_peer_t *peer;   // NULL unless the request has been put into the table.
  tr_entry_t entry;  // Its hash is the request's id.
  bool is_receive;
  bool has_ended;
  tr_status_t status;
  tr_watch_t watch;
  tr_work_t completion;
} request_t;

static request_t *find_locked(const tr_global_client_t *client, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&client->requests, id);
  return entry ? TR_CONTAINER_OF(entry, request_t, entry) : NULL;
}

static void complete(tr_work_t *work) {
  request_t *request = TR_CONTAINER_OF(work, request_t, completion);
  tr_cancel_unwatch(request->transfer.cancel, &request->watch);
  tr_peer_release(request->peer);
  tr_global_transfer_finish(&request->transfer, request->status);
  tr_free(request);
}

static void send_end_locked(const request_t *request, bool is_taken) {
  tr_packet_t packet = {.kind = TR_PACKET_GLOBAL_END,
                        .id = request->entry.hash,
                        .fields = TR_MAKE_FIELDS(global_end, .is_taken = is_taken)};
  tr_send_queue_send(&request->client->queue, request->peer, &packet);
}

// Consumes `status`. The home is always told how a receive has ended. It is told of a send only if that has failed.
static void end_locked(request_t *request, tr_status_t status) {
  request->has_ended = true;
  request->status = status;
  tr_send_queue_defer(&request->client->queue, &request->completion);
  if (!request->peer) return;
  tr_table_remove(&request->client->requests, &request->entry);
  if (status || request->is_receive) send_end_locked(request, !status);
}

static void on_cancel(tr_watch_t *watch) {
  request_t *request = TR_CONTAINER_OF(watch, request_t, watch);
  tr_send_queue_t *queue = &request->client->queue;
  tr_send_queue_lock(queue);
  if (!request->has_ended) end_locked(request, tr_cancel_reason(request->transfer.cancel));
  tr_send_queue_unlock(queue);
}

// Consumes `status`, which says why the home cannot be reached.
static tr_status_t blame_home(const request_t *request, tr_status_t status) {
  const tr_task_t *home = request->home;
  if (request->peer && request->peer->is_stock) {
    tr_status_free(status);
    status =
        tr_error(TR_FAILED_PRECONDITION, "%s is a stock TensorFlow server, which has no global rendezvous", home->name);
  } else {
    status = tr_status_annotate(status, "cannot use the global rendezvous of %s at %s", home->name, home->address);
  }
  return tr_status_blame(status, (tr_origin_t){.task = home->name});
}

// A send's tensor travels in a packet of its own. Later packets can overtake a large one, and a TR_PACKET_GLOBAL_END
// must never arrive before the request that it cancels.
static tr_status_t send_request_locked(request_t *request) {
  tr_global_client_t *client = request->client;
  tr_global_transfer_t *transfer = &request->transfer;
  uint64_t id = client->next_request_id++;
  tr_table_insert(&client->requests, &request->entry, id);
  tr_packet_t packet = {.kind = TR_PACKET_GLOBAL_REQUEST,
                        .id = id,
                        .fields = TR_MAKE_FIELDS(global_request, request->is_receive, transfer->dtype,
                                                 transfer->owner->job, transfer->owner->id)};
  tr_packet_set_text(&packet, transfer->name);
  if (!tr_tensor_is_set(&packet.payload)) return tr_out_of_memory();
  tr_send_queue_send(&client->queue, request->peer, &packet);
  if (request->is_receive) return TR_OK;
  packet = (tr_packet_t){.kind = TR_PACKET_GLOBAL_PUT, .id = id};
  tr_tensor_move(&transfer->value, &packet.payload);
  tr_send_queue_send(&client->queue, request->peer, &packet);
  return TR_OK;
}

static tr_status_t start_locked(request_t *request) {
  tr_cancel_t *cancel = request->transfer.cancel;
  TR_TRY(tr_global_transfer_check_name(request->transfer.name));
  if (!tr_cancel_watch(cancel, &request->watch, on_cancel)) return tr_cancel_reason(cancel);
  tr_status_t status = tr_links_find(request->client->links, request->home->address, true, &request->peer);
  return status ? blame_home(request, status) : send_request_locked(request);
}

void tr_global_client_transfer(tr_global_client_t *client, const tr_task_t *home, tr_global_transfer_t *transfer) {
  request_t *request = tr_alloc(sizeof *request);
  if (!request) {
    tr_global_transfer_finish(transfer, tr_out_of_memory());
    return;
  }
  *request = (request_t){.transfer = *transfer,
                         .client = client,
                         .home = home,
                         .is_receive = !tr_tensor_is_set(&transfer->value),
                         .completion.run = complete};
  tr_send_queue_lock(&client->queue);
  tr_status_t status = start_locked(request);
  if (status) end_locked(request, status);
  tr_send_queue_unlock(&client->queue);
}

static tr_status_t take_reply_locked(request_t *request, tr_packet_t *reply) {
  TR_TRY(tr_packet_status(reply));
  if (!request->is_receive) return TR_OK;
  TR_TRY(tr_cancel_reason(request->transfer.cancel));
  if (reply->payload.dtype != request->transfer.dtype) return tr_error(TR_INTERNAL, "the answer has the wrong dtype");
  tr_tensor_move(&reply->payload, &request->transfer.value);
  tr_recent_add(&request->client->taken_serials, TR_FIELDS(global_reply, reply)->serial);
  return TR_OK;
}

// A tensor comes a second time if a link broke before the home heard that this task had taken it. This tells the home,
// and asks for the next tensor.
static tr_status_t skip_duplicate_locked(request_t *request) {
  send_end_locked(request, true);
  tr_table_remove(&request->client->requests, &request->entry);
  return send_request_locked(request);
}

// A reply to a request that has ended is dropped. The home has been told of that end, and keeps the tensor.
static void on_reply(void *context, tr_peer_t *from, tr_packet_t *reply) {
  tr_global_client_t *client = context;
  tr_send_queue_lock(&client->queue);
  request_t *request = find_locked(client, reply->id);
  if (request && request->peer == from) {
    bool is_duplicate = request->is_receive && !reply->code &&
                        tr_recent_has(&client->taken_serials, TR_FIELDS(global_reply, reply)->serial);
    tr_status_t status = is_duplicate ? skip_duplicate_locked(request) : take_reply_locked(request, reply);
    if (status || !is_duplicate) end_locked(request, status);
  }
  tr_send_queue_unlock(&client->queue);
}

static void on_loss(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_global_client_t *client = context;
  tr_send_queue_lock(&client->queue);
  for (tr_entry_t *entry = tr_table_next(&client->requests, NULL), *next; entry; entry = next) {
    next = tr_table_next(&client->requests, entry);
    request_t *request = TR_CONTAINER_OF(entry, request_t, entry);
    if (request->peer == peer) end_locked(request, blame_home(request, tr_status_clone(reason)));
  }
  tr_send_queue_unlock(&client->queue);
}

static void on_send_failure(void *context, TR_UNUSED tr_packet_kind_t kind, uint64_t id, tr_status_t status) {
  request_t *request = find_locked(context, id);
  if (request) {
    end_locked(request, blame_home(request, status));
  } else {
    tr_status_free(status);
  }
}

void tr_global_client_init(tr_global_client_t *client, tr_links_t *links) {
  static const tr_packet_handler_t handlers[] = {{TR_PACKET_GLOBAL_REPLY, .receive = on_reply}, {0}};
  *client = (tr_global_client_t){.links = links,
                                 .queue = {.on_failure = on_send_failure, .context = client},
                                 .next_request_id = tr_random_id(),
                                 .taken_serials.capacity = REMEMBERED_TENSORS};
  tr_dispatcher_add(tr_links_dispatcher(links), (tr_receiver_t){client, handlers, on_loss});
}

void tr_global_client_deinit(tr_global_client_t *client) {
  tr_table_deinit(&client->requests);
  tr_recent_deinit(&client->taken_serials);
  tr_send_queue_deinit(&client->queue);
}
