#include "rpc/grpc/server_stream.h"

#include "base/alloc.h"
#include "rpc/grpc/incoming.h"

typedef struct {
  tr_list_t link;
  grpc_byte_buffer *message;
} letter_t;

struct tr_dialog {
  tr_object_t object;  // One reference is shared by all operations in progress.
  tr_loop_t *loop;
  tr_open_call_t open;
  tr_event_t read_event, write_event, close_event;

  // For the network thread.
  const tr_dialog_handler_t *handler;
  tr_object_t *owner;
  grpc_byte_buffer *incoming;
  int was_cancelled;

  tr_mutex_t mutex;  // Guards the rest.
  grpc_call *call;   // It goes with the last operation, which is never before the dialog is closed.
  int operation_count;
  tr_list_t letters;  // The first is on its way if `is_writing`.
  size_t letter_count;
  tr_status_t outcome;
  bool has_sent_headers;
  bool is_reading;
  bool is_writing;
  bool is_finished;
  bool has_sent_outcome;
  bool is_closed;
};

static void drop_first_letter(tr_dialog_t *dialog) {
  letter_t *letter = TR_CONTAINER_OF(tr_list_pop(&dialog->letters), letter_t, link);
  dialog->letter_count--;
  grpc_byte_buffer_destroy(letter->message);
  tr_free(letter);
}

static void destroy(tr_object_t *object) {
  tr_dialog_t *dialog = (tr_dialog_t *)object;
  while (dialog->letter_count) drop_first_letter(dialog);
  tr_status_free(dialog->outcome);
  tr_free(dialog);
}

static void start_locked(tr_dialog_t *dialog, const grpc_op *ops, size_t count, tr_event_t *event,
                         void (*complete)(tr_event_t *, bool)) {
  dialog->operation_count++;
  tr_grpc_start_batch(dialog->call, ops, count, tr_event_tag(event, complete));
}

static void end_operation(tr_dialog_t *dialog) {
  tr_lock(&dialog->mutex);
  bool was_last = --dialog->operation_count == 0;
  tr_unlock(&dialog->mutex);
  if (!was_last) return;
  tr_loop_t *loop = dialog->loop;
  tr_open_call_end(&dialog->open);
  grpc_call_unref(dialog->call);
  tr_release(&dialog->object);
  tr_loop_remove_user(loop);
}

static bool is_live_locked(const tr_dialog_t *dialog) { return !dialog->is_finished && !dialog->is_closed; }

static void on_read(tr_event_t *event, bool succeeded) {
  tr_dialog_t *dialog = TR_CONTAINER_OF(event, tr_dialog_t, read_event);
  grpc_byte_buffer *incoming = dialog->incoming;
  dialog->incoming = NULL;
  tr_lock(&dialog->mutex);
  dialog->is_reading = false;
  bool is_wanted = succeeded && is_live_locked(dialog);
  tr_unlock(&dialog->mutex);

  TR_AUTO_BUF pieces = {0};
  tr_reader_t message;
  tr_status_t status = tr_grpc_reader(incoming, &pieces, &message);
  if (status) {
    tr_dialog_finish(dialog, status);
  } else if (is_wanted) {
    dialog->handler->received(dialog->owner, incoming ? &message : NULL);
  }
  grpc_byte_buffer_destroy(incoming);
  end_operation(dialog);
}

void tr_dialog_read(tr_dialog_t *dialog) {
  const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &dialog->incoming};
  tr_lock(&dialog->mutex);
  if (is_live_locked(dialog) && !dialog->is_reading) {
    dialog->is_reading = true;
    start_locked(dialog, &op, 1, &dialog->read_event, on_read);
  }
  tr_unlock(&dialog->mutex);
}

static void on_written(tr_event_t *event, bool succeeded);

// gRPC takes one message at a time.
static void write_next_locked(tr_dialog_t *dialog) {
  if (dialog->is_writing || dialog->is_closed || dialog->has_sent_outcome) return;
  grpc_op ops[] = {{.op = GRPC_OP_SEND_MESSAGE}, {.op = GRPC_OP_SEND_INITIAL_METADATA}};
  grpc_slice details = grpc_empty_slice();
  if (dialog->letter_count) {
    ops[0].data.send_message.send_message = TR_CONTAINER_OF(dialog->letters.next, letter_t, link)->message;
  } else if (dialog->is_finished) {
    details = tr_grpc_status_details(dialog->outcome);
    ops[0] = (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                       .data.send_status_from_server = {.status = (grpc_status_code)tr_status_code(dialog->outcome),
                                                        .status_details = &details}};
    dialog->has_sent_outcome = true;
  } else {
    return;
  }
  dialog->is_writing = true;
  start_locked(dialog, ops, dialog->has_sent_headers ? 1 : 2, &dialog->write_event, on_written);
  dialog->has_sent_headers = true;
  grpc_slice_unref(details);
}

