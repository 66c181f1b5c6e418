// `tryst wait`.
#include <stdio.h>

#include "api/array.h"
#include "api/job_progress.h"
#include "cli/jobs.h"
#include "cli/results.h"

typedef struct {
  tr_arena_t arena;
  tr_results_t asked;
  bool is_json;
  tr_status_t error;
  tryst_progress_t progress;
} waiter_t;

static void deinit_wait(waiter_t *wait) { tr_arena_deinit(&wait->arena); }

static tr_status_t check_asked(const waiter_t *wait, const tryst_job_t *job) {
  for (tryst_list_t name = wait->asked.names; *name; name++) {
    if (tr_job_find_result(job, *name)) continue;
    tr_status_t status = tr_error(TR_NOT_FOUND, "--fetch %s: job %s was submitted to fetch%s", *name, tryst_job_id(job),
                                  job->message->n_result ? " only" : " nothing");
    for (size_t i = 0; i < job->message->n_result; i++)
      status = tr_status_append(status, "%s '%s'", i ? "," : "", job->message->result[i]->name);
    return status;
  }
  return TR_OK;
}

static bool on_message(void *context, const tryst_job_t *job) {
  waiter_t *wait = context;
  if ((wait->error = check_asked(wait, job))) return false;
  if (!wait->is_json) tr_job_progress_show(&wait->progress, job->message);
  return true;
}

static bool is_among(tryst_list_t names, const char *name) {
  while (*names && strcmp(*names, name) != 0) names++;
  return *names;
}

// Chooses the results that --fetch names. Unless it names one to print, all the other results are printed too.
static tr_status_t choose_results(waiter_t *wait, const Tryst__V1__Job *job, tr_results_t *out_results) {
  size_t count = tr_list_length(wait->asked.names);
  const char **names = TR_ARENA_NEW(&wait->arena, const char *, count + job->n_result + 1);
  const char **paths = TR_ARENA_NEW(&wait->arena, const char *, count + job->n_result + 1);
  if (!names || !paths) return tr_out_of_memory();
  bool names_one_to_print = false;
  for (size_t i = 0; i < count; i++) {
    names[i] = wait->asked.names[i];
    paths[i] = wait->asked.paths[i];
    names_one_to_print |= !paths[i];
  }
  for (size_t i = 0; !names_one_to_print && i < job->n_result; i++) {
    if (!is_among(wait->asked.names, job->result[i]->name)) names[count++] = job->result[i]->name;
  }
  *out_results = (tr_results_t){names, paths};
  return TR_OK;
}

// In JSON, what would have been printed becomes the result's text.
static tr_status_t deliver(waiter_t *wait, tryst_job_t *job, const char *name, const char *path) {
  TR_AUTO(array) *value = NULL;
  TR_TRY(tryst_job_result(job, name, &value));
  if (path || !wait->is_json) return tr_results_deliver((tr_results_t){TRYST_LIST(name), &path}, &value);
  char *literal;
  TR_TRY(tryst_array_format(value, &literal));
  char *text = tr_arena_strdup(&job->arena, tr_str(literal));
  tryst_free(literal);
  if (!text) return tr_out_of_memory();
  tr_job_find_result(job, name)->text = text;
  return TR_OK;
}

static tr_status_t deliver_all(waiter_t *wait, tryst_job_t *job) {
  tr_results_t results;
  TR_TRY(choose_results(wait, job->message, &results));
  tr_status_t status = TR_OK;
  for (size_t i = 0; results.names[i]; i++)
    tr_status_keep_first(&status, deliver(wait, job, results.names[i], results.paths[i]));
  return status;
}

static tr_status_t report_outcome(waiter_t *wait, tryst_job_t *job) {
  tr_status_t status;
  switch (tryst_job_state(job)) {
    case TRYST_JOB_SUCCEEDED: status = deliver_all(wait, job); break;
    case TRYST_JOB_CANCELLED: status = tr_error(TR_CANCELLED, "job %s was cancelled", tryst_job_id(job)); break;
    default: status = tr_error(TR_UNKNOWN, "job %s has failed: %s", tryst_job_id(job), job->message->error);
  }
  for (size_t i = 0; i < job->message->n_result; i++) job->message->result[i]->tensor = NULL;
  if (wait->is_json) tr_status_keep_first(&status, tr_print_job_json(job));
  return status;
}

static tr_status_t wait_for_job(const tr_arguments_t *arguments) {
  TR_CLEANUP(deinit_wait) waiter_t wait = {.is_json = tr_flag(arguments, "json"), .progress.stream = stderr};
  TR_TRY(tr_results_from_flags(arguments, &wait.arena, &wait.asked));
  int64_t timeout = TR_NEVER;
  TR_TRY(tr_flag_duration(arguments, "timeout", &timeout));
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_wait_flags), &wait.arena, &options));
  TR_AUTO(client) *client = NULL;
  TR_TRY(tr_connect_from_flags(arguments, &client));
  TR_AUTO(job) *job = NULL;
  tr_status_t status = tryst_job_wait(client, arguments->operand, options, on_message, &wait,
                                      tr_timeout_until(tr_deadline_after(timeout, 1)), &job);
  tr_progress_finish(&wait.progress.bar);
  tr_status_keep_first(&wait.error, status);
  if (tr_status_code(wait.error) == TR_DEADLINE_EXCEEDED)
    return tr_status_annotate(wait.error, "--timeout %s has passed", tr_flag(arguments, "timeout"));
  return wait.error ? tr_blame_target(client, wait.error) : report_outcome(&wait, job);
}

static const tr_flag_t flags[] = {
    {"fetch", "NAME[=FILE.npy]", "print or save a result; default: print all", TR_FLAG_REPEATS},
    {"timeout", "DURATION", "stop waiting after this long; the job goes on", 0},
    {0},
};

const tr_command_t tr_wait_command = {
    .name = "wait",
    .summary = "follow a job, and print or save its results",
    .operand_name = "ID",
    .description =
        "Shows a job's progress until it ends, and then gives its results. The exit status\n"
        "is 0 only if it has succeeded. Interrupting this command leaves the job running.",
    .example = "tryst wait 3fa85f645717 --target 127.0.0.1:2220 --fetch weights=weights.npy",
    .flag_tables = {tr_target_flags, flags, tr_wait_flags, tr_tls_flags},
    .run = wait_for_job,
};
