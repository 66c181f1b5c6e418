#include "services/eager/streaming_method.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "rpc/grpc/server_stream.h"
#include "services/eager/batch.h"

enum {
  MAX_UNSENT_ANSWERS = 64,
  MAX_SHORT_REQUEST = 64 << 10,  // A longer request is not unpacked on the network thread.
};

// One call of the method. Its server stream holds a reference, and so does the request in progress.
typedef struct {
  tr_object_t object;
  const tr_streaming_enqueue_t *method;
  tr_server_stream_t *server_stream;
  tr_cancel_t cancel;
  atomic_bool is_paused;  // No request is being read or run. The thread that clears this reads the next request.

  // Only the request in progress uses these fields:
  tr_status_t kept_error;  // The error of an op without outputs. It is kept until the client waits or ends the stream.
  tr_work_t work;
  tr_buf_t long_request;
} stream_t;

static void destroy(tr_object_t *object) {
  stream_t *stream = (stream_t *)object;
  tr_server_stream_release(stream->server_stream);
  tr_cancel_deinit(&stream->cancel);
  tr_status_free(stream->kept_error);
  tr_free(stream);
}

static void resume_reading(tr_object_t *owner) {
  stream_t *stream = (stream_t *)owner;
  if (atomic_exchange(&stream->is_paused, false)) tr_server_stream_read(stream->server_stream);
}

static void end_request(stream_t *stream, tr_status_t status) {
  if (status) tr_server_stream_finish(stream->server_stream, status);
  stream->is_paused = true;
  if (tr_server_stream_backlog(stream->server_stream) < MAX_UNSENT_ANSWERS) resume_reading(&stream->object);
  tr_release(&stream->object);
}

static void answer(tr_eager_batch_t *batch, tr_status_t status) {
  stream_t *stream = batch->owner;
  if (!status) tr_server_stream_write_message(stream->server_stream, &batch->response);
  end_request(stream, status);
}

// If the stream has a `long_request`, this starts and frees that one, and ignores `request`.
static tr_status_t start_request(stream_t *stream, tr_reader_t request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  TR_AUTO_BUF storage = stream->long_request;
  stream->long_request = (tr_buf_t){0};
  if (!batch) return tr_out_of_memory();
  tr_str_t bytes = tr_buf_str(&storage);
  if (!bytes.size) TR_TRY(tr_reader_flatten(request, &storage, &bytes));
  Tensorflow__Eager__EnqueueRequest *message;
  TR_TRY(tr_message_unpack(&tensorflow__eager__enqueue_request__descriptor, bytes, &batch->arena, &message));
  batch->items = message->queue;
  batch->item_count = message->n_queue;
  batch->kept_error = &stream->kept_error;
  batch->owner = stream;
  batch->done = answer;
  return tr_eager_batch_start(batch, stream->method->contexts, message->context_id, &stream->cancel);
}

static void start_long_request(tr_work_t *work) {
  stream_t *stream = TR_CONTAINER_OF(work, stream_t, work);
  tr_status_t status = start_request(stream, (tr_reader_t){0});
  if (status) end_request(stream, status);
}

static tr_status_t hand_over(stream_t *stream, tr_reader_t request) {
  int64_t limit = stream->method->max_request_size;
  if ((int64_t)request.remaining > limit) {
    return tr_error(TR_RESOURCE_EXHAUSTED,
                    "the request has %zu bytes, and the limit is %" PRId64 " (--max-request-size)", request.remaining,
                    limit);
  }
  void *copy = tr_buf_extend(&stream->long_request, request.remaining);
  if (!copy) return tr_out_of_memory();
  tr_reader_read(&request, copy, request.remaining);
  stream->work.run = start_long_request;
  tr_streams_submit(stream->method->host_streams, &stream->work);
  return TR_OK;
}

static void received(tr_object_t *owner, const tr_reader_t *request) {
  stream_t *stream = (stream_t *)owner;
  if (!request) {
    tr_server_stream_finish(stream->server_stream, tr_status_clone(stream->kept_error));
    return;
  }
  tr_retain(owner);
  bool is_short = (int64_t)request->remaining <= TR_MIN(MAX_SHORT_REQUEST, stream->method->max_request_size);
  tr_status_t status = is_short ? start_request(stream, *request) : hand_over(stream, *request);
  if (status) end_request(stream, status);
}

static void closed(tr_object_t *owner) {
  tr_cancel_fire(&((stream_t *)owner)->cancel, tr_error(TR_CANCELLED, "the client has ended the stream"));
}

static void open_stream(void *method, tr_server_stream_t *server_stream) {
  static const tr_class_t type = {"eager stream", destroy};
  static const tr_server_stream_handler_t handler = {received, resume_reading, closed};
  stream_t *stream = TR_NEW(stream_t);
  if (!stream) {
    tr_server_stream_finish(server_stream, tr_out_of_memory());
    return;
  }
  tr_object_init(&stream->object, &type);
  stream->method = method;
  stream->server_stream = tr_server_stream_retain(server_stream);
  tr_server_stream_begin(server_stream, &handler, &stream->object);
  tr_server_stream_read(server_stream);
  tr_release(&stream->object);
}

tr_status_t tr_eager_add_streaming_method(tr_streaming_enqueue_t *method, tr_listener_t *listener) {
  return tr_listener_add_server_stream(listener, TR_EAGER_PATH("StreamingEnqueue"), open_stream, method);
}
