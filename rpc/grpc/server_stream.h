// One call of a streaming method that a server has received. Counted and thread-safe.
#pragma once

#include "rpc/grpc/listener.h"

typedef struct tr_server_stream tr_server_stream_t;

// All run on the network thread, and none after `closed`.
typedef struct {
  // Answers one tr_server_stream_read. `message` is borrowed, and NULL once the client has said that no more will come.
  void (*received)(tr_object_t *owner, const tr_reader_t *message);
  // Optional. All that was written has left.
  void (*drained)(tr_object_t *owner);
  // Exactly once: the call has been finished, or the client has gone, or the server is stopping.
  void (*closed)(tr_object_t *owner);
} tr_server_stream_handler_t;

// Runs on the network thread. It borrows the server stream, and calls either tr_server_stream_begin or
// tr_server_stream_finish.
typedef void tr_server_stream_open_fn(void *service, tr_server_stream_t *server_stream);

// As tr_listener_add_method. It serves for methods that stream in either direction, or in both.
tr_status_t tr_listener_add_server_stream(tr_listener_t *listener, const char *path, tr_server_stream_open_fn *open,
                                          void *service);

// The server stream holds a reference to `owner` until `closed` has returned. Reading starts with
// tr_server_stream_read.
void tr_server_stream_begin(tr_server_stream_t *server_stream, const tr_server_stream_handler_t *handler,
                            tr_object_t *owner);

static inline tr_server_stream_t *tr_server_stream_retain(tr_server_stream_t *server_stream) {
  return (tr_server_stream_t *)tr_retain((tr_object_t *)server_stream);
}
static inline void tr_server_stream_release(tr_server_stream_t *server_stream) {
  tr_release((tr_object_t *)server_stream);
}

// The rest never block and never call the handler themselves, so a lock may be held. They do nothing once the server
// stream is finished or closed.

// Asks for the next message, unless that has been done already. A client that is not read from is held back.
void tr_server_stream_read(tr_server_stream_t *server_stream);

// Messages queue without a limit and leave in order. The first consumes the rope.
void tr_server_stream_write(tr_server_stream_t *server_stream, tr_rope_t *message);
void tr_server_stream_write_message(tr_server_stream_t *server_stream, const void *message);

// The number of messages that have not left yet. A writer that can outrun its client waits for `drained`.
size_t tr_server_stream_backlog(tr_server_stream_t *server_stream);

// Consumes `status`, which follows the messages that are queued.
void tr_server_stream_finish(tr_server_stream_t *server_stream, tr_status_t status);
