#include "services/jobs/attempt.h"

#include "base/alloc.h"
#include "services/jobs/job_session.h"
#include "services/jobs/restorer.h"
#include "services/jobs/saver.h"
#include "services/jobs/spec.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

enum { MAX_ELEMENTS_AS_TEXT = 100, MAX_TEXT_SIZE = 1024 };

typedef struct {
  tr_attempt_options_t options;
  tr_arena_t arena;
  tr_chain_t chain;
  tr_job_session_t job_session;
  tr_saver_t saver;
  tr_restorer_t restorer;
  tr_continuation_t after_save;  // What waits for the save that is under way.
  tr_status_t failure;           // Kept while a failed attempt waits for that save.
  tr_watch_t end_of_job;
  tr_job_loop_t loop;  // Zeroed until the session is ready.
  bool has_begun_steps;
  tr_buf_t results;  // Holds tr_tensor_t.
} attempt_t;

// Consumes `status`. The session and the folder are released first, since the next job may need them.
static void finish(attempt_t *attempt, tr_status_t status, const Tryst__V1__Job *results) {
  tr_cancel_unwatch(tr_live_job_cancel_token(attempt->options.job), &attempt->end_of_job);
  tr_saver_deinit(&attempt->saver);
  tr_restorer_deinit(&attempt->restorer);
  tr_job_session_deinit(&attempt->job_session);
  attempt->options.done(attempt->options.context, status, results);
  tr_fetched_deinit(&attempt->results);
  tr_chain_deinit(&attempt->chain);
  tr_arena_deinit(&attempt->arena);
  tr_live_job_release(&attempt->options.job);
  tr_free(attempt);
}

static tr_status_t start_phase(attempt_t *attempt);

static void finish_with_failure(void *context, tr_status_t status_of_save) {
  attempt_t *attempt = context;
  tr_status_free(status_of_save);
  finish(attempt, attempt->failure, NULL);
}

// A save that is under way is of steps that have succeeded, so it may end first.
static void fail(tr_chain_t *chain, tr_status_t status) {
  attempt_t *attempt = TR_CONTAINER_OF(chain, attempt_t, chain);
  if (!(status = tr_job_model_recover(&attempt->job_session.model, status))) return;
  if (tr_job_loop_end_input(&attempt->loop, status) && !(status = start_phase(attempt))) return;
  attempt->failure = attempt->loop.spec ? tr_job_loop_annotate(&attempt->loop, status) : status;
  tr_saver_await(&attempt->saver, finish_with_failure);
}

static void go_on_after_save(void *context, tr_status_t status) {
  attempt_t *attempt = context;
  if (status) {
    finish(attempt, status, NULL);
  } else {
    tr_chain_continue(&attempt->chain, attempt->after_save);
  }
}

static tr_status_t await_save(void *context) {
  tr_saver_await(&((attempt_t *)context)->saver, go_on_after_save);
  return TR_OK;
}

// Calls `next` on a blocking stream once no save is under way. If the last one has failed, the attempt ends instead.
static void continue_after_save(attempt_t *attempt, tr_status_t (*next)(void *attempt)) {
  attempt->after_save = (tr_continuation_t){next, attempt};
  tr_chain_continue(&attempt->chain, (tr_continuation_t){await_save, attempt});
}

// Returns the value as a literal if that is short, and else its dtype and shape. Returns NULL if there is no memory.
static char *summarize(const tr_tensor_t *value, tr_arena_t *arena) {
  TR_AUTO_BUF text = {0};
  if (value->count <= MAX_ELEMENTS_AS_TEXT) tr_literal_format(value, &text);
  if (text.size && text.size <= MAX_TEXT_SIZE && !text.failed) return tr_arena_strdup(arena, tr_buf_str(&text));
  return tr_arena_printf(arena, "%s%s", tr_dtype_name(value->dtype), TR_TENSOR_SHAPE_TEXT(value));
}

