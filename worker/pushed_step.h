// The steps that Tryst masters run on this task, by id. Thread-safe.
//
// Tensors and aborts may arrive before a step's start, so the first packet makes the step. A step that is never started
// expires, and the ids of failed steps are remembered so that their late packets are dropped. Each start is answered
// with exactly one TR_PACKET_FINISH, unless the master has aborted the step or its link has broken.
#pragma once

#include "worker/partition_table.h"

typedef struct tr_pushed_steps tr_pushed_steps_t;

// Registers the packets that start, feed, abort and probe a step, so no link may be open yet. Borrows the pointers.
tr_status_t tr_pushed_steps_create(const tr_worker_env_t *env, tr_partition_table_t *partitions,
                                   tr_pushed_steps_t **out_steps);

// No step may be left, and no packet may arrive any more.
void tr_pushed_steps_destroy(tr_pushed_steps_t *steps);

// Fails all steps with `reason`, which it borrows. After tr_activity_stop, no step can appear that this misses.
void tr_pushed_steps_fail_all(tr_pushed_steps_t *steps, tr_status_t reason);

// Adds what the steps are waiting for.
void tr_pushed_steps_report(tr_pushed_steps_t *steps, tr_report_t *report);
