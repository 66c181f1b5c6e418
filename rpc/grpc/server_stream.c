#include "rpc/grpc/server_stream.h"

#include "base/alloc.h"
#include "rpc/grpc/incoming.h"

typedef struct {
  tr_list_t link;
  grpc_byte_buffer *message;
} queued_message_t;

struct tr_server_stream {
  tr_object_t object;  // One reference is shared by all operations in progress.
  tr_event_loop_t *loop;
  tr_open_call_t open;
  tr_event_t read_event, write_event, close_event;

  // Only the network thread uses these fields.
  const tr_server_stream_handler_t *handler;
  tr_object_t *owner;
  grpc_byte_buffer *incoming;
  int was_cancelled;

  tr_mutex_t mutex;  // Guards the fields below.
  grpc_call *call;   // Released with the last operation, which never ends before the stream is closed.
  int operation_count;
  tr_list_t queued;  // The messages to send. The first is being written if `is_writing`.
  size_t queued_count;
  tr_status_t outcome;
  bool has_sent_headers;
  bool is_reading;
  bool is_writing;
  bool is_finished;
  bool has_sent_outcome;
  bool is_closed;
};

static void drop_first_queued(tr_server_stream_t *server_stream) {
  queued_message_t *item = TR_CONTAINER_OF(tr_list_pop(&server_stream->queued), queued_message_t, link);
  server_stream->queued_count--;
  grpc_byte_buffer_destroy(item->message);
  tr_free(item);
}

static void destroy(tr_object_t *object) {
  tr_server_stream_t *server_stream = (tr_server_stream_t *)object;
  while (server_stream->queued_count) drop_first_queued(server_stream);
  tr_status_free(server_stream->outcome);
  tr_free(server_stream);
}

static void start_locked(tr_server_stream_t *server_stream, const grpc_op *ops, size_t count, tr_event_t *event,
                         void (*complete)(tr_event_t *, bool)) {
  server_stream->operation_count++;
  tr_grpc_start_batch(server_stream->call, ops, count, tr_event_tag(event, complete));
}

static void end_operation(tr_server_stream_t *server_stream) {
  tr_lock(&server_stream->mutex);
  bool was_last = --server_stream->operation_count == 0;
  tr_unlock(&server_stream->mutex);
  if (!was_last) return;
  tr_event_loop_t *loop = server_stream->loop;
  tr_open_call_end(&server_stream->open);
  grpc_call_unref(server_stream->call);
  tr_release(&server_stream->object);
  tr_event_loop_remove_user(loop);
}

static bool is_live_locked(const tr_server_stream_t *server_stream) {
  return !server_stream->is_finished && !server_stream->is_closed;
}

static void on_read(tr_event_t *event, bool succeeded) {
  tr_server_stream_t *server_stream = TR_CONTAINER_OF(event, tr_server_stream_t, read_event);
  grpc_byte_buffer *incoming = server_stream->incoming;
  server_stream->incoming = NULL;
  tr_lock(&server_stream->mutex);
  server_stream->is_reading = false;
  bool is_wanted = succeeded && is_live_locked(server_stream);
  tr_unlock(&server_stream->mutex);

  TR_AUTO_BUF pieces = {0};
  tr_reader_t message;
  tr_status_t status = tr_grpc_reader(incoming, &pieces, &message);
  if (status) {
    tr_server_stream_finish(server_stream, status);
  } else if (is_wanted) {
    server_stream->handler->received(server_stream->owner, incoming ? &message : NULL);
  }
  grpc_byte_buffer_destroy(incoming);
  end_operation(server_stream);
}

void tr_server_stream_read(tr_server_stream_t *server_stream) {
  const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &server_stream->incoming};
  tr_lock(&server_stream->mutex);
  if (is_live_locked(server_stream) && !server_stream->is_reading) {
    server_stream->is_reading = true;
    start_locked(server_stream, &op, 1, &server_stream->read_event, on_read);
  }
  tr_unlock(&server_stream->mutex);
}

static void on_written(tr_event_t *event, bool succeeded);