static tr_status_t succeed(void *context) {
  attempt_t *attempt = context;
  const Tryst__V1__JobSpec *spec = attempt->loop.spec;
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
  finish(attempt, TR_OK, &results);
  return TR_OK;
}

// What the job has parked in the global rendezvous stays there only if everything else has succeeded.
static tr_status_t commit(void *context) {
  attempt_t *attempt = context;
  tr_chain_take_fetched(&attempt->chain, &attempt->results);
  tr_prepared_graph_t *prepared = attempt->job_session.commit;
  return prepared ? tr_chain_run(&attempt->chain, prepared, NULL, (tr_continuation_t){succeed, attempt})
                  : succeed(attempt);
}

static tr_status_t advance(void *context) {
  attempt_t *attempt = context;
  tr_job_loop_advance(&attempt->loop);
  return start_phase(attempt);
}

// A checkpoint that this attempt has written gives the job all its retries back.
static void note_new_checkpoint(void *context, const char *prefix) {
  const attempt_t *attempt = context;
  tr_live_job_set_checkpoint(attempt->options.job, prefix, attempt->job_session.spec->retries);
  tr_live_job_store_or_warn(attempt->options.job);
}

static tr_status_t save(void *context) {
  attempt_t *attempt = context;
  return tr_saver_save(&attempt->saver, attempt->loop.steps_done, (tr_continuation_t){advance, attempt});
}

// This may run on the network thread.
static tr_status_t after_step(void *context) {
  attempt_t *attempt = context;
  tr_job_loop_t *loop = &attempt->loop;
  double reports[TR_MAX_REPORTS];
  for (size_t i = 0; i < loop->spec->n_report; i++)
    TR_TRY(tr_job_loop_read_report(loop, i, &tr_chain_fetched(&attempt->chain)[i], &reports[i]));
  tr_job_loop_advance(loop);
  tr_live_job_note_step(attempt->options.job, loop->steps_done, reports, tr_now());
  if (!tr_saver_has_failed(&attempt->saver)) return start_phase(attempt);
  continue_after_save(attempt, advance);
  return TR_OK;
}

static tr_status_t after_restore(void *context) {
  TR_TRY(tr_saver_prepare(&((attempt_t *)context)->saver));
  return advance(context);
}

static tr_status_t restore(void *context) {
  attempt_t *attempt = context;
  tr_checkpoints_t *checkpoints = &attempt->job_session.checkpoints;
  TR_TRY(tr_checkpoint_folder_prune(&checkpoints->folder, checkpoints->spec->checkpoint->keep));
  if (checkpoints->latest) {
    tr_job_loop_resume_from(&attempt->loop, checkpoints->latest_step);
    tr_path_t prefix;
    TR_TRY(tr_checkpoint_folder_prefix(&checkpoints->folder, checkpoints->latest_step, &prefix));
    tr_live_job_set_checkpoint(attempt->options.job, prefix.text, 0);
  }
  return tr_restorer_run(&attempt->restorer, (tr_continuation_t){after_restore, attempt});
}

static tr_status_t export_model(void *context) {
  attempt_t *attempt = context;
  return tr_job_model_export(&attempt->job_session.model, &attempt->chain, (tr_continuation_t){advance, attempt});
}

// Starts what the loop asks for. After a step this may run on the network thread, so whatever waits for the disk goes
// to a blocking stream.
static tr_status_t start_phase(attempt_t *attempt) {
  const tr_job_loop_t *loop = &attempt->loop;
  tr_chain_t *chain = &attempt->chain;
  if (loop->phase >= TR_PHASE_STEP && !attempt->has_begun_steps) {
    attempt->has_begun_steps = true;
    TR_TRY(tr_live_job_begin_steps(attempt->options.job, loop->steps_done));
  }
  tr_prepared_graph_t *const *prepared = attempt->job_session.prepared.items;
  const tr_tensor_t *feeds = attempt->job_session.feeds;
  switch (loop->phase) {
    case TR_PHASE_INIT:
    case TR_PHASE_FETCH:
      return tr_chain_run(chain, prepared[tr_job_loop_subgraph(loop)], feeds, (tr_continuation_t){advance, attempt});
    case TR_PHASE_STEP:
      return tr_chain_run_inline(chain, prepared[tr_job_loop_subgraph(loop)], feeds,
                                 (tr_continuation_t){after_step, attempt});
    case TR_PHASE_RESTORE: tr_chain_continue(chain, (tr_continuation_t){restore, attempt}); break;
    case TR_PHASE_SAVE: continue_after_save(attempt, save); break;
    case TR_PHASE_EXPORT: continue_after_save(attempt, export_model); break;
    case TR_PHASE_DONE: continue_after_save(attempt, commit); break;
  }
  return TR_OK;
}

