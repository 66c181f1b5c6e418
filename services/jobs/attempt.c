#include "services/jobs/attempt.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "services/jobs/folder_lock.h"
#include "services/jobs/queue.h"
#include "services/jobs/saver.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

enum { MAX_ELEMENTS_AS_TEXT = 100, MAX_TEXT_SIZE = 1024 };

typedef struct {
  tr_saver_t saver;
  tr_live_job_t *ticket;
  tr_arena_t arena;
  tr_job_session_t plan;
  tr_file_t folder_lock;
  tr_watch_t end_of_job;
  enum { OPENING, INITIALIZING, RESTORING, STEPPING, SAVING, FETCHING } phase;
  size_t init_count;  // These two count what is done.
  int64_t step_count;
  tr_buf_t results;  // Of tensors.
} attempt_t;

static attempt_t *attempt_of(tr_chain_t *runner) { return TR_CONTAINER_OF(runner, attempt_t, saver.runner); }

// Consumes `status`. The session and the folder are given up first, for the job that comes next.
static void end(attempt_t *attempt, tr_status_t status, const Tryst__V1__Job *results) {
  tr_cancel_unwatch(&attempt->ticket->cancel, &attempt->end_of_job);
  tr_job_session_deinit(&attempt->plan);
  tr_file_close(&attempt->folder_lock);
  tr_queue_end_attempt(attempt->ticket, status, results);
  tr_fetched_deinit(&attempt->results);
  tr_saver_deinit(&attempt->saver);
  tr_arena_deinit(&attempt->arena);
  tr_live_job_release(&attempt->ticket);
  tr_free(attempt);
}

static tr_status_t say_when(const attempt_t *attempt, tr_status_t status) {
  switch (attempt->phase) {
    case INITIALIZING: return tr_status_annotate(status, "init %s", attempt->plan.spec->init[attempt->init_count]);
    case RESTORING: return tr_status_annotate(status, "restoring the checkpoint");
    case STEPPING: return tr_status_annotate(status, "step %" PRId64, attempt->step_count + 1);
    case SAVING: return tr_status_annotate(status, "saving the checkpoint of step %" PRId64, attempt->step_count);
    case FETCHING: return tr_status_annotate(status, "fetch");
    default: return status;
  }
}

static void fail(tr_chain_t *runner, tr_status_t status) {
  attempt_t *attempt = attempt_of(runner);
  end(attempt, say_when(attempt, status), NULL);
}

// NULL if there is no memory.
static char *summarize(const tr_tensor_t *value, tr_arena_t *arena) {
  TR_AUTO_BUF text = {0};
  if (value->count <= MAX_ELEMENTS_AS_TEXT) tr_literal_format(value, &text);
  if (text.size && text.size <= MAX_TEXT_SIZE && !text.failed) return tr_arena_strdup(arena, tr_buf_str(&text));
  return tr_arena_printf(arena, "%s%s", tr_dtype_name(value->dtype), TR_TENSOR_SHAPE_TEXT(value));
}

static tr_status_t succeed(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  const Tryst__V1__JobSpec *spec = attempt->plan.spec;
  Tryst__V1__Job results = TRYST__V1__JOB__INIT;
  results.n_result = spec->n_fetch;
  if (!(results.result = TR_ARENA_NEW(&attempt->arena, Tryst__V1__Result *, spec->n_fetch + 1)))
    return tr_out_of_memory();
  for (size_t i = 0; i < spec->n_fetch; i++) {
    const tr_tensor_t *value = (const tr_tensor_t *)attempt->results.data + i;
    Tryst__V1__Result *result = results.result[i] = tr_message_new(&tryst__v1__result__descriptor, &attempt->arena);
    if (!result || !(result->text = summarize(value, &attempt->arena))) return tr_out_of_memory();
    result->name = spec->fetch[i];
    TR_TRY(tr_status_annotate(tr_tensor_to_proto(value, &attempt->arena, &result->tensor), "'%s'", result->name));
  }
  end(attempt, TR_OK, &results);
  return TR_OK;
}

// What the job has parked in the global rendezvous stays only if all else has gone well.
static tr_status_t commit(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  tr_chain_take_fetched(runner, &attempt->results);
  return attempt->plan.commit ? tr_chain_run(runner, attempt->plan.commit, NULL, succeed) : succeed(runner);
}

static tr_status_t take_step(attempt_t *attempt);

static tr_status_t note_checkpoint(attempt_t *attempt, bool is_new) {
  tr_path_t prefix;
  TR_TRY(tr_checkpoint_folder_prefix(&attempt->plan.folder, attempt->step_count, &prefix));
  tr_live_job_set_checkpoint(attempt->ticket, prefix.text, is_new ? attempt->plan.spec->retries : 0);
  return TR_OK;
}

static tr_status_t after_save(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  TR_TRY(note_checkpoint(attempt, true));
  tr_queue_keep_progress(attempt->ticket);
  return take_step(attempt);
}

static tr_status_t save(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  attempt->phase = SAVING;
  return tr_saver_save(&attempt->saver, attempt->step_count, after_save);
}

