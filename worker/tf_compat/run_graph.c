#include "worker/tf_compat/run_graph.h"

#include <assert.h>

#include "base/alloc.h"
#include "rendezvous/encoding_cost.h"
#include "rpc/grpc/tensors.h"
#include "worker/tf_compat/late_failure.h"
#include "worker/tf_compat/step_state.h"
#include "worker/tf_compat/stock_session.h"

// A partial run may end between two calls. So a run shows its success by a dead tensor under this key, and its failure
// by the abort of its rendezvous.
#define END_OF_RUN ((tr_key_t){0})

// The fields that are read or written here without protobuf-c.
enum { REQUEST_SEND = 3, RESPONSE_RECV = 1, RESPONSE_PARTITION_GRAPH = 4 };

typedef struct call call_t;

typedef struct {
  tr_recv_t recv;
  call_t *call;
} fetch_t;

struct call {
  const tr_worker_modules_t *worker;
  tr_request_t *request;
  tr_arena_t arena;
  Tensorflow__RunGraphRequest *message;
  tr_worker_run_t *run;
  tr_watch_t watch;
  tr_recv_t end;
  fetch_t *fetches;
  tr_work_t answering;
  atomic_size_t pending;  // The fetches that have not ended, and one more while they are being started.
  _Atomic(tr_status_t) failure;
};

static bool is_last(const Tensorflow__RunGraphRequest *message) {
  return !message->is_partial || message->is_last_partial_run;
}

static tr_status_t write_reports(const call_t *call, tr_buf_t *response) {
  const tr_worker_run_t *run = call->run;
  const Tensorflow__ExecutorOpts *options = call->message->exec_opts;
  if (run->trace.events.count) {
    Tensorflow__DeviceStepStats device = tr_trace_stats(&run->trace, run->context.device_name);
    Tensorflow__StepStats stats = TENSORFLOW__STEP_STATS__INIT;
    stats.dev_stats = (Tensorflow__DeviceStepStats *[]){&device};
    stats.n_dev_stats = 1;
    Tensorflow__RunGraphResponse part = TENSORFLOW__RUN_GRAPH_RESPONSE__INIT;
    part.step_stats = &stats;
    tr_message_pack(&part, response);
  }
  if (!options || !options->record_partition_graphs) return TR_OK;
  TR_AUTO_BUF graph = {0};
  TR_TRY(tr_partition_pack_graph(run->partition, &graph));
  tr_wire_write_header(response, RESPONSE_PARTITION_GRAPH, graph.size);
  tr_buf_append(response, graph.data, graph.size);
  return TR_OK;
}

static tr_status_t write_results(const call_t *call, tr_rope_t *response) {
  for (size_t i = 0; i < call->message->n_recv_key; i++) {
    const char *key = call->message->recv_key[i];
    const tr_tensor_t *value = &call->fetches[i].recv.value;
    TR_REQUIRE(tr_tensor_is_set(value), "the fetch '%s' has no value: it is on a branch that was not taken", key);
    TR_TRY(tr_wire_write_tensor(response, RESPONSE_RECV, key, value));
  }
  if (is_last(call->message)) TR_TRY(write_reports(call, &response->own));
  return tr_wire_check_size(response);
}

static void answer(call_t *call, tr_status_t status) {
  tr_rope_t response = {0};
  assert(status || call->run);
  if (call->run) tr_cancel_unwatch(&call->request->cancel, &call->watch);
  if (!status) status = write_results(call, &response);
  if (status) {
    bool is_in_body = call->message && call->message->store_errors_in_response_body;
    tr_rope_deinit(&response);
    tr_fail_run_late(tr_worker_env_timers(call->worker->env), call->request, status, is_in_body);
  } else {
    tr_request_respond(call->request, TR_OK, &response);
  }
  for (size_t i = 0; call->message && call->fetches && i < call->message->n_recv_key; i++)
    tr_tensor_release(&call->fetches[i].recv.value);
  tr_worker_run_release(&call->run);
  tr_arena_deinit(&call->arena);
  tr_free(call);
}

static void answer_on_stream(tr_work_t *work) { answer(TR_CONTAINER_OF(work, call_t, answering), TR_OK); }

static bool has_slow_fetch(const call_t *call) {
  for (size_t i = 0; i < call->message->n_recv_key; i++) {
    if (tr_is_too_slow_to_send_here(&call->fetches[i].recv.value)) return true;
  }
  return false;
}

static void count_down(call_t *call, tr_status_t status) {
  if (status && !atomic_compare_exchange_strong(&call->failure, &(tr_status_t){TR_OK}, status)) tr_status_free(status);
  if (atomic_fetch_sub(&call->pending, 1) > 1) return;
  if (!call->failure && has_slow_fetch(call)) {
    call->answering.run = answer_on_stream;
    tr_streams_submit(call->worker->env->options.device->streams, &call->answering);
  } else {
    answer(call, call->failure);
  }
}

static void on_fetch(tr_recv_t *recv, tr_status_t status) {
  count_down(TR_CONTAINER_OF(recv, fetch_t, recv)->call, status);
}

// A tensor that has not been sent by the end of the run never will be.
static void fetch_all(call_t *call) {
  size_t count = call->message->n_recv_key;
  call->pending = count + 1;
  for (size_t i = 0; i < count; i++) tr_rendezvous_recv(&call->run->rendezvous, &call->fetches[i].recv);
  if (is_last(call->message) && call->pending > 1)
    tr_rendezvous_abort(&call->run->rendezvous, tr_invalid("the graph has sent nothing for one of the keys to fetch"));
  count_down(call, TR_OK);
}

