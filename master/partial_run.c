#include "master/partial_run.h"

#include "master/prepared_graph_internal.h"

static void mark(tr_partial_run_t *run, const tr_run_call_t *call, bool is_used) {
  for (int32_t i = 0; i < call->feed_count; i++) run->is_fed[call->feeds[i].index] = is_used;
  for (int32_t i = 0; i < call->fetch_count; i++) run->is_fetched[call->fetches[i]] = is_used;
}

tr_status_t tr_partial_run_add_call(tr_partial_run_t *run, const tr_prepared_graph_t *prepared,
                                    const tr_run_call_t *call) {
  const tr_signature_t *names = tr_prepared_graph_signature(prepared);
  for (int32_t i = 0; i < call->feed_count; i++) {
    TR_REQUIRE(!run->is_fed[call->feeds[i].index], "The feed %s has already been fed.",
               names->feeds.items[call->feeds[i].index]);
  }
  for (int32_t i = 0; i < call->fetch_count; i++) {
    TR_REQUIRE(!run->is_fetched[call->fetches[i]], "The fetch %s has already been fetched.",
               names->fetches.items[call->fetches[i]]);
  }
  mark(run, call, true);
  int32_t fetch;
  int32_t feed;
  tr_status_t status = tr_feed_dependencies_find_unfed(&tr_prepared_graph_result(prepared)->feed_dependencies,
                                                       call->fetches, call->fetch_count, run->is_fed, &fetch, &feed);
  if (!status && fetch >= 0) {
    status = tr_invalid("Fetch %s can't be computed from the feeds that have been fed so far: it needs %s",
                        names->fetches.items[fetch], names->feeds.items[feed]);
  }
  if (status) mark(run, call, false);
  return status;
}
