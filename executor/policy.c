#include "executor/policy.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_QUOTA_NANOS = 100000, DEFAULT_BATCH_NODES = 100 };

tr_schedule_options_t tr_schedule_with_defaults(tr_schedule_options_t options) {
  if (!options.policy) options.policy = TR_POLICY_NORMAL;
  if (!options.quota_nanos) options.quota_nanos = DEFAULT_QUOTA_NANOS;
  if (!options.batch_nodes) options.batch_nodes = DEFAULT_BATCH_NODES;
  return options;
}

tr_status_t tr_policy_parse(const char *name, tr_policy_t *out_policy) {
  static const char *const names[] = {
      [TR_POLICY_NORMAL] = "normal", [TR_POLICY_INLINE] = "inline", [TR_POLICY_COST_MODEL] = "cost-model"};
  for (tr_policy_t policy = TR_POLICY_NORMAL; policy < TR_COUNT_OF(names); policy++) {
    if (strcmp(name, names[policy]) != 0) continue;
    *out_policy = policy;
    return TR_OK;
  }
  return tr_invalid("'%s' is not an executor: use normal, inline or cost-model", name);
}

static bool is_expensive(const tr_candidate_t *candidate) {
  return !candidate->must_stay && candidate->nanos >= TR_EXPENSIVE_NANOS;
}

static int assign_normal(tr_candidate_t *candidates, int count) {
  bool keeps_one = true;
  for (int i = 0; i < count; i++) keeps_one &= is_expensive(&candidates[i]);
  int batches = 0;
  for (int i = 0; i < count; i++)
    candidates[i].batch = is_expensive(&candidates[i]) && !(keeps_one && i == 0) ? ++batches : TR_STAYS;
  return batches;
}

// `batch` holds the arrival order meanwhile, to break ties.
static int compare_urgency(const void *left, const void *right) {
  const tr_candidate_t *a = left;
  const tr_candidate_t *b = right;
  if (a->accumulated_nanos == b->accumulated_nanos) return a->batch - b->batch;
  return a->accumulated_nanos > b->accumulated_nanos ? -1 : 1;
}

static int assign_by_cost(const tr_schedule_options_t *options, tr_candidate_t *candidates, int count) {
  for (int i = 0; i < count; i++) candidates[i].batch = i;
  qsort(candidates, (size_t)count, sizeof *candidates, compare_urgency);
  int batches = 0;
  bool has_kept_expensive = false;
  int open_batch = TR_STAYS;  // For cheap nodes.
  int open_nodes = 0;
  float open_nanos = 0;
  for (tr_candidate_t *candidate = candidates; candidate < candidates + count; candidate++) {
    if (candidate->must_stay) {
      candidate->batch = TR_STAYS;
    } else if (is_expensive(candidate)) {
      candidate->batch = has_kept_expensive ? ++batches : TR_STAYS;
      has_kept_expensive = true;
    } else {
      if (open_nanos >= (float)options->quota_nanos || (open_batch != TR_STAYS && open_nodes == options->batch_nodes)) {
        open_batch = ++batches;
        open_nodes = 0;
        open_nanos = 0;
      }
      candidate->batch = open_batch;
      open_nodes++;
      open_nanos += candidate->nanos;
    }
  }
  return batches;
}

int tr_policy_assign(const tr_schedule_options_t *options, tr_candidate_t *candidates, int count) {
  if (options->policy == TR_POLICY_NORMAL) return assign_normal(candidates, count);
  if (options->policy == TR_POLICY_COST_MODEL) return assign_by_cost(options, candidates, count);
  for (int i = 0; i < count; i++) candidates[i].batch = TR_STAYS;
  return 0;
}
