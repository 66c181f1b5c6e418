// The rendezvous that outlives steps: this task's own, the way to those of others, and tryst.v1.Rendezvous.
// Thread-safe.
#pragma once

#include "executor/services.h"
#include "monitor/report.h"
#include "rpc/link/links.h"

// Borrows the pointers.
tr_status_t tr_global_rendezvous_create(tr_device_t *device, tr_links_t *links,
                                        tr_global_rendezvous_t **out_rendezvous);

// `max_request_size` is as in tr_service_t.
tr_status_t tr_global_rendezvous_add_service(tr_global_rendezvous_t *rendezvous, tr_listener_t *listener,
                                             int64_t max_request_size);

// Once no step runs, no packet or call can arrive and the device is drained.
void tr_global_rendezvous_destroy(tr_global_rendezvous_t *rendezvous);

// The session's owner has left. If it is a job, this withdraws what it has parked here and not committed.
void tr_global_rendezvous_leave(const tr_services_t *services);

// Drops the tensors that are parked here, and ends the sends and the receives that wait here. Consumes `reason`.
void tr_global_rendezvous_clear(tr_global_rendezvous_t *rendezvous, tr_status_t reason);

void tr_global_rendezvous_report(tr_global_rendezvous_t *rendezvous, tr_report_t *report);
