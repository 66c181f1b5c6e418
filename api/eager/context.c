#include "api/eager/context.h"

#include "api/eager/op_queue.h"
#include "api/graph.h"
#include "base/alloc.h"
#include "server/embedded.h"
#include "server/security.h"
#include "server/server_flags.h"

#define LOCAL_JOB "localhost"

struct tryst_context {
  tr_arena_t arena;
  tr_context_options_t options;
  pthread_key_t thread_policies;  // A thread's value is its own tr_policies_t, which is a constant, or NULL.
  bool has_key;                   // `thread_policies` has been created.
  tr_security_t security;
  tr_server_t *server;                 // The local task.
  tr_local_server_t local_servers[2];  // The local task, and the zeroed row that ends the list.
  tr_cluster_t cluster;                // It includes the local task.
  int32_t local_task;
  tr_eager_client_t client;
  tr_op_queue_t *queue;    // NULL if the context is synchronous.
  tr_mutex_t graph_mutex;  // Guards `graph`.
  tryst_graph_t *graph;    // It has the definitions of the ops and the functions, which never move.
};

static const tr_task_t *task_at(const tryst_context_t *context, int32_t task) {
  return &context->cluster.tasks.items[task];
}

static tr_status_t parse_cluster(tryst_context_t *context, const char *remote_spec, const char *local_spec) {
  const char *spec = remote_spec ? tr_arena_printf(&context->arena, "%s;%s", local_spec, remote_spec) : local_spec;
  if (!spec) return tr_out_of_memory();
  TR_TRY(tr_status_annotate(tr_cluster_parse(spec, &context->cluster), "the option 'cluster'"));
  return tr_cluster_find(&context->cluster, LOCAL_JOB ":0", &context->local_task);
}

static tr_status_t start_local_task(tryst_context_t *context, const tr_arguments_t *arguments,
                                    tr_server_options_t options) {
  TR_USE_PLAIN_LOCALE;
  if (!options.listen) options.listen = "127.0.0.1:0";
  if (!tr_flag(arguments, "cluster")) options.listen = NULL;
  options.local_servers = context->local_servers;
  TR_TRY(tr_security_from_flags(arguments, &context->security, &options));
  if (options.listen) TR_TRY(tr_security_check_address(&context->security, options.listen));
  TR_TRY(tr_server_create(&options, &context->server));
  const char *spec = options.listen ? tr_arena_printf(&context->arena, LOCAL_JOB "=%.*s:%d",
                                                      TR_STR_ARGS(tr_address_without_port(options.listen)),
                                                      tr_server_port(context->server))
                                    : LOCAL_JOB "=" TR_EMBEDDED_HOST ":1";
  if (!spec) return tr_out_of_memory();
  TR_TRY(parse_cluster(context, tr_flag(arguments, "cluster"), spec));
  context->local_servers[0] = tr_server_as_local(context->server, task_at(context, context->local_task)->address);
  return tr_server_start(context->server, spec, LOCAL_JOB ":0");
}

static tr_status_t create_policies_key(tryst_context_t *context) {
  int error_number = pthread_key_create(&context->thread_policies, NULL);
  context->has_key = !error_number;
  return error_number ? tr_system_error(error_number, "this process has too many eager contexts") : TR_OK;
}

tryst_status_t tryst_context_create(tryst_list_t options, int64_t timeout_ms, tryst_context_t **out_context) {
  *out_context = NULL;
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(
      TR_FLAG_TABLES(tr_context_flags, tr_policy_flags, tr_access_flags, tr_tls_flags, tr_server_flags), options,
      &arguments));
  TR_AUTO(context) *context = TR_NEW(tryst_context_t);
  if (!context) return tr_out_of_memory();
  tr_server_options_t server_options;
  TR_TRY(tr_arguments_keep(&arguments, &context->arena));
  TR_TRY(tr_context_options_read(&arguments, &context->options));
  TR_TRY(create_policies_key(context));
  TR_TRY(tr_server_options_from_flags(&arguments, &server_options));
  TR_TRY(tr_graph_create(&arguments, &context->graph));
  TR_TRY(start_local_task(context, &arguments, server_options));
  tr_eager_client_spec_t client = {.cluster = &context->cluster,
                                   .local_task = context->local_task,
                                   .dialer = {.tls = context->security.tls, .local_servers = context->local_servers},
                                   .silence_timeout = server_options.links.heartbeat_timeout,
                                   .options = context->options};
  TR_TRY(tr_eager_client_connect(&context->client, &client, deadline));
  if (context->options.is_async) TR_TRY(tr_op_queue_create(&context->queue));
  *out_context = TR_TAKE(context);
  return TR_OK;
}

