// Scheduling policies: what happens to nodes that become ready. All give the same results.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef enum {
  TR_POLICY_DEFAULT,
  TR_POLICY_NORMAL,      // Cheap nodes stay. Expensive ones leave, but for one if nothing else stays.
  TR_POLICY_INLINE,      // Everything stays, and kernels are not sharded.
  TR_POLICY_COST_MODEL,  // By accumulated cost: cheap nodes stay up to a quota, and the most urgent expensive one.
} tr_policy_t;

// Zeros give the defaults.
typedef struct {
  tr_policy_t policy;
  int64_t quota_nanos;  // How much cheap work stays, and how much goes into one batch.
  int batch_nodes;      // The most nodes in one batch.
} tr_schedule_options_t;

tr_schedule_options_t tr_schedule_with_defaults(tr_schedule_options_t options);

// Reads "normal", "inline" or "cost-model".
tr_status_t tr_policy_parse(const char *name, tr_policy_t *out_policy);

// A node that takes this long is worth a hand-over to another thread.
enum { TR_EXPENSIVE_NANOS = 60000 };

enum { TR_STAYS = 0 };

typedef struct {
  void *node;
  float nanos;
  float accumulated_nanos;  // The longest path from it to a sink.
  bool must_stay;
  int batch;  // The result: TR_STAYS, or the number of the hand-over that takes it, from 1 on.
} tr_candidate_t;

// Puts the candidates into the order in which they should start, and sets their batches. Returns the last batch.
int tr_policy_assign(const tr_schedule_options_t *options, tr_candidate_t *candidates, int count);
