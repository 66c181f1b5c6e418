// `tryst run`. The job runs on a thread of its own, so that the main one can close the session on a signal.
#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/sync.h"
#include "cli/job.h"
#include "cli/progress.h"
#include "cli/security.h"
#include "cli/serve.h"
#include "cli/signals.h"
#include "client/embedded.h"
#include "client/files.h"
#include "tensor/coerce.h"
#include "tensor/literal.h"

typedef struct {
  const tr_job_t *job;
  const char *target;
  const tr_tls_t *tls;
  int64_t deadline;
  tr_status_t status;

  tr_mutex_t mutex;              // Guards the next two against the main thread.
  tr_client_session_t *session;  // NULL until it is open.
  bool is_done;
} run_t;

typedef struct {
  tr_tensor_t *items;
  size_t count;
} tensors_t;

static tr_status_t create_tensors(size_t count, tensors_t *out_tensors) {
  tr_tensor_t *items = tr_alloc_array(count + 1, sizeof(tr_tensor_t));
  *out_tensors = (tensors_t){items, items ? count : 0};
  return items ? TR_OK : tr_out_of_memory();
}

static void destroy_tensors(tensors_t *tensors) {
  for (size_t i = 0; i < tensors->count; i++) tr_tensor_release(&tensors->items[i]);
  tr_free(tensors->items);
}

static tr_status_t prepare(const run_t *run, const char *flag, tr_client_names_t fetches, tr_client_names_t targets,
                           tr_client_step_t *out_step) {
  if (!fetches.count && !targets.count) return TR_OK;
  tr_status_t status = tr_client_prepare(run->session, run->job->feeds, fetches, targets, run->deadline, out_step);
  return tr_status_annotate(status, "--%s", flag);
}

static tr_status_t call(const run_t *run, const tr_client_step_t *step, tensors_t *out_fetches) {
  TR_TRY(create_tensors(step->fetch_count, out_fetches));
  return tr_client_run(run->session, step, run->job->feed_values, run->deadline, out_fetches->items);
}

static tr_status_t run_step(const run_t *run, const tr_client_step_t *step, int64_t number, tr_progress_t *progress) {
  TR_CLEANUP(destroy_tensors) tensors_t reports = {0};
  TR_TRY(call(run, step, &reports));
  int64_t now = tr_now();
  bool is_due = tr_progress_is_due(progress, number, now);
  TR_AUTO_BUF note = {0};
  for (size_t i = 0; i < reports.count; i++) {
    const char *name = run->job->reports.items[i];
    const tr_tensor_t *value = &reports.items[i];
    TR_REQUIRE(value->count == 1 && tr_dtype_in(value->dtype, TR_REALS), "--report %s: %s%s is not one real number",
               name, tr_dtype_name(value->dtype), TR_TENSOR_SHAPE_TEXT(value));
    int digits = tr_dtype_in(value->dtype, TR_FLOATS) ? 4 : 20;
    if (is_due) tr_buf_printf(&note, "%s%s %.*Lg", i ? "  " : "", name, digits, tr_tensor_number(value, 0).real);
  }
  TR_TRY(tr_buf_status(&note));
  if (is_due) tr_progress_show(progress, number, now, tr_buf_str(&note).data);
  return TR_OK;
}

static tr_status_t run_steps(const run_t *run, const tr_client_step_t *step) {
  TR_CLEANUP(tr_progress_finish) tr_progress_t progress = tr_progress_start(stderr, run->job->step_count, tr_now());
  for (int64_t done = 0; done < run->job->step_count; done++) {
    TR_TRY(tr_status_annotate(run_step(run, step, done + 1, &progress), "step %lld", (long long)done + 1));
  }
  return TR_OK;
}

static tr_status_t deliver(const char *name, const char *path, const tr_tensor_t *value) {
  if (path) return tr_save_npy(path, value);
  TR_AUTO_BUF text = {0};
  tr_literal_format(value, &text);
  tr_buf_append(&text, "", 1);
  TR_TRY(tr_buf_status(&text));
  printf("%s = %s\n", name, text.data);
  return TR_OK;
}

// One result that cannot be saved does not keep the others from it.
static tr_status_t fetch_results(const run_t *run, const tr_client_step_t *step) {
  TR_CLEANUP(destroy_tensors) tensors_t results = {0};
  TR_TRY(tr_status_annotate(call(run, step, &results), "--fetch"));
  tr_status_t status = TR_OK;
  for (size_t i = 0; i < results.count; i++) {
    const char *name = run->job->fetches.items[i];
    tr_status_t delivery = deliver(name, run->job->fetch_paths[i], &results.items[i]);
    tr_status_keep_first(&status, tr_status_annotate(delivery, "--fetch %s", name));
  }
  return status;
}

