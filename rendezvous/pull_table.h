// Pull tables. Each holds the tensors that one step has sent on this task, until other tasks pull them. Thread-safe.
//
// A pull may arrive before its step starts, so whichever comes first makes the table. A table lasts while somebody
// holds it: a pull that waits, a run, or a keeper. A table that only pulls have opened expires, since its step may be
// over, or may never come.
#pragma once

#include "rendezvous/rendezvous.h"

// All pull tables of a task, by step id.
typedef struct tr_pull_tables tr_pull_tables_t;

// Counted.
typedef struct {
  tr_object_t object;
  tr_rendezvous_t rendezvous;
  tr_cancel_t failure;  // Fires when the step fails on this task or is cleaned up, and aborts the rendezvous.
} tr_pull_table_t;

static inline void tr_pull_table_release(tr_pull_table_t **table) { tr_release((tr_object_t *)*table); }
#define TR_AUTO_PULL_TABLE TR_CLEANUP(tr_pull_table_release) tr_pull_table_t

// Holds tables until their steps are cleaned up, so that tensors outlive the run that sent them. A session has one.
// Start from a zeroed one. The fields are private, and guarded by the lock of the tr_pull_tables_t.
typedef struct {
  tr_list_t tables;
  bool is_closed;
} tr_pull_keeper_t;

// `task_name` is borrowed, and `incarnation` is that of this task's device.
tr_status_t tr_pull_tables_create(const char *task_name, uint64_t incarnation, tr_pull_tables_t **out_tables);

// Cleans up all tables with `reason`, which it borrows. From then on, opening a table fails with UNAVAILABLE.
void tr_pull_tables_close(tr_pull_tables_t *tables, tr_status_t reason);

// All tables must have been released.
void tr_pull_tables_destroy(tr_pull_tables_t *tables);

// Gives a new reference to the table of a step that runs or sends on this task. Such a table does not expire. `keeper`
// is optional. It holds the table unless another keeper does already, and if it is closed this fails with ABORTED.
tr_status_t tr_pull_table_open(tr_pull_tables_t *tables, uint64_t step_id, tr_pull_keeper_t *keeper,
                               tr_pull_table_t **out_table);

// Gives a new reference to the table that another task wants a tensor from. Fails with ABORTED if `incarnation` is not
// this task's, which means that this task has restarted.
tr_status_t tr_pull_table_open_for_pull(tr_pull_tables_t *tables, uint64_t step_id, uint64_t incarnation,
                                        tr_pull_table_t **out_table);

// Returns a new reference, or NULL if the step has no table.
tr_pull_table_t *tr_pull_table_find(tr_pull_tables_t *tables, uint64_t step_id);

// Lets an upper layer keep one object with a step, until the table is cleaned up or destroyed. Returns a new reference
// to the object that the table has already, or otherwise to `object`, which may be NULL. A table that has been cleaned
// up keeps nothing.
tr_object_t *tr_pull_table_attach(tr_pull_table_t *table, tr_object_t *object);

// Fires the `failure` of the step's table with ABORTED, and forgets the table. The id may then be used again.
void tr_pull_tables_clean_up_step(tr_pull_tables_t *tables, uint64_t step_id);

// Cleans up the keeper's tables with `reason`, which it borrows, and makes the keeper refuse new ones.
void tr_pull_keeper_close(tr_pull_tables_t *tables, tr_pull_keeper_t *keeper, tr_status_t reason);

// Counts one more sweep for each table whose step has not started. A table that has then seen more than `max_sweeps`
// ends its pulls with ABORTED.
void tr_pull_tables_expire(tr_pull_tables_t *tables, int max_sweeps);
