// `tryst run`. The job runs on a thread of its own, so that the main one can close the session on a signal.
#include <signal.h>

#include "api/array.h"
#include "api/graph.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/sync.h"
#include "cli/job_inputs.h"
#include "cli/progress.h"
#include "cli/serve.h"
#include "cli/signals.h"
#include "io/files/user_files.h"
#include "server/security.h"

typedef struct {
  const tr_arguments_t *arguments;
  const tr_job_inputs_t *job;
  const char *trace_path;  // Optional.
  tryst_client_t *client;
  int64_t deadline;
  tr_status_t status;

  tr_mutex_t mutex;          // Guards the next two against the main thread.
  tryst_session_t *session;  // NULL until it is open.
  bool is_done;
} run_t;

// A step, with room for what it fetches. There is no step if it would have nothing to do.
typedef struct {
  tryst_step_t *step;
  tryst_array_t **values;
  size_t value_count;
  bool is_traced;
} stage_t;

typedef struct {
  stage_t *items;
  size_t count;
} stages_t;

enum { STEP_STAGE, TRACED_STEP_STAGE, FETCH_STAGE, FIRST_INIT_STAGE };

// The trace is that of the last step. The one before takes the same way, so that its first-time costs do not show.
enum { TRACED_STEP_COUNT = 2 };

static void destroy_stages(stages_t *stages) {
  for (size_t i = 0; stages->items && i < stages->count; i++) {
    tr_arrays_clear(stages->items[i].values, stages->items[i].value_count);
    tr_free(stages->items[i].values);
    tryst_step_destroy(stages->items[i].step);
  }
  tr_free(stages->items);
}

static tr_status_t prepare(const run_t *run, const char *flag, tryst_list_t fetches, tryst_list_t targets,
                           stage_t *out_stage) {
  out_stage->value_count = tr_list_length(fetches);
  if (!out_stage->value_count && !tr_list_length(targets)) return TR_OK;
  if (!(out_stage->values = tr_alloc_array(out_stage->value_count, sizeof(tryst_array_t *)))) return tr_out_of_memory();
  tr_status_t status = tryst_step_prepare(run->session, run->job->feeds, fetches, targets,
                                          out_stage->is_traced ? TRYST_LIST("trace") : NULL,
                                          tr_timeout_until(run->deadline), &out_stage->step);
  return tr_status_annotate(status, "--%s", flag);
}

static tr_status_t call_and_trace(const run_t *run, const stage_t *stage) {
  TR_AUTO(run) *traced = NULL;
  TR_TRY(tryst_step_start(stage->step, run->job->feed_values, tr_timeout_until(run->deadline), NULL, NULL, &traced));
  TR_TRY(tryst_run_wait(traced, stage->values));
  char *json;
  tr_status_t status = tryst_run_trace(traced, &json);
  if (!status) status = tr_write_whole_file(run->trace_path, tr_str(json));
  tryst_free(json);
  return tr_status_annotate(status, "--trace");
}

static tr_status_t call(const run_t *run, const stage_t *stage) {
  tr_arrays_clear(stage->values, stage->value_count);
  if (stage->is_traced) return call_and_trace(run, stage);
  return tryst_step_run(stage->step, run->job->feed_values, tr_timeout_until(run->deadline), stage->values);
}

static tr_status_t run_step(const run_t *run, const stage_t *stage, int64_t number, tr_progress_t *progress) {
  TR_TRY(call(run, stage));
  int64_t now = tr_now();
  bool is_due = tr_progress_is_due(progress, number, now);
  TR_AUTO_BUF note = {0};
  for (size_t i = 0; i < stage->value_count; i++) {
    const char *name = run->job->reports[i];
    const tr_tensor_t *value = &stage->values[i]->tensor;
    TR_REQUIRE(value->count == 1 && tr_dtype_in(value->dtype, TR_REALS), "--report %s: %s%s is not one real number",
               name, tr_dtype_name(value->dtype), TR_TENSOR_SHAPE_TEXT(value));
    if (is_due) tr_progress_add_report(&note, name, tr_tensor_real(value, 0));
  }
  TR_TRY(tr_buf_status(&note));
  if (is_due) tr_progress_show(progress, number, now, tr_buf_str(&note).data);
  return TR_OK;
}

