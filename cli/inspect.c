// `tryst inspect`.
#include <stdio.h>

#include "api/describe.h"
#include "cli/job_inputs.h"

static tr_status_t inspect(const tr_arguments_t *arguments) {
  TR_AUTO(graph) *graph = NULL;
  TR_TRY(tr_graph_from_flags(arguments, true, &graph));
  TR_AUTO_ARENA arena = {0};
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_describe_flags), &arena, &options));
  char *text;
  TR_TRY(tryst_graph_describe(graph, options, &text));
  fputs(text, stdout);
  tryst_free(text);
  return TR_OK;
}

const tr_command_t tr_inspect_command = {
    .name = "inspect",
    .summary = "show what a graph or a saved model takes, gives and needs",
    .operand_name = "GRAPH",
    .description =
        "Lists the signatures, inputs, outputs and devices of a GraphDef, a MetaGraph or a\n"
        "SavedModel's folder, and the ops that Tryst lacks for it. With --dot it draws the\n"
        "partitions that a cluster would run, and the sends and receives between them.",
    .example = "tryst inspect model.pbtxt --dot --cluster 'ps=a:1;worker=b:1,c:1' | dot -Tsvg > model.svg",
    .flag_tables = {tr_describe_flags, tr_model_flags, tr_plugin_flags},
    .run = inspect,
};
