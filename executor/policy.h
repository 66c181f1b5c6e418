// Scheduling policies decide which thread runs a node that has become ready. All of them give the same results.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef enum {
  TR_POLICY_DEFAULT,
  // Cheap nodes run on this thread, and expensive ones go to other streams. If this thread would be left idle, it keeps
  // one expensive node.
  TR_POLICY_NORMAL,
  TR_POLICY_INLINE,  // All nodes run on one stream, and kernels are not sharded.
  // Nodes start in the order of their accumulated cost. This thread keeps cheap nodes up to a quota, and the most
  // urgent expensive node.
  TR_POLICY_COST_MODEL,
} tr_policy_t;

// Zeros give the defaults.
typedef struct {
  tr_policy_t policy;
  int64_t quota_nanos;  // How much cheap work this thread keeps, and how much goes into one batch.
  int batch_nodes;      // The most nodes in one batch.
} tr_schedule_options_t;

tr_schedule_options_t tr_schedule_with_defaults(tr_schedule_options_t options);

// Reads "normal", "inline" or "cost-model".
tr_status_t tr_policy_parse(const char *name, tr_policy_t *out_policy);

// A node that takes this long is worth a hand-over to another thread.
enum { TR_EXPENSIVE_NANOS = 60000 };

// The batch of the nodes that run on the current thread.
enum { TR_STAYS = 0 };

typedef struct {
  void *node;
  float nanos;
  float accumulated_nanos;  // The longest path from the node to a sink.
  bool must_stay;
  int batch;  // The result: TR_STAYS, or the number of the batch that takes it to another stream, from 1 on.
} tr_candidate_t;

// Puts the candidates into the order in which they should start, and sets their batches. Returns the number of the last
// batch.
int tr_policy_assign(const tr_schedule_options_t *options, tr_candidate_t *candidates, int count);
