// What the files of the job service share.
#pragma once

#include "rpc/grpc/service.h"
#include "services/jobs/live_job.h"
#include "services/jobs/store.h"

enum { TR_MAX_UNFINISHED_JOBS = 10000 };

struct tr_jobs {
  tr_jobs_options_t options;
  tr_master_t *master;
  tr_service_t service;
  atomic_llong counts[TR_JOB_STATE_COUNT];  // Only for display, so any order will do.

  // Guards the rest, and every change of a job's state. It is held while the disk is waited for, and so never on the
  // network thread or a host stream. It is taken before a ticket's.
  tr_mutex_t mutex;
  tr_job_store_t *store;  // Without a state folder, NULL until the first call.
  tr_table_t tickets;     // Of the jobs whose end is not in the store, by the hash of their id. It owns them.
  tr_list_t queue;
  int64_t attempt_count;  // That of a job which has just been cancelled may still be winding down.
  tr_condition_t attempt_ended;
  bool is_stopping;
};

static inline tr_device_t *tr_jobs_device(const tr_jobs_t *jobs) { return jobs->options.device; }

// Fails if the service is stopping, and makes sure that there is a store.
tr_status_t tr_jobs_enter_locked(tr_jobs_t *jobs);

// Borrowed, or NULL.
tr_live_job_t *tr_jobs_find_ticket_locked(tr_jobs_t *jobs, const char *id);

// The job as it is now, with its history. The message lives in `arena`.
tr_status_t tr_jobs_read_locked(tr_jobs_t *jobs, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job);
