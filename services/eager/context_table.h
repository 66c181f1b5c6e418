// A task's eager contexts, by id. The table limits their number, and closes those whose client has fallen silent.
// Thread-safe.
#pragma once

#include "services/eager/context.h"

typedef struct tr_context_table tr_context_table_t;

// The options and the metrics must outlive the table. Returns NULL if there is no memory.
tr_context_table_t *tr_context_table_create(const tr_eager_options_t *options, tr_eager_metrics_t *metrics,
                                            int64_t max_contexts);

// Creates a context, in place of any that has the same id and no later view. Release `*out_context` whatever the
// result. May take long.
tr_status_t tr_context_table_open(tr_context_table_t *table, const Tensorflow__Eager__CreateContextRequest *request,
                                  tr_eager_context_t **out_context);

// Gives a new reference, and restarts the time until the context expires. An unknown id gives ABORTED, which tells a
// client to create its context again.
tr_status_t tr_context_table_find(tr_context_table_t *table, uint64_t id, tr_eager_context_t **out_context);

// Removes the context from the table and closes it. Consumes `reason`, with which the work in progress fails. May take
// long.
void tr_context_table_close(tr_context_table_t *table, tr_eager_context_t *context, tr_status_t reason);

// What the open contexts hold, in total.
typedef struct {
  size_t context_count;
  size_t handle_count;
  size_t definition_count;
} tr_context_totals_t;

tr_context_totals_t tr_context_table_totals(tr_context_table_t *table);

// Closes all contexts with UNAVAILABLE, and refuses new ones.
void tr_context_table_stop(tr_context_table_t *table);

// Waits until all contexts are freed. Call tr_context_table_stop first.
void tr_context_table_drain(tr_context_table_t *table);

// No context may be left.
void tr_context_table_destroy(tr_context_table_t *table);
