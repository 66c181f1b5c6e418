#include "master/fan_out.h"

#include "base/alloc.h"
#include "base/sweep.h"
#include "proto/worker.pb-c.h"

tr_fan_out_t *tr_fan_out_create(tr_master_t *master, const tr_cluster_view_t *roster, tr_fan_out_done_fn *done,
                                void *context) {
  tr_fan_out_t *inquiry = tr_alloc(sizeof *inquiry + (size_t)tr_cluster_view_count(roster) * sizeof(tr_question_t));
  if (inquiry)
    *inquiry = (tr_fan_out_t){.master = master, .roster = roster, .done = done, .context = context, .pending = 1};
  return inquiry;
}

static void count_down(tr_fan_out_t *inquiry, tr_status_t status) {
  tr_lock(&inquiry->master->mutex);
  tr_status_keep_first(&inquiry->status, status);
  bool is_last = --inquiry->pending == 0;
  tr_unlock(&inquiry->master->mutex);
  if (!is_last) return;
  inquiry->done(inquiry, inquiry->status);
  for (int32_t i = 0; i < inquiry->count; i++) {
    tr_peer_release(inquiry->questions[i].peer);
    tr_rope_deinit(&inquiry->questions[i].stock_request);
  }
  tr_free(inquiry);
}

void tr_fan_out_close(tr_fan_out_t *inquiry) { count_down(inquiry, TR_OK); }

static const tr_task_t *task_of(const tr_question_t *question) {
  return tr_cluster_view_task(question->inquiry->roster, question->task);
}

// Each attempt has an id of its own.
static uint64_t list(tr_question_t *question, bool is_stock) {
  tr_master_t *master = question->inquiry->master;
  tr_lock(&master->mutex);
  uint64_t id = tr_master_new_id_locked(master);
  question->is_stock = is_stock;
  tr_table_insert(&master->questions, &question->entry, id);
  tr_unlock(&master->mutex);
  return id;
}

// Whoever takes a question out of the table settles it.
static tr_question_t *take(tr_master_t *master, uint64_t id) {
  tr_lock(&master->mutex);
  tr_entry_t *entry = tr_table_find(&master->questions, id);
  if (entry) tr_table_remove(&master->questions, entry);
  tr_unlock(&master->mutex);
  return entry ? TR_CONTAINER_OF(entry, tr_question_t, entry) : NULL;
}

static void settle(tr_question_t *question, tr_status_t status) {
  question->has_succeeded = !status;
  const char *task = task_of(question)->name;
  count_down(question->inquiry,
             tr_status_blame(tr_status_annotate(status, "on %s", task), (tr_origin_t){.task = task}));
}

static void on_response(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  tr_question_t *question = TR_CONTAINER_OF(call, tr_question_t, call);
  take(question->inquiry->master, question->entry.hash);
  if (tr_status_code(status) == TR_UNAVAILABLE) {
    count_down(question->inquiry, tr_master_blame_link(task_of(question), NULL, status));
  } else {
    settle(question, status || !question->stock.read ? status : question->stock.read(question, response));
  }
}

static void ask_stock(tr_question_t *question) {
  list(question, true);
  const tr_task_t *task = task_of(question);
  question->call = (tr_unary_t){task->address, task->name, question->stock.method, .done = on_response};
  tr_rope_t request = question->stock_request;
  question->stock_request = (tr_rope_t){0};
  tr_unary_start(tr_links_async_client(question->inquiry->master->options.links), &question->call, &request);
}

// A stock task shows what it is by refusing the link.
static void give_up_link(tr_question_t *question, tr_status_t reason) {
  if (question->stock.method && question->peer && question->peer->is_stock) {
    tr_status_free(reason);
    ask_stock(question);
  } else {
    count_down(question->inquiry, tr_master_blame_link(task_of(question), question->peer, reason));
  }
}

static tr_status_t send_request(tr_master_t *master, tr_peer_t *peer, uint64_t id,
                                const Tryst__V1__TaskRequest *request) {
  tr_packet_t packet = {.kind = TR_PACKET_REQUEST, .id = id};
  TR_TRY(tr_packet_set_message(&packet, master->options.device->memory, request));
  return peer->send(peer, &packet);
}

static void ask_on_link(tr_question_t *question, const Tryst__V1__TaskRequest *request) {
  tr_master_t *master = question->inquiry->master;
  tr_status_t status = tr_links_find(master->options.links, task_of(question)->address, true, &question->peer);
  uint64_t id = list(question, false);
  if (!status) status = send_request(master, question->peer, id, request);
  if (status && take(master, id)) {
    give_up_link(question, status);
  } else {
    tr_status_free(status);
  }
}

