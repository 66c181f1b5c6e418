// `tryst submit`.
#include <libgen.h>
#include <stdio.h>

#include "api/graph.h"
#include "cli/job_inputs.h"
#include "cli/jobs.h"
#include "monitor/text.h"

enum { PATIENCE_MILLISECONDS = 600000 };  // The master plans the whole job before it answers.

typedef struct {
  const tr_arguments_t *arguments;
  tr_job_inputs_t order;
  TR_VECTOR(const char *) options;
} submission_t;

static void deinit_submission(submission_t *submission) { tr_job_inputs_deinit(&submission->order); }

// The feeds have been read, and files for the results are for `tryst wait`.
static tr_status_t list_options(void *context) {
  submission_t *submission = context;
  const tr_arguments_t *arguments = submission->arguments;
  tr_arena_t *arena = &submission->order.arena;
  const char **given;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_job_flags, tr_submit_flags), arena, &given));
  for (; *given; given++) {
    tr_str_t option = tr_str(*given);
    if (!tr_str_consume(&option, "feed=") && !tr_str_consume(&option, "fetch="))
      TR_PUSH(arena, &submission->options, *given);
  }
  for (tryst_list_t name = submission->order.fetches.names; *name; name++)
    TR_PUSH(arena, &submission->options, tr_arena_printf(arena, "fetch=%s", *name));
  if (!tr_flag(arguments, "name")) {
    char *name = tr_arena_printf(arena, "name=%s", basename(tr_arena_strdup(arena, tr_str(arguments->operand))));
    tr_utf8_mend(name, strlen(name));
    TR_PUSH(arena, &submission->options, name);
  }
  TR_PUSH(arena, &submission->options, NULL);
  return TR_OK;
}

static tr_status_t submit(const tr_arguments_t *arguments) {
  TR_AUTO(client) *client = NULL;
  TR_TRY(tr_connect_from_flags(arguments, &client));
  TR_CLEANUP(deinit_submission) submission_t submission = {.arguments = arguments};
  tr_job_inputs_t *order = &submission.order;
  TR_TRY(tr_job_inputs_from_flags(arguments, false, order));
  TR_TRY(tr_arena_guard(&order->arena, list_options, &submission));
  TR_AUTO(job) *job = NULL;
  TR_TRY(tr_blame_target(client, tryst_job_submit(client, order->graph, order->feeds, order->feed_values,
                                                  submission.options.items, PATIENCE_MILLISECONDS, &job)));
  for (size_t i = 0; order->fetches.paths && order->fetches.names[i]; i++) {
    if (!order->fetches.paths[i]) continue;
    fprintf(stderr, "to save the result: tryst wait %s --fetch %s=%s\n", tryst_job_id(job), order->fetches.names[i],
            order->fetches.paths[i]);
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
    .flag_tables = {tr_target_flags, tr_job_flags, tr_submit_flags, tr_model_flags, tr_plugin_flags, tr_tls_flags},
    .run = submit,
};
