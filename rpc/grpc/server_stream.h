// One call of a streaming method that a server has received. Reference-counted and thread-safe.
//
// Reading, writing and finishing never block and never call the handler themselves, so a lock may be held. They do
// nothing once the stream is finished or closed.
#pragma once

#include "rpc/grpc/listener.h"

typedef struct tr_server_stream tr_server_stream_t;

// The callbacks run on the network thread, and none runs after `closed`.
typedef struct {
  // Answers one tr_server_stream_read. `message` is borrowed, and NULL once the client has said that no more will come.
  void (*received)(tr_object_t *owner, const tr_reader_t *message);
  // Optional. Called when all messages that were written have left.
  void (*drained)(tr_object_t *owner);
  // Called exactly once, when the call has been finished, the client has gone, or the server is stopping.
  void (*closed)(tr_object_t *owner);
} tr_server_stream_handler_t;

// Runs on the network thread. It borrows the stream, and must call either tr_server_stream_begin or
// tr_server_stream_finish.
typedef void tr_server_stream_open_fn(void *service, tr_server_stream_t *server_stream);

// Adds a method that streams in either direction, or in both, to a listener that has not started. Borrows `path`.
tr_status_t tr_listener_add_server_stream(tr_listener_t *listener, const char *path, tr_server_stream_open_fn *open,
                                          void *service);

// The stream holds a reference to `owner` until `closed` has returned. Nothing is read before tr_server_stream_read.
void tr_server_stream_begin(tr_server_stream_t *server_stream, const tr_server_stream_handler_t *handler,
                            tr_object_t *owner);

static inline tr_server_stream_t *tr_server_stream_retain(tr_server_stream_t *server_stream) {
  return (tr_server_stream_t *)tr_retain((tr_object_t *)server_stream);
}
static inline void tr_server_stream_release(tr_server_stream_t *server_stream) {
  tr_release((tr_object_t *)server_stream);
}

// Asks for the next message, unless that has been done already. A client that is not read from is held back.
void tr_server_stream_read(tr_server_stream_t *server_stream);

// Queues an encoded message, and consumes the rope. The queue has no limit, and messages leave in order.
void tr_server_stream_write(tr_server_stream_t *server_stream, tr_rope_t *message);

// Encodes a protobuf-c message, and queues it as tr_server_stream_write does.
void tr_server_stream_write_message(tr_server_stream_t *server_stream, const void *message);

// Returns the number of messages that have not left yet. A writer that can outrun its client should wait for `drained`.
size_t tr_server_stream_backlog(tr_server_stream_t *server_stream);

// Ends the call with `status` once the queued messages have left. Consumes `status`.
void tr_server_stream_finish(tr_server_stream_t *server_stream, tr_status_t status);
