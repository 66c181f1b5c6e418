// Sends requests to a task over its link, and describes a link's failure as the failure of that task. Thread-safe.
#pragma once

#include "master/options.h"
#include "proto/link.pb-c.h"

// Sends a request packet. The task's reply carries `id`, and zero means that nobody waits for it. Hold no lock.
tr_status_t tr_task_link_send(const tr_master_options_t *options, tr_peer_t *link, uint64_t id,
                              const Tryst__V1__TaskRequest *request);

// Sends a request whose reply does not matter, and ignores a failure. It does not wait for a task that has not started.
// Hold no lock.
void tr_task_link_notify(const tr_master_options_t *options, const char *address,
                         const Tryst__V1__TaskRequest *request);

// Consumes `status`, and lets OK through. Makes `task` the origin, unless the status has one, and adds to UNAVAILABLE
// which task cannot be reached. `link` is optional. If it was refused because a stock server has taken the task's
// place, the result is ABORTED instead, since the session is lost there.
tr_status_t tr_task_link_blame(const tr_task_t *task, const tr_peer_t *link, tr_status_t status);
