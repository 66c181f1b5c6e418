// A task's share in all-reduces, all-gathers and broadcasts. Thread-safe. docs/architecture.md has the protocol.
#pragma once

#include "executor/services.h"
#include "monitor/report.h"
#include "rpc/link/links.h"

// Borrows the pointers. No link may be open yet.
tr_status_t tr_collectives_create(tr_device_t *device, tr_links_t *links, tr_collectives_t **out_collectives);

// Once no step runs, no packet can arrive and the device is drained.
void tr_collectives_destroy(tr_collectives_t *collectives);

// Tells a group's other members that a step has failed which was to take part in it.
void tr_collectives_let_down(const tr_services_t *services, const tr_context_t *step, int32_t group_key);

// The session's owner has left, and gives up its places in groups. Borrows `reason`, with which its collectives end.
void tr_collectives_leave(const tr_services_t *services, tr_status_t reason);

// Forgets the groups that nothing waits in, and frees the places that sessions have.
void tr_collectives_reset(tr_collectives_t *collectives);

void tr_collectives_report(tr_collectives_t *collectives, tr_report_t *report);
