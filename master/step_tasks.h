// The tasks that take part in one step. This module sends them the step's packets, and keeps what they have reported.
// A task is named by the position of its partition in the prepared graph.
//
// It has no lock of its own. The peers never change, so any thread may send. A function whose name ends in `_locked`
// uses what the tasks have reported, and its caller must exclude the other such functions.
#pragma once

#include "executor/trace.h"
#include "master/run_call.h"

typedef struct tr_step_tasks tr_step_tasks_t;

// Finds a peer for each partition of `prepared`, whose preparation must have succeeded, and which is borrowed. Nothing
// is sent yet.
tr_status_t tr_step_tasks_create(tr_prepared_graph_t *prepared, uint64_t step_id, tr_step_tasks_t **out_tasks);

// Hold no lock.
void tr_step_tasks_destroy(tr_step_tasks_t *tasks);

int32_t tr_step_tasks_count(const tr_step_tasks_t *tasks);
const tr_task_t *tr_step_tasks_task(const tr_step_tasks_t *tasks, int32_t position);

// Returns the position of the task that `peer` leads to, or -1. `tasks` may be NULL.
int32_t tr_step_tasks_find(const tr_step_tasks_t *tasks, const tr_peer_t *peer);

// Starts the step on every task. A `timeout` of zero means none. A failure names its task. Hold no lock.
tr_status_t tr_step_tasks_send_start(const tr_step_tasks_t *tasks, uint64_t timeout, tr_tracing_t tracing);

// Sends each feed to the tasks that take it, and then releases the values. After a failure, which names its task, the
// caller still owns them. Hold no lock.
tr_status_t tr_step_tasks_send_feeds(const tr_step_tasks_t *tasks, tr_feed_t *feeds, int32_t count);

// Aborts the step on every task, even those that have finished. Borrows `reason`. Hold no lock.
void tr_step_tasks_send_abort(const tr_step_tasks_t *tasks, tr_status_t reason);

// Asks every task what it is waiting for. Hold no lock.
void tr_step_tasks_send_probe(const tr_step_tasks_t *tasks);

// Notes that the task has finished without a failure, and takes `trace` if it is bytes. A repeat is ignored.
void tr_step_tasks_note_finish_locked(tr_step_tasks_t *tasks, int32_t position, tr_tensor_t *trace);

// Keeps the task's answer to a probe, if it is a short text. `*text` then gets the earlier answer in exchange.
void tr_step_tasks_note_awaited_locked(tr_step_tasks_t *tasks, int32_t position, tr_tensor_t *text);

bool tr_step_tasks_has_finished_locked(const tr_step_tasks_t *tasks, int32_t position);
int32_t tr_step_tasks_running_count_locked(const tr_step_tasks_t *tasks);

// Appends what the unfinished tasks are waiting for, as the text of a deadline error.
void tr_step_tasks_describe_wait_locked(const tr_step_tasks_t *tasks, tr_buf_t *text);

// Returns each task's DeviceStepStats as bytes, or an empty tensor. Read them only once all tasks have finished.
const tr_tensor_t *tr_step_tasks_traces(const tr_step_tasks_t *tasks);
