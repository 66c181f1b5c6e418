// The Watch call. It lives as long as its server stream is open, or the job is being looked up.
#include "base/alloc.h"
#include "services/jobs/service.h"

enum { MAX_REQUEST_SIZE = 4096 };

typedef struct {
  tr_object_t object;
  tr_jobs_t *jobs;
  tr_watcher_t watcher;
  tr_work_t lookup;
  tr_arena_t arena;
  Tryst__V1__WatchJobRequest *request;
  _Atomic(tr_live_job_t *) ticket;  // Set once, before the first write.
} call_t;

static void destroy(tr_object_t *object) {
  call_t *call = (call_t *)object;
  TR_AUTO_LIVE_JOB *ticket = call->ticket;
  if (ticket) tr_live_job_unwatch(ticket, &call->watcher);
  tr_server_stream_release(call->watcher.server_stream);
  tr_arena_deinit(&call->arena);
  tr_free(call);
}

static tr_status_t join_locked(call_t *call) {
  TR_TRY(tr_jobs_enter_locked(call->jobs));
  tr_live_job_t *ticket = tr_jobs_find_ticket_locked(call->jobs, call->request->id);
  if (ticket) {
    call->ticket = tr_live_job_retain(ticket);
    tr_live_job_watch(ticket, &call->watcher);
    return TR_OK;
  }
  Tryst__V1__Job *job;
  TR_TRY(tr_job_store_read(call->jobs->store, call->request->id, &call->arena, &job));
  tr_job_drop_history(job);
  tr_server_stream_write_message(call->watcher.server_stream, job);
  tr_server_stream_finish(call->watcher.server_stream, TR_OK);
  return TR_OK;
}

static void look_up(tr_work_t *work) {
  call_t *call = TR_CONTAINER_OF(work, call_t, lookup);
  tr_lock(&call->jobs->mutex);
  tr_status_t status = join_locked(call);
  tr_unlock(&call->jobs->mutex);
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
  tr_streams_submit(tr_jobs_device(call->jobs)->env->blocking_streams, &call->lookup);
}

static void on_drained(tr_object_t *owner) {
  call_t *call = (call_t *)owner;
  if (call->ticket) tr_live_job_catch_up(call->ticket, &call->watcher);
}

static void on_closed(TR_UNUSED tr_object_t *owner) {}

void tr_serve_watch(void *jobs, tr_server_stream_t *server_stream) {
  static const tr_class_t type = {"watch", destroy};
  static const tr_server_stream_handler_t handler = {on_received, on_drained, on_closed};
  call_t *call = TR_NEW(call_t);
  if (!call) {
    tr_server_stream_finish(server_stream, tr_out_of_memory());
    return;
  }
  tr_object_init(&call->object, &type);
  call->jobs = jobs;
  call->watcher.server_stream = tr_server_stream_retain(server_stream);
  tr_server_stream_begin(server_stream, &handler, &call->object);
  tr_server_stream_read(server_stream);
  tr_release(&call->object);
}
