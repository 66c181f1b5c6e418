// What the files of this folder share about gRPC's C core.
#pragma once

#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include "base/rope.h"
#include "base/sync.h"
#include "rpc/loop.h"

// The tag of every operation on the loop's completion queue.
typedef struct tr_event {
  void (*complete)(struct tr_event *event, bool succeeded);
} tr_event_t;

struct tr_loop {
  grpc_completion_queue *queue;
  const tr_tls_t *tls;
  pthread_t thread;
  tr_mutex_t mutex;  // Guards `user_count`.
  tr_condition_t drained;
  size_t user_count;
};

// Whatever may still start an operation counts as a user, since gRPC aborts if the queue is shut down by then.
void tr_loop_add_user(tr_loop_t *loop);
void tr_loop_remove_user(tr_loop_t *loop);

// Call on each event before it is handed to gRPC.
void *tr_event_tag(tr_event_t *event, void (*complete)(tr_event_t *event, bool succeeded));

void tr_grpc_start_batch(grpc_call *call, const grpc_op *ops, size_t count, void *tag);

// Pair with grpc_shutdown.
void tr_grpc_init(void);

// What the last error that gRPC logged on this thread says about its cause.
const char *tr_grpc_last_cause(void);

// For channels and servers alike.
const grpc_channel_args *tr_grpc_settings(void);

// For these, a NULL `tls` means plaintext.
grpc_channel_credentials *tr_grpc_channel_credentials(const tr_tls_t *tls);
grpc_server_credentials *tr_grpc_server_credentials(const tr_tls_t *tls);
grpc_channel *tr_grpc_connect(const char *address, const tr_tls_t *tls);

gpr_timespec tr_grpc_deadline(int64_t deadline);
int64_t tr_deadline_of_grpc(gpr_timespec deadline);

tr_str_t tr_str_of_slice(const grpc_slice *slice);
tr_status_t tr_status_of_grpc(grpc_status_code code, const grpc_slice *details);

// Consumes the rope. NULL if it has failed.
grpc_byte_buffer *tr_grpc_message(tr_rope_t *rope);

// A reader over a message, which may be NULL for an empty one. It borrows the message and `pieces`.
tr_status_t tr_grpc_reader(const grpc_byte_buffer *message, tr_buf_t *pieces, tr_reader_t *out_reader);
