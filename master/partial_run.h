// Checks the run calls of a partial run. Each feed and each fetch may be used once, and a fetch only when the feeds
// that it depends on have been fed. Not thread-safe.
#pragma once

#include "master/run_call.h"

// Its owner provides the arrays, zeroed.
typedef struct {
  bool *is_fed;      // By feed number.
  bool *is_fetched;  // By fetch number: whether a call has asked for it.
} tr_partial_run_t;

// Marks the call's feeds and fetches as used. If the call breaks a rule, this fails and changes nothing. The graph's
// preparation must have succeeded.
tr_status_t tr_partial_run_add_call(tr_partial_run_t *run, const tr_prepared_graph_t *prepared,
                                    const tr_run_call_t *call);