static tr_status_t run_steps(const run_t *run, const stage_t *stages) {
  TR_CLEANUP(tr_progress_finish) tr_progress_t progress = tr_progress_start(stderr, run->job->step_count, tr_now());
  for (int64_t done = 0; done < run->job->step_count; done++) {
    bool is_traced = run->trace_path && run->job->step_count - done <= TRACED_STEP_COUNT;
    const stage_t *stage = &stages[is_traced ? TRACED_STEP_STAGE : STEP_STAGE];
    TR_TRY(tr_status_annotate(run_step(run, stage, done + 1, &progress), "step %lld", (long long)done + 1));
  }
  return TR_OK;
}

// Everything is planned before anything runs, so that a mistake in a name costs no time and changes no variable.
static tr_status_t run_stages(const run_t *run, stage_t *stages) {
  const tr_job_inputs_t *job = run->job;
  stage_t *inits = &stages[FIRST_INIT_STAGE];
  for (size_t i = 0; job->init_nodes[i]; i++)
    TR_TRY(prepare(run, "init", NULL, TRYST_LIST(job->init_nodes[i]), &inits[i]));
  TR_TRY(prepare(run, *job->reports ? "step or --report" : "step", job->reports, job->step_nodes, &stages[STEP_STAGE]));
  if (run->trace_path) {
    bool has_steps = *job->step_nodes && job->step_count;
    TR_REQUIRE(has_steps || *job->fetches.names, "--trace needs a step or a fetch to trace");
    stages[has_steps ? TRACED_STEP_STAGE : FETCH_STAGE].is_traced = true;
    if (has_steps) TR_TRY(prepare(run, "trace", job->reports, job->step_nodes, &stages[TRACED_STEP_STAGE]));
  }
  TR_TRY(prepare(run, "fetch", job->fetches.names, NULL, &stages[FETCH_STAGE]));

  for (size_t i = 0; job->init_nodes[i]; i++)
    TR_TRY(tr_status_annotate(call(run, &inits[i]), "--init %s", job->init_nodes[i]));
  if (stages[STEP_STAGE].step) TR_TRY(run_steps(run, stages));
  if (!stages[FETCH_STAGE].step) return TR_OK;
  TR_TRY(tr_status_annotate(call(run, &stages[FETCH_STAGE]), "--fetch"));
  return tr_results_deliver(job->fetches, stages[FETCH_STAGE].values);
}

static tr_status_t run_in_session(run_t *run) {
  TR_AUTO_BUF name = {0};
  const char *file = basename(run->arguments->operand);
  tr_buf_printf(&name, "name=%s", *file ? file : run->arguments->operand);
  TR_TRY(tr_buf_status(&name));
  tryst_session_t *session;
  TR_TRY(tryst_session_open(run->client, run->job->graph, TRYST_LIST(name.data), tr_timeout_until(run->deadline),
                            &session));
  tr_lock(&run->mutex);
  run->session = session;
  tr_unlock(&run->mutex);
  TR_CLEANUP(destroy_stages) stages_t stages = {.count = FIRST_INIT_STAGE + tr_list_length(run->job->init_nodes)};
  stages.items = tr_alloc_array(stages.count, sizeof(stage_t));
  tr_status_t status = stages.items ? run_stages(run, stages.items) : tr_out_of_memory();
  tryst_session_close(session);  // First, so that the steps need not be released one by one.
  return status;
}

static void *run_job(void *context) {
  run_t *run = context;
  run->status = run_in_session(run);
  tr_lock(&run->mutex);
  run->is_done = true;
  tr_unlock(&run->mutex);
  tr_signals_post(SIGCHLD);
  return NULL;
}

