#include "api/step.h"

#include "api/array.h"
#include "api/embedded_step.h"
#include "base/alloc.h"
#include "graph/model/unfed_inputs.h"
#include "proto/master.pb-c.h"
#include "proto/wire.h"
#include "tensor/wire.h"

enum { FEED_FIELD = 3, FETCH_FIELD = 1 };  // Of RunCallableRequest and RunCallableResponse.

static const tr_flag_t step_flags[] = {
    {"trace", NULL, "record when and where each node runs", 0},
    {0},
};

typedef tr_status_t resolve_fn(const tryst_graph_t *graph, const char *name, const char **out_tensor);

static tr_status_t resolve_all(const tryst_graph_t *graph, resolve_fn *resolve, tryst_list_t names, tr_arena_t *arena,
                               char ***out_tensors, size_t *out_count) {
  *out_count = tr_list_length(names);
  const char **tensors = TR_ARENA_NEW(arena, const char *, *out_count + 1);
  if (!tensors) return tr_out_of_memory();
  for (size_t i = 0; i < *out_count; i++) TR_TRY(resolve(graph, names[i], &tensors[i]));
  *out_tensors = (char **)tensors;
  return TR_OK;
}

static tr_names_t names_of(char **items, size_t count) {
  return (tr_names_t){(const char *const *)items, (int32_t)count};
}

// This is worked out in advance, because the program may add nodes to the graph while a run is under way.
static tr_status_t describe_unfed_inputs(const tr_model_t *model, const Tensorflow__CallableOptions *callable,
                                         tr_arena_t *arena, tr_buf_t *out_text) {
  tr_signature_t signature = {.feeds = names_of(callable->feed, callable->n_feed),
                              .fetches = names_of(callable->fetch, callable->n_fetch),
                              .targets = names_of(callable->target, callable->n_target)};
  tr_names_t inputs;
  TR_TRY(tr_model_find_unfed_inputs(model, &signature, arena, &inputs));
  if (!inputs.count) return TR_OK;
  tr_buf_printf(out_text, "the signature's %s", inputs.count == 1 ? "input" : "inputs");
  for (int32_t i = 0; i < inputs.count; i++) tr_buf_printf(out_text, "%s '%s'", i ? "," : "", inputs.items[i]);
  tr_buf_printf(out_text, " %s not fed", inputs.count == 1 ? "is" : "are");
  return tr_buf_status(out_text);
}

// Both Tryst and TensorFlow report a placeholder without a feed as INVALID_ARGUMENT.
tr_status_t tr_step_explain(const tryst_step_t *step, tr_status_t status) {
  if (!status) return TR_OK;
  if (!step->session->is_open) {
    tr_status_free(status);
    return tr_error(TR_CANCELLED, "the session has been closed");
  }
  if (!step->unfed_inputs.size || tr_status_code(status) != TR_INVALID_ARGUMENT) return status;
  return tr_status_annotate(status, "%.*s", TR_STR_ARGS(tr_buf_str(&step->unfed_inputs)));
}

static tr_status_t make_callable(tryst_step_t *step, Tensorflow__CallableOptions *callable, int64_t deadline,
                                 tr_arena_t *arena) {
  Tensorflow__MakeCallableRequest request = TENSORFLOW__MAKE_CALLABLE_REQUEST__INIT;
  request.session_handle = step->session->handle;
  request.options = callable;
  Tensorflow__MakeCallableResponse *response = NULL;
  tr_status_t status = tr_channel_call(step->session->client->channel, TR_MASTER_METHOD("MakeCallable"), &request,
                                       deadline, &tensorflow__make_callable_response__descriptor, arena, &response);
  if (!status) step->handle = response->handle;
  return tr_step_explain(step, status);
}

static void free_step(tryst_step_t *step) {
  if (step) tr_buf_deinit(&step->unfed_inputs);
  tr_free(step);
}

tryst_status_t tryst_step_prepare(tryst_session_t *session, tryst_list_t feeds, tryst_list_t fetches,
                                  tryst_list_t targets, tryst_list_t options, int64_t timeout_ms,
                                  tryst_step_t **out_step) {
  *out_step = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(step_flags), options, &arguments));
  Tensorflow__RunOptions tracing = TENSORFLOW__RUN_OPTIONS__INIT;
  tracing.trace_level = TENSORFLOW__RUN_OPTIONS__TRACE_LEVEL__FULL_TRACE;
  Tensorflow__CallableOptions callable = TENSORFLOW__CALLABLE_OPTIONS__INIT;
  callable.run_options = tr_flag(&arguments, "trace") ? &tracing : NULL;
  TR_AUTO_ARENA arena = {0};
  const tryst_graph_t *graph = session->graph;
  TR_TRY(resolve_all(graph, tr_graph_resolve_input, feeds, &arena, &callable.feed, &callable.n_feed));
  TR_TRY(resolve_all(graph, tr_graph_resolve_output, fetches, &arena, &callable.fetch, &callable.n_fetch));
  TR_TRY(resolve_all(graph, tr_graph_resolve_output, targets, &arena, &callable.target, &callable.n_target));

  tryst_step_t *step = TR_NEW(tryst_step_t);
  if (!step) return tr_out_of_memory();
  *step = (tryst_step_t){.session = session, .feed_count = callable.n_feed, .fetch_count = callable.n_fetch};
  tr_status_t status = describe_unfed_inputs(&graph->model, &callable, &arena, &step->unfed_inputs);
  if (!status) status = make_callable(step, &callable, tr_deadline_of_timeout(timeout_ms), &arena);
  if (status) {
    free_step(step);
  } else {
    *out_step = step;
  }
  return status;
}

