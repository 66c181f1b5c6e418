// A task of another version of the link must look like a stock server, to each of the two ways of finding out.
#include "rpc/grpc/async_client.h"
#include "tests/cluster/faults.h"

static tr_status_t call_empty(const client_t *client, const char *path) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ResetResponse empty = TENSORFLOW__RESET_RESPONSE__INIT;
  return tr_channel_call(client->channel, path, &empty, tr_now() + TEST_TIMEOUT, empty.base.descriptor, &arena,
                         &(void *){0});
}

static void the_first_version_is_refused_as_a_stock_server_would(TR_UNUSED void **state) {
  test_cluster_t cluster = test_cluster_plan();
  test_cluster_start_task(&cluster, TEST_PS_0, NULL);
  client_t *client = connect_client(cluster.addresses[TEST_PS_0]);
  assert_ok(call_empty(client, TR_PING_PATH));
  assert_fails(call_empty(client, "/tryst.v1.Link/Ping"), TR_UNIMPLEMENTED, "");
  assert_fails(call_empty(client, "/tryst.v1.Link/Connect"), TR_UNIMPLEMENTED, "only version " TR_LINK_VERSION);
}

int main(void) {
  const struct CMUnitTest tests[] = {fault_test(the_first_version_is_refused_as_a_stock_server_would)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
