#include "api/eager/client.h"

#include "base/alloc.h"
#include "base/random.h"
#include "graph/cluster_def.h"
#include "rpc/grpc/channel.h"
#include "rpc/link/links.h"
#include "services/eager/paths.h"

typedef struct {
  tr_unary_t unary;
  const ProtobufCMessageDescriptor *response_type;
  tr_arena_t *arena;
  void *response;  // NULL if it is not wanted.
  tr_status_t status;
  tr_mutex_t mutex;  // Guards `is_done`.
  tr_condition_t done;
  bool is_done;
} call_t;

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
  tr_lock(&call->mutex);
  while (!call->is_done) tr_wait(&call->done, &call->mutex);
  tr_unlock(&call->mutex);
  return call->status;
}

// Stores a pointer to the response, which lives in `arena`, through `out_response`.
static tr_status_t call_task(tryst_context_t *context, int32_t task, const char *method, const void *request,
                             int64_t deadline, const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena,
                             void *out_response) {
  if (request) TR_TRY(tr_check_request_size(protobuf_c_message_get_packed_size(request)));
  call_t call = {.unary = {.address = tr_context_task(context, task)->address,
                           .method = method,
                           .deadline = deadline,
                           .cancel = &context->closing,
                           .done = end_call},
                 .response_type = response_type,
                 .arena = arena,
                 .response = out_response};
  tr_unary_start_message(context->caller, &call.unary, request);
  return tr_status_annotate(await_call(&call), "%s", tr_context_task(context, task)->name);
}

tr_status_t tr_task_enqueue(tryst_context_t *context, int32_t task, Tensorflow__Eager__QueueItem *item,
                            int64_t deadline, tr_arena_t *arena, Tensorflow__Eager__QueueResponse **out_response) {
  Tensorflow__Eager__EnqueueRequest request = TENSORFLOW__EAGER__ENQUEUE_REQUEST__INIT;
  request.context_id = context->id;
  request.queue = &item;
  request.n_queue = 1;
  Tensorflow__Eager__EnqueueResponse *response;
  TR_TRY(call_task(context, task, TR_EAGER_PATH("Enqueue"), &request, deadline,
                   &tensorflow__eager__enqueue_response__descriptor, arena, &response));
  if (!response->n_queue_response)
    return tr_error(TR_INTERNAL, "%s gave no answer", tr_context_task(context, task)->name);
  *out_response = response->queue_response[0];
  return TR_OK;
}

tr_status_t tr_tasks_register(tryst_context_t *context, const Tensorflow__FunctionDef *function, int64_t deadline) {
  Tensorflow__Eager__RegisterFunctionOp registration = TENSORFLOW__EAGER__REGISTER_FUNCTION_OP__INIT;
  registration.function_def = (Tensorflow__FunctionDef *)function;
  Tensorflow__Eager__QueueItem item = TENSORFLOW__EAGER__QUEUE_ITEM__INIT;
  item.item_case = TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_REGISTER_FUNCTION;
  item.register_function = &registration;
  for (int32_t task = 0; task < context->cluster.tasks.count; task++) {
    TR_AUTO_ARENA arena = {0};
    TR_TRY(tr_task_enqueue(context, task, &item, deadline, &arena, &(Tensorflow__Eager__QueueResponse *){0}));
  }
  return TR_OK;
}

static void keep_alive(tr_timer_t *timer) {
  enum { CALLS_PER_LIFETIME = 4 };
  tryst_context_t *context = TR_CONTAINER_OF(timer, tryst_context_t, keep_alive);
  if (tr_cancel_has_fired(&context->closing)) return;
  Tensorflow__Eager__KeepAliveRequest request = TENSORFLOW__EAGER__KEEP_ALIVE_REQUEST__INIT;
  request.context_id = context->id;
  for (int32_t task = 0; task < context->cluster.tasks.count; task++)
    tr_unary_notify(context->caller, tr_context_task(context, task)->address, TR_EAGER_PATH("KeepAlive"), &request);
  tr_timer_start(context->timers, timer, tr_deadline_after(context->lifetime / CALLS_PER_LIFETIME, 1), keep_alive);
}

typedef struct {
  tryst_context_t *context;
  int64_t deadline;
  tr_arena_t arena;
} joining_t;

