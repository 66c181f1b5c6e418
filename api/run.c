// Asynchronous runs of a step.
#include "api/array.h"
#include "api/step.h"
#include "base/alloc.h"
#include "monitor/perfetto.h"
#include "proto/master.pb-c.h"

// The program holds one reference to a run, and the RPC holds another until it ends.
struct tryst_run {
  tr_object_t object;
  const tryst_step_t *step;  // May dangle once `is_abandoned` is set.
  void (*done)(tryst_run_t *run, void *context);
  void *context;
  tr_unary_t call;
  tr_cancel_t cancel;

  // Guards `is_abandoned`, `is_ending`, `ending_thread` and `is_done`. The results are written before `is_done` is set.
  tr_mutex_t mutex;
  tr_condition_t changed;
  bool is_abandoned;  // The program has destroyed the run.
  bool is_ending;     // `ending_thread` is reading the response or calling `done`.
  pthread_t ending_thread;
  bool is_done;

  tr_status_t status;
  tr_buf_t metadata;  // The response without its fetches.
  size_t fetch_count;
  tryst_array_t *fetches[];
};

static void destroy(tr_object_t *object) {
  tryst_run_t *run = (tryst_run_t *)object;
  tr_arrays_clear(run->fetches, run->fetch_count);
  tr_buf_deinit(&run->metadata);
  tr_status_free(run->status);
  tr_cancel_deinit(&run->cancel);
  tr_free(run);
}

static void publish(tryst_run_t *run, bool *flag, bool value) {
  tr_lock(&run->mutex);
  *flag = value;
  tr_broadcast(&run->changed);
  tr_unlock(&run->mutex);
}

static void end(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  tryst_run_t *run = TR_CONTAINER_OF(call, tryst_run_t, call);
  tr_lock(&run->mutex);
  bool is_wanted = run->is_ending = !run->is_abandoned;
  run->ending_thread = pthread_self();
  tr_unlock(&run->mutex);
  run->status = status;
  if (is_wanted) {
    if (!status) status = tr_step_read_response(run->step, response, run->fetches, &run->metadata);
    run->status = tr_step_explain(run->step, status);
    publish(run, &run->is_done, true);
    if (run->done) run->done(run, run->context);
    publish(run, &run->is_ending, false);
  }
  tr_release(&run->object);
}

tryst_status_t tryst_step_start(tryst_step_t *step, tryst_array_t *const *feeds, int64_t timeout_ms,
                                void (*done)(tryst_run_t *run, void *context), void *context, tryst_run_t **out_run) {
  static const tr_class_t type = {"run", destroy};
  *out_run = NULL;
  tr_async_client_t *async_client;
  TR_TRY(tr_client_async_client(step->session->client, &async_client));
  TR_CLEANUP(tr_rope_deinit) tr_rope_t request = {0};
  TR_TRY(tr_step_write_request(step, feeds, &request));
  tryst_run_t *run = tr_alloc_array(1, sizeof *run + step->fetch_count * sizeof(tryst_array_t *));
  if (!run) return tr_out_of_memory();
  tr_object_init(&run->object, &type);
  run->step = step;
  run->done = done;
  run->context = context;
  run->fetch_count = step->fetch_count;
  run->call = (tr_unary_t){.address = step->session->client->address,
                           .method = TR_MASTER_METHOD("RunCallable"),
                           .deadline = tr_deadline_of_timeout(timeout_ms),
                           .cancel = &run->cancel,
                           .done = end};
  *out_run = (tryst_run_t *)tr_retain(&run->object);
  tr_unary_start(async_client, &run->call, &request);
  return TR_OK;
}

void tryst_run_cancel(tryst_run_t *run) {
  tr_retain(&run->object);  // `done` may destroy the run before the token has finished firing.
  tr_cancel_fire(&run->cancel, tr_error(TR_CANCELLED, "the run was cancelled"));
  tr_release(&run->object);
}

bool tryst_run_is_done(tryst_run_t *run) {
  tr_lock(&run->mutex);
  bool is_done = run->is_done;
  tr_unlock(&run->mutex);
  return is_done;
}

tryst_status_t tryst_run_wait(tryst_run_t *run, tryst_array_t **out_fetches) {
  tr_lock(&run->mutex);
  while (!run->is_done) tr_wait(&run->changed, &run->mutex);
  for (size_t i = 0; out_fetches && i < run->fetch_count; i++) out_fetches[i] = TR_TAKE(run->fetches[i]);
  tr_unlock(&run->mutex);
  return tr_status_clone(run->status);
}

tryst_status_t tryst_run_trace(tryst_run_t *run, char **out_json) {
  *out_json = NULL;
  TR_TRY(tryst_run_wait(run, NULL));
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RunCallableResponse *response;
  TR_TRY(
      tr_message_unpack(&tensorflow__run_callable_response__descriptor, tr_buf_str(&run->metadata), &arena, &response));
  if (!response->metadata || !response->metadata->step_stats)
    return tr_error(TR_FAILED_PRECONDITION, "the run has no trace; prepare its step with the option 'trace'");
  TR_AUTO_BUF json = {0};
  TR_TRY(tr_perfetto_write(response->metadata->step_stats, &json));
  return tr_text_of_buf(&json, out_json);
}

void tryst_run_destroy(tryst_run_t *run) {
  if (!run) return;
  tr_lock(&run->mutex);
  run->is_abandoned = true;
  while (run->is_ending && !pthread_equal(run->ending_thread, pthread_self())) tr_wait(&run->changed, &run->mutex);
  bool is_done = run->is_done;
  tr_unlock(&run->mutex);
  if (!is_done) tryst_run_cancel(run);
  tr_release(&run->object);
}