void tr_fan_out_ask(tr_fan_out_t *inquiry, int32_t task, const Tryst__V1__TaskRequest *request,
                    const tr_stock_question_t *stock) {
  tr_master_t *master = inquiry->master;
  tr_question_t *question = &inquiry->questions[inquiry->count++];
  *question = (tr_question_t){.task = task, .inquiry = inquiry};
  if (stock) question->stock = *stock;
  if (stock && stock->request_message) tr_message_pack(stock->request_message, &question->stock_request.own);
  tr_lock(&master->mutex);
  inquiry->pending++;
  tr_unlock(&master->mutex);
  if (!request ||
      (stock && tr_links_protocol(master->options.links, task_of(question)->address) == TR_PROTOCOL_TENSORFLOW)) {
    ask_stock(question);
  } else {
    ask_on_link(question, request);
  }
}

// A task keeps the names of its devices even where a session gives it another.
static tr_status_t read_status(tr_question_t *question, tr_reader_t response) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GetStatusResponse *message;
  TR_TRY(tr_message_read(&tensorflow__get_status_response__descriptor, response, &arena, &message));
  const tr_task_t *task = task_of(question);
  for (size_t i = 0; i < message->n_device_attributes; i++) {
    const Tensorflow__DeviceAttributes *device = message->device_attributes[i];
    const char *local_name = strrchr(device->name, '/');
    if (!local_name || strcmp(local_name, "/device:CPU:0") != 0) continue;
    if (!question->inquiry->roster->is_propagated && strcmp(device->name, task->device) != 0) {
      return tr_error(TR_FAILED_PRECONDITION, "the process at %s was started as %.*s", task->address,
                      (int)TR_MIN(local_name - device->name, 200), device->name);
    }
    question->incarnation = device->incarnation;
    question->memory_limit = (uint64_t)device->memory_limit;
    return TR_OK;
  }
  return tr_error(TR_FAILED_PRECONDITION, "the process at %s has no CPU device", task->address);
}

void tr_fan_out_describe(tr_fan_out_t *inquiry, int32_t task) {
  static const Tryst__V1__TaskRequest nothing = TRYST__V1__TASK_REQUEST__INIT;
  tr_fan_out_ask(inquiry, task, &nothing, &(tr_stock_question_t){TR_WORKER_PATH("GetStatus"), .read = read_status});
}

void tr_fan_outs_describe_locked(const tr_master_t *master, const void *context, tr_buf_t *text) {
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&master->questions, entry));) {
    const tr_question_t *question = TR_CONTAINER_OF(entry, tr_question_t, entry);
    if (question->inquiry->context != context) continue;
    const tr_task_t *task = task_of(question);
    tr_buf_printf(text, "%san answer from %s at %s", text->size ? "; " : "", task->name, task->address);
  }
  if (!text->size) tr_buf_printf(text, "the master to prepare the graph");
}

void tr_master_tell(tr_master_t *master, const char *address, const Tryst__V1__TaskRequest *request) {
  tr_peer_t *peer;
  tr_status_t status = tr_links_find(master->options.links, address, false, &peer);
  if (!status) status = send_request(master, peer, 0, request);
  tr_status_free(status);
  tr_peer_release(peer);
}

void tr_fan_out_receive_reply(tr_master_t *master, const tr_packet_t *packet) {
  tr_lock(&master->mutex);
  tr_entry_t *entry = tr_table_find(&master->questions, packet->id);
  bool is_on_link = entry && !TR_CONTAINER_OF(entry, tr_question_t, entry)->is_stock;
  tr_unlock(&master->mutex);
  tr_question_t *question = is_on_link ? take(master, packet->id) : NULL;
  if (!question) return;
  question->incarnation = TR_FIELDS(reply, packet)->incarnation;
  question->memory_limit = TR_FIELDS(reply, packet)->memory_limit;
  settle(question, tr_packet_status(packet));
}

typedef struct {
  const tr_peer_t *peer;
  tr_status_t reason;
} loss_t;

static void *take_if_lost(tr_entry_t *entry, void *context) {
  tr_question_t *question = TR_CONTAINER_OF(entry, tr_question_t, entry);
  if (question->is_stock || question->peer != ((const loss_t *)context)->peer) return NULL;
  tr_table_remove(&question->inquiry->master->questions, entry);
  return question;
}

static void give_up_lost(void *question, void *context) {
  give_up_link(question, tr_status_clone(((const loss_t *)context)->reason));
}

void tr_fan_outs_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason) {
  tr_table_sweep(&master->questions, &master->mutex, take_if_lost, give_up_lost, &(loss_t){peer, reason});
}