// Each task must know the incarnations of all, since they are part of the keys under which tensors cross.
static tr_status_t ask_for_devices(joining_t *job, Tensorflow__Eager__CreateContextRequest *request) {
  tryst_context_t *context = job->context;
  request->cluster_device_attributes =
      TR_ARENA_NEW(&job->arena, Tensorflow__DeviceAttributes *, context->cluster.tasks.count);
  for (int32_t task = 0; task < context->cluster.tasks.count; task++) {
    TR_AUTO_ARENA answer = {0};
    Tensorflow__GetStatusResponse *status;
    TR_TRY(call_task(context, task, TR_WORKER_PATH("GetStatus"), NULL, job->deadline,
                     &tensorflow__get_status_response__descriptor, &answer, &status));
    TR_REQUIRE(status->n_device_attributes, "%s has no device", tr_context_task(context, task)->name);
    Tensorflow__DeviceAttributes *device = tr_message_new(&tensorflow__device_attributes__descriptor, &job->arena);
    device->name = (char *)context->devices[task];
    device->device_type = "CPU";
    device->incarnation = context->incarnations[task] = status->device_attributes[0]->incarnation;
    request->cluster_device_attributes[request->n_cluster_device_attributes++] = device;
  }
  return TR_OK;
}

static tr_status_t create_contexts(void *closure) {
  joining_t *job = closure;
  tryst_context_t *context = job->context;
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  config.allow_soft_placement = context->is_soft;
  config.log_device_placement = context->logs_placement;
  Tensorflow__ServerDef server = TENSORFLOW__SERVER_DEF__INIT;
  server.cluster = tr_cluster_to_def(&context->cluster, &job->arena);
  server.default_session_config = &config;
  server.protocol = "grpc";
  Tensorflow__Eager__CreateContextRequest request = TENSORFLOW__EAGER__CREATE_CONTEXT_REQUEST__INIT;
  request.server_def = &server;
  request.context_id = context->id;
  request.keep_alive_secs = context->lifetime / TR_SECOND;
  TR_TRY(ask_for_devices(job, &request));
  while (context->joined_count < context->cluster.tasks.count) {
    int32_t task = context->joined_count++;
    server.job_name = (char *)tr_context_task(context, task)->job;
    server.task_index = tr_context_task(context, task)->index;
    TR_TRY(call_task(context, task, TR_EAGER_PATH("CreateContext"), &request, job->deadline, NULL, NULL, NULL));
  }
  return TR_OK;
}

tr_status_t tr_tasks_join(tryst_context_t *context, int64_t silence_timeout, int64_t deadline) {
  context->id = tr_random_id();
  TR_TRY(tr_event_loop_create(&(tr_dialer_t){.tls = context->security.tls, .local_servers = context->local_servers},
                              &context->loop));
  TR_TRY(tr_timers_create(&context->timers));
  TR_TRY(tr_async_client_create(context->loop, context->timers,
                                silence_timeout ? silence_timeout : TR_DEFAULT_HEARTBEAT_SECONDS * TR_SECOND,
                                &context->caller));
  joining_t job = {.context = context, .deadline = deadline};
  tr_status_t status = tr_arena_guard(&job.arena, create_contexts, &job);
  tr_arena_deinit(&job.arena);
  if (!status) keep_alive(&context->keep_alive);
  return status;
}

// All at once, so that a frozen task delays no other. One that does not hear of the end lets the context expire.
static void close_contexts(tryst_context_t *context) {
  TR_AUTO_FREE call_t *calls = tr_alloc_array((size_t)context->joined_count, sizeof *calls);
  if (!calls) return;
  Tensorflow__Eager__CloseContextRequest request = TENSORFLOW__EAGER__CLOSE_CONTEXT_REQUEST__INIT;
  request.context_id = context->id;
  for (int32_t task = 0; task < context->joined_count; task++) {
    calls[task].unary = (tr_unary_t){.address = tr_context_task(context, task)->address,
                                     .method = TR_EAGER_PATH("CloseContext"),
                                     .deadline = tr_now() + TR_TIDYING_PATIENCE,
                                     .done = end_call};
    tr_unary_start_message(context->caller, &calls[task].unary, &request);
  }
  for (int32_t task = 0; task < context->joined_count; task++) tr_status_free(await_call(&calls[task]));
}

void tr_tasks_leave(tryst_context_t *context) {
  if (context->timers) tr_timer_stop(context->timers, &context->keep_alive);
  close_contexts(context);
  if (context->caller) tr_async_client_close(context->caller);
  tr_event_loop_destroy(context->loop);
  tr_timers_destroy(context->timers);
  tr_async_client_destroy(context->caller);
}
