#include "tests/cli/checks.h"

#define CLUSTER "ps=a:1,b:1;worker=c:1,d:1"

static const char *write_graph(const char *text) { return test_write_file("graph.pbtxt", text, strlen(text)); }

static const char odd_graph[] =
    "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } }"
    "       attr { key: 'shape' value { shape { dim { size: -1 } dim { size: 2 } } } } }"
    "node { name: 'mystery' op: 'Unheard' input: 'x' device: '/job:ps' }"
    "node { name: 'root' op: 'Sqrt' input: 'x' attr { key: 'T' value { type: DT_STRING } } }"
    "node { name: 'a\"\\\\\\033&b' op: 'NoOp' }";

static void it_lists_ends_devices_and_missing_ops(TR_UNUSED void **state) {
  assert_prints(test_run("inspect", write_graph(odd_graph)),
                "GraphDef, 4 nodes, 0 functions\n"
                "\ninputs\n"
                "  x                       string[?,2]         Placeholder\n"
                "\noutputs\n"
                "  mystery                                     Unheard\n"
                "  root                    string              Sqrt\n"
                "  a\"\\\\x1b&b                                   NoOp\n"
                "\ndevices\n"
                "  (any)                                       3 nodes\n"
                "  /job:ps                                     1 node\n"
                "\nops that Tryst lacks\n"
                "  Unheard                 1 node              mystery\n"
                "  Sqrt                    1 node              no kernel for op 'Sqrt' with T=string\n");
}

static int count(const char *text, const char *part) {
  int found = 0;
  for (; (text = strstr(text, part)); text++) found++;
  return found;
}

static void it_draws_partitions_and_the_edges_between_them(TR_UNUSED void **state) {
  const char *step = test_run("inspect", COUNTER, "--dot", "--cluster", CLUSTER, "--step", "step").output;
  assert_int_equal(count(step, "subgraph cluster_"), 2);
  assert_non_null(strstr(step, "label=\"/job:ps/replica:0/task:1\""));
  assert_int_equal(count(step, "\"_Send\""), 1);
  assert_int_equal(count(step, "\"_Recv\""), 1);
  assert_int_equal(count(step, "style=dashed, label=\"doubled\""), 1);
  assert_int_equal(count(test_run("inspect", COUNTER, "--dot", "--cluster", CLUSTER).output, "subgraph cluster_"), 4);

  const char *odd = write_graph(odd_graph);
  assert_non_null(strstr(test_run("inspect", odd, "--dot", "--cluster", CLUSTER, "--step", "a\"\\\033&b").output,
                         "[label=\"a\\\"\\\\\\\\x1b&amp;b\\nNoOp\"]"));
  assert_mistake(test_run("inspect", odd, "--dot", "--cluster", CLUSTER, "--step", "mystery"), "'Unheard'");
}

static void mistakes_name_the_flag(TR_UNUSED void **state) {
  assert_mistake(test_run("inspect", COUNTER, "--dot"), "--dot needs --cluster");
  assert_mistake(test_run("inspect", COUNTER, "--dot", "--cluster", "ps"), "--cluster: ");
  assert_mistake(test_run("inspect", COUNTER, "--cluster", CLUSTER), "without --dot");
  assert_mistake(test_run("inspect", COUNTER, "--signature", "serve"), "this is a GraphDef");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      process_test(it_lists_ends_devices_and_missing_ops),
      process_test(it_draws_partitions_and_the_edges_between_them),
      process_test(mistakes_name_the_flag),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
