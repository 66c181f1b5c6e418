// What a prepared graph is made from, and what its steps need to know of its partitions.
#pragma once

#include "base/buf.h"
#include "graph/passes/feed_dependencies.h"
#include "graph/passes/partition.h"
#include "graph/passes/prune.h"
#include "master/tf_compat/partition.h"

// Feeds and fetches are numbered by their positions in the signature.
typedef struct {
  tr_signature_t signature;
  bool is_partial;    // Its steps are partial runs, which are fed and fetched over several run calls.
  bool keeps_graphs;  // Its steps return the partitions' GraphDefs.

  // Optional: partitions for Tryst tasks, to use in place of the session's graph. They are borrowed until the
  // preparation ends, and the signature then only names their feeds and fetches.
  const tr_partitions_t *partitions;
} tr_prepared_graph_spec_t;

// What the master remembers of one task's partition once it has sent the nodes to the task.
typedef struct {
  int32_t task;                 // A position in the session's cluster view.
  tr_ints_t feeds;              // The numbers of the feeds that the partition takes.
  tr_stock_partition_t *stock;  // NULL unless the task is a stock one.
} tr_remote_partition_t;

typedef struct {
  TR_VECTOR(tr_remote_partition_t) partitions;
  tr_dtype_t *feed_dtypes;                   // By feed number. TR_NO_DTYPE where any dtype will do.
  bool may_keep_feeds;                       // A feed's buffer may outlive the step, as in a variable or a queue.
  tr_feed_dependencies_t feed_dependencies;  // Only with `is_partial`.
  tr_buf_t partition_graphs;  // Only with `keeps_graphs`: the GraphDefs, encoded as fields of a RunMetadata.
} tr_partitioned_graph_t;
