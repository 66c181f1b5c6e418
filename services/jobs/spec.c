#include "services/jobs/spec.h"

#include <math.h>
#include <utf8proc.h>

#include "services/jobs/loop.h"

enum {
  MAX_NAME_SIZE = 1024,
  MAX_INITS = 1000,
  MAX_FETCHES = 1000,
  DEFAULT_RETRIES = 5,
  DEFAULT_CHECKPOINT_EVERY = 1000,
  DEFAULT_CHECKPOINT_KEEP = 3,
};

tr_status_t tr_job_check_text(const char *field, const char *text) {
  size_t size = strlen(text);
  TR_REQUIRE(size <= MAX_NAME_SIZE, "%s: '%.40s...' is longer than %d bytes", field, text, MAX_NAME_SIZE);
  TR_REQUIRE(utf8proc_decompose((const uint8_t *)text, (utf8proc_ssize_t)size, NULL, 0, 0) >= 0,
             "%s: '%s' is not UTF-8", field, text);
  return TR_OK;
}

static tr_status_t check_names(const char *field, char *const *names, size_t count, size_t limit) {
  TR_REQUIRE(count <= limit, "%s: a job may have at most %zu, not %zu", field, limit, count);
  for (size_t i = 0; i < count; i++) TR_TRY(tr_job_check_text(field, names[i]));
  return TR_OK;
}

static tr_status_t complete_checkpointing(Tryst__V1__Checkpointing *checkpoint) {
  TR_TRY(tr_job_check_text("checkpoint", checkpoint->folder));
  TR_REQUIRE(checkpoint->every >= 0 && checkpoint->keep >= 0, "checkpoint: 'every' and 'keep' must not be negative");
  if (!checkpoint->every) checkpoint->every = DEFAULT_CHECKPOINT_EVERY;
  if (!checkpoint->keep) checkpoint->keep = DEFAULT_CHECKPOINT_KEEP;
  return TR_OK;
}

static tr_status_t check_export(const Tryst__V1__JobSpec *spec) {
  const char *folder = spec->export_folder;
  TR_TRY(tr_job_check_text("export", folder));
  TR_REQUIRE(*folder == '/' || strstr(folder, "://"), "export: '%s' is not an absolute path", folder);
  TR_REQUIRE(spec->model && (*spec->model->upload_id || *spec->model->folder),
             "export: only a SavedModel can be exported, and the job has none");
  return TR_OK;
}

tr_status_t tr_job_spec_complete(Tryst__V1__JobSpec *spec) {
  TR_REQUIRE(spec && spec->graph_form_case, "the job has no graph: give graph, graph_text or graph_bytes in its spec");
  TR_REQUIRE(tr_job_spec_has_work(spec), "nothing to run: give init, step or fetch");
  TR_TRY(tr_job_check_text("name", spec->name));
  TR_TRY(check_names("init", spec->init, spec->n_init, MAX_INITS));
  TR_TRY(check_names("report", spec->report, spec->n_report, TR_MAX_REPORTS));
  TR_TRY(check_names("fetch", spec->fetch, spec->n_fetch, MAX_FETCHES));
  TR_REQUIRE(spec->steps >= TR_ALL_STEPS, "steps is negative, and not -1 for all");
  TR_TRY(tr_job_spec_complete_steps(spec, spec->steps != 0, TR_NAME_FIELDS));
  TR_REQUIRE(spec->n_step || !spec->checkpoint, "checkpoint needs a step to run");
  TR_REQUIRE(isfinite(spec->timeout_seconds) && spec->timeout_seconds >= 0, "timeout_seconds cannot be %g",
             spec->timeout_seconds);
  if (!spec->retry_limit_case) spec->retries = DEFAULT_RETRIES;
  spec->retry_limit_case = TRYST__V1__JOB_SPEC__RETRY_LIMIT_RETRIES;
  TR_REQUIRE(spec->retries >= 0, "retries is negative");
  if (*spec->export_folder) TR_TRY(check_export(spec));
  return spec->checkpoint ? complete_checkpointing(spec->checkpoint) : TR_OK;
}
