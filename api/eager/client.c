#include "api/eager/client.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/work.h"
#include "graph/cluster_def.h"
#include "graph/device_attributes.h"
#include "proto/worker_service.h"
#include "rpc/grpc/channel.h"
#include "rpc/link/links.h"
#include "services/eager/paths.h"

typedef struct {
  tr_unary_t unary;
  const ProtobufCMessageDescriptor *response_type;
  tr_arena_t *arena;
  void *response;  // Where the pointer to the response is stored, or NULL if the response is not wanted.
  tr_status_t status;
  tr_mutex_t mutex;  // Guards `is_done`.
  tr_condition_t done;
  bool is_done;
} call_t;

static const tr_task_t *task_at(const tr_eager_client_t *client, int32_t task) {
  return &client->cluster->tasks.items[task];
}

static void end_call(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  call_t *call = TR_CONTAINER_OF(unary, call_t, unary);
  call->status =
      status || !call->response ? status : tr_message_read(call->response_type, response, call->arena, call->response);
  tr_lock(&call->mutex);
  call->is_done = true;
  tr_signal(&call->done);
  tr_unlock(&call->mutex);
}

static tr_status_t await_call(call_t *call) {
  tr_hand_over_deferred();  // On a host stream, deferred work would otherwise wait until the call has ended.
  tr_lock(&call->mutex);
  while (!call->is_done) tr_wait(&call->done, &call->mutex);
  tr_unlock(&call->mutex);
  return call->status;
}

// Stores a pointer to the response, which lives in `arena`, through `out_response`.
static tr_status_t call_task(tr_eager_client_t *client, int32_t task, const char *method, const void *request,
                             int64_t deadline, const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena,
                             void *out_response) {
  if (request) TR_TRY(tr_check_request_size(protobuf_c_message_get_packed_size(request)));
  call_t call = {.unary = {.address = task_at(client, task)->address,
                           .method = method,
                           .deadline = deadline,
                           .cancel = &client->closing,
                           .done = end_call},
                 .response_type = response_type,
                 .arena = arena,
                 .response = out_response};
  tr_unary_start_message(client->rpc_client, &call.unary, request);
  return tr_status_annotate(await_call(&call), "%s", task_at(client, task)->name);
}

int64_t tr_eager_client_new_op_id(tr_eager_client_t *client) { return ++client->last_op_id; }

void tr_eager_client_notify(tr_eager_client_t *client, int32_t task, const tr_one_item_request_t *enqueue) {
  if (tr_cancel_has_fired(&client->closing)) return;
  tr_unary_notify(client->rpc_client, task_at(client, task)->address, TR_EAGER_PATH("Enqueue"), &enqueue->request);
}

tr_status_t tr_eager_client_enqueue(tr_eager_client_t *client, int32_t task, const tr_one_item_request_t *enqueue,
                                    int64_t deadline, tr_arena_t *arena,
                                    Tensorflow__Eager__QueueResponse **out_response) {
  Tensorflow__Eager__EnqueueResponse *response;
  TR_TRY(call_task(client, task, TR_EAGER_PATH("Enqueue"), &enqueue->request, deadline,
                   &tensorflow__eager__enqueue_response__descriptor, arena, &response));
  if (!response->n_queue_response) return tr_error(TR_INTERNAL, "%s gave no answer", task_at(client, task)->name);
  *out_response = response->queue_response[0];
  return TR_OK;
}

tr_status_t tr_eager_client_register(tr_eager_client_t *client, const Tensorflow__FunctionDef *function,
                                     int64_t deadline) {
  Tensorflow__Eager__RegisterFunctionOp registration = TENSORFLOW__EAGER__REGISTER_FUNCTION_OP__INIT;
  registration.function_def = (Tensorflow__FunctionDef *)function;
  tr_one_item_request_t enqueue;
  tr_one_item_request_init(&enqueue, client->context_id, TR_QUEUE_ITEM(REGISTER_FUNCTION));
  enqueue.item.register_function = &registration;
  for (int32_t task = 0; task < client->cluster->tasks.count; task++) {
    TR_AUTO_ARENA arena = {0};
    TR_TRY(tr_eager_client_enqueue(client, task, &enqueue, deadline, &arena, &(Tensorflow__Eager__QueueResponse *){0}));
  }
  return TR_OK;
}

static void keep_alive(tr_timer_t *timer) {
  enum { CALLS_PER_LIFETIME = 4 };
  tr_eager_client_t *client = TR_CONTAINER_OF(timer, tr_eager_client_t, keep_alive);
  if (tr_cancel_has_fired(&client->closing)) return;
  Tensorflow__Eager__KeepAliveRequest request = TENSORFLOW__EAGER__KEEP_ALIVE_REQUEST__INIT;
  request.context_id = client->context_id;
  for (int32_t task = 0; task < client->cluster->tasks.count; task++)
    tr_unary_notify(client->rpc_client, task_at(client, task)->address, TR_EAGER_PATH("KeepAlive"), &request);
  tr_timer_start(client->timers, timer, tr_deadline_after(client->options.lifetime / CALLS_PER_LIFETIME, 1),
                 keep_alive);
}

typedef struct {
  tr_eager_client_t *client;
  int64_t deadline;
  tr_arena_t arena;
} connector_t;

