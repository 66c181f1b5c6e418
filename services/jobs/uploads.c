#include "services/jobs/uploads.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/sync.h"
#include "rpc/grpc/service.h"

enum { MAX_UPLOADS = 1000 };

// Whoever has unlinked an upload owns it.
typedef struct {
  tr_list_t link;
  char id[32];  // It is also the name of the folder, and is never the id of a job.
  int64_t deadline;
  tr_model_folders_t *folders;
} upload_t;

struct tr_uploads {
  tr_job_queue_t *queue;
  const tr_env_t *env;
  int64_t idle_timeout;
  tr_timer_t timer;
  tr_work_t sweep;

  tr_mutex_t mutex;  // Guards the fields after it.
  tr_list_t idle;    // The uploads that no call is using, in the order of their deadlines.
  int32_t idle_count;
  bool is_sweep_due;  // The timer is pending, or `sweep` is.
  bool is_stopped;
};

static void remove_upload(upload_t *upload) {
  if (upload) tr_model_folders_remove(upload->folders, upload->id);
  tr_free(upload);
}

static upload_t *oldest_locked(tr_uploads_t *uploads) {
  tr_list_t *first = tr_list_first(&uploads->idle);
  return first ? TR_CONTAINER_OF(first, upload_t, link) : NULL;
}

static void unlink_locked(tr_uploads_t *uploads, upload_t *upload) {
  tr_list_unlink(&upload->link);
  uploads->idle_count--;
}

static void on_timer(tr_timer_t *timer) {
  tr_uploads_t *uploads = TR_CONTAINER_OF(timer, tr_uploads_t, timer);
  tr_streams_submit(uploads->env->blocking_streams, &uploads->sweep);
}

static void schedule_sweep_locked(tr_uploads_t *uploads) {
  const upload_t *oldest = oldest_locked(uploads);
  if (!oldest || uploads->is_sweep_due || uploads->is_stopped) return;
  uploads->is_sweep_due = true;
  tr_timer_start(uploads->env->timers, &uploads->timer, oldest->deadline, on_timer);
}

// Removes one upload at most. If more have expired, the timer fires again at once.
static void sweep(tr_work_t *work) {
  tr_uploads_t *uploads = TR_CONTAINER_OF(work, tr_uploads_t, sweep);
  tr_lock(&uploads->mutex);
  upload_t *expired = oldest_locked(uploads);
  if (expired && expired->deadline > tr_now()) expired = NULL;
  if (expired) unlink_locked(uploads, expired);
  uploads->is_sweep_due = false;
  schedule_sweep_locked(uploads);
  tr_unlock(&uploads->mutex);
  remove_upload(expired);
}

// Returns NULL if there is no such upload, or if another call has it.
static upload_t *take(tr_uploads_t *uploads, const char *id) {
  upload_t *found = NULL;
  tr_lock(&uploads->mutex);
  TR_LIST_FOR_EACH (link, &uploads->idle) {
    upload_t *upload = TR_CONTAINER_OF(link, upload_t, link);
    if (strcmp(upload->id, id) == 0) found = upload;
  }
  if (found) unlink_locked(uploads, found);
  tr_unlock(&uploads->mutex);
  return found;
}

static tr_status_t unknown_upload(const char *id) {
  return tr_error(TR_NOT_FOUND,
                  "the master has no upload '%.100s': it has restarted, or the upload was idle for too long", id);
}

static void put_back(tr_uploads_t *uploads, upload_t *upload) {
  tr_lock(&uploads->mutex);
  upload->deadline = tr_deadline_after(uploads->idle_timeout, 1);
  tr_list_append(&uploads->idle, &upload->link);
  uploads->idle_count++;
  schedule_sweep_locked(uploads);
  tr_unlock(&uploads->mutex);
}

static tr_status_t begin(tr_uploads_t *uploads, upload_t **out_upload) {
  tr_model_folders_t *folders;
  TR_TRY(tr_job_queue_models(uploads->queue, &folders));
  tr_lock(&uploads->mutex);
  bool is_full = uploads->idle_count >= MAX_UPLOADS;
  tr_unlock(&uploads->mutex);
  if (is_full) return tr_error(TR_RESOURCE_EXHAUSTED, "the master has %d uploads, which is its limit", MAX_UPLOADS);
  upload_t *upload = *out_upload = TR_NEW(upload_t);
  if (!upload) return tr_out_of_memory();
  snprintf(upload->id, sizeof upload->id, "upload-%016" PRIx64, tr_random_id());
  upload->folders = folders;
  return TR_OK;
}

static tr_status_t append(const upload_t *upload, const Tryst__V1__UploadRequest *message) {
  tr_path_t file;
  TR_TRY(tr_path_make(tr_str_of_bytes(message->file), "", &file));
  return tr_model_folders_append(upload->folders, upload->id, file.text, message->offset,
                                 tr_str_of_bytes(message->data));
}

tr_status_t tr_uploads_serve(tr_uploads_t *uploads, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__UploadRequest *message;
  TR_TRY(tr_request_unpack(request, &tryst__v1__upload_request__descriptor, &arena, &message));
  Tryst__V1__UploadResponse response = TRYST__V1__UPLOAD_RESPONSE__INIT;
  if (message->discard) {
    tr_uploads_discard(uploads, message->upload_id);
    return tr_request_succeed(request, &response);
  }
  upload_t *upload = NULL;
  if (!*message->upload_id) TR_TRY(begin(uploads, &upload));
  if (!upload && !(upload = take(uploads, message->upload_id))) return unknown_upload(message->upload_id);
  tr_status_t status = append(upload, message);
  if (!status && !(response.upload_id = tr_arena_strdup(&arena, tr_str(upload->id)))) status = tr_out_of_memory();
  if (status) {
    remove_upload(upload);
    return status;
  }
  put_back(uploads, upload);
  return tr_request_succeed(request, &response);
}

tr_status_t tr_uploads_take(tr_uploads_t *uploads, const char *id, const char *job_id, tr_path_t *out_folder) {
  upload_t *upload = take(uploads, id);
  if (!upload) return unknown_upload(id);
  tr_status_t status = tr_model_folders_commit(upload->folders, upload->id, job_id);
  if (!status) status = tr_model_folders_path(upload->folders, job_id, out_folder);
  remove_upload(upload);
  return status;
}

void tr_uploads_discard(tr_uploads_t *uploads, const char *id) { remove_upload(take(uploads, id)); }

tr_status_t tr_uploads_create(tr_job_queue_t *queue, const tr_env_t *env, int64_t idle_timeout,
                              tr_uploads_t **out_uploads) {
  tr_uploads_t *uploads = *out_uploads = TR_NEW(tr_uploads_t);
  if (!uploads) return tr_out_of_memory();
  *uploads = (tr_uploads_t){queue, env, idle_timeout, .sweep = {.run = sweep}};
  tr_list_init(&uploads->idle);
  return TR_OK;
}

void tr_uploads_stop(tr_uploads_t *uploads) {
  if (!uploads) return;
  tr_lock(&uploads->mutex);
  uploads->is_stopped = true;
  tr_unlock(&uploads->mutex);
  tr_timer_stop(uploads->env->timers, &uploads->timer);
}

void tr_uploads_destroy(tr_uploads_t *uploads) {
  for (tr_list_t *link; uploads && (link = tr_list_pop(&uploads->idle));)
    remove_upload(TR_CONTAINER_OF(link, upload_t, link));
  tr_free(uploads);
}
