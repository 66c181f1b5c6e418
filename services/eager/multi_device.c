#include "services/eager/multi_device.h"

#include "base/alloc.h"
#include "master/step.h"
#include "services/eager/errors.h"
#include "services/eager/stock_call.h"

typedef struct run run_t;

typedef struct {
  tr_component_run_t component;
  run_t *run;
} stock_part_t;

// Each part that is running holds a reference, and so does a thread while it fires the token.
struct run {
  tr_object_t object;
  tr_multi_device_call_t *request;
  tr_cancel_t cancel;  // Fires with the first failure.
  tr_watch_t watch;    // On the call's own token.
  tr_step_t *step;
  tr_run_call_t run_call;
  stock_part_t *stock_parts;  // One for each component. They lie after the feeds, in the same allocation.
  tr_feed_t feeds[];
};

// Runs when the last part has ended. ABORTED can mean that a task has lost its part of the function. Dropping the
// function from the cache makes the next call register the parts again.
static void finish(tr_object_t *object) {
  run_t *run = (run_t *)object;
  tr_multi_device_call_t *request = run->request;
  const tr_eager_call_t *call = request->call;
  tr_cancel_unwatch(call->cancel, &run->watch);
  for (int32_t i = 0; i < request->function->components.count; i++)
    tr_component_clean_up(&run->stock_parts[i].component);
  tr_status_t status = tr_eager_name_failed_task(call->view, tr_cancel_reason(&run->cancel));
  if (tr_status_code(status) == TR_ABORTED) tr_function_cache_drop(&call->context->functions, request->function);
  for (int32_t i = 0; i < run->run_call.feed_count; i++) tr_tensor_release(&run->feeds[i].value);
  tr_step_release(&run->step);
  tr_cancel_deinit(&run->cancel);
  tr_free(run);
  request->done(request, status);
}

static void end_part(run_t *run, tr_status_t status) {
  if (status) tr_cancel_fire(&run->cancel, status);
  tr_release(&run->object);
}

static void on_cancel(tr_watch_t *watch) {
  run_t *run = TR_CONTAINER_OF(watch, run_t, watch);
  if (tr_try_retain(&run->object)) end_part(run, tr_cancel_reason(run->request->call->cancel));
}

static void component_done(tr_component_run_t *component, tr_status_t status) {
  end_part(TR_CONTAINER_OF(component, stock_part_t, component)->run, status);
}

static void start_component(run_t *run, int32_t index) {
  const tr_multi_device_call_t *request = run->request;
  stock_part_t *part = &run->stock_parts[index];
  *part = (stock_part_t){{.call = request->call,
                          .component = &request->function->components.items[index],
                          .step_id = tr_step_id(run->step),
                          .cancel = &run->cancel,
                          .results = request->results,
                          .done = component_done},
                         run};
  tr_retain(&run->object);
  tr_component_run(&part->component);
}

static void step_done(tr_run_call_t *run_call, tr_status_t status, const tr_step_results_t *results) {
  run_t *run = TR_CONTAINER_OF(run_call, run_t, run_call);
  const tr_eager_function_t *function = run->request->function;
  for (int32_t i = 0; !status && i < function->result_count; i++) {
    int32_t fetch = function->results[i].fetch;
    if (fetch >= 0) tr_tensor_share(&results->fetches[fetch], &run->request->results[i]);
  }
  end_part(run, status);
}

static void start_step(run_t *run) {
  const tr_eager_call_t *call = run->request->call;
  for (int32_t i = 0; i < call->operand_count; i++) {
    run->feeds[i].index = i;
    tr_tensor_share(&call->values[i], &run->feeds[i].value);
  }
  run->feeds[call->operand_count] = (tr_feed_t){call->operand_count, tr_tensor_scalar(TR_INT64, &call->operation->id)};
  run->run_call =
      (tr_run_call_t){.feeds = run->feeds,
                      .feed_count = call->operand_count + 1,
                      .fetch_count = tr_prepared_graph_signature(run->request->function->prepared)->fetches.count,
                      .cancel = &run->cancel,
                      .deadline = TR_NEVER,
                      .done = step_done};
  tr_retain(&run->object);
  tr_step_run(run->step, &run->run_call);
}

void tr_multi_device_call_start(tr_multi_device_call_t *multi_device) {
  static const tr_class_t type = {"multi-device call", finish};
  const tr_eager_call_t *call = multi_device->call;
  const tr_eager_function_t *function = multi_device->function;
  size_t feed_count = (size_t)call->operand_count + 1;
  run_t *run = tr_alloc_array(
      1, sizeof *run + feed_count * sizeof(tr_feed_t) + (size_t)function->components.count * sizeof(stock_part_t));
  tr_status_t status =
      run ? tr_master_create_step(function->master, function->prepared, &run->step) : tr_out_of_memory();
  if (status) {
    if (run) tr_step_release(&run->step);
    tr_free(run);
    multi_device->done(multi_device, status);
    return;
  }
  tr_object_init(&run->object, &type);
  run->request = multi_device;
  run->stock_parts = (stock_part_t *)(run->feeds + feed_count);
  if (!tr_cancel_watch(call->cancel, &run->watch, on_cancel)) on_cancel(&run->watch);
  for (int32_t i = 0; i < function->components.count; i++) start_component(run, i);
  start_step(run);
  tr_release(&run->object);
}
