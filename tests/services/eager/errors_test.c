// Which task the worker names to ClusterCoordinator when a step that spans tasks fails.
#include "services/eager/errors.h"

#include "tests/support/support.h"

#define PS "/job:ps/replica:0/task:0"
#define WORKER "/job:worker/replica:0/task:0"

// Returns the error that the worker gives its client when `reporter` has lost its link to `lost`.
static tr_status_t report_lost_link(const char *reporter, const char *lost) {
  tr_cluster_t cluster = {0};
  assert_ok(tr_cluster_parse("ps=127.0.0.1:1;worker=127.0.0.1:2", &cluster));
  tr_context_view_t view = {.cluster = &cluster};
  assert_ok(tr_cluster_find(&cluster, "worker:0", &view.own_task));
  tr_status_t status = tr_error(TR_UNAVAILABLE, "%s cannot reach %s", reporter, lost);
  status = tr_eager_name_failed_task(&view, tr_status_blame(status, (tr_origin_t){.task = lost}));
  tr_cluster_deinit(&cluster);
  return status;
}

static void a_ps_that_cannot_be_reached_is_named(TR_UNUSED void **state) {
  assert_fails(report_lost_link(WORKER, PS), TR_UNAVAILABLE, "GRPC error information from remote target " PS);
}

static void a_ps_that_cannot_reach_the_worker_is_not_named(TR_UNUSED void **state) {
  tr_status_t status = report_lost_link(PS, WORKER);
  assert_null(strstr(tr_status_message(status), "remote target"));
  assert_fails(status, TR_UNAVAILABLE, PS " cannot reach " WORKER);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_ps_that_cannot_be_reached_is_named),
      leak_checked_test(a_ps_that_cannot_reach_the_worker_is_not_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
