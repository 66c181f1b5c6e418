// Targets that take a GraphDef through to a run. They differ in their seeds: whole graphs, or each op on its own.
#include "tests/support/graphs.h"

#include "base/clock.h"
#include "tests/fuzz/graph_seeds.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"

enum { STEP_MILLISECONDS = 10, GRAPHS_PER_OP = 10 };

static tr_status_t run_graph(tr_str_t input) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *graph;
  TR_TRY(tr_message_unpack(&tensorflow__graph_def__descriptor, input, &arena, &graph));
  tr_status_t status = fuzz_run_graph(graph, STEP_MILLISECONDS * TR_MILLISECOND, NULL);
  fuzz_remove_files();
  return status;
}

static const ProtobufCMessageDescriptor *graph_type(TR_UNUSED uint8_t variant) {
  return &tensorflow__graph_def__descriptor;
}

static void seed_graph(fuzz_seeds_t *seeds, const char *text, int32_t how_to_run) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *graph = test_graph_def(&arena, text);
  graph->version = how_to_run;
  fuzz_seed_message(seeds, FUZZ_NO_VARIANT, graph);
}

static void seed_examples(fuzz_seeds_t *seeds) {
  for (const char *const *text = fuzz_example_graphs; *text; text++) {
    seed_graph(seeds, *text, 0);
    seed_graph(seeds, *text, FUZZ_OPTIMIZED | FUZZ_COST_MODEL);
  }
}

static void seed_ops(fuzz_seeds_t *seeds) {
  for (int32_t i = 0; i < fuzz_ops()->all.count; i++) {
    for (uint64_t seed = 0; seed < GRAPHS_PER_OP; seed++) {
      TR_AUTO_BUF text = {0};
      fuzz_write_op_graph(fuzz_ops()->all.items[i], seed, &text);
      seed_graph(seeds, text.data, seed ? 0 : FUZZ_OPTIMIZED);
    }
  }
}

const fuzz_target_t fuzz_graph = {"graph", run_graph, seed_examples, .type_of = graph_type};
const fuzz_target_t fuzz_kernel = {"kernel", run_graph, seed_ops, graph_type, .has_random_seeds = true};