void tryst_step_destroy(tryst_step_t *step) {
  if (step && step->session->is_open) {
    Tensorflow__ReleaseCallableRequest request = TENSORFLOW__RELEASE_CALLABLE_REQUEST__INIT;
    request.session_handle = step->session->handle;
    request.handle = step->handle;
    TR_AUTO_ARENA arena = {0};
    Tensorflow__ReleaseCallableResponse *response = NULL;
    tr_status_free(tr_channel_call(step->session->client->channel, TR_MASTER_METHOD("ReleaseCallable"), &request,
                                   tr_now() + TR_CLEANUP_TIMEOUT, &tensorflow__release_callable_response__descriptor,
                                   &arena, &response));
  }
  free_step(step);
}

static tr_status_t check_feeds(const tryst_step_t *step, tryst_array_t *const *feeds) {
  for (size_t i = 0; i < step->feed_count; i++) TR_REQUIRE(feeds && feeds[i], "feed %zu has no array", i);
  return TR_OK;
}

tr_status_t tr_step_write_request(const tryst_step_t *step, tryst_array_t *const *feeds, tr_rope_t *out_request) {
  TR_TRY(check_feeds(step, feeds));
  Tensorflow__RunCallableRequest request = TENSORFLOW__RUN_CALLABLE_REQUEST__INIT;
  request.session_handle = step->session->handle;
  request.handle = step->handle;
  tr_message_pack(&request, &out_request->own);
  for (size_t i = 0; i < step->feed_count; i++)
    TR_TRY(tr_wire_write_tensor(out_request, FEED_FIELD, NULL, &feeds[i]->tensor));
  return tr_check_request_size(tr_rope_size(out_request));
}

typedef struct {
  const tryst_step_t *step;
  tryst_array_t **fetches;
  size_t count;
} fetching_t;

static tr_status_t read_fetch(void *context, tr_reader_t field) {
  fetching_t *fetching = context;
  if (fetching->count++ >= fetching->step->fetch_count) return TR_OK;
  tr_tensor_t tensor;
  TR_TRY(tr_wire_read_tensor(NULL, field, &tensor));
  return tr_array_of_tensor(&tensor, &fetching->fetches[fetching->count - 1]);
}

tr_status_t tr_step_read_response(const tryst_step_t *step, tr_reader_t response, tryst_array_t **out_fetches,
                                  tr_buf_t *out_rest) {
  fetching_t fetching = {step, out_fetches, 0};
  tr_status_t status = tr_wire_extract(response, FETCH_FIELD, read_fetch, &fetching, out_rest);
  if (!status && fetching.count != step->fetch_count)
    status =
        tr_error(TR_INTERNAL, "the master returned %zu tensors for %zu fetches", fetching.count, step->fetch_count);
  if (status) tr_arrays_clear(out_fetches, step->fetch_count);
  return status;
}

static tr_status_t read_fetches(void *context, tr_reader_t response) {
  const fetching_t *fetching = context;
  TR_AUTO_BUF rest = {0};
  return tr_step_read_response(fetching->step, response, fetching->fetches, &rest);
}

tryst_status_t tryst_step_run(tryst_step_t *step, tryst_array_t *const *feeds, int64_t timeout_ms,
                              tryst_array_t **out_fetches) {
  TR_REQUIRE(out_fetches || !step->fetch_count, "the step has fetches, and nowhere to put them");
  for (size_t i = 0; i < step->fetch_count; i++) out_fetches[i] = NULL;
  if (step->session->client->embedded.count) {
    TR_TRY(check_feeds(step, feeds));
    return tr_step_explain(step, tr_embedded_step_run(step, feeds, tr_deadline_of_timeout(timeout_ms), out_fetches));
  }
  TR_CLEANUP(tr_rope_deinit) tr_rope_t request = {0};
  TR_TRY(tr_step_write_request(step, feeds, &request));
  tr_status_t status = tr_channel_call_encoded(step->session->client->channel, TR_MASTER_METHOD("RunCallable"),
                                               &request, tr_deadline_of_timeout(timeout_ms), read_fetches,
                                               &(fetching_t){.step = step, .fetches = out_fetches});
  return tr_step_explain(step, status);
}
