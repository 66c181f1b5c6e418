#include "master/inquiry.h"

#include "base/alloc.h"

tr_inquiry_t *tr_inquiry_create(tr_master_t *master, int32_t capacity, tr_inquiry_done_fn *done, void *context) {
  tr_inquiry_t *inquiry = tr_alloc(sizeof *inquiry + (size_t)capacity * sizeof(tr_question_t));
  if (inquiry) *inquiry = (tr_inquiry_t){.master = master, .done = done, .context = context, .pending = 1};
  return inquiry;
}

static void count_down(tr_inquiry_t *inquiry, tr_status_t status) {
  tr_lock(&inquiry->master->mutex);
  tr_status_keep_first(&inquiry->status, status);
  bool is_last = --inquiry->pending == 0;
  tr_unlock(&inquiry->master->mutex);
  if (!is_last) return;
  inquiry->done(inquiry, inquiry->status);
  for (int32_t i = 0; i < inquiry->count; i++) tr_peer_release(inquiry->questions[i].peer);
  tr_free(inquiry);
}

void tr_inquiry_close(tr_inquiry_t *inquiry) { count_down(inquiry, TR_OK); }

// Whoever takes a question out of the table settles it.
static tr_question_t *take(tr_master_t *master, uint64_t id) {
  tr_lock(&master->mutex);
  tr_entry_t *entry = tr_table_find(&master->questions, id);
  if (entry) tr_table_remove(&master->questions, entry);
  tr_unlock(&master->mutex);
  return entry ? TR_CONTAINER_OF(entry, tr_question_t, entry) : NULL;
}

static void fail(tr_master_t *master, uint64_t id, tr_status_t status) {
  tr_question_t *question = take(master, id);
  if (question) {
    count_down(question->inquiry, tr_master_blame_link(master, question->task, status));
  } else {
    tr_status_free(status);
  }
}

static tr_status_t send_request(tr_master_t *master, tr_peer_t *peer, uint64_t id,
                                const Tryst__V1__TaskRequest *request) {
  tr_packet_t packet = {.kind = TR_PACKET_REQUEST, .id = id};
  TR_TRY(tr_packet_set_message(&packet, master->options.device->memory, request));
  return peer->send(peer, &packet);
}

void tr_inquiry_ask(tr_inquiry_t *inquiry, int32_t task, const Tryst__V1__TaskRequest *request) {
  tr_master_t *master = inquiry->master;
  tr_question_t *question = &inquiry->questions[inquiry->count++];
  *question = (tr_question_t){.task = task, .inquiry = inquiry};
  tr_status_t status =
      tr_links_find(master->options.links, tr_master_task(master, task)->address, true, &question->peer);
  tr_lock(&master->mutex);
  uint64_t id = tr_master_new_id_locked(master);
  tr_table_insert(&master->questions, &question->entry, id);
  inquiry->pending++;
  tr_unlock(&master->mutex);
  if (!status) status = send_request(master, question->peer, id, request);
  if (status) fail(master, id, status);
}

void tr_inquiries_describe_locked(const tr_master_t *master, const void *context, tr_buf_t *text) {
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&master->questions, entry));) {
    const tr_question_t *question = TR_CONTAINER_OF(entry, tr_question_t, entry);
    if (question->inquiry->context != context) continue;
    const tr_task_t *task = tr_master_task(master, question->task);
    tr_buf_printf(text, "%san answer from %s at %s", text->size ? "; " : "", task->name, task->address);
  }
  if (!text->size) tr_buf_printf(text, "the master to prepare the graph");
}

void tr_master_tell(tr_master_t *master, int32_t task, const Tryst__V1__TaskRequest *request) {
  tr_peer_t *peer;
  tr_status_t status = tr_links_find(master->options.links, tr_master_task(master, task)->address, false, &peer);
  if (!status) status = send_request(master, peer, 0, request);
  tr_status_free(status);
  tr_peer_release(peer);
}

void tr_inquiry_receive_reply(tr_master_t *master, const tr_packet_t *packet) {
  tr_question_t *question = take(master, packet->id);
  if (!question) return;
  tr_status_t status = tr_packet_status(packet);
  question->has_succeeded = !status;
  question->incarnation = packet->reply.incarnation;
  question->memory_limit = packet->reply.memory_limit;
  count_down(question->inquiry, tr_status_annotate(status, "on %s", tr_master_task(master, question->task)->name));
}

void tr_inquiries_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason) {
  for (;;) {
    tr_lock(&master->mutex);
    tr_entry_t *entry = tr_table_next(&master->questions, NULL);
    while (entry && TR_CONTAINER_OF(entry, tr_question_t, entry)->peer != peer)
      entry = tr_table_next(&master->questions, entry);
    uint64_t id = entry ? entry->hash : 0;
    tr_unlock(&master->mutex);
    if (!entry) return;
    fail(master, id, tr_status_clone(reason));
  }
}
