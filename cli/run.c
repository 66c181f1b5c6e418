// `tryst run`. It drives the loop of services/jobs/loop.h through a client's session, so it works with any master. The
// loop runs on a thread of its own, so that the main thread can close the session on a signal.
#include <signal.h>

#include "api/array.h"
#include "api/export.h"
#include "api/progress.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/sync.h"
#include "cli/job_inputs.h"
#include "cli/serve.h"
#include "cli/signals.h"
#include "io/files/user_files.h"
#include "server/security.h"
#include "services/jobs/job.h"
#include "services/jobs/loop.h"

typedef struct {
  const tr_arguments_t *arguments;
  const tr_job_inputs_t *inputs;
  const char *trace_path;  // Optional.
  tryst_client_t *client;
  int64_t deadline;
  tr_status_t status;

  tr_mutex_t mutex;          // Guards `session` and `is_done` against the main thread.
  tryst_session_t *session;  // NULL until it is open.
  bool is_done;

  tr_mutex_t export_mutex;  // Held during an export, so that a signal can wait until an unfinished one is removed.
} run_t;

// One of the loop's subgraphs as the session has prepared it, with room for what it fetches.
typedef struct {
  tryst_step_t *step;
  tryst_array_t **values;
  size_t value_count;
  bool is_traced;
} prepared_t;

typedef struct {
  tr_arena_t arena;
  prepared_t *subgraphs;  // By the loop's numbers.
  size_t count;
  prepared_t traced_step;  // Zeroed unless --trace applies to a step.
} prepared_loop_t;

// --trace saves the last step. The step before it is traced too, so that first-time costs do not show in the trace.
enum { TRACED_STEP_COUNT = 2 };

static void deinit_prepared(prepared_t *prepared) {
  tr_arrays_clear(prepared->values, prepared->value_count);
  tryst_step_destroy(prepared->step);
}

static void deinit_prepared_loop(prepared_loop_t *prepared) {
  for (size_t i = 0; i < prepared->count; i++) deinit_prepared(&prepared->subgraphs[i]);
  deinit_prepared(&prepared->traced_step);
  tr_arena_deinit(&prepared->arena);
}

// Returns NULL if there is no memory.
static tryst_list_t list_of(tr_names_t names, tr_arena_t *arena) {
  const char **list = TR_ARENA_NEW(arena, const char *, names.count + 1);
  for (int32_t i = 0; list && i < names.count; i++) list[i] = names.items[i];
  return list;
}

static tr_status_t prepare(const run_t *run, const tr_job_subgraph_t *subgraph, bool is_traced, tr_arena_t *arena,
                           prepared_t *out_prepared) {
  tryst_list_t fetches = list_of(subgraph->fetches, arena);
  tryst_list_t targets = list_of(subgraph->targets, arena);
  tryst_array_t **values = TR_ARENA_NEW(arena, tryst_array_t *, subgraph->fetches.count + 1);
  if (!fetches || !targets || !values) return tr_out_of_memory();
  *out_prepared =
      (prepared_t){.values = values, .value_count = (size_t)subgraph->fetches.count, .is_traced = is_traced};
  return tryst_step_prepare(run->session, run->inputs->feeds, fetches, targets, is_traced ? TRYST_LIST("trace") : NULL,
                            tr_timeout_until(run->deadline), &out_prepared->step);
}

// Everything is prepared before anything runs, so that a mistake in a name costs no time and changes no variable.
static tr_status_t prepare_loop(const run_t *run, prepared_loop_t *prepared) {
  const Tryst__V1__JobSpec *spec = &run->inputs->spec;
  TR_REQUIRE(!run->trace_path || spec->steps || spec->n_fetch, "--trace needs a step or a fetch to trace");
  TR_REQUIRE(!run->trace_path || spec->steps != TR_ALL_STEPS, "--trace saves the last step, so give --steps a number");
  tr_arena_t *arena = &prepared->arena;
  if (!(prepared->subgraphs = TR_ARENA_NEW(arena, prepared_t, tr_job_subgraph_count(spec) + 1)))
    return tr_out_of_memory();
  prepared->count = tr_job_subgraph_count(spec);
  for (size_t number = 0; number < prepared->count; number++) {
    tr_job_subgraph_t subgraph = tr_job_subgraph(spec, number);
    bool is_step = subgraph.phase == TR_PHASE_STEP;
    bool is_traced_fetch = run->trace_path && !spec->steps && subgraph.phase == TR_PHASE_FETCH;
    TR_TRY(tr_status_annotate(prepare(run, &subgraph, is_traced_fetch, arena, &prepared->subgraphs[number]), "--%s%s",
                              subgraph.field, is_step && spec->n_report ? " or --report" : ""));
    if (run->trace_path && spec->steps && is_step)
      TR_TRY(tr_status_annotate(prepare(run, &subgraph, true, arena, &prepared->traced_step), "--trace"));
  }
  return TR_OK;
}

static tr_status_t call_and_trace(const run_t *run, const prepared_t *prepared) {
  TR_AUTO(run) *traced = NULL;
  TR_TRY(
      tryst_step_start(prepared->step, run->inputs->feed_values, tr_timeout_until(run->deadline), NULL, NULL, &traced));
  TR_TRY(tryst_run_wait(traced, prepared->values));
  char *json;
  tr_status_t status = tryst_run_trace(traced, &json);
  if (!status) status = tr_write_whole_file(run->trace_path, tr_str(json));
  tryst_free(json);
  return tr_status_annotate(status, "--trace");
}

static tr_status_t call(const run_t *run, const prepared_t *prepared) {
  tr_arrays_clear(prepared->values, prepared->value_count);
  if (prepared->is_traced) return call_and_trace(run, prepared);
  return tryst_step_run(prepared->step, run->inputs->feed_values, tr_timeout_until(run->deadline), prepared->values);
}

