#include "rpc/link/bidi_stream.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "rpc/grpc/hang_up.h"
#include "rpc/grpc/unary.h"

#define VERSION_KEY "tryst-link-version"
#define ADDRESS_KEY "tryst-address"

struct tr_bidi_stream {
  tr_object_t object;  // Counted by each operation as well.
  tr_event_loop_t *loop;
  const tr_bidi_stream_handler_t *handler;
  tr_object_t *owner;
  tr_dial_t dial;  // Only on the side that dials.
  tr_socket_t socket;
  grpc_call *call;
  grpc_metadata greeting[2];
  tr_event_t open_event, read_event, write_event, close_event;
  grpc_byte_buffer *outgoing;

  // For the network thread.
  grpc_byte_buffer *incoming;
  tr_buf_t pieces;
  grpc_metadata_array headers, trailers;
  grpc_status_code code;
  grpc_slice details;
  int was_cancelled;
  bool is_closed;
};

static void destroy(tr_object_t *object) {
  tr_bidi_stream_t *duplex = (tr_bidi_stream_t *)object;
  tr_event_loop_t *loop = duplex->loop;
  grpc_call_unref(duplex->call);
  if (duplex->dial.channel) tr_hang_up(loop, duplex->dial);
  grpc_metadata_array_destroy(&duplex->headers);
  grpc_metadata_array_destroy(&duplex->trailers);
  grpc_slice_unref(duplex->details);
  tr_buf_deinit(&duplex->pieces);
  tr_release(duplex->owner);
  tr_free(duplex);
  tr_event_loop_remove_user(loop);
}

static grpc_metadata header(const char *key, const char *value) {
  return (grpc_metadata){.key = grpc_slice_from_static_string(key), .value = grpc_slice_from_static_string(value)};
}

static tr_str_t find_header(const grpc_metadata_array *headers, const char *key) {
  for (size_t i = 0; i < headers->count; i++) {
    if (tr_str_is(tr_str_of_slice(&headers->metadata[i].key), key)) return tr_str_of_slice(&headers->metadata[i].value);
  }
  return tr_str("");
}

static tr_bidi_stream_t *create(tr_event_loop_t *loop, const tr_bidi_stream_handler_t *handler, tr_object_t *owner) {
  static const tr_class_t type = {"duplex", destroy};
  tr_bidi_stream_t *duplex = TR_NEW(tr_bidi_stream_t);
  if (!duplex) return NULL;
  tr_object_init(&duplex->object, &type);
  tr_event_loop_add_user(loop);
  duplex->loop = loop;
  duplex->handler = handler;
  duplex->owner = tr_retain(owner);
  duplex->details = grpc_empty_slice();
  duplex->greeting[0] = header(VERSION_KEY, TR_LINK_VERSION);
  return duplex;
}

static void start(tr_bidi_stream_t *duplex, const grpc_op *ops, size_t count, tr_event_t *event,
                  void (*complete)(tr_event_t *, bool)) {
  tr_retain(&duplex->object);
  tr_grpc_start_batch(duplex->call, ops, count, tr_event_tag(event, complete));
}

void tr_bidi_stream_cancel(tr_bidi_stream_t *duplex) { grpc_call_cancel(duplex->call, NULL); }

tr_socket_t tr_bidi_stream_socket(const tr_bidi_stream_t *duplex) { return duplex->socket; }

static void on_read(tr_event_t *event, bool succeeded);

static void read_next(tr_bidi_stream_t *duplex) {
  const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &duplex->incoming};
  start(duplex, &op, 1, &duplex->read_event, on_read);
}

static void on_read(tr_event_t *event, bool succeeded) {
  tr_bidi_stream_t *duplex = TR_CONTAINER_OF(event, tr_bidi_stream_t, read_event);
  tr_reader_t message;
  tr_status_t status = tr_grpc_reader(duplex->incoming, &duplex->pieces, &message);
  bool goes_on = succeeded && duplex->incoming && !status && !duplex->is_closed;
  if (goes_on) {
    duplex->handler->received(duplex->owner, message);
    tr_run_deferred();
  }
  grpc_byte_buffer_destroy(duplex->incoming);
  duplex->incoming = NULL;
  if (goes_on) {
    read_next(duplex);
  } else {
    tr_bidi_stream_cancel(duplex);
  }
  tr_status_free(status);
  tr_release(&duplex->object);
}

// If it is not greeted, the other side is about to say why not.
static bool accepts_answer(tr_bidi_stream_t *duplex) {
  if (!tr_str_is(find_header(&duplex->headers, VERSION_KEY), TR_LINK_VERSION)) return false;
  duplex->socket = tr_dial_socket(&duplex->dial);
  tr_status_t status = tr_dial_check_owner(&duplex->dial);
  if (!status) return true;
  grpc_call_cancel_with_status(duplex->call, (grpc_status_code)tr_status_code(status), tr_status_message(status), NULL);
  tr_status_free(status);
  return false;
}