static void on_written(tr_event_t *event, bool succeeded) {
  tr_dialog_t *dialog = TR_CONTAINER_OF(event, tr_dialog_t, write_event);
  if (!succeeded) grpc_call_cancel(dialog->call, NULL);
  tr_lock(&dialog->mutex);
  dialog->is_writing = false;
  if (dialog->letter_count) drop_first_letter(dialog);
  write_next_locked(dialog);
  bool is_drained = is_live_locked(dialog) && !dialog->letter_count;
  tr_unlock(&dialog->mutex);
  if (is_drained && dialog->handler->drained) dialog->handler->drained(dialog->owner);
  end_operation(dialog);
}

void tr_dialog_write(tr_dialog_t *dialog, tr_rope_t *message) {
  grpc_byte_buffer *buffer = tr_grpc_message(message);
  letter_t *letter = buffer ? TR_NEW(letter_t) : NULL;
  if (!letter) tr_dialog_finish(dialog, tr_out_of_memory());
  tr_lock(&dialog->mutex);
  bool is_taken = letter && is_live_locked(dialog);
  if (is_taken) {
    letter->message = buffer;
    tr_list_append(&dialog->letters, &letter->link);
    dialog->letter_count++;
    write_next_locked(dialog);
  }
  tr_unlock(&dialog->mutex);
  if (is_taken) return;
  grpc_byte_buffer_destroy(buffer);
  tr_free(letter);
}

void tr_dialog_write_message(tr_dialog_t *dialog, const void *message) {
  tr_rope_t rope = {0};
  tr_message_pack(message, &rope.own);
  tr_dialog_write(dialog, &rope);
}

size_t tr_dialog_backlog(tr_dialog_t *dialog) {
  tr_lock(&dialog->mutex);
  size_t count = dialog->letter_count;
  tr_unlock(&dialog->mutex);
  return count;
}

void tr_dialog_finish(tr_dialog_t *dialog, tr_status_t status) {
  tr_lock(&dialog->mutex);
  bool is_taken = is_live_locked(dialog);
  if (is_taken) {
    dialog->is_finished = true;
    dialog->outcome = status;
    write_next_locked(dialog);
  }
  tr_unlock(&dialog->mutex);
  if (!is_taken) tr_status_free(status);
}

static void on_closed(tr_event_t *event, TR_UNUSED bool succeeded) {
  tr_dialog_t *dialog = TR_CONTAINER_OF(event, tr_dialog_t, close_event);
  tr_lock(&dialog->mutex);
  dialog->is_closed = true;
  tr_unlock(&dialog->mutex);
  if (dialog->handler) dialog->handler->closed(dialog->owner);
  tr_release(dialog->owner);
  end_operation(dialog);
}

void tr_dialog_begin(tr_dialog_t *dialog, const tr_dialog_handler_t *handler, tr_object_t *owner) {
  dialog->handler = handler;
  dialog->owner = tr_retain(owner);
}

tr_dialog_t *tr_dialog_accept(const tr_incoming_t *incoming) {
  static const tr_class_t type = {"dialog", destroy};
  tr_dialog_t *dialog = TR_NEW(tr_dialog_t);
  if (!dialog) {
    tr_incoming_refuse(incoming, tr_out_of_memory());
    return NULL;
  }
  tr_object_init(&dialog->object, &type);
  tr_loop_add_user(incoming->loop);
  dialog->loop = incoming->loop;
  dialog->call = incoming->call;
  tr_open_call_begin(&dialog->open, incoming->accepted, dialog->call);
  tr_list_init(&dialog->letters);
  const grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                      .data.recv_close_on_server.cancelled = &dialog->was_cancelled};
  start_locked(dialog, &op, 1, &dialog->close_event, on_closed);  // No other thread knows the dialog yet.
  return dialog;
}
