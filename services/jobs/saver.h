// Saves a job's checkpoints. The steps wait only while each task takes a snapshot of its state, which copies next to
// nothing. The snapshots are then written in the background, each as one shard, by their tasks or through the master.
// The checkpoint appears once all shards are durable. One save is under way at a time.
//
// A stock task cannot take a snapshot. Its variables are fetched and written one by one, while the steps wait.
#pragma once

#include "services/jobs/checkpoints.h"

// Start from a zeroed one with `chain`, `checkpoints`, `saved` and `context` set. The other fields are private to
// saver.c.
typedef struct {
  tr_chain_t *chain;  // The one that runs the steps.
  tr_checkpoints_t *checkpoints;
  void (*saved)(void *context, const char *prefix);  // Called on a blocking stream when a checkpoint has appeared.
  void *context;

  tr_continuation_t then;
  int64_t step;
  tr_path_t prefix;
  tr_tensor_t indexes;                      // Of the data files, as far as they are written.
  int32_t shard;                            // The one that the master is writing,
  tr_temp_file_t file;                      // to this file.
  int32_t variable;                         // For a stock task: the one that is being fetched,
  tr_encoder_t *encoder;                    // and the encoder of its shard.
  tr_prepared_graph_t *iterator_snapshots;  // Each of these is NULL if no task has any to take.
  tr_prepared_graph_t *other_snapshots;
  tr_chain_t background;
  tr_mutex_t append_mutex;  // Held while a relayed piece is written. It also guards `append_failure`.
  tr_status_t append_failure;

  tr_mutex_t mutex;  // Guards the rest.
  bool is_writing;
  tr_status_t failure;
  void (*on_idle)(void *context, tr_status_t status);
  atomic_bool has_failed;  // Only a hint for tr_saver_has_failed, so it is relaxed.
} tr_saver_t;

// The saver must be idle.
void tr_saver_deinit(tr_saver_t *saver);

// Has the tasks prepare for their snapshots, so that the first save does not hold the steps up for that. Call it once,
// when the tasks have been identified.
tr_status_t tr_saver_prepare(tr_saver_t *saver);

// Starts to save the checkpoint of `step`. Call it from a continuation on a blocking stream, while the saver is idle.
// Once the snapshots are taken, the chain goes on with `then`, also on a blocking stream.
tr_status_t tr_saver_save(tr_saver_t *saver, int64_t step, tr_continuation_t then);

// Calls `on_idle` on a blocking stream once no save is under way. That consumes the failure of the last save, if it has
// one that has not been handed over yet. Call this on a blocking stream, since it may call `on_idle` itself.
void tr_saver_await(tr_saver_t *saver, void (*on_idle)(void *context, tr_status_t status));

// Whether tr_saver_await has a failure to hand over. Thread-safe, and cheap enough to ask after each step.
static inline bool tr_saver_has_failed(tr_saver_t *saver) {
  return atomic_load_explicit(&saver->has_failed, memory_order_relaxed);
}
