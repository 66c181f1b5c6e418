#include "api/eager/op_queue.h"

#include "base/alloc.h"
#include "base/streams.h"

struct tr_op_queue {
  tr_streams_t *group;  // It has only `stream`.
  tr_stream_t *stream;
  bool fails_later_ops;  // An op without outputs has failed since the last wait. Only the stream's thread uses this.
  tr_mutex_t mutex;      // Guards `length`.
  tr_condition_t has_room;
  int32_t length;  // The ops that were pushed and have not ended.
};

tr_status_t tr_op_queue_create(tr_op_queue_t **out_queue) {
  tr_op_queue_t *queue = *out_queue = TR_NEW(tr_op_queue_t);
  if (!queue) return tr_out_of_memory();
  TR_TRY(tr_streams_create((tr_streams_options_t){.name = "tryst-eager", .count = 1}, &queue->group));
  queue->stream = tr_streams_at(queue->group, 0);
  return TR_OK;
}

void tr_op_queue_destroy(tr_op_queue_t *queue) {
  if (!queue) return;
  tr_streams_destroy(queue->group);
  tr_free(queue);
}

// A wait clears the stream's error between two ops. So the first op after a wait finds none, and runs.
static tr_status_t run_unless_failing(tr_op_queue_t *queue, tr_eager_op_t *op) {
  if (queue->fails_later_ops) TR_TRY(tr_stream_kept_error(queue->stream));
  tr_status_t status = tr_eager_op_run(op);
  queue->fails_later_ops = status && !op->output_count;
  return status;
}

static void run_op(tr_work_t *work) {
  TR_AUTO_EAGER_OP *op = TR_CONTAINER_OF(work, tr_eager_op_t, work);
  tr_op_queue_t *queue = op->queue;
  tr_status_t status = run_unless_failing(queue, op);
  tr_lock(&queue->mutex);
  if (queue->length-- == TR_MAX_QUEUED_OPS) tr_broadcast(&queue->has_room);
  tr_unlock(&queue->mutex);
  for (size_t i = 0; i < op->output_count; i++) tr_handle_set_ready(op->outputs[i], tr_status_clone(status));
  if (status) tr_stream_report(queue->stream, status);
}

static tr_status_t reserve_room(tr_op_queue_t *queue, int64_t deadline) {
  tr_lock(&queue->mutex);
  while (queue->length == TR_MAX_QUEUED_OPS && tr_now() < deadline)
    tr_wait_until(&queue->has_room, &queue->mutex, deadline);
  bool has_room = queue->length < TR_MAX_QUEUED_OPS;
  queue->length += has_room;
  tr_unlock(&queue->mutex);
  return has_room ? TR_OK : tr_error(TR_DEADLINE_EXCEEDED, "the timeout has passed while earlier ops were running");
}

tr_status_t tr_op_queue_push(tr_op_queue_t *queue, tr_eager_op_t **op, tryst_handle_t **out_handles) {
  TR_TRY(reserve_room(queue, (*op)->deadline));
  tr_eager_op_t *queued = TR_TAKE(*op);
  for (size_t i = 0; i < queued->output_count; i++) tr_handle_set_pending(queued->outputs[i]);
  tr_eager_op_share_outputs(queued, out_handles);
  queued->queue = queue;
  queued->work.run = run_op;
  tr_stream_enqueue(queue->stream, &queued->work);
  return TR_OK;
}

// Once every op has ended, the wait must not time out, though the stream may still be freeing the last op. That takes
// no lock of the queue's and does not block. Holding the mutex meanwhile keeps new ops out.
tr_status_t tr_op_queue_wait(tr_op_queue_t *queue, int64_t deadline) {
  tr_lock(&queue->mutex);
  bool is_empty = queue->length == 0;
  tr_status_t status = is_empty ? tr_stream_block_until_done(queue->stream, TR_NEVER) : TR_OK;
  tr_unlock(&queue->mutex);
  return is_empty ? status : tr_stream_block_until_done(queue->stream, deadline);
}
