// `tryst submit`.
#include <libgen.h>
#include <stdio.h>

#include "api/graph.h"
#include "cli/job_inputs.h"
#include "cli/jobs.h"
#include "monitor/text.h"

enum { SUBMIT_TIMEOUT_MS = 600000 };  // The master prepares all of the job's graphs before it answers.

// A job is named after its graph's file, unless --name says otherwise.
static tr_status_t set_default_name(const char *path, tr_job_inputs_t *inputs) {
  char *copy = tr_arena_strdup(&inputs->arena, tr_str(path));
  char *name = copy ? tr_arena_strdup(&inputs->arena, tr_str(basename(copy))) : NULL;
  if (!name) return tr_out_of_memory();
  tr_utf8_sanitize(name, strlen(name));
  inputs->spec.name = name;
  return TR_OK;
}

static tr_status_t submit(const tr_arguments_t *arguments) {
  TR_AUTO(client) *client = NULL;
  TR_TRY(tr_connect_from_flags(arguments, &client));
  TR_CLEANUP(tr_job_inputs_deinit) tr_job_inputs_t inputs = {0};
  TR_TRY(tr_job_inputs_from_flags(arguments, false, &inputs));
  TR_TRY(set_default_name(arguments->operand, &inputs));
  int64_t timeout_ms = inputs.graph->model.prefix ? TRYST_FOREVER : SUBMIT_TIMEOUT_MS;  // Weights may be of any size.
  TR_AUTO(job) *job = NULL;
  TR_TRY(tr_blame_target(client, tr_job_submit(client, inputs.graph, inputs.feeds, inputs.feed_values, &inputs.spec,
                                               arguments, timeout_ms, &job)));
  for (size_t i = 0; inputs.results.paths && inputs.results.names[i]; i++) {
    if (!inputs.results.paths[i]) continue;
    fprintf(stderr, "to save the result: tryst wait %s --fetch %s=%s\n", tryst_job_id(job), inputs.results.names[i],
            inputs.results.paths[i]);
  }
  if (tr_flag(arguments, "json")) return tr_print_job_json(job);
  puts(tryst_job_id(job));
  return TR_OK;
}

const tr_command_t tr_submit_command = {
    .name = "submit",
    .summary = "give a master a job to run, and print its id",
    .operand_name = "GRAPH",
    .description =
        "Hands a master what `tryst run` would do, and prints the job's id. The job goes on\n"
        "with no client, and `tryst wait` gives its results. --timeout counts from now.",
    .example = "tryst submit model.pbtxt --target 127.0.0.1:2220 --init init --step train --steps 1000 --fetch loss",
    .flag_tables = {tr_target_flags, tr_feed_flags, tr_job_flags, tr_submit_flags, tr_model_flags, tr_plugin_flags,
                    tr_tls_flags},
    .run = submit,
};