static tr_status_t run_step(const run_t *run, const prepared_loop_t *prepared, const tr_job_loop_t *loop,
                            tr_progress_t *progress) {
  bool is_traced = run->trace_path && loop->spec->steps - loop->steps_done <= TRACED_STEP_COUNT;
  const prepared_t *step = is_traced ? &prepared->traced_step : &prepared->subgraphs[tr_job_loop_subgraph(loop)];
  if (!loop->steps_done) *progress = tr_progress_start(stderr, loop->spec->steps, tr_now());
  TR_TRY(call(run, step));
  int64_t now = tr_now();
  bool is_due = tr_progress_is_due(progress, loop->steps_done + 1, now);
  TR_AUTO_BUF note = {0};
  for (size_t i = 0; i < step->value_count; i++) {
    double value;
    TR_TRY(tr_job_loop_read_report(loop, i, &step->values[i]->tensor, &value));
    if (is_due) tr_progress_add_report(&note, loop->spec->report[i], value);
  }
  TR_TRY(tr_buf_status(&note));
  if (is_due) tr_progress_show(progress, loop->steps_done + 1, now, tr_buf_str(&note).data);
  return TR_OK;
}

static tr_status_t export_model(run_t *run) {
  tr_lock(&run->export_mutex);
  tr_status_t status =
      tryst_session_export(run->session, run->inputs->spec.export_folder, tr_timeout_until(run->deadline));
  tr_unlock(&run->export_mutex);
  return status;
}

// The spec has no checkpoints, so the loop neither restores nor saves.
static tr_status_t run_phase(run_t *run, const prepared_loop_t *prepared, const tr_job_loop_t *loop,
                             tr_progress_t *progress) {
  if (loop->phase == TR_PHASE_STEP) return run_step(run, prepared, loop, progress);
  if (loop->phase > TR_PHASE_STEP) tr_progress_finish(progress);
  if (loop->phase == TR_PHASE_EXPORT) return export_model(run);
  return call(run, &prepared->subgraphs[tr_job_loop_subgraph(loop)]);
}

static tr_status_t run_loop(run_t *run, const prepared_loop_t *prepared) {
  TR_CLEANUP(tr_progress_finish) tr_progress_t progress = {0};
  tr_job_loop_t loop = tr_job_loop_start(&run->inputs->spec, TR_NAME_FLAGS);
  while (loop.phase != TR_PHASE_DONE) {
    tr_status_t status = run_phase(run, prepared, &loop, &progress);
    if (tr_job_loop_end_input(&loop, status)) {
      progress.total = loop.steps_done;
      if (progress.is_shown) tr_progress_show(&progress, loop.steps_done, tr_now(), "");
      continue;
    }
    TR_TRY(tr_job_loop_annotate(&loop, status));
    tr_job_loop_advance(&loop);
  }
  if (!loop.spec->n_fetch) return TR_OK;
  return tr_results_deliver(run->inputs->results, prepared->subgraphs[prepared->count - 1].values);
}

static tr_status_t run_in_session(run_t *run) {
  TR_AUTO_BUF name = {0};
  const char *file = basename(run->arguments->operand);
  tr_buf_printf(&name, "name=%s", *file ? file : run->arguments->operand);
  TR_TRY(tr_buf_status(&name));
  tryst_session_t *session;
  TR_TRY(tryst_session_open(run->client, run->inputs->graph, TRYST_LIST(name.data), tr_timeout_until(run->deadline),
                            &session));
  tr_lock(&run->mutex);
  run->session = session;
  tr_unlock(&run->mutex);
  TR_CLEANUP(deinit_prepared_loop) prepared_loop_t prepared = {0};
  tr_status_t status = prepare_loop(run, &prepared);
  if (!status) status = run_loop(run, &prepared);
  tryst_session_close(session);  // Closing first saves releasing the prepared steps one by one.
  return status;
}

static void *run_thread(void *context) {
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
  int error_number = pthread_create(&thread, NULL, run_thread, run);
  if (error_number) return tr_system_error(error_number, "starting a thread");
  for (bool is_done = false; !is_done;) {
    int signal_number = tr_signals_wait(TR_NEVER);
    tr_lock(&run->mutex);
    is_done = run->is_done;
    tryst_session_t *session = run->session;
    tr_unlock(&run->mutex);
    if (signal_number == SIGCHLD) continue;
    tryst_session_close(session);
    tr_lock(&run->export_mutex);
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
  TR_CLEANUP(tr_job_inputs_deinit) tr_job_inputs_t inputs = {0};
  TR_TRY(tr_job_inputs_from_flags(arguments, !target, &inputs));
  const char *export_folder = inputs.spec.export_folder;
  if (*export_folder) TR_TRY(tr_status_annotate(tr_graph_check_export(inputs.graph, export_folder), "--export"));
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_tls_flags, tr_server_flags), &inputs.arena, &options));
  double timeout = inputs.spec.timeout_seconds;
  run_t run = {.arguments = arguments,
               .inputs = &inputs,
               .trace_path = trace_path,
               .deadline = timeout > 0 ? tr_job_deadline_after(timeout) : TR_NEVER};

  tr_signals_hold();
  TR_AUTO(client) *client = NULL;
  TR_TRY(target ? tryst_connect(target, options, &client)
                : explain(&run, NULL, tryst_embed(inputs.graph, options, &client)));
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
    .flag_tables = {run_flags, tr_feed_flags, tr_job_flags, tr_model_flags, tr_tls_flags, tr_server_flags},
    .run = run_graph,
};
