// A transfer moves a model's values between files and the variables of a session, a piece in each step. It says which
// steps to run and runs none itself, so that a client can drive it with blocking calls, and a job with callbacks.
// Not thread-safe. Its functions may wait for the disk.
#pragma once

#include "graph/passes/prune.h"

// How the values get to or from the tasks.
typedef enum {
  TR_TRANSFER_IN_PIECES,     // Through the ops of kernels/io/relay.c. A task that lacks them gets whole values.
  TR_TRANSFER_WHOLE,         // As feeds and fetches, for a master that lacks those ops.
  TR_TRANSFER_AS_CONSTANTS,  // Only for a restore. The values are part of the new nodes.
} tr_transfer_mode_t;

typedef struct {
  tr_signature_t signature;
  const tr_tensor_t *feeds;
} tr_transfer_step_t;

typedef struct tr_transfer tr_transfer_t;

struct tr_transfer {
  Tensorflow__GraphDef *nodes;  // The steps need these in the session's graph. They borrow from the model's graph.

  // Gives the next step, or NULL once the transfer is complete. The step is valid until the next call. `fetched` has
  // what the previous step has fetched.
  tr_status_t (*next)(tr_transfer_t *transfer, const tr_tensor_t *fetched, const tr_transfer_step_t **out_step);

  // Says that the step's task may lack one of its ops. Returns whether `next` has another way.
  bool (*fall_back)(tr_transfer_t *transfer);

  void (*destroy)(tr_transfer_t *transfer);
};

// Whether this is how a server refuses an op that it does not know. TensorFlow says NOT_FOUND.
static inline bool tr_may_be_unknown_op(tr_status_t status) {
  return tr_status_code(status) == TR_NOT_FOUND || tr_status_code(status) == TR_UNIMPLEMENTED;
}

static inline void tr_transfer_destroy(tr_transfer_t **transfer) {
  if (*transfer) (*transfer)->destroy(*transfer);
  *transfer = NULL;
}
#define TR_AUTO_TRANSFER TR_CLEANUP(tr_transfer_destroy) tr_transfer_t
