#include "services/jobs/watch.h"

#include "base/alloc.h"

enum { MAX_REQUEST_SIZE = 4096 };

// One Watch call. It lives while its server stream is open, and while the job is being looked up.
typedef struct {
  tr_object_t object;
  tr_job_queue_t *queue;
  tr_streams_t *blocking_streams;
  tr_job_watcher_t watcher;
  tr_work_t lookup;
  tr_arena_t arena;
  Tryst__V1__WatchJobRequest *request;
} call_t;

static void destroy(tr_object_t *object) {
  call_t *call = (call_t *)object;
  tr_job_watcher_deinit(&call->watcher);
  tr_server_stream_release(call->watcher.server_stream);
  tr_arena_deinit(&call->arena);
  tr_free(call);
}

static void look_up(tr_work_t *work) {
  call_t *call = TR_CONTAINER_OF(work, call_t, lookup);
  tr_status_t status = tr_job_queue_watch(call->queue, call->request->id, &call->watcher);
  if (status) tr_server_stream_finish(call->watcher.server_stream, tr_status_make_printable(status));
  tr_release(&call->object);
}

static tr_status_t read_request(call_t *call, const tr_reader_t *message) {
  TR_REQUIRE(message && message->remaining <= MAX_REQUEST_SIZE, "Watch takes one request, with a job's id");
  return tr_message_read(&tryst__v1__watch_job_request__descriptor, *message, &call->arena, &call->request);
}

static void on_received(tr_object_t *owner, const tr_reader_t *message) {
  call_t *call = (call_t *)owner;
  tr_status_t status = read_request(call, message);
  if (status) {
    tr_server_stream_finish(call->watcher.server_stream, status);
    return;
  }
  tr_retain(owner);
  call->lookup.run = look_up;
  tr_streams_submit(call->blocking_streams, &call->lookup);
}

static void on_drained(tr_object_t *owner) { tr_job_watcher_catch_up(&((call_t *)owner)->watcher); }

static void on_closed(TR_UNUSED tr_object_t *owner) {}

void tr_job_serve_watch(tr_job_queue_t *queue, tr_streams_t *blocking_streams, tr_server_stream_t *server_stream) {
  static const tr_class_t type = {"watch", destroy};
  static const tr_server_stream_handler_t handler = {on_received, on_drained, on_closed};
  call_t *call = TR_NEW(call_t);
  if (!call) {
    tr_server_stream_finish(server_stream, tr_out_of_memory());
    return;
  }
  tr_object_init(&call->object, &type);
  call->queue = queue;
  call->blocking_streams = blocking_streams;
  call->watcher.server_stream = tr_server_stream_retain(server_stream);
  tr_server_stream_begin(server_stream, &handler, &call->object);
  tr_server_stream_read(server_stream);
  tr_release(&call->object);
}