// gRPC takes one message at a time.
static void write_next_locked(tr_server_stream_t *server_stream) {
  if (server_stream->is_writing || server_stream->is_closed || server_stream->has_sent_outcome) return;
  grpc_op ops[] = {{.op = GRPC_OP_SEND_MESSAGE}, {.op = GRPC_OP_SEND_INITIAL_METADATA}};
  grpc_slice details = grpc_empty_slice();
  if (server_stream->queued_count) {
    ops[0].data.send_message.send_message =
        TR_CONTAINER_OF(server_stream->queued.next, queued_message_t, link)->message;
  } else if (server_stream->is_finished) {
    details = tr_grpc_status_details(server_stream->outcome);
    ops[0] =
        (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                  .data.send_status_from_server = {.status = (grpc_status_code)tr_status_code(server_stream->outcome),
                                                   .status_details = &details}};
    server_stream->has_sent_outcome = true;
  } else {
    return;
  }
  server_stream->is_writing = true;
  start_locked(server_stream, ops, server_stream->has_sent_headers ? 1 : 2, &server_stream->write_event, on_written);
  server_stream->has_sent_headers = true;
  grpc_slice_unref(details);
}

static void on_written(tr_event_t *event, bool succeeded) {
  tr_server_stream_t *server_stream = TR_CONTAINER_OF(event, tr_server_stream_t, write_event);
  if (!succeeded) grpc_call_cancel(server_stream->call, NULL);
  tr_lock(&server_stream->mutex);
  server_stream->is_writing = false;
  if (server_stream->queued_count) drop_first_queued(server_stream);
  write_next_locked(server_stream);
  bool is_drained = is_live_locked(server_stream) && !server_stream->queued_count;
  tr_unlock(&server_stream->mutex);
  if (is_drained && server_stream->handler->drained) server_stream->handler->drained(server_stream->owner);
  end_operation(server_stream);
}

void tr_server_stream_write(tr_server_stream_t *server_stream, tr_rope_t *message) {
  grpc_byte_buffer *buffer = tr_grpc_message(message);
  queued_message_t *item = buffer ? TR_NEW(queued_message_t) : NULL;
  if (!item) tr_server_stream_finish(server_stream, tr_out_of_memory());
  tr_lock(&server_stream->mutex);
  bool is_taken = item && is_live_locked(server_stream);
  if (is_taken) {
    item->message = buffer;
    tr_list_append(&server_stream->queued, &item->link);
    server_stream->queued_count++;
    write_next_locked(server_stream);
  }
  tr_unlock(&server_stream->mutex);
  if (is_taken) return;
  grpc_byte_buffer_destroy(buffer);
  tr_free(item);
}

void tr_server_stream_write_message(tr_server_stream_t *server_stream, const void *message) {
  tr_rope_t rope = {0};
  tr_message_pack(message, &rope.own);
  tr_server_stream_write(server_stream, &rope);
}

size_t tr_server_stream_backlog(tr_server_stream_t *server_stream) {
  tr_lock(&server_stream->mutex);
  size_t count = server_stream->queued_count;
  tr_unlock(&server_stream->mutex);
  return count;
}

void tr_server_stream_finish(tr_server_stream_t *server_stream, tr_status_t status) {
  tr_lock(&server_stream->mutex);
  bool is_taken = is_live_locked(server_stream);
  if (is_taken) {
    server_stream->is_finished = true;
    server_stream->outcome = status;
    write_next_locked(server_stream);
  }
  tr_unlock(&server_stream->mutex);
  if (!is_taken) tr_status_free(status);
}

static void on_closed(tr_event_t *event, TR_UNUSED bool succeeded) {
  tr_server_stream_t *server_stream = TR_CONTAINER_OF(event, tr_server_stream_t, close_event);
  tr_lock(&server_stream->mutex);
  server_stream->is_closed = true;
  tr_unlock(&server_stream->mutex);
  if (server_stream->handler) server_stream->handler->closed(server_stream->owner);
  tr_release(server_stream->owner);
  end_operation(server_stream);
}

void tr_server_stream_begin(tr_server_stream_t *server_stream, const tr_server_stream_handler_t *handler,
                            tr_object_t *owner) {
  server_stream->handler = handler;
  server_stream->owner = tr_retain(owner);
}

tr_server_stream_t *tr_server_stream_accept(const tr_incoming_t *incoming) {
  static const tr_class_t type = {"server stream", destroy};
  tr_server_stream_t *server_stream = TR_NEW(tr_server_stream_t);
  if (!server_stream) {
    tr_incoming_refuse(incoming, tr_out_of_memory());
    return NULL;
  }
  tr_object_init(&server_stream->object, &type);
  tr_event_loop_add_user(incoming->loop);
  server_stream->loop = incoming->loop;
  server_stream->call = incoming->call;
  tr_open_call_begin(&server_stream->open, incoming->accepted, server_stream->call);
  tr_list_init(&server_stream->queued);
  const grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                      .data.recv_close_on_server.cancelled = &server_stream->was_cancelled};
  start_locked(server_stream, &op, 1, &server_stream->close_event,
               on_closed);  // No other thread knows the server stream yet.
  return server_stream;
}
