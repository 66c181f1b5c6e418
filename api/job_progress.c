#include "api/job_progress.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "monitor/text.h"

void tr_describe_reports(const Tryst__V1__Job *job, tr_buf_t *text) {
  for (size_t i = 0; i < job->n_report; i++) {
    if (job->report[i]->step) tr_progress_add_report(text, job->report[i]->name, job->report[i]->value);
  }
}

static void show_events(tryst_progress_t *progress, const Tryst__V1__Job *job) {
  TR_AUTO_BUF text = {0};
  if (job->state == TR_JOB_STATE(QUEUED) && !progress->shown.is_queued) tr_buf_printf(&text, "queued\n");
  if (job->state == TR_JOB_STATE(RUNNING) && job->error_code && job->restarts != progress->shown.restarts) {
    tr_buf_printf(&text, "starting again after: ");
    tr_buf_append_escaped(&text, (tr_str_t){job->error, strcspn(job->error, "\n")});
    tr_buf_printf(&text, "\n");
    progress->shown.restarts = job->restarts;
  }
  if (job->resumed_step && job->resumed_step != progress->shown.resumed_step)
    tr_buf_printf(&text, "resumed from the checkpoint of step %lld\n", (long long)job->resumed_step);
  progress->shown.is_queued = job->state == TR_JOB_STATE(QUEUED);
  progress->shown.resumed_step = job->resumed_step;
  if (!text.size) return;
  tr_progress_finish(&progress->bar);
  fprintf(progress->stream, "%.*s", TR_STR_ARGS(tr_buf_str(&text)));
}

static void show_steps(tryst_progress_t *progress, const Tryst__V1__Job *job) {
  if (job->error_code || !(job->steps_per_second > 0) || job->step <= 0) return;
  if (job->step == progress->shown.step && job->steps == progress->bar.total) return;
  int64_t now = tr_now();
  if (!progress->shown.step) {
    progress->bar = tr_progress_start(progress->stream, job->steps, now);
    if (progress->columns) progress->bar.columns = progress->columns;
    progress->bar.next_time = now;  // Whoever asks about a job wants to know at once.
  }
  progress->bar.total = job->steps;
  if (!tr_progress_is_due(&progress->bar, job->step, now)) return;
  progress->shown.step = job->step;
  TR_AUTO_BUF note = {0};
  tr_describe_reports(job, &note);
  tr_progress_show_at_rate(&progress->bar, job->step, job->steps_per_second, now,
                           note.failed ? "" : tr_buf_str(&note).data);
}

void tr_job_progress_show(tryst_progress_t *progress, const Tryst__V1__Job *job) {
  show_events(progress, job);
  show_steps(progress, job);
}

tryst_status_t tryst_progress_create(int columns, tryst_progress_t **out_progress) {
  if (!(*out_progress = TR_NEW(tryst_progress_t))) return tr_out_of_memory();
  (*out_progress)->columns = TR_MAX(columns, 0);
  return TR_OK;
}

void tryst_progress_destroy(tryst_progress_t *progress) { tr_free(progress); }

tryst_status_t tryst_progress_update(tryst_progress_t *progress, const tryst_job_t *job, char **out_text) {
  TR_USE_PLAIN_LOCALE;
  *out_text = NULL;
  char *text = NULL;
  size_t size;
  if (!(progress->stream = progress->bar.stream = open_memstream(&text, &size))) return tr_out_of_memory();
  tr_job_progress_show(progress, job->message);
  if (fclose(progress->stream) == 0 && text) *out_text = tr_strdup(text);
  free(text);
  if (!*out_text) return tr_out_of_memory();
  tr_utf8_sanitize(*out_text, size);  // The line may have been cut within a character.
  return TR_OK;
}