static void on_end(tr_recv_t *recv, tr_status_t status) {
  call_t *call = TR_CONTAINER_OF(recv, call_t, end);
  if (status) {
    answer(call, status);
  } else {
    fetch_all(call);
  }
}

static void on_cancel(tr_watch_t *watch) {
  call_t *call = TR_CONTAINER_OF(watch, call_t, watch);
  tr_worker_run_fail(call->run, tr_cancel_reason(&call->request->cancel));
}

static tr_status_t skip_feed(TR_UNUSED void *context, TR_UNUSED tr_reader_t field) { return TR_OK; }

static tr_status_t feed(void *context, tr_reader_t field) {
  call_t *call = context;
  const char *key;
  tr_reader_t value;
  uint64_t incarnation;
  tr_tensor_message_t message = {0};
  TR_TRY(tr_wire_split_named_tensor(field, &call->arena, &key, &value));
  TR_TRY(tr_key_parse(key, &message.key, &incarnation));
  TR_TRY(tr_status_annotate(tr_wire_read_tensor(call->worker->env->options.device->memory, value, &message.value),
                            "feeding '%s'", key));
  return tr_rendezvous_send(&call->run->rendezvous, TR_LOCAL_ROUTE, &message);
}

static tr_status_t read_request(call_t *call, tr_request_ids_t *ids) {
  TR_AUTO_BUF rest = {0};
  TR_TRY(tr_wire_extract(call->request->body, REQUEST_SEND, skip_feed, NULL, &rest));
  TR_TRY(
      tr_message_unpack(&tensorflow__run_graph_request__descriptor, tr_buf_str(&rest), &call->arena, &call->message));
  const Tensorflow__RunGraphRequest *message = call->message;
  TR_TRY(tr_request_ids_claim(ids, message->request_id));
  if (message->n_recv_key && !(call->fetches = TR_ARENA_NEW(&call->arena, fetch_t, message->n_recv_key)))
    return tr_out_of_memory();
  for (size_t i = 0; i < message->n_recv_key; i++) {
    uint64_t incarnation;
    call->fetches[i] = (fetch_t){{.done = on_fetch}, call};
    TR_TRY(tr_key_parse(message->recv_key[i], &call->fetches[i].recv.key, &incarnation));
  }
  return TR_OK;
}

static void signal_end(tr_worker_run_t *run, tr_status_t status) {
  if (!status) status = tr_rendezvous_send(&run->rendezvous, TR_LOCAL_ROUTE, &(tr_tensor_message_t){.key = END_OF_RUN});
  if (status) tr_worker_run_fail(run, status);
}

// A partial run is started by its first call, and the later calls join it.
static tr_status_t find_run(call_t *call, bool *out_is_new) {
  static const tr_run_driver_t driver = {sizeof(tr_worker_run_t), .on_end = signal_end};
  const Tensorflow__RunGraphRequest *message = call->message;
  TR_AUTO_WORKER_RUN *fresh = NULL;  // This is released last, since the worker may be gone once its runs are.
  TR_AUTO_PARTITION *partition = NULL;
  TR_AUTO_PULL_TABLE *table = NULL;
  TR_TRY(tr_stock_graph_find(call->worker, message->create_worker_session_called, message->session_handle,
                             message->graph_handle, &partition));
  TR_TRY(tr_worker_session_open_pull_table(partition->session, (uint64_t)message->step_id, &table));
  TR_TRY(tr_worker_run_create_pulled(partition, (uint64_t)message->step_id, table, &driver, &fresh));
  if (message->is_partial) {
    TR_TRY(tr_stock_step_join_partial_run(fresh, message->is_last_partial_run, &call->run));
  } else {
    call->run = (tr_worker_run_t *)tr_retain(&fresh->object);
  }
  *out_is_new = call->run == fresh;
  return TR_OK;
}

tr_status_t tr_run_graph_serve(const tr_worker_modules_t *worker, tr_request_ids_t *ids, tr_request_t *request) {
  call_t *call = tr_alloc(sizeof *call);
  if (!call) return tr_out_of_memory();
  *call = (call_t){.worker = worker, .request = request, .end = {.key = END_OF_RUN, .done = on_end}};
  bool is_new = false;
  tr_status_t status = read_request(call, ids);
  if (!status) status = find_run(call, &is_new);
  if (status) {
    answer(call, status);
    return TR_OK;
  }
  TR_AUTO_WORKER_RUN *run = (tr_worker_run_t *)tr_retain(&call->run->object);
  TR_AUTO_BUF rest = {0};
  if (!tr_cancel_watch(&request->cancel, &call->watch, on_cancel)) on_cancel(&call->watch);
  status = tr_wire_extract(request->body, REQUEST_SEND, feed, call, &rest);
  if (status) tr_worker_run_fail(run, status);
  const Tensorflow__RunGraphRequest *message = call->message;
  bool is_traced = message->exec_opts && message->exec_opts->record_timeline;
  if (is_new)
    tr_worker_run_start(run, &(tr_worker_run_options_t){.tracing = is_traced ? TR_TRACE_ALL : TR_TRACE_NOTHING});
  if (is_last(message)) {
    tr_rendezvous_recv(&run->rendezvous, &call->end);
  } else if (tr_cancel_has_fired(&run->cancel)) {
    answer(call, tr_cancel_reason(&run->cancel));
  } else {
    fetch_all(call);
  }
  return TR_OK;
}