// Each task must know the incarnations of all tasks, because they are part of the rendezvous keys.
static tr_status_t ask_for_devices(connector_t *connector, Tensorflow__Eager__CreateContextRequest *request) {
  tr_eager_client_t *client = connector->client;
  request->cluster_device_attributes =
      TR_ARENA_NEW(&connector->arena, Tensorflow__DeviceAttributes *, client->cluster->tasks.count);
  for (int32_t task = 0; task < client->cluster->tasks.count; task++) {
    TR_AUTO_ARENA answer = {0};
    Tensorflow__GetStatusResponse *status;
    TR_TRY(call_task(client, task, TR_WORKER_PATH("GetStatus"), NULL, connector->deadline,
                     &tensorflow__get_status_response__descriptor, &answer, &status));
    TR_REQUIRE(status->n_device_attributes, "%s has no device", task_at(client, task)->name);
    client->incarnations[task] = status->device_attributes[0]->incarnation;
    Tensorflow__DeviceAttributes device = tr_device_attributes(task_at(client, task), client->incarnations[task], 0);
    request->cluster_device_attributes[request->n_cluster_device_attributes++] =
        tr_arena_copy(&connector->arena, &device, sizeof device);
  }
  return TR_OK;
}

static tr_status_t create_contexts(void *closure) {
  connector_t *connector = closure;
  tr_eager_client_t *client = connector->client;
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  config.allow_soft_placement = client->options.is_soft;
  config.log_device_placement = client->options.logs_placement;
  Tensorflow__ServerDef server = TENSORFLOW__SERVER_DEF__INIT;
  server.cluster = tr_cluster_to_def(client->cluster, &connector->arena);
  server.default_session_config = &config;
  server.protocol = "grpc";
  Tensorflow__Eager__CreateContextRequest request = TENSORFLOW__EAGER__CREATE_CONTEXT_REQUEST__INIT;
  request.server_def = &server;
  request.context_id = client->context_id;
  request.keep_alive_secs = client->options.lifetime / TR_SECOND;
  TR_TRY(ask_for_devices(connector, &request));
  while (client->created_count < client->cluster->tasks.count) {
    int32_t task = client->created_count++;
    server.job_name = (char *)task_at(client, task)->job;
    server.task_index = task_at(client, task)->index;
    TR_TRY(call_task(client, task, TR_EAGER_PATH("CreateContext"), &request, connector->deadline, NULL, NULL, NULL));
  }
  return TR_OK;
}

static tr_status_t list_devices(tr_eager_client_t *client) {
  int32_t count = client->cluster->tasks.count;
  client->devices = TR_ARENA_NEW(&client->arena, const char *, count + 1);
  client->incarnations = TR_ARENA_NEW(&client->arena, uint64_t, count);
  if (!client->devices || !client->incarnations) return tr_out_of_memory();
  for (int32_t task = 0; task < count; task++) client->devices[task] = task_at(client, task)->device;
  return TR_OK;
}

tr_status_t tr_eager_client_connect(tr_eager_client_t *client, const tr_eager_client_spec_t *spec, int64_t deadline) {
  client->cluster = spec->cluster;
  client->local_task = spec->local_task;
  client->options = spec->options;
  client->context_id = tr_random_id();
  TR_TRY(list_devices(client));
  TR_TRY(tr_event_loop_create(&spec->dialer, &client->loop));
  TR_TRY(tr_timers_create(&client->timers));
  int64_t silence_timeout = spec->silence_timeout ? spec->silence_timeout : TR_DEFAULT_HEARTBEAT_SECONDS * TR_SECOND;
  TR_TRY(tr_async_client_create(client->loop, client->timers, silence_timeout, &client->rpc_client));
  connector_t connector = {.client = client, .deadline = deadline};
  tr_status_t status = tr_arena_guard(&connector.arena, create_contexts, &connector);
  tr_arena_deinit(&connector.arena);
  if (!status) keep_alive(&client->keep_alive);
  return status;
}

// The calls are made side by side, so that a frozen task delays no other. A task that misses its call lets the context
// expire.
static void close_contexts(tr_eager_client_t *client) {
  TR_AUTO_FREE call_t *calls = tr_alloc_array((size_t)client->created_count, sizeof *calls);
  if (!calls) return;
  Tensorflow__Eager__CloseContextRequest request = TENSORFLOW__EAGER__CLOSE_CONTEXT_REQUEST__INIT;
  request.context_id = client->context_id;
  for (int32_t task = 0; task < client->created_count; task++) {
    calls[task].unary = (tr_unary_t){.address = task_at(client, task)->address,
                                     .method = TR_EAGER_PATH("CloseContext"),
                                     .deadline = tr_now() + TR_CLEANUP_TIMEOUT,
                                     .done = end_call};
    tr_unary_start_message(client->rpc_client, &calls[task].unary, &request);
  }
  for (int32_t task = 0; task < client->created_count; task++) tr_status_free(await_call(&calls[task]));
}

void tr_eager_client_deinit(tr_eager_client_t *client) {
  if (client->timers) tr_timer_stop(client->timers, &client->keep_alive);
  close_contexts(client);
  if (client->rpc_client) tr_async_client_close(client->rpc_client);
  tr_event_loop_destroy(client->loop);
  tr_timers_destroy(client->timers);
  tr_async_client_destroy(client->rpc_client);
  tr_cancel_deinit(&client->closing);
  tr_arena_deinit(&client->arena);
}
