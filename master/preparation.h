// Prepares a graph in the background: prunes, lowers and partitions it, and registers each partition with its task.
//
// Unless all the tasks are known to be Tryst's, the preparation first asks them what they are. If some are stock tasks,
// it adapts the partitions to those, and creates the session on them before it registers anything.
#pragma once

#include "master/fan_out.h"
#include "master/partitioned_graph.h"
#include "master/sent_constants.h"
#include "master/session.h"

// The caller owns this, zeroes the fields that it does not set, and keeps all that it points to alive until
// tr_preparation_deinit.
typedef struct tr_preparation {
  tr_fan_outs_t *fan_outs;
  tr_session_t *session;
  uint64_t id;  // The tasks will know their partitions by this id.
  tr_prepared_graph_spec_t spec;
  tr_arena_t *arena;  // For the result. Nobody else may use it until `done` starts.
  void (*done)(struct tr_preparation *preparation, tr_status_t status);  // Consumes `status`.

  tr_partitioned_graph_t result;  // Complete once `done` starts with OK.

  // Private to the preparation.
  tr_work_t work;
  tr_constant_keys_t sent_constants;
  struct tr_preparation_scratch *scratch;
} tr_preparation_t;

// Only submits work to a blocking stream. `done` is called exactly once, on any thread, with no lock held.
void tr_preparation_start(tr_preparation_t *preparation);

// Appends what the preparation is waiting for, as the text of a deadline error. Thread-safe.
void tr_preparation_describe_wait(const tr_preparation_t *preparation, tr_buf_t *text);

// Frees the result, and tells the tasks to drop their partitions, unless the session is closed and so takes them along.
// The preparation must have ended, or never have started. Hold no lock.
void tr_preparation_deinit(tr_preparation_t *preparation);
