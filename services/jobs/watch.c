// The Watch call. It lives as long as its dialog is open, or the job is being looked up.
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
  _Atomic(tr_ticket_t *) ticket;  // Set once, before the first write.
} call_t;

static void destroy(tr_object_t *object) {
  call_t *call = (call_t *)object;
  TR_AUTO_TICKET *ticket = call->ticket;
  if (ticket) tr_ticket_unwatch(ticket, &call->watcher);
  tr_dialog_release(call->watcher.dialog);
  tr_arena_deinit(&call->arena);
  tr_free(call);
}

static tr_status_t join_locked(call_t *call) {
  TR_TRY(tr_jobs_enter_locked(call->jobs));
  tr_ticket_t *ticket = tr_jobs_find_ticket_locked(call->jobs, call->request->id);
  if (ticket) {
    call->ticket = tr_ticket_retain(ticket);
    tr_ticket_watch(ticket, &call->watcher);
    return TR_OK;
  }
  Tryst__V1__Job *job;
  TR_TRY(tr_store_read(call->jobs->store, call->request->id, &call->arena, &job));
  tr_job_drop_history(job);
  tr_dialog_write_message(call->watcher.dialog, job);
  tr_dialog_finish(call->watcher.dialog, TR_OK);
  return TR_OK;
}

static void look_up(tr_work_t *work) {
  call_t *call = TR_CONTAINER_OF(work, call_t, lookup);
  tr_lock(&call->jobs->mutex);
  tr_status_t status = join_locked(call);
  tr_unlock(&call->jobs->mutex);
  if (status) tr_dialog_finish(call->watcher.dialog, tr_status_make_printable(status));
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
    tr_dialog_finish(call->watcher.dialog, status);
    return;
  }
  tr_retain(owner);
  call->lookup.run = look_up;
  tr_streams_submit(tr_jobs_device(call->jobs)->blocking_streams, &call->lookup);
}

static void on_drained(tr_object_t *owner) {
  call_t *call = (call_t *)owner;
  if (call->ticket) tr_ticket_catch_up(call->ticket, &call->watcher);
}

static void on_closed(TR_UNUSED tr_object_t *owner) {}

void tr_serve_watch(void *jobs, tr_dialog_t *dialog) {
  static const tr_class_t type = {"watch", destroy};
  static const tr_dialog_handler_t handler = {on_received, on_drained, on_closed};
  call_t *call = TR_NEW(call_t);
  if (!call) {
    tr_dialog_finish(dialog, tr_out_of_memory());
    return;
  }
  tr_object_init(&call->object, &type);
  call->jobs = jobs;
  call->watcher.dialog = tr_dialog_retain(dialog);
  tr_dialog_begin(dialog, &handler, &call->object);
  tr_dialog_read(dialog);
  tr_release(&call->object);
}
