// The Upload method, and the uploads that no submission has taken yet. Thread-safe. Except where a comment says
// otherwise, these functions wait for the disk.
#pragma once

#include "rpc/grpc/request.h"
#include "services/jobs/queue.h"

typedef struct tr_uploads tr_uploads_t;

// An upload that nobody has added to for `idle_timeout` is removed. The queue and `env` outlive the uploads.
tr_status_t tr_uploads_create(tr_job_queue_t *queue, const tr_env_t *env, int64_t idle_timeout,
                              tr_uploads_t **out_uploads);

// Stops looking for idle uploads. Never waits for the disk.
void tr_uploads_stop(tr_uploads_t *uploads);

// Removes the uploads that are left. Call this once they are stopped and the blocking streams are drained.
void tr_uploads_destroy(tr_uploads_t *uploads);

// Unless this fails, it answers the request.
tr_status_t tr_uploads_serve(tr_uploads_t *uploads, tr_request_t *request);

// Makes an upload the model of a job, and gives its folder. The upload is gone whatever the result.
tr_status_t tr_uploads_take(tr_uploads_t *uploads, const char *id, const char *job_id, tr_path_t *out_folder);

// Removes an upload, if there is one with this id.
void tr_uploads_discard(tr_uploads_t *uploads, const char *id);
