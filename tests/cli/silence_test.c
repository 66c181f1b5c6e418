// This test is in a file of its own, since it has to wait for a client's heartbeat timeout.
#include <signal.h>

#include "base/clock.h"
#include "tests/cli/checks.h"

static void a_client_gives_up_on_a_master_that_falls_silent(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_start(NULL);
  const char *target = cluster.addresses[TEST_WORKER_0];
  test_process_t *client = test_spawn("run", COUNTER, "--target", target, "--fetch", "forever");
  int64_t deadline = tr_deadline_after(60, TR_SECOND);
  while (!strstr(test_run("status", "--target", target).output, "QueueDequeueV2")) assert_true(tr_now() < deadline);
  test_process_signal(cluster.tasks[TEST_WORKER_0], SIGSTOP);
  assert_mistake(test_process_wait(client), target);
}

int main(void) {
  const struct CMUnitTest tests[] = {process_test(a_client_gives_up_on_a_master_that_falls_silent)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
