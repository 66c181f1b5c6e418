// The queue resource, in all its kinds.
//
// A batch dequeue that has to wait takes nothing until it can take all. It only claims the elements that are there,
// which frees their places and hides them from the size. So a batch may be larger than the capacity, and when the
// dequeue is cancelled the elements are still in their order.
#pragma once

#include "kernels/common/waitable.h"
#include "kernels/queues/tuples.h"
#include "kernels/random/philox.h"

typedef enum { TR_FIFO_QUEUE, TR_PADDING_QUEUE, TR_SHUFFLE_QUEUE, TR_PRIORITY_QUEUE } tr_queue_kind_t;

typedef struct {
  tr_queue_kind_t kind;
  tr_components_t *components;
  int64_t capacity;
  int64_t min_after_dequeue;
  int64_t seeds[2];
} tr_queue_options_t;

typedef struct {
  tr_waitable_t waitable;  // Guards all but `options` and `name`.
  tr_queue_options_t options;
  tr_tuples_t tuples;
  int64_t claimed_count;
  bool is_closed;
  tr_draws_t draws;
  char name[];
} tr_queue_t;

extern const tr_class_t tr_queue_class;

// NULL if there is no memory.
tr_queue_t *tr_queue_create(const char *name, const tr_queue_options_t *options);

// These need the lock. tr_queue_push is like tr_tuples_insert, and does not look at the capacity.
void tr_queue_transfer(tr_queue_t *queue, tr_state_t *state);
tr_status_t tr_queue_push(tr_queue_t *queue, tr_tuple_t **tuple);
static inline int64_t tr_queue_size(const tr_queue_t *queue) { return queue->tuples.count - queue->claimed_count; }

// An op for one element, or for a batch in the outputs of its call.
typedef struct {
  tr_waiting_op_t op;
  int64_t count;
  bool is_batch;
  bool allows_fewer;  // Once the queue is closed.
  bool has_claim;
  tr_tuple_t *taken;
} tr_dequeue_t;

// The parts of a tr_waiting_op_kind_t for a tr_dequeue_t.
tr_attempt_result_t tr_dequeue_attempt(tr_waiting_op_t *op);
void tr_dequeue_withdraw(tr_waiting_op_t *op);
tr_status_t tr_dequeue_conclude(tr_waiting_op_t *op);

// For other kernels: takes one element of the queue that input `index` names, which must have one component of
// `dtype`. Calls `done` once, perhaps before returning, with no lock held; `op` is that of `dequeue`. On success
// the caller owns `dequeue->taken`. A closed and empty queue is OUT_OF_RANGE.
void tr_queue_dequeue(tr_call_t *call, int index, tr_dtype_t dtype, tr_dequeue_t *dequeue,
                      void (*done)(tr_waiting_op_t *op, tr_status_t status));
