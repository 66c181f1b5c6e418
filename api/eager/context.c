#include "api/eager/context.h"

#include "api/eager/client.h"
#include "api/eager/op.h"
#include "base/alloc.h"
#include "server/embedded.h"
#include "server/server_flags.h"

#define LOCAL_JOB "localhost"

static tr_status_t list_devices(tryst_context_t *context, const char *remote_spec, const char *local_spec) {
  const char *spec = remote_spec ? tr_arena_printf(&context->arena, "%s;%s", local_spec, remote_spec) : local_spec;
  if (!spec) return tr_out_of_memory();
  TR_TRY(tr_status_annotate(tr_cluster_parse(spec, &context->cluster), "the option 'cluster'"));
  TR_TRY(tr_cluster_find(&context->cluster, LOCAL_JOB ":0", &context->local_task));
  int32_t count = context->cluster.tasks.count;
  context->devices = TR_ARENA_NEW(&context->arena, const char *, count + 1);
  context->incarnations = TR_ARENA_NEW(&context->arena, uint64_t, count);
  if (!context->devices || !context->incarnations) return tr_out_of_memory();
  for (int32_t task = 0; task < count; task++) context->devices[task] = tr_context_task(context, task)->device;
  return TR_OK;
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
  TR_TRY(list_devices(context, tr_flag(arguments, "cluster"), spec));
  context->local_servers[0] =
      tr_server_as_local(context->server, tr_context_task(context, context->local_task)->address);
  return tr_server_start(context->server, spec, LOCAL_JOB ":0");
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
  TR_TRY(tr_context_read_options(context, &arguments));
  TR_TRY(tr_server_options_from_flags(&arguments, &server_options));
  TR_TRY(tr_graph_create(&arguments, &context->graph));
  TR_TRY(start_local_task(context, &arguments, server_options));
  TR_TRY(tr_tasks_join(context, server_options.links.heartbeat_timeout, deadline));
  if (context->is_async) TR_TRY(tr_chores_start_thread(context));
  *out_context = TR_TAKE(context);
  return TR_OK;
}

void tryst_context_destroy(tryst_context_t *context) {
  if (!context) return;
  tr_cancel_fire(&context->closing, tr_error(TR_CANCELLED, "the eager context has been destroyed"));
  tr_chores_stop_thread(context);
  tr_tasks_leave(context);
  tr_server_destroy(context->server);
  if (context->has_key) pthread_key_delete(context->thread_policies);
  tryst_graph_destroy(context->graph);
  tr_status_free(context->failure);
  tr_cancel_deinit(&context->closing);
  tr_cluster_deinit(&context->cluster);
  tr_security_deinit(&context->security);
  tr_arena_deinit(&context->arena);
  tr_free(context);
}

tryst_list_t tryst_context_devices(const tryst_context_t *context) { return context->devices; }

tr_status_t tr_context_find_device(const tryst_context_t *context, const char *device, int32_t *out_task) {
  *out_task = context->local_task;
  if (!device) return TR_OK;
  tr_device_spec_t spec;
  TR_TRY(tr_device_spec_parse(device, &spec));
  bool is_met = tr_device_spec_matches_task(&spec, tr_context_task(context, *out_task));
  for (int32_t task = 0; !is_met && task < context->cluster.tasks.count; task++) {
    if ((is_met = tr_device_spec_matches_task(&spec, tr_context_task(context, task)))) *out_task = task;
  }
  TR_REQUIRE(context->is_soft || (is_met && tr_device_spec_matches_cpu(&spec)),
             "the context has no device '%s', and soft placement is off", device);
  return TR_OK;
}

tr_status_t tr_context_await_locked(tryst_context_t *context, int64_t deadline) {
  if (tr_now() >= deadline)
    return tr_error(TR_DEADLINE_EXCEEDED, "the timeout has passed while earlier ops were running");
  tr_wait_until(&context->changed, &context->mutex, deadline);
  return TR_OK;
}

// They are checked here first, so that the tasks never disagree on what a name means.
tryst_status_t tryst_context_add_functions(tryst_context_t *context, const tryst_graph_t *graph, int64_t timeout_ms) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  tr_lock(&context->graph_mutex);
  tr_status_t status = tr_model_add_functions_of(&context->graph->model, &graph->model);
  tr_unlock(&context->graph_mutex);
  for (int i = 0; !status && i < graph->model.library.functions.count; i++)
    status = tr_tasks_register(context, graph->model.library.functions.items[i]->function, deadline);
  return status;
}
