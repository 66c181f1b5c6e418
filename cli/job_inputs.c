#include "cli/job_inputs.h"

#include "api/graph.h"
#include "services/jobs/loop.h"

const tr_flag_t tr_feed_flags[] = {
    {"feed", "NAME=VALUE", "a FILE.npy, or a literal: 0.1, [[1,2],[3,4]]", TR_FLAG_REPEATS},
    {0},
};

tr_status_t tr_graph_from_flags(const tr_arguments_t *arguments, bool is_local, tryst_graph_t **out_graph) {
  TR_AUTO_ARENA arena = {0};
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_model_flags, tr_plugin_flags), &arena, &options));
  if (is_local && !tr_flag(arguments, "shared-files")) options[tr_list_length(options)] = "shared-files";
  return tryst_graph_load(arguments->operand, options, out_graph);
}

static tr_status_t load_feeds(const tr_arguments_t *arguments, tr_job_inputs_t *inputs) {
  tryst_list_t values;
  TR_TRY(tr_flag_pairs(arguments, "feed", &inputs->arena, &inputs->feeds, &values));
  inputs->feed_values = TR_ARENA_NEW(&inputs->arena, tryst_array_t *, tr_list_length(inputs->feeds) + 1);
  if (!inputs->feed_values) return tr_out_of_memory();
  for (size_t i = 0; inputs->feeds[i]; i++) {
    const char *name = inputs->feeds[i];
    TR_REQUIRE(values[i], "--feed %s: expected NAME=FILE.npy or NAME=LITERAL", name);
    TR_TRY(tr_status_annotate(tryst_graph_read_feed(inputs->graph, name, values[i], &inputs->feed_values[i]),
                              "--feed %s", name));
  }
  return TR_OK;
}

tr_status_t tr_job_inputs_from_flags(const tr_arguments_t *arguments, bool is_local, tr_job_inputs_t *out_inputs) {
  *out_inputs = (tr_job_inputs_t){0};
  Tryst__V1__JobSpec *spec = &out_inputs->spec;
  TR_TRY(tr_job_spec_from_flags(arguments, &out_inputs->arena, spec));
  TR_TRY(tr_results_from_flags(arguments, &out_inputs->arena, &out_inputs->results));
  tr_job_spec_set_fetches(spec, out_inputs->results.names);  // The names without their files.
  TR_TRY(tr_graph_from_flags(arguments, is_local, &out_inputs->graph));
  TR_TRY(load_feeds(arguments, out_inputs));
  tr_job_spec_default_to_outputs(spec, out_inputs->graph);
  TR_REQUIRE(tr_job_spec_has_work(spec),
             "nothing to run in %s: give --init, --step, --fetch or --signature; `tryst inspect` lists the choices",
             arguments->operand);
  if (!*out_inputs->results.names) out_inputs->results = (tr_results_t){.names = (tryst_list_t)spec->fetch};
  return TR_OK;
}

void tr_job_inputs_deinit(tr_job_inputs_t *inputs) {
  for (size_t i = 0; inputs->feed_values && inputs->feeds[i]; i++) tryst_array_destroy(inputs->feed_values[i]);
  tryst_graph_destroy(inputs->graph);
  tr_arena_deinit(&inputs->arena);
}
