#include "cli/job_inputs.h"

#include "api/graph.h"

const tr_flag_t tr_job_flags[] = {
    {"feed", "NAME=VALUE", "a FILE.npy, or a literal: 0.1, [[1,2],[3,4]]", TR_FLAG_REPEATS},
    {"init", "NODE", "run once, in the order given", TR_FLAG_REPEATS},
    {"step", "NODE", "run together in each step", TR_FLAG_REPEATS},
    {"steps", "N", "number of steps; default: 1", 0},
    {"report", "NAME", "a scalar to show with the progress", TR_FLAG_REPEATS},
    {"fetch", "NAME[=FILE.npy]", "print or save after the last step", TR_FLAG_REPEATS},
    {"timeout", "DURATION", "limit on the whole run, such as 30s", 0},
    {0},
};

tr_status_t tr_graph_from_flags(const tr_arguments_t *arguments, bool stays_here, tryst_graph_t **out_graph) {
  TR_AUTO_ARENA arena = {0};
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_model_flags, tr_plugin_flags), &arena, &options));
  if (stays_here && !tr_flag(arguments, "shared-files")) options[tr_list_length(options)] = "shared-files";
  return tryst_graph_load(arguments->operand, options, out_graph);
}

static tr_status_t load_feeds(const tr_arguments_t *arguments, tr_job_inputs_t *order) {
  tryst_list_t values;
  TR_TRY(tr_flag_pairs(arguments, "feed", &order->arena, &order->feeds, &values));
  order->feed_values = TR_ARENA_NEW(&order->arena, tryst_array_t *, tr_list_length(order->feeds) + 1);
  if (!order->feed_values) return tr_out_of_memory();
  for (size_t i = 0; order->feeds[i]; i++) {
    const char *name = order->feeds[i];
    TR_REQUIRE(values[i], "--feed %s: expected NAME=FILE.npy or NAME=LITERAL", name);
    TR_TRY(tr_status_annotate(tryst_graph_read_feed(order->graph, name, values[i], &order->feed_values[i]), "--feed %s",
                              name));
  }
  return TR_OK;
}

tr_status_t tr_job_inputs_from_flags(const tr_arguments_t *arguments, bool stays_here, tr_job_inputs_t *out_order) {
  *out_order = (tr_job_inputs_t){.step_count = 1, .timeout = TR_NEVER};
  tr_arena_t *arena = &out_order->arena;
  TR_TRY(tr_flag_list(arguments, "init", arena, &out_order->init_nodes));
  TR_TRY(tr_flag_list(arguments, "step", arena, &out_order->step_nodes));
  TR_TRY(tr_flag_list(arguments, "report", arena, &out_order->reports));
  TR_TRY(tr_flag_integer(arguments, "steps", 0, INT64_MAX, &out_order->step_count));
  TR_TRY(tr_flag_duration(arguments, "timeout", &out_order->timeout));
  if (!*out_order->step_nodes) {
    TR_REQUIRE(!tr_flag(arguments, "steps"), "--steps needs a --step NODE to run");
    TR_REQUIRE(!*out_order->reports, "--report needs a --step NODE to run");
  }
  TR_TRY(tr_results_from_flags(arguments, arena, &out_order->fetches));
  TR_TRY(tr_graph_from_flags(arguments, stays_here, &out_order->graph));
  TR_TRY(load_feeds(arguments, out_order));
  if (*out_order->init_nodes || *out_order->step_nodes || *out_order->fetches.names) return TR_OK;
  out_order->fetches = (tr_results_t){.names = tryst_graph_outputs(out_order->graph)};
  TR_REQUIRE(*out_order->fetches.names,
             "nothing to run in %s: give --init, --step, --fetch or --signature; `tryst inspect` lists the choices",
             arguments->operand);
  return TR_OK;
}

void tr_job_inputs_deinit(tr_job_inputs_t *order) {
  for (size_t i = 0; order->feed_values && order->feeds[i]; i++) tryst_array_destroy(order->feed_values[i]);
  tryst_graph_destroy(order->graph);
  tr_arena_deinit(&order->arena);
}
