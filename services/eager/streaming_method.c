// StreamingEnqueue. A request is read only once the one before it is answered, which keeps them in order and holds
// back a client that is ahead. A failure ends the stream, and so drops the requests behind it.
#include <inttypes.h>

#include "base/alloc.h"
#include "rpc/grpc/server_stream.h"
#include "services/eager/batch.h"

enum {
  MAX_UNSENT_ANSWERS = 64,
  MAX_BRIEF_REQUEST = 64 << 10,  // A longer one is not unpacked on the network thread.
};

// Counted: by its server stream, and by the request in progress.
typedef struct {
  tr_object_t object;
  tr_eager_t *eager;
  tr_server_stream_t *server_stream;
  tr_cancel_t cancel;
  atomic_bool is_held_back;  // Its answers pile up. Whoever clears this reads on.

  // For the request in progress.
  tr_status_t kept_failure;
  tr_work_t work;
  tr_buf_t long_request;
} stream_t;

static void destroy(tr_object_t *object) {
  stream_t *stream = (stream_t *)object;
  tr_server_stream_release(stream->server_stream);
  tr_cancel_deinit(&stream->cancel);
  tr_status_free(stream->kept_failure);
  tr_free(stream);
}

static void read_on(tr_object_t *owner) {
  stream_t *stream = (stream_t *)owner;
  if (atomic_exchange(&stream->is_held_back, false)) tr_server_stream_read(stream->server_stream);
}

static void end_request(stream_t *stream, tr_status_t status) {
  if (status) tr_server_stream_finish(stream->server_stream, status);
  stream->is_held_back = true;
  if (tr_server_stream_backlog(stream->server_stream) < MAX_UNSENT_ANSWERS) read_on(&stream->object);
  tr_release(&stream->object);
}

static void answer(tr_eager_batch_t *batch, tr_status_t status) {
  stream_t *stream = batch->owner;
  if (!status) tr_server_stream_write_message(stream->server_stream, &batch->response);
  end_request(stream, status);
}

// The request may be the stream's long one, which this then frees.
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
  batch->kept_failure = &stream->kept_failure;
  batch->owner = stream;
  batch->done = answer;
  return tr_eager_batch_start(batch, stream->eager, message->context_id, &stream->cancel);
}

static void start_long_request(tr_work_t *work) {
  stream_t *stream = TR_CONTAINER_OF(work, stream_t, work);
  tr_status_t status = start_request(stream, (tr_reader_t){0});
  if (status) end_request(stream, status);
}

static tr_status_t hand_over(stream_t *stream, tr_reader_t request) {
  int64_t limit = stream->eager->limits.max_request_size;
  if ((int64_t)request.remaining > limit) {
    return tr_error(TR_RESOURCE_EXHAUSTED,
                    "the request has %zu bytes, and the limit is %" PRId64 " (--max-request-size)", request.remaining,
                    limit);
  }
  void *copy = tr_buf_extend(&stream->long_request, request.remaining);
  if (!copy) return tr_out_of_memory();
  tr_reader_read(&request, copy, request.remaining);
  stream->work.run = start_long_request;
  tr_streams_submit(stream->eager->options.device->streams, &stream->work);
  return TR_OK;
}

static void received(tr_object_t *owner, const tr_reader_t *request) {
  stream_t *stream = (stream_t *)owner;
  if (!request) {
    tr_server_stream_finish(stream->server_stream, tr_status_clone(stream->kept_failure));
    return;
  }
  tr_retain(owner);
  bool is_brief = (int64_t)request->remaining <= TR_MIN(MAX_BRIEF_REQUEST, stream->eager->limits.max_request_size);
  tr_status_t status = is_brief ? start_request(stream, *request) : hand_over(stream, *request);
  if (status) end_request(stream, status);
}

static void closed(tr_object_t *owner) {
  tr_cancel_fire(&((stream_t *)owner)->cancel, tr_error(TR_CANCELLED, "the client has ended the stream"));
}

static void open_stream(void *eager, tr_server_stream_t *server_stream) {
  static const tr_class_t type = {"eager stream", destroy};
  static const tr_server_stream_handler_t handler = {received, read_on, closed};
  stream_t *stream = TR_NEW(stream_t);
  if (!stream) {
    tr_server_stream_finish(server_stream, tr_out_of_memory());
    return;
  }
  tr_object_init(&stream->object, &type);
  stream->eager = eager;
  stream->server_stream = tr_server_stream_retain(server_stream);
  tr_server_stream_begin(server_stream, &handler, &stream->object);
  tr_server_stream_read(server_stream);
  tr_release(&stream->object);
}

tr_status_t tr_eager_add_streaming_method(tr_eager_t *eager, tr_listener_t *listener) {
  return tr_listener_add_server_stream(listener, TR_EAGER_PATH("StreamingEnqueue"), open_stream, eager);
}
