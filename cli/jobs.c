// `tryst jobs`, `tryst cancel` and `tryst delete`.
#include "cli/jobs.h"

#include <stdio.h>
#include <time.h>

#include "api/job_progress.h"
#include "cli/table.h"

enum { CALL_TIMEOUT_MS = 60000, DEFAULT_LIMIT = 100 };

tr_status_t tr_print_job_json(const tryst_job_t *job) {
  char *json;
  TR_TRY(tryst_job_format_json(job, &json));
  fputs(json, stdout);
  tryst_free(json);
  return TR_OK;
}

typedef struct {
  bool is_json;
  int64_t limit;
  int64_t count;
  bool has_more;
  tr_table_text_t table;
  tr_status_t status;
} listing_t;

static void add_row(tr_table_text_t *table, const Tryst__V1__Job *job) {
  char submitted[32] = "";
  struct tm local;
  time_t seconds = (time_t)TR_MIN(TR_MAX(job->submit_time, 0), 0x1p40);
  if (localtime_r(&seconds, &local)) strftime(submitted, sizeof submitted, "%F %R", &local);
  TR_AUTO_BUF note = {0};
  tr_describe_reports(job, &note);
  if (job->error_code && job->state != TR_JOB_STATE(CANCELLED))
    tr_buf_printf(&note, "%s%.*s", note.size ? "  " : "", (int)strcspn(job->error, "\n"), job->error);
  tr_cell(table, "%s", job->id);
  tr_cell(table, "%s", *job->name ? job->name : "-");
  tr_cell(table, "%s", tr_job_state_name(job->state));
  tr_cell(table, "%s", submitted);
  tr_cell(table, "%s", tr_steps_text(job->step, job->steps).text);
  tr_cell(table, "%.*s", TR_STR_ARGS(tr_buf_str(&note)));
  tr_end_row(table);
}

static bool list_job(void *context, const tryst_job_t *job) {
  listing_t *listing = context;
  listing->has_more = listing->count == listing->limit;
  if (listing->has_more) return false;
  if (listing->is_json) {
    fputs(listing->count ? "," : "[", stdout);
    listing->status = tr_print_job_json(job);
  } else {
    if (!listing->count) tr_heading_row(&listing->table, "ID,NAME,STATE,SUBMITTED,STEPS,LATEST");
    add_row(&listing->table, job->message);
  }
  listing->count++;
  return !listing->status;
}

static void deinit_listing(listing_t *listing) { tr_buf_deinit(&listing->table.cells); }

static tr_status_t list_jobs(const tr_arguments_t *arguments) {
  TR_CLEANUP(deinit_listing) listing_t listing = {.is_json = tr_flag(arguments, "json")};
  listing.limit = listing.is_json ? INT64_MAX : DEFAULT_LIMIT;
  TR_TRY(tr_flag_integer(arguments, "limit", 1, INT64_MAX, &listing.limit));
  TR_AUTO_ARENA arena = {0};
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_list_flags), &arena, &options));
  TR_AUTO(client) *client = NULL;
  TR_TRY(tr_connect_from_flags(arguments, &client));
  const char *id = tr_flag(arguments, "id");
  TR_REQUIRE(!id || !*options, "--id and --state exclude each other");
  TR_AUTO(job) *job = NULL;
  TR_TRY(tr_blame_target(client, id ? tryst_job_get(client, id, NULL, CALL_TIMEOUT_MS, &job)
                                    : tryst_job_list(client, options, list_job, &listing, CALL_TIMEOUT_MS)));
  if (job) list_job(&listing, job);
  TR_TRY(listing.status);
  TR_TRY(tr_table_print(&listing.table, ""));
  if (listing.is_json) puts(listing.count ? "]" : "[]");
  if (!listing.is_json && !listing.count) fputs("no jobs\n", stderr);
  if (listing.has_more && !tr_flag(arguments, "limit")) fputs("there are older jobs; --limit N shows more\n", stderr);
  return TR_OK;
}

static const tr_flag_t jobs_flags[] = {
    {"id", "ID", "only this job", 0},
    {"limit", "N", "only the N newest; default: 100, or all with --json", 0},
    {0},
};

const tr_command_t tr_jobs_command = {
    .name = "jobs",
    .summary = "list a master's jobs",
    .description = "Lists a master's jobs, newest first, with their progress.",
    .example = "tryst jobs --target 127.0.0.1:2220 --state running",
    .flag_tables = {tr_target_flags, tr_list_flags, jobs_flags, tr_tls_flags},
    .run = list_jobs,
};

static tr_status_t change_job(const tr_arguments_t *arguments, __typeof__(tryst_job_cancel) *change,
                              tryst_job_t **out_job) {
  TR_AUTO(client) *client = NULL;
  TR_TRY(tr_connect_from_flags(arguments, &client));
  TR_TRY(tr_blame_target(client, change(client, arguments->operand, CALL_TIMEOUT_MS, out_job)));
  return tr_flag(arguments, "json") ? tr_print_job_json(*out_job) : TR_OK;
}

static tr_status_t cancel_job(const tr_arguments_t *arguments) {
  TR_AUTO(job) *job = NULL;
  TR_TRY(change_job(arguments, tryst_job_cancel, &job));
  if (tryst_job_state(job) != TRYST_JOB_CANCELLED)
    fprintf(stderr, "job %s had already %s\n", arguments->operand, tr_job_state_name(job->message->state));
  return TR_OK;
}

const tr_command_t tr_cancel_command = {
    .name = "cancel",
    .summary = "stop a job",
    .operand_name = "ID",
    .description = "Stops a job that is queued or running. Its checkpoints stay.",
    .example = "tryst cancel 3fa85f645717 --target 127.0.0.1:2220",
    .flag_tables = {tr_target_flags, tr_tls_flags},
    .run = cancel_job,
};

static tr_status_t delete_job(const tr_arguments_t *arguments) {
  TR_AUTO(job) *job = NULL;
  return change_job(arguments, tryst_job_delete, &job);
}

const tr_command_t tr_delete_command = {
    .name = "delete",
    .summary = "forget a job that has ended",
    .operand_name = "ID",
    .description = "Makes the master forget a job that has ended, and its results. Its checkpoints stay.",
    .example = "tryst delete 3fa85f645717 --target 127.0.0.1:2220",
    .flag_tables = {tr_target_flags, tr_tls_flags},
    .run = delete_job,
};