static void on_open(tr_event_t *event, bool succeeded) {
  tr_bidi_stream_t *duplex = TR_CONTAINER_OF(event, tr_bidi_stream_t, open_event);
  if (succeeded && !duplex->is_closed && (!duplex->dial.channel || accepts_answer(duplex))) {
    duplex->handler->opened(duplex->owner);
    read_next(duplex);
  }
  tr_release(&duplex->object);
}

static void on_close(tr_event_t *event, TR_UNUSED bool succeeded) {
  tr_bidi_stream_t *duplex = TR_CONTAINER_OF(event, tr_bidi_stream_t, close_event);
  duplex->is_closed = true;
  bool has_reason = duplex->dial.channel && duplex->code != GRPC_STATUS_OK && duplex->code != GRPC_STATUS_CANCELLED;
  // This code would make the other side count as a stock server.
  tr_status_t status = duplex->code == GRPC_STATUS_UNIMPLEMENTED ? tr_dial_check_owner(&duplex->dial) : TR_OK;
  if (!status)
    status = has_reason ? tr_status_of_grpc(duplex->code, &duplex->details)
                        : tr_error(TR_UNAVAILABLE, "the connection was closed");
  duplex->handler->closed(duplex->owner, status);
  tr_release(&duplex->object);
}

tr_bidi_stream_t *tr_bidi_stream_dial(tr_event_loop_t *loop, const char *address, const char *own_address,
                                      const tr_bidi_stream_handler_t *handler, tr_object_t *owner) {
  tr_bidi_stream_t *duplex = create(loop, handler, owner);
  if (!duplex) return NULL;
  duplex->dial = tr_dial_open(&loop->dialer, address);
  duplex->call =
      grpc_channel_create_call(duplex->dial.channel, NULL, GRPC_PROPAGATE_DEFAULTS, loop->queue,
                               grpc_slice_from_static_string(TR_LINK_PATH), NULL, tr_grpc_deadline(TR_NEVER), NULL);
  duplex->greeting[1] = header(ADDRESS_KEY, own_address ? own_address : "");
  const grpc_op opening[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA, .data.send_initial_metadata = {.count = 2, .metadata = duplex->greeting}},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata.recv_initial_metadata = &duplex->headers},
  };
  const grpc_op closing = {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                           .data.recv_status_on_client = {&duplex->trailers, &duplex->code, &duplex->details, NULL}};
  start(duplex, opening, TR_COUNT_OF(opening), &duplex->open_event, on_open);
  start(duplex, &closing, 1, &duplex->close_event, on_close);
  return duplex;
}

tr_status_t tr_bidi_stream_read_greeting(const tr_incoming_t *incoming, tr_str_t *out_address) {
  *out_address = find_header(incoming->headers, ADDRESS_KEY);
  if (tr_str_is(find_header(incoming->headers, VERSION_KEY), TR_LINK_VERSION)) return TR_OK;
  return tr_error(TR_UNIMPLEMENTED, "it speaks only version " TR_LINK_VERSION " of the link");
}

tr_bidi_stream_t *tr_bidi_stream_accept(const tr_incoming_t *incoming, const tr_bidi_stream_handler_t *handler,
                                        tr_object_t *owner) {
  tr_bidi_stream_t *duplex = create(incoming->loop, handler, owner);
  if (!duplex) return NULL;
  duplex->call = incoming->call;
  duplex->socket = tr_accepted_find(incoming->accepted, incoming->call);
  const grpc_op opening = {.op = GRPC_OP_SEND_INITIAL_METADATA,
                           .data.send_initial_metadata = {.count = 1, .metadata = duplex->greeting}};
  const grpc_op closing = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                           .data.recv_close_on_server.cancelled = &duplex->was_cancelled};
  start(duplex, &opening, 1, &duplex->open_event, on_open);
  start(duplex, &closing, 1, &duplex->close_event, on_close);
  return duplex;
}

static void on_written(tr_event_t *event, bool succeeded) {
  tr_bidi_stream_t *duplex = TR_CONTAINER_OF(event, tr_bidi_stream_t, write_event);
  grpc_byte_buffer_destroy(duplex->outgoing);
  if (succeeded) {
    duplex->handler->written(duplex->owner);
  } else {
    tr_bidi_stream_cancel(duplex);
  }
  tr_release(&duplex->object);
}

void tr_bidi_stream_write(tr_bidi_stream_t *duplex, tr_rope_t *message) {
  duplex->outgoing = tr_grpc_message(message);
  if (!duplex->outgoing) {
    tr_bidi_stream_cancel(duplex);
    return;
  }
  const grpc_op op = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = duplex->outgoing};
  start(duplex, &op, 1, &duplex->write_event, on_written);
}
