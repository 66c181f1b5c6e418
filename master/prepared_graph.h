// A program is what one combination of feeds, fetches and targets becomes: partitions, registered with their tasks.
// It is prepared once, in the background. Counted.
#pragma once

#include "graph/passes/partition.h"
#include "graph/passes/reach.h"
#include "master/session.h"

typedef struct {
  int32_t task;
  tr_ints_t feeds;
  struct tr_stock_share *stock;  // If the task is a stock one.
} tr_share_t;

typedef struct tr_prepared_graph_spec {
  tr_signature_t signature;
  bool is_partial;    // It may be fed and fetched in instalments.
  bool keeps_graphs;  // Its steps return the partitions.

  // Optional: partitions for Tryst tasks, in place of those of the session's graph. They are borrowed until the
  // program is ready, and the signature then only names their feeds and fetches.
  const tr_partitions_t *partitions;
} tr_prepared_graph_spec_t;

typedef struct tr_prepared_graph_waiter {
  tr_list_t link;
  void (*ready)(struct tr_prepared_graph_waiter *waiter, tr_status_t status);  // Consumes `status`.
} tr_prepared_graph_waiter_t;

typedef struct tr_prepared_graph {
  tr_object_t object;
  tr_session_t *session;
  uint64_t id;
  tr_arena_t arena;
  tr_prepared_graph_spec_t spec;
  tr_str_t key;
  tr_work_t preparation;
  struct tr_draft *draft;          // For the preparation.
  Tensorflow__RunOptions options;  // Of a callable.

  // Set by the preparation.
  TR_VECTOR(tr_share_t) shares;
  tr_dtype_t *feed_dtypes;
  tr_reach_t reach;           // If it is partial.
  tr_buf_t partition_graphs;  // If it keeps them: fields of a RunMetadata.

  // Guarded by the master's mutex.
  tr_entry_t entry;
  tr_table_t *table;  // The one of the session's that it is in, if any.
  bool is_settled;
  tr_status_t failure;
  tr_list_t waiters;
} tr_prepared_graph_t;

// These give a new reference, and the program may not be ready yet. The first looks in the session's cache.
tr_status_t tr_prepared_graph_find_or_create(tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                                             tr_prepared_graph_t **out_program);
tr_status_t tr_callable_create(tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                               const Tensorflow__RunOptions *options, tr_prepared_graph_t **out_program);
tr_status_t tr_callable_find(tr_session_t *session, int64_t handle, tr_prepared_graph_t **out_program);

static inline int64_t tr_callable_handle(const tr_prepared_graph_t *program) { return (int64_t)program->entry.hash; }

static inline void tr_prepared_graph_release(tr_prepared_graph_t **program) { tr_release((tr_object_t *)*program); }
#define TR_AUTO_PREPARED_GRAPH TR_CLEANUP(tr_prepared_graph_release) tr_prepared_graph_t

// Calls `ready` once, perhaps before it returns.
void tr_prepared_graph_await(tr_prepared_graph_t *program, tr_prepared_graph_waiter_t *waiter);

// Takes programs out of their session. Steps that use them go on.
void tr_prepared_graph_drop(tr_prepared_graph_t *program);
void tr_prepared_graphs_drop_all(tr_session_t *session);

// Builds the partitions and registers them. Runs on a blocking stream, and ends with a call of
// tr_prepared_graph_settle.
void tr_prepared_graph_prepare(tr_prepared_graph_t *program);

// Consumes `status` and the preparation's reference.
void tr_prepared_graph_settle(tr_prepared_graph_t *program, tr_status_t status);

const tr_signature_t *tr_prepared_graph_signature(const tr_prepared_graph_t *prepared);
