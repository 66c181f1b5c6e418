#include "kernels/queues/queue.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "kernels/common/named_resource.h"
#include "kernels/queues/family.h"
#include "kernels/random/scope.h"

static void destroy(tr_object_t *object) {
  tr_queue_t *queue = (tr_queue_t *)object;
  tr_tuples_clear(&queue->tuples);
  tr_components_release(queue->options.components);
  tr_free(queue);
}

const tr_class_t tr_queue_class = {"queue", destroy};

tr_queue_t *tr_queue_create(const char *name, const tr_queue_options_t *options) {
  tr_queue_t *queue = tr_alloc_array(1, sizeof *queue + strlen(name) + 1);
  if (!queue) return NULL;
  tr_waitable_init(&queue->waitable, &tr_queue_class);
  queue->options = *options;
  tr_components_retain(options->components);
  if (options->kind == TR_SHUFFLE_QUEUE) queue->draws.philox = tr_philox_seeded(options->seeds[0], options->seeds[1]);
  stpcpy(queue->name, name);
  return queue;
}

void tr_queue_transfer(tr_queue_t *queue, tr_state_t *state) {
  if (state->is_restoring) queue->claimed_count = 0;
  tr_tuples_transfer(&queue->tuples, queue->options.components, state);
  tr_state_bool(state, "is closed", &queue->is_closed);
  tr_draws_transfer(&queue->draws, state);
}

static void transfer(tr_object_t *resource, tr_state_t *state) {
  tr_queue_t *queue = (tr_queue_t *)resource;
  tr_lock(&queue->waitable.mutex);
  tr_queue_transfer(queue, state);
  tr_waitable_wake_and_unlock(&queue->waitable);
}

const tr_saveable_t tr_saveable_queue = {&tr_queue_class, transfer};

tr_status_t tr_queue_push(tr_queue_t *queue, tr_tuple_t **tuple) {
  if (queue->options.kind != TR_PRIORITY_QUEUE) return tr_tuples_insert(&queue->tuples, queue->tuples.count, tuple);
  const tr_tensor_t *priority = &(*tuple)->items[0];
  TR_REQUIRE(priority->rank == 0, "a priority must be a scalar, but has shape %s", TR_TENSOR_SHAPE_TEXT(priority));
  (*tuple)->key = tr_tensor_int(priority, 0);
  return tr_tuples_push_heap(&queue->tuples, tuple);
}

static tr_tuple_t *pop(tr_queue_t *queue) {
  tr_tuples_t *tuples = &queue->tuples;
  if (queue->options.kind == TR_PRIORITY_QUEUE) return tr_tuples_pop_heap(tuples);
  if (queue->options.kind != TR_SHUFFLE_QUEUE) return tr_tuples_remove(tuples, 0);
  tr_tuple_t **slot = tr_tuples_at(tuples, tr_draw_word(&queue->draws) % tuples->count);
  tr_tuple_t *chosen = *slot;
  *slot = tr_tuples_remove(tuples, tuples->count - 1);
  return chosen;
}

static tr_status_t take(tr_queue_t *queue, tr_dequeue_t *dequeue, int64_t count) {
  if (dequeue->is_batch) {
    TR_TRY(tr_tuples_allocate_batch(dequeue->op.call, queue->options.components, &queue->tuples, count));
    for (int i = 0; i < dequeue->op.call->output_count; i++) {
      dequeue->op.conclude_nanos += 20 * (double)count + 0.1 * (double)tr_tensor_bytes(&dequeue->op.call->outputs[i]);
    }
  }
  tr_tuple_t **end = &dequeue->taken;
  for (int64_t i = 0; i < count; i++) {
    *end = pop(queue);
    end = &(*end)->next;
  }
  return TR_OK;
}

tr_attempt_result_t tr_dequeue_attempt(tr_waiting_op_t *op) {
  tr_dequeue_t *dequeue = (tr_dequeue_t *)op;
  tr_queue_t *queue = (tr_queue_t *)op->waitable;
  int64_t available = TR_MAX(0, queue->tuples.count - (queue->is_closed ? 0 : queue->options.min_after_dequeue));
  if (available < dequeue->count && !queue->is_closed) {
    if (available == queue->claimed_count) return TR_BLOCKED;
    queue->claimed_count = available;
    dequeue->has_claim = true;
    return TR_ADVANCED;
  }
  tr_dequeue_withdraw(op);
  if (available >= dequeue->count || (dequeue->allows_fewer && available > 0)) {
    return tr_waiting_op_finish(op, take(queue, dequeue, TR_MIN(available, dequeue->count)));
  }
  return tr_waiting_op_finish(op, tr_error(TR_OUT_OF_RANGE,
                                           "Queue '%s' is closed and has insufficient elements (requested %" PRId64
                                           ", current size %" PRId64 ")",
                                           queue->name, dequeue->count, available));
}

void tr_dequeue_withdraw(tr_waiting_op_t *op) {
  if (((tr_dequeue_t *)op)->has_claim) ((tr_queue_t *)op->waitable)->claimed_count = 0;
}

tr_status_t tr_dequeue_conclude(tr_waiting_op_t *op) {
  const tr_dequeue_t *dequeue = (tr_dequeue_t *)op;
  if (dequeue->is_batch) {
    tr_tuples_fill_batch(op->call, dequeue->taken);
  } else {
    tr_tuple_unpack(dequeue->taken, op->call->outputs);
  }
  return TR_OK;
}

static tr_status_t find_queue_of(const tr_call_t *call, int index, tr_dtype_t dtype, tr_waitable_t **out_waitable) {
  TR_AUTO_RESOURCE tr_queue_t *queue = NULL;
  TR_TRY(tr_call_find_resource(call, index, &tr_queue_class, &queue));
  TR_TRY(tr_components_check_dtypes(queue->options.components, &(tr_components_t){.count = 1, .dtypes = &dtype}));
  *out_waitable = (tr_waitable_t *)tr_retain(&queue->waitable.object);
  return TR_OK;
}

void tr_queue_dequeue(tr_call_t *call, int index, tr_dtype_t dtype, tr_dequeue_t *dequeue,
                      void (*done)(tr_waiting_op_t *op, tr_status_t status)) {
  static const tr_waiting_op_kind_t kind = {.attempt = tr_dequeue_attempt};
  *dequeue = (tr_dequeue_t){.op = {.kind = &kind, .call = call, .wait_list = TR_CONSUMERS, .done = done}, .count = 1};
  tr_status_t status = find_queue_of(call, index, dtype, &dequeue->op.waitable);
  if (status) {
    done(&dequeue->op, status);
  } else {
    tr_waiting_op_submit(&dequeue->op);
  }
}