static tr_status_t after_restoring_model(void *context) {
  attempt_t *attempt = context;
  attempt->loop = tr_job_loop_start(attempt->job_session.spec, TR_NAME_FIELDS);
  return start_phase(attempt);
}

static tr_status_t start_loop(attempt_t *attempt) {
  return tr_job_model_restore(&attempt->job_session.model, &attempt->chain,
                              (tr_continuation_t){after_restoring_model, attempt});
}

// The job's use of the global rendezvous is stored before any transfer runs. A later attempt can then notice a home
// task that has forgotten this attempt's transaction.
static tr_status_t after_opening_transactions(void *context) {
  attempt_t *attempt = context;
  tr_live_job_note_rendezvous_use(attempt->options.job);
  TR_TRY(tr_live_job_store(attempt->options.job));
  return start_loop(attempt);
}

// The tasks are told of a cancellation before its client is, so no later job can meet what this one leaves behind.
static void leave_exchanges(tr_watch_t *watch) {
  tr_session_leave_exchanges(TR_CONTAINER_OF(watch, attempt_t, end_of_job)->job_session.session);
}

static tr_status_t open_session(void *context) {
  attempt_t *attempt = context;
  const tr_attempt_options_t *options = &attempt->options;
  tr_job_session_t *job_session = &attempt->job_session;
  Tryst__V1__JobSpec *spec = NULL;
  Tryst__V1__Job *job = NULL;
  TR_TRY(tr_live_job_read_spec(options->job, &attempt->arena, &spec));
  TR_TRY(tr_live_job_read(options->job, &attempt->arena, &job));
  TR_TRY(tr_job_spec_complete(spec));
  tr_cancel_t *cancel = tr_live_job_cancel_token(options->job);
  tr_attempt_info_t info = {job->id, job->restarts, job->has_used_rendezvous, cancel};
  TR_TRY(tr_job_session_init(job_session, options->master, options->device, info, spec));
  if (!tr_cancel_watch(cancel, &attempt->end_of_job, leave_exchanges)) return tr_cancel_reason(cancel);
  if (!job_session->open) return start_loop(attempt);
  return tr_chain_run(&attempt->chain, job_session->open, NULL,
                      (tr_continuation_t){after_opening_transactions, attempt});
}

tr_status_t tr_attempt_start(const tr_attempt_options_t *options) {
  attempt_t *attempt = TR_NEW(attempt_t);
  if (!attempt) return tr_out_of_memory();
  attempt->options = *options;
  tr_live_job_retain(options->job);
  attempt->chain.options = (tr_chain_options_t){.master = options->master,
                                                .device = options->device,
                                                .cancel = tr_live_job_cancel_token(options->job),
                                                .deadline = tr_live_job_info(options->job)->deadline,
                                                .fail = fail};
  tr_checkpoints_t *checkpoints = &attempt->job_session.checkpoints;
  attempt->saver = (tr_saver_t){&attempt->chain, checkpoints, note_new_checkpoint, .context = attempt};
  attempt->restorer = (tr_restorer_t){&attempt->chain, .checkpoints = checkpoints};
  tr_chain_pause(&attempt->chain, options->pause, (tr_continuation_t){open_session, attempt});
  return TR_OK;
}
