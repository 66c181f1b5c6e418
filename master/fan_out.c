#include "master/fan_out.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/sweep.h"
#include "master/task_link.h"
#include "worker/packets.h"

struct tr_fan_outs {
  const tr_master_options_t *options;
  tr_mutex_t mutex;     // Guards the fields below it, and those of fan-outs and requests that say so.
  tr_table_t requests;  // The requests that await a reply, by id. Whoever takes one out of the table ends it.
  uint64_t next_id;     // It starts at a random number, so that the ids of different masters do not meet.
};

typedef struct {
  tr_entry_t entry;
  tr_fan_out_t *fan_out;
  tr_task_reply_t *reply;  // Its `is_stock` is guarded by the mutex while the request is in the table.
  tr_peer_t *link;         // NULL if the link was not tried.
  tr_stock_request_t stock;
} request_t;

struct tr_fan_out {
  tr_fan_outs_t *owner;
  tr_cluster_view_t view;
  tr_fan_out_done_fn *done;
  void *context;
  tr_status_t status;        // The first failure. Guarded by the mutex.
  int32_t unfinished_count;  // The requests that have not ended, plus one until it is closed. Guarded by the mutex.
  int32_t count;
  tr_task_reply_t *replies;  // They follow the requests, in the same allocation.
  request_t requests[];
};

tr_fan_out_t *tr_fan_out_create(tr_fan_outs_t *fan_outs, const tr_cluster_view_t *view, tr_fan_out_done_fn *done,
                                void *context) {
  size_t capacity = (size_t)tr_cluster_view_count(view);
  tr_fan_out_t *fan_out = tr_alloc(sizeof *fan_out + capacity * (sizeof(request_t) + sizeof(tr_task_reply_t)));
  if (!fan_out) return NULL;
  *fan_out = (tr_fan_out_t){fan_outs, *view, done, context, .unfinished_count = 1};
  fan_out->replies = (tr_task_reply_t *)(fan_out->requests + capacity);
  return fan_out;
}

static void count_down(tr_fan_out_t *fan_out, tr_status_t status) {
  tr_lock(&fan_out->owner->mutex);
  tr_status_keep_first(&fan_out->status, status);
  bool is_last = --fan_out->unfinished_count == 0;
  tr_unlock(&fan_out->owner->mutex);
  if (!is_last) return;
  fan_out->done(fan_out->context, fan_out->status, fan_out->replies, fan_out->count);
  for (int32_t i = 0; i < fan_out->count; i++) {
    tr_peer_release(fan_out->requests[i].link);
    tr_stock_request_deinit(&fan_out->requests[i].stock);
  }
  tr_free(fan_out);
}

void tr_fan_out_fail(tr_fan_out_t *fan_out, tr_status_t status) {
  tr_lock(&fan_out->owner->mutex);
  tr_status_keep_first(&fan_out->status, status);
  tr_unlock(&fan_out->owner->mutex);
}

void tr_fan_out_close(tr_fan_out_t *fan_out) { count_down(fan_out, TR_OK); }

static const tr_task_t *task_of(const request_t *request) {
  return tr_cluster_view_task(&request->fan_out->view, request->reply->task);
}

// Enters the request in the table, and returns its id. A request that falls back to WorkerService gets a second id.
static uint64_t insert(request_t *request, bool is_stock) {
  tr_fan_outs_t *fan_outs = request->fan_out->owner;
  tr_lock(&fan_outs->mutex);
  uint64_t id = fan_outs->next_id++;
  request->reply->is_stock = is_stock;
  tr_table_insert(&fan_outs->requests, &request->entry, id);
  tr_unlock(&fan_outs->mutex);
  return id;
}

// Takes the request out of the table, if it is there and went out the way that `is_stock` says.
static request_t *take(tr_fan_outs_t *fan_outs, uint64_t id, bool is_stock) {
  tr_lock(&fan_outs->mutex);
  tr_entry_t *entry = tr_table_find(&fan_outs->requests, id);
  request_t *request = entry ? TR_CONTAINER_OF(entry, request_t, entry) : NULL;
  if (request && request->reply->is_stock != is_stock) request = NULL;
  if (request) tr_table_remove(&fan_outs->requests, entry);
  tr_unlock(&fan_outs->mutex);
  return request;
}

// Ends the request with what its task has replied.
static void finish(request_t *request, tr_status_t status, uint64_t incarnation, uint64_t memory_limit) {
  request->reply->has_succeeded = !status;
  request->reply->incarnation = incarnation;
  request->reply->memory_limit = memory_limit;
  const char *task = task_of(request)->name;
  count_down(request->fan_out, tr_status_blame(tr_status_annotate(status, "on %s", task), (tr_origin_t){.task = task}));
}

static void on_stock_response(tr_stock_request_t *stock, tr_status_t status) {
  request_t *request = TR_CONTAINER_OF(stock, request_t, stock);
  take(request->fan_out->owner, request->entry.hash, true);
  if (tr_status_code(status) == TR_UNAVAILABLE) {
    count_down(request->fan_out, tr_task_link_blame(task_of(request), NULL, status));
  } else {
    finish(request, status, stock->incarnation, stock->memory_limit);
  }
}

