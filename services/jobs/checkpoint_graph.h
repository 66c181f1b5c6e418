// The nodes that a job adds to its graph in order to save and restore its state. Their ops are those of kernels/saving
// and kernels/io/relay.c, except on a stock task, where only TensorFlow's ops run.
#pragma once

#include "services/jobs/saved_state.h"

// The positions of the random streams of the shard with this number are stored under this key.
#define TR_STREAMS_KEY_FORMAT "_tryst_streams/%d"

// The feeds of a node that takes one piece of a stored tensor.
enum { TR_PIECE_NAME, TR_PIECE_SHAPE, TR_PIECE_FIRST, TR_PIECE_VALUES, TR_PIECE_FEED_COUNT };

typedef struct {
  const char *feeds[TR_PIECE_FEED_COUNT];
  const char *target;
} tr_piece_sink_t;

// The names of one resource's nodes.
typedef struct {
  const char *snapshot;  // Adds it to its task's held shard.
  const char *is_set;    // For a variable on a stock task: whether it has a value,
  const char *value;     // and that value.

  // The others are set only if the resource is restored.
  const char *clear;                            // Optional: frees what the init nodes have put there.
  tr_piece_sink_t sinks[TR_MAX_RESOURCE_KEYS];  // For each key, unless the task reads the files itself.
  const char *new_value;                        // The tensor that `restore` takes, if it takes one.
  const char *restore;                          // Optional: ends its restore.
} tr_resource_nodes_t;

// The names of one shard's nodes.
typedef struct {
  const char *probe;            // Does nothing, on any kind of task.
  const char *snapshot;         // Optional: adds the positions of the random streams to the held shard.
  const char *prefix;           // The feed of `write`.
  const char *write;            // Writes the held shard to its file, and gives its index.
  const char *next_piece[2];    // The held shard's next bytes, and its index.
  const char *advance_streams;  // Optional: restores the positions of the random streams.
} tr_shard_nodes_t;

typedef struct {
  tr_resource_nodes_t *resources;  // These are in the order of the saved state's.
  tr_shard_nodes_t *shards;
} tr_checkpoint_graph_t;

typedef struct {
  const char *shared_prefix;   // The checkpoint that the tasks restore from. NULL if the master relays it.
  const tr_tensor_t *streams;  // The positions of all tasks' random streams. It may be empty.
} tr_restore_source_t;

// Adds the nodes to a session that has no prepared graph yet. The names live in the guarded `arena`.
tr_status_t tr_checkpoint_graph_add(tr_session_t *session, const tr_saved_state_t *state, tr_restore_source_t source,
                                    tr_arena_t *arena, tr_checkpoint_graph_t *out_graph);