// Everything is planned before anything runs, so that a mistake in a name costs no time and changes no variable.
static tr_status_t run_in_session(const run_t *run) {
  const tr_job_t *job = run->job;
  const tr_client_names_t none = {0};
  tr_client_step_t step = {0};
  tr_client_step_t fetch = {0};
  TR_AUTO_FREE tr_client_step_t *inits = tr_alloc_array(job->init_nodes.count + 1, sizeof *inits);
  if (!inits) return tr_out_of_memory();
  for (size_t i = 0; i < job->init_nodes.count; i++) {
    TR_TRY(prepare(run, "init", none, (tr_client_names_t){&job->init_nodes.items[i], 1}, &inits[i]));
  }
  TR_TRY(prepare(run, job->reports.count ? "step or --report" : "step", job->reports, job->step_nodes, &step));
  TR_TRY(prepare(run, "fetch", job->fetches, none, &fetch));

  for (size_t i = 0; i < job->init_nodes.count; i++) {
    tr_status_t status = tr_client_run(run->session, &inits[i], job->feed_values, run->deadline, NULL);
    TR_TRY(tr_status_annotate(status, "--init %s", job->init_nodes.items[i]));
  }
  if (job->step_nodes.count) TR_TRY(run_steps(run, &step));
  return job->fetches.count ? fetch_results(run, &fetch) : TR_OK;
}

static void *run_job(void *context) {
  run_t *run = context;
  tr_client_session_t *session = NULL;
  run->status = tr_client_open_with_tls(run->target, run->tls, run->job->graph, run->deadline, &session);
  tr_lock(&run->mutex);
  run->session = session;
  tr_unlock(&run->mutex);
  if (!run->status) run->status = run_in_session(run);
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
    tr_client_session_t *session = run->session;
    tr_unlock(&run->mutex);
    if (signal_number == SIGCHLD) continue;
    tr_client_close(session);
    tr_signals_die_of(signal_number);
  }
  pthread_join(thread, NULL);
  tr_client_destroy(run->session);
  return run->status;
}

// Puts the flag or file before an error whose message may not name it.
static tr_status_t explain(const tr_arguments_t *arguments, const run_t *run, tr_status_t status) {
  tr_code_t code = tr_status_code(status);
  if (code == TR_DEADLINE_EXCEEDED && run->deadline != TR_NEVER) {
    return tr_status_annotate(status, "--timeout %s has passed", tr_flag(arguments, "timeout"));
  }
  if (code == TR_UNAVAILABLE && tr_flag(arguments, "target"))
    return tr_status_annotate(status, "--target %s", run->target);
  return run->session ? status : tr_status_annotate(status, "%s", arguments->operand);
}

static tr_status_t run_graph(const tr_arguments_t *arguments) {
  run_t run = {0};
  tr_server_options_t options;
  TR_TRY(tr_flag_address(arguments, "target", &run.target));
  TR_TRY(tr_server_options_from_flags(arguments, &options));
  for (const tr_flag_t *flag = tr_server_flags; run.target && flag->name; flag++) {
    TR_REQUIRE(!tr_flag(arguments, flag->name), "--%s has no effect with --target; give it to the servers", flag->name);
  }
  TR_REQUIRE(run.target || !tr_flag(arguments, "tls-cert"), "--tls-cert has no effect without --target");
  TR_AUTO_SECURITY security = {0};
  TR_TRY(tr_security_from_flags(arguments, &security, &options));
  run.tls = security.tls;
  TR_CLEANUP(tr_job_deinit) tr_job_t job = {0};
  TR_TRY(tr_job_from_flags(arguments, &job));
  run.job = &job;
  run.deadline = tr_deadline_after(job.timeout, 1);

  tr_signals_hold();
  TR_CLEANUP(tr_embedded_stop) tr_embedded_t embedded = {0};
  if (!run.target) {
    TR_TRY(explain(arguments, &run, tr_embedded_start(job.graph, options, &embedded)));
    run.target = embedded.target;
  }
  return explain(arguments, &run, supervise(&run));
}

const tr_command_t tr_run_command = {
    .name = "run",
    .summary = "run a graph from a file, and print or save its results",
    .operand_name = "GRAPH",
    .description =
        "Loads a GraphDef (.pb or .pbtxt), runs the --init nodes once and the --step nodes\n"
        "N times, and then prints or saves the fetches. Without --target it supplies the\n"
        "tasks that the graph names, and the flags from --streams on apply to those.",
    .example = "tryst run model.pbtxt --feed x=images.npy --init init --step train --steps 1000 --fetch loss",
    .flag_tables = {tr_job_flags, tr_tls_flags, tr_server_flags},
    .run = run_graph,
};