static void send_to_stock_task(request_t *request) {
  insert(request, true);
  tr_stock_request_start(&request->stock, tr_links_async_client(request->fan_out->owner->options->links),
                         task_of(request), on_stock_response);
}

// Consumes `reason`. A stock task shows what it is by refusing the link, and then gets the stock request.
static void on_link_failure(request_t *request, tr_status_t reason) {
  if (request->stock.method && request->link && request->link->is_stock) {
    tr_status_free(reason);
    send_to_stock_task(request);
  } else {
    count_down(request->fan_out, tr_task_link_blame(task_of(request), request->link, reason));
  }
}

static void send_on_link(request_t *request, const Tryst__V1__TaskRequest *message) {
  tr_fan_outs_t *fan_outs = request->fan_out->owner;
  tr_status_t status = tr_links_find(fan_outs->options->links, task_of(request)->address, true, &request->link);
  uint64_t id = insert(request, false);
  if (!status) status = tr_task_link_send(fan_outs->options, request->link, id, message);
  if (status && take(fan_outs, id, false)) {
    on_link_failure(request, status);
  } else {
    tr_status_free(status);
  }
}

void tr_fan_out_send(tr_fan_out_t *fan_out, int32_t task, const Tryst__V1__TaskRequest *request,
                     tr_stock_request_t *stock_request) {
  tr_fan_outs_t *fan_outs = fan_out->owner;
  int32_t position = fan_out->count++;
  request_t *added = &fan_out->requests[position];
  fan_out->replies[position] = (tr_task_reply_t){.task = task};
  *added = (request_t){.fan_out = fan_out, .reply = &fan_out->replies[position]};
  if (stock_request) added->stock = *stock_request;
  tr_lock(&fan_outs->mutex);
  fan_out->unfinished_count++;
  tr_unlock(&fan_outs->mutex);
  if (!request || (stock_request &&
                   tr_links_protocol(fan_outs->options->links, task_of(added)->address) == TR_PROTOCOL_TENSORFLOW)) {
    send_to_stock_task(added);
  } else {
    send_on_link(added, request);
  }
}

void tr_fan_out_get_status(tr_fan_out_t *fan_out, int32_t task) {
  static const Tryst__V1__TaskRequest empty = TRYST__V1__TASK_REQUEST__INIT;
  tr_stock_request_t stock_request = tr_stock_get_status(!fan_out->view.is_propagated);
  tr_fan_out_send(fan_out, task, &empty, &stock_request);
}

void tr_fan_outs_describe_wait(tr_fan_outs_t *fan_outs, const void *context, tr_buf_t *text) {
  tr_lock(&fan_outs->mutex);
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&fan_outs->requests, entry));) {
    const request_t *request = TR_CONTAINER_OF(entry, request_t, entry);
    if (request->fan_out->context != context) continue;
    const tr_task_t *task = task_of(request);
    tr_buf_printf(text, "%san answer from %s at %s", text->size ? "; " : "", task->name, task->address);
  }
  tr_unlock(&fan_outs->mutex);
  if (!text->size) tr_buf_printf(text, "the master to prepare the graph");
}

static void receive_reply(void *fan_outs, TR_UNUSED tr_peer_t *from, tr_packet_t *packet) {
  request_t *request = take(fan_outs, packet->id, false);
  const tr_reply_fields_t *fields = TR_FIELDS(reply, packet);
  if (request) finish(request, tr_packet_status(packet), fields->incarnation, fields->memory_limit);
}

typedef struct {
  const tr_peer_t *link;
  tr_status_t reason;
} lost_link_t;

static void *take_if_on_link(tr_entry_t *entry, void *context) {
  request_t *request = TR_CONTAINER_OF(entry, request_t, entry);
  if (request->reply->is_stock || request->link != ((const lost_link_t *)context)->link) return NULL;
  tr_table_remove(&request->fan_out->owner->requests, entry);
  return request;
}

static void fail_for_link(void *request, void *context) {
  on_link_failure(request, tr_status_clone(((const lost_link_t *)context)->reason));
}

static void lose_link(void *context, tr_peer_t *link, tr_status_t reason) {
  tr_fan_outs_t *fan_outs = context;
  tr_table_sweep(&fan_outs->requests, &fan_outs->mutex, take_if_on_link, fail_for_link, &(lost_link_t){link, reason});
}

tr_status_t tr_fan_outs_create(const tr_master_options_t *options, tr_fan_outs_t **out_fan_outs) {
  static const tr_packet_handler_t handlers[] = {{TR_PACKET_REPLY, .receive = receive_reply}, {0}};
  tr_fan_outs_t *fan_outs = *out_fan_outs = TR_NEW(tr_fan_outs_t);
  if (!fan_outs) return tr_out_of_memory();
  fan_outs->options = options;
  fan_outs->next_id = tr_random_id();
  tr_dispatcher_add(tr_links_dispatcher(options->links), (tr_receiver_t){fan_outs, handlers, lose_link});
  return TR_OK;
}

void tr_fan_outs_destroy(tr_fan_outs_t *fan_outs) {
  if (!fan_outs) return;
  tr_table_deinit(&fan_outs->requests);
  tr_free(fan_outs);
}
