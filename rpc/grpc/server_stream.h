// One call of a streaming method that a server has received. Counted and thread-safe.
#pragma once

#include "rpc/grpc/listener.h"

typedef struct tr_dialog tr_dialog_t;

// All run on the network thread, and none after `closed`.
typedef struct {
  // Answers one tr_dialog_read. `message` is borrowed, and NULL once the client has said that no more will come.
  void (*received)(tr_object_t *owner, const tr_reader_t *message);
  // Optional. All that was written has left.
  void (*drained)(tr_object_t *owner);
  // Exactly once: the call has been finished, or the client has gone, or the server is stopping.
  void (*closed)(tr_object_t *owner);
} tr_dialog_handler_t;

// Runs on the network thread. It borrows the dialog, and calls either tr_dialog_begin or tr_dialog_finish.
typedef void tr_dialog_open_fn(void *service, tr_dialog_t *dialog);

// As tr_listener_add_method. It serves for methods that stream in either direction, or in both.
tr_status_t tr_listener_add_dialog(tr_listener_t *listener, const char *path, tr_dialog_open_fn *open, void *service);

// The dialog holds a reference to `owner` until `closed` has returned. Reading starts with tr_dialog_read.
void tr_dialog_begin(tr_dialog_t *dialog, const tr_dialog_handler_t *handler, tr_object_t *owner);

static inline tr_dialog_t *tr_dialog_retain(tr_dialog_t *dialog) {
  return (tr_dialog_t *)tr_retain((tr_object_t *)dialog);
}
static inline void tr_dialog_release(tr_dialog_t *dialog) { tr_release((tr_object_t *)dialog); }

// The rest never block and never call the handler themselves, so a lock may be held. They do nothing once the dialog
// is finished or closed.

// Asks for the next message, unless that has been done already. A client that is not read from is held back.
void tr_dialog_read(tr_dialog_t *dialog);

// Messages queue without a limit and leave in order. The first consumes the rope.
void tr_dialog_write(tr_dialog_t *dialog, tr_rope_t *message);
void tr_dialog_write_message(tr_dialog_t *dialog, const void *message);

// The number of messages that have not left yet. A writer that can outrun its client waits for `drained`.
size_t tr_dialog_backlog(tr_dialog_t *dialog);

// Consumes `status`, which follows the messages that are queued.
void tr_dialog_finish(tr_dialog_t *dialog, tr_status_t status);