static tr_status_t supervise(run_t *run) {
  pthread_t thread;
  int error_number = pthread_create(&thread, NULL, run_job, run);
  if (error_number) return tr_system_error(error_number, "starting a thread");
  for (bool is_done = false; !is_done;) {
    int signal_number = tr_signals_wait(TR_NEVER);
    tr_lock(&run->mutex);
    is_done = run->is_done;
    tryst_session_t *session = run->session;
    tr_unlock(&run->mutex);
    if (signal_number == SIGCHLD) continue;
    tryst_session_close(session);
    tr_signals_die_of(signal_number);
  }
  pthread_join(thread, NULL);
  tryst_session_destroy(run->session);
  return run->status;
}

// Puts the flag or file before an error whose message may not name it.
static tr_status_t explain(const run_t *run, const char *target, tr_status_t status) {
  tr_code_t code = tr_status_code(status);
  if (code == TR_DEADLINE_EXCEEDED && run->deadline != TR_NEVER) {
    return tr_status_annotate(status, "--timeout %s has passed", tr_flag(run->arguments, "timeout"));
  }
  if (code == TR_UNAVAILABLE && target) return tr_status_annotate(status, "--target %s", target);
  return run->session ? status : tr_status_annotate(status, "%s", run->arguments->operand);
}

static tr_status_t check_flags_apply(const tr_arguments_t *arguments, const char *target) {
  for (const tr_flag_t *flag = tr_server_flags; target && flag->name; flag++) {
    TR_REQUIRE(!tr_flag(arguments, flag->name), "--%s has no effect with --target; give it to the servers", flag->name);
  }
  for (const tr_flag_t *flag = tr_tls_flags; !target && flag->name; flag++)
    TR_REQUIRE(!tr_flag(arguments, flag->name), "--%s has no effect without --target", flag->name);
  return tr_server_options_from_flags(arguments, &(tr_server_options_t){0});
}

static tr_status_t run_graph(const tr_arguments_t *arguments) {
  const char *target = NULL;
  TR_TRY(tr_flag_address(arguments, "target", &target));
  TR_TRY(check_flags_apply(arguments, target));
  const char *trace_path = tr_flag(arguments, "trace");
  if (trace_path) TR_TRY(tr_status_annotate(tr_check_writable(trace_path), "--trace"));
  TR_CLEANUP(tr_job_inputs_deinit) tr_job_inputs_t job = {0};
  TR_TRY(tr_job_inputs_from_flags(arguments, !target, &job));
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_tls_flags, tr_server_flags), &job.arena, &options));
  run_t run = {
      .arguments = arguments, .job = &job, .trace_path = trace_path, .deadline = tr_deadline_after(job.timeout, 1)};

  tr_signals_hold();
  TR_AUTO(client) *client = NULL;
  TR_TRY(target ? tryst_connect(target, options, &client)
                : explain(&run, NULL, tryst_embed(job.graph, options, &client)));
  run.client = client;
  return explain(&run, target, supervise(&run));
}

static const tr_flag_t run_flags[] = {
    {"target", "HOST:PORT", "a master or task; default: tasks inside this process", 0},
    {"trace", "FILE", "save a trace of the last step, for ui.perfetto.dev", 0},
    {0},
};

const tr_command_t tr_run_command = {
    .name = "run",
    .summary = "run a graph or a saved model, and print or save its results",
    .operand_name = "GRAPH",
    .description =
        "Loads a GraphDef, a MetaGraph or a SavedModel's folder, runs the --init nodes once\n"
        "and the --step nodes N times, and then prints or saves the fetches. With none of\n"
        "those, it prints the outputs of the model's signature. Without --target it supplies\n"
        "the tasks that the graph names, and the flags from --streams on apply to those.",
    .example = "tryst run model.pbtxt --feed x=images.npy --init init --step train --steps 1000 --fetch loss",
    .flag_tables = {run_flags, tr_job_flags, tr_model_flags, tr_tls_flags, tr_server_flags},
    .run = run_graph,
};