// Brief.
static tr_status_t after_step(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  const Tryst__V1__JobSpec *spec = attempt->plan.spec;
  double reports[TR_MAX_REPORTS];
  for (size_t i = 0; i < spec->n_report; i++) {
    const tr_tensor_t *value = &tr_chain_fetched(runner)[i];
    TR_REQUIRE(value->count == 1 && tr_dtype_in(value->dtype, TR_REALS), "report %s: %s%s is not one real number",
               spec->report[i], tr_dtype_name(value->dtype), TR_TENSOR_SHAPE_TEXT(value));
    reports[i] = tr_tensor_real(value, 0);
  }
  int64_t done = ++attempt->step_count;
  tr_live_job_note_step(attempt->ticket, done, reports, tr_now());
  if (!spec->checkpoint || (done % spec->checkpoint->every && done < spec->steps)) return take_step(attempt);
  tr_chain_continue(runner, save);
  return TR_OK;
}

// Brief.
static tr_status_t take_step(attempt_t *attempt) {
  const tr_job_session_t *plan = &attempt->plan;
  tr_chain_t *runner = &attempt->saver.runner;
  attempt->phase = attempt->step_count < plan->spec->steps ? STEPPING : FETCHING;
  if (attempt->phase == STEPPING) return tr_chain_run_briefly(runner, plan->step, plan->feeds, after_step);
  if (plan->fetch) return tr_chain_run(runner, plan->fetch, plan->feeds, commit);
  tr_chain_continue(runner, commit);
  return TR_OK;
}

static tr_status_t begin_steps(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  TR_TRY(tr_live_job_begin_steps(attempt->ticket, attempt->step_count));
  return take_step(attempt);
}

// The init nodes run before a restore too, because a checkpoint does not hold the tables that they fill.
static tr_status_t restore(attempt_t *attempt) {
  const tr_job_session_t *plan = &attempt->plan;
  attempt->phase = RESTORING;
  if (!plan->spec->checkpoint) return begin_steps(&attempt->saver.runner);
  int64_t step;
  tr_bundle_reader_t *reader = NULL;
  TR_TRY(tr_job_session_find_start(plan, &step, &reader));
  attempt->step_count = TR_MAX(step, 0);
  tr_status_t status = tr_checkpoint_folder_prune(&plan->folder, plan->spec->checkpoint->keep);
  if (!status && reader) status = note_checkpoint(attempt, false);
  if (!status && reader) return tr_saver_restore(&attempt->saver, reader, begin_steps);
  tr_bundle_close(reader);
  return status ? status : begin_steps(&attempt->saver.runner);
}

static tr_status_t initialize(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  const tr_job_session_t *plan = &attempt->plan;
  attempt->init_count += attempt->phase == INITIALIZING;
  if (attempt->init_count == plan->spec->n_init) return restore(attempt);
  attempt->phase = INITIALIZING;
  return tr_chain_run(runner, plan->programs.items[attempt->init_count], plan->feeds, initialize);
}

// This is stored before any transfer runs, so that a later attempt notices a home that has forgotten this one.
static tr_status_t note_open_accounts(tr_chain_t *runner) {
  TR_TRY(tr_queue_note_rendezvous(attempt_of(runner)->ticket));
  return initialize(runner);
}

// The tasks hear of a cancellation before its client does, so no later job can meet what this one leaves behind.
static void leave_exchanges(tr_watch_t *watch) {
  tr_session_leave_exchanges(TR_CONTAINER_OF(watch, attempt_t, end_of_job)->plan.session);
}

static tr_status_t open_session(tr_chain_t *runner) {
  attempt_t *attempt = attempt_of(runner);
  tr_live_job_t *ticket = attempt->ticket;
  tr_job_session_t *plan = &attempt->plan;
  Tryst__V1__JobSpec *spec = NULL;
  tr_lock(&ticket->jobs->mutex);
  tr_status_t status = tr_job_store_read_spec(ticket->jobs->store, ticket->id.text, &attempt->arena, &spec);
  tr_attempt_info_t info = {ticket->id.text, ticket->job->restarts, ticket->job->has_used_rendezvous};
  tr_unlock(&ticket->jobs->mutex);
  TR_TRY(status);
  TR_TRY(tr_job_spec_complete(spec));
  TR_TRY(tr_job_session_init(plan, runner->master, runner->device, info, spec));
  if (!tr_cancel_watch(&ticket->cancel, &attempt->end_of_job, leave_exchanges))
    return tr_cancel_reason(&ticket->cancel);
  plan->folder.files.cancel = &ticket->cancel;
  if (spec->checkpoint) TR_TRY(tr_folder_lock(&plan->folder.files, plan->folder.path, "job", &attempt->folder_lock));
  return plan->open ? tr_chain_run(runner, plan->open, NULL, note_open_accounts) : initialize(runner);
}

tr_status_t tr_attempt_start(tr_live_job_t *ticket, int64_t pause) {
  attempt_t *attempt = TR_NEW(attempt_t);
  if (!attempt) return tr_out_of_memory();
  attempt->ticket = tr_live_job_retain(ticket);
  attempt->saver.plan = &attempt->plan;
  attempt->saver.runner = (tr_chain_t){.master = ticket->jobs->master,
                                       .device = ticket->jobs->options.device,
                                       .cancel = &ticket->cancel,
                                       .deadline = ticket->deadline,
                                       .fail = fail};
  tr_chain_pause(&attempt->saver.runner, pause, open_session);
  return TR_OK;
}