void tryst_context_destroy(tryst_context_t *context) {
  if (!context) return;
  tr_cancel_fire(&context->client.closing, tr_error(TR_CANCELLED, "the eager context has been destroyed"));
  tr_op_queue_destroy(context->queue);
  tr_eager_client_deinit(&context->client);
  tr_server_destroy(context->server);
  if (context->has_key) pthread_key_delete(context->thread_policies);
  tryst_graph_destroy(context->graph);
  tr_cluster_deinit(&context->cluster);
  tr_security_deinit(&context->security);
  tr_arena_deinit(&context->arena);
  tr_free(context);
}

tryst_list_t tryst_context_devices(const tryst_context_t *context) { return context->client.devices; }

tryst_status_t tryst_context_set_thread_options(tryst_context_t *context, tryst_list_t options) {
  const tr_policies_t *policies;
  TR_TRY(tr_policies_override(context->options.policies, options, &policies));
  return pthread_setspecific(context->thread_policies, policies) ? tr_out_of_memory() : TR_OK;
}

static tr_status_t find_task(const tryst_context_t *context, const char *device, int32_t *out_task) {
  *out_task = context->local_task;
  if (!device) return TR_OK;
  tr_device_spec_t spec;
  TR_TRY(tr_device_spec_parse(device, &spec));
  bool is_met = tr_device_spec_matches_task(&spec, task_at(context, *out_task));
  for (int32_t task = 0; !is_met && task < context->cluster.tasks.count; task++) {
    if ((is_met = tr_device_spec_matches_task(&spec, task_at(context, task)))) *out_task = task;
  }
  TR_REQUIRE(context->options.is_soft || (is_met && tr_device_spec_matches_cpu(&spec)),
             "the context has no device '%s', and soft placement is off", device);
  return TR_OK;
}

tr_status_t tr_context_new_op(tryst_context_t *context, tryst_handle_t *const *inputs, size_t input_count,
                              const char *device, int64_t timeout_ms, tr_eager_op_t **out_op) {
  tr_eager_op_t *op = *out_op = TR_NEW(tr_eager_op_t);
  if (!op) return tr_out_of_memory();
  op->context = context;
  op->client = &context->client;
  op->deadline = tr_deadline_of_timeout(timeout_ms);
  op->options = context->options;
  const tr_policies_t *thread_policies = pthread_getspecific(context->thread_policies);
  if (thread_policies) op->options.policies = *thread_policies;
  TR_TRY(tr_eager_op_set_inputs(op, inputs, input_count));
  return find_task(context, device, &op->task);
}

tr_status_t tr_context_submit(tryst_context_t *context, tr_eager_op_t **op, tryst_handle_t **out_handles) {
  if (context->queue) return tr_op_queue_push(context->queue, op, out_handles);
  TR_TRY(tr_eager_op_run(*op));
  tr_eager_op_share_outputs(*op, out_handles);
  return TR_OK;
}

tryst_status_t tryst_context_wait(tryst_context_t *context, int64_t timeout_ms) {
  return context->queue ? tr_op_queue_wait(context->queue, tr_deadline_of_timeout(timeout_ms)) : TR_OK;
}

const tr_op_t *tr_context_find_op(tryst_context_t *context, const char *name) {
  tr_lock(&context->graph_mutex);
  const tr_op_t *op = tr_model_find_op(&context->graph->model, name);
  tr_unlock(&context->graph_mutex);
  return op;
}

// The functions are checked here first, so that the tasks never disagree on what a name means.
tryst_status_t tryst_context_add_functions(tryst_context_t *context, const tryst_graph_t *graph, int64_t timeout_ms) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  tr_lock(&context->graph_mutex);
  tr_status_t status = tr_model_add_functions_of(&context->graph->model, &graph->model);
  tr_unlock(&context->graph_mutex);
  for (int i = 0; !status && i < graph->model.library.functions.count; i++)
    status = tr_eager_client_register(&context->client, graph->model.library.functions.items[i]->function, deadline);
  return status;
}
