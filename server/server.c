#include "server/server.h"

#include <stdio.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/heap.h"
#include "device/cgroup.h"
#include "kernels/plugin/plugin.h"
#include "kernels/registry.h"
#include "monitor/log.h"
#include "server/address.h"
#include "server/dashboard.h"
#include "server/process.h"
#include "server/profiler.h"
#include "server/reflection.h"
#include "services/eager/eager.h"
#include "worker/tf_compat/worker_service.h"
#include "worker/worker.h"

enum { ADDRESS_SIZE = 300, SAMPLE_SECONDS = 10 };

struct tr_server {
  tr_server_options_t options;
  tr_ops_t ops;
  tr_env_t env;
  tr_device_t *device;
  tr_users_t *users;  // NULL if no rule needs them.
  tr_event_loop_t *loop;
  tr_listener_t *listener;

  // Set by tr_server_start.
  char *cluster_spec;
  tr_cluster_t cluster;
  tr_links_t *links;
  tr_master_t *master;
  tr_jobs_t *jobs;
  tr_worker_t *worker;                  // NULL in a master without a device.
  tr_worker_service_t *worker_service;  // NULL if `worker` is.
  tr_eager_t *eager;                    // NULL if `worker` is.
  tr_profiler_t *profiler;              // NULL if `worker` is.

  const char *name;
  char address[ADDRESS_SIZE];  // Where it listens, with the port that it really has.
  int64_t start_time;
  tr_health_t health;
  tr_monitor_t *monitor;
  tr_dashboard_t dashboard;
  tr_http_t *http;
  bool is_stopped;
};

// A server needs some memory of its own however small its limits are.
enum { OWN_HEAP_SIZE = 16 << 20, OWN_BUFFER_SIZE = 64 << 20 };

static void report_accept_error(void *context, tr_status_t accept_error) {
  tr_server_t *server = context;
  if (accept_error) tr_log(TR_ERROR, server->name, TR_ACCEPT_ERROR_FORMAT, tr_status_message(accept_error));
  if (!accept_error) tr_log(TR_WARNING, server->name, "accepting connections again");
  tr_health_set_accept_error(&server->health, accept_error);
}

static void report_refusal(void *context, tr_status_t reason) {
  const tr_server_t *server = context;
  tr_log(TR_WARNING, server->name, "refused a connection, since %s; see --allow-user", tr_status_message(reason));
}

// A client may be silent for longer than a task, because it sends no heartbeats and has to be pinged.
static tr_listener_options_t listener_options(tr_server_t *server) {
  enum { HEARTBEAT_TIMEOUTS_FOR_A_CLIENT = 3, LARGEST_REQUESTS_AT_ONCE = 8 };
  int64_t heartbeat = server->options.links.heartbeat_timeout;
  int64_t request_size = server->options.limits.max_request_size;
  size_t buffer_size = tr_memory_limit(server->device->memory);
  if (request_size)
    buffer_size = TR_MIN(buffer_size, (size_t)TR_MIN(request_size, INT32_MAX) * LARGEST_REQUESTS_AT_ONCE);
  if (!heartbeat) heartbeat = TR_DEFAULT_HEARTBEAT_SECONDS * TR_SECOND;
  const tr_tls_t *tls = server->options.has_plaintext_clients ? NULL : server->options.tls;
  return (tr_listener_options_t){.address = server->options.listen,
                                 .tls = tls,
                                 .users = tls ? NULL : server->users,
                                 .silence_timeout = TR_MIN(heartbeat, TR_NEVER / 4) * HEARTBEAT_TIMEOUTS_FOR_A_CLIENT,
                                 .buffer_size = buffer_size + OWN_BUFFER_SIZE,
                                 .observer = {server, report_accept_error, report_refusal}};
}

// The usual soft limit of 1024 descriptors protects programs that use select. Tryst does not, so it raises the limit.
static void take_over_process(const tr_server_t *server) {
  tr_heap_set_limit(tr_memory_limit(server->device->memory) + OWN_HEAP_SIZE);
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

// With few streams, one network thread keeps up, and spares each message a change of threads. A thread that polls waits
// for one that works, so at most half of the cores poll.
static tr_event_loop_options_t loop_options(const tr_server_t *server) {
  enum { MAX_STREAMS_FOR_ONE_THREAD = 4, MAX_THREADS = 64 };
  const tr_server_options_t *options = &server->options;
  int streams = tr_streams_count(server->device->streams);
  bool has_several = options->owns_process && options->listen && streams > MAX_STREAMS_FOR_ONE_THREAD;
  return (tr_event_loop_options_t){
      .dialer = {options->tls, options->tls ? NULL : server->users, options->local_servers},
      .thread_count = has_several ? TR_MIN(streams, MAX_THREADS) : 1,
      .max_polling_count = options->never_polls ? 0 : tr_usable_cores() / 2,
      .owns_process = options->owns_process};
}

static bool needs_users(const tr_server_options_t *options) {
  bool has_plaintext_port = options->listen && (!options->tls || options->has_plaintext_clients);
  return !options->is_insecure && (has_plaintext_port || (options->http && tr_address_is_loopback(options->http)));
}

static tr_status_t bind_port(tr_server_t *server) {
  const tr_server_options_t *options = &server->options;
  if (needs_users(options)) TR_TRY(tr_users_create(options->allowed_users, &server->users));
  TR_TRY(tr_env_init(&server->env));
  TR_TRY(tr_device_create(&server->env, options->device, &server->device));
  if (options->owns_process) take_over_process(server);
  TR_TRY(tr_event_loop_create_with_options(loop_options(server), &server->loop));
  return tr_listener_create_with_options(server->loop, listener_options(server), &server->listener);
}

tr_status_t tr_server_create(const tr_server_options_t *options, tr_server_t **out_server) {
  *out_server = NULL;
  tr_server_t *server = TR_NEW(tr_server_t);
  if (!server) return tr_out_of_memory();
  server->options = *options;
  server->options.schedule = tr_schedule_with_defaults(options->schedule);
  tr_status_t status = bind_port(server);
  if (status) {
    tr_server_destroy(server);
  } else {
    *out_server = server;
  }
  return status;
}

tr_local_server_t tr_server_as_local(const tr_server_t *server, const char *address) {
  return (tr_local_server_t){.address = address, .listener = server->listener};
}

int tr_server_port(const tr_server_t *server) { return tr_listener_port(server->listener); }

tr_master_t *tr_server_master(const tr_server_t *server) { return server->master; }

const char *tr_server_address(const tr_server_t *server) { return server->address; }

static void refuse_request(TR_UNUSED void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_packet_t reply = {.kind = TR_PACKET_REPLY, .id = packet->id};
  tr_status_t refusal = tr_error(TR_FAILED_PRECONDITION, "the process at its address is a master without a device");
  tr_packet_set_status(&reply, refusal);
  tr_status_free(refusal);
  tr_peer_notify(from, &reply);
}

static const tr_packet_handler_t handlers_without_worker[] = {{TR_PACKET_REQUEST, .receive = refuse_request}, {0}};

static void log_loss(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_server_t *server = context;
  // This is no warning, since an orderly stop also ends a link. A step that fails because of it logs its own warning.
  if (!peer->is_stock && tr_health_is_serving(&server->health)) {
    tr_log(TR_INFO, server->name, "lost the link to %s: %s", *peer->address ? peer->address : "a master",
           tr_status_message(reason));
  }
}

static void describe(void *context, tr_report_t *report) {
  tr_server_t *server = context;
  report->fields.name = (char *)server->name;
  report->fields.address = server->address;
  report->fields.protocol = "tryst";
  report->fields.health = tr_health_is_serving(&server->health) ? TRYST__V1__TASK_STATUS__HEALTH__SERVING
                                                                : TRYST__V1__TASK_STATUS__HEALTH__STOPPING;
  tr_process_report(server->device->memory, server->start_time, report);
  tr_links_report(server->links, report);
  tr_master_report(server->master, report);
  if (server->worker) tr_worker_report(server->worker, report);
  if (server->eager) tr_eager_report(server->eager, report);
}

static tr_status_t add_monitoring(tr_server_t *server, const tr_task_t *own) {
  server->start_time = tr_now();
  if (server->options.listen) {
    snprintf(server->address, sizeof server->address, "%.*s:%d",
             TR_STR_ARGS(tr_address_without_port(server->options.listen)), tr_server_port(server));
  } else if (own) {
    snprintf(server->address, sizeof server->address, "%s", own->address);
  }
  tr_monitor_options_t monitor = {
      &server->cluster, own, tr_links_async_client(server->links), server->master, server->jobs, describe, server};
  TR_TRY(tr_monitor_create(&monitor, server->listener, &server->monitor));
  if (own) TR_TRY(tr_profiler_create(server->device, own->name, server->listener, &server->profiler));
  TR_TRY(tr_reflection_add_service(server->listener));
  return tr_health_add_service(&server->health, server->listener);
}

static tr_status_t start_http(tr_server_t *server) {
  const char *address = server->options.http;
  server->dashboard = (tr_dashboard_t){server->monitor, &server->health, server->options.has_all_metrics};
  bool is_local = tr_address_is_loopback(address);
  tr_http_options_t http = {address, is_local ? NULL : server->options.tls, tr_dashboard_routes, &server->dashboard,
                            is_local ? server->users : NULL};
  TR_TRY(tr_http_start(&http, &server->http));
  tr_master_sample_every(server->master, SAMPLE_SECONDS * TR_SECOND);
  tr_log(TR_INFO, server->name, "the status page is at %s://%.*s:%d/", http.tls ? "https" : "http",
         TR_STR_ARGS(tr_address_without_port(address)), tr_http_port(server->http));
  return TR_OK;
}

static tr_status_t add_worker(tr_server_t *server, const tr_task_t *own) {
  tr_worker_options_t options = {
      .task = own,
      .ops = &server->ops,
      .device = server->device,
      .links = server->links,
      .schedule = server->options.schedule,
      .orphan_timeout = server->options.orphan_timeout,
      .cluster_spec = server->cluster_spec,
      .max_request_size = server->options.limits.max_request_size,
  };
  TR_TRY(tr_worker_create(&options, &server->worker));
  return tr_worker_service_create(server->worker, server->listener, &server->worker_service);
}

static void trim_memory(void *device) { tr_device_trim_later(device); }

static tr_status_t add_master(tr_server_t *server, int32_t own_task) {
  tr_master_options_t options = {
      .cluster_spec = server->cluster_spec,
      .cluster = &server->cluster,
      .own_task = own_task,
      .ops = &server->ops,
      .links = server->links,
      .env = &server->env,
      .memory = server->device->memory,
      .trim_memory = trim_memory,
      .trim_context = server->device,
      .limits = server->options.limits,
      .incarnation = server->worker ? tr_worker_incarnation(server->worker) : 0,
  };
  return tr_master_create(&options, server->listener, &server->master);
}

static tr_status_t add_eager(tr_server_t *server, const tr_task_t *own) {
  tr_eager_options_t options = {
      .task = own,
      .ops = &server->ops,
      .device = server->device,
      .links = server->links,
      .worker = server->worker,
      .master = server->master,
  };
  return tr_eager_create(&options, server->listener, &server->eager);
}

static tr_status_t add_jobs(tr_server_t *server) {
  tr_jobs_options_t options = server->options.jobs;
  options.device = server->device;
  options.upload_timeout = server->options.orphan_timeout;
  return tr_jobs_create(options, server->master, server->listener, &server->jobs);
}

tr_status_t tr_server_start(tr_server_t *server, const char *cluster_spec, const char *task) {
  if (!(server->cluster_spec = tr_strdup(cluster_spec))) return tr_out_of_memory();
  TR_TRY(tr_cluster_parse(cluster_spec, &server->cluster));
  int32_t position = -1;
  if (task) TR_TRY(tr_cluster_find(&server->cluster, task, &position));
  const tr_task_t *own = task ? &server->cluster.tasks.items[position] : NULL;
  server->name = own ? own->name : "master";
  TR_TRY(tr_ops_add_builtins(&server->ops));
  TR_TRY(tr_ops_add_standard_kernels(&server->ops));
  TR_TRY(tr_ops_add_eager_kernels(&server->ops));
  for (int i = 0; i < TR_MAX_PLUGINS && server->options.plugins[i]; i++)
    TR_TRY(tr_ops_add_plugin(&server->ops, server->options.plugins[i]));
  server->options.links.streams = server->device->streams;
  TR_TRY(tr_links_create(server->loop, server->listener, server->env.timers, server->device->memory,
                         own ? own->address : NULL, server->options.links, &server->links));
  if (own) TR_TRY(add_worker(server, own));
  TR_TRY(add_master(server, position));
  if (own) TR_TRY(add_eager(server, own));
  tr_dispatcher_add(tr_links_dispatcher(server->links),
                    (tr_receiver_t){server, own ? NULL : handlers_without_worker, log_loss});
  TR_TRY(add_jobs(server));  // A recovered job opens links at once, so the dispatcher must be complete by now.
  TR_TRY(add_monitoring(server, own));
  tr_listener_start(server->listener);
  if (server->options.http) TR_TRY(start_http(server));
  tr_log(TR_INFO, server->name, "serving on %s", server->address);
  return TR_OK;
}

void tr_server_stop(tr_server_t *server) {
  if (server->is_stopped) return;
  server->is_stopped = true;
  if (tr_health_is_serving(&server->health)) tr_log(TR_INFO, server->name, "stopping");
  tr_health_stop(&server->health);
  if (server->monitor) tr_monitor_stop(server->monitor);
  if (server->profiler) tr_profiler_stop(server->profiler);
  if (server->eager) tr_eager_stop(server->eager);
  tr_jobs_stop(server->jobs);
  if (server->master) tr_master_stop(server->master);
  if (server->links) tr_links_close(server->links);
}

void tr_server_destroy(tr_server_t *server) {
  if (!server) return;
  tr_server_stop(server);
  if (server->listener) tr_listener_stop(server->listener);
  if (server->worker) tr_worker_stop(server->worker);
  if (server->eager) tr_eager_drain(server->eager);
  if (server->loop) tr_event_loop_drain(server->loop);
  tr_http_destroy(server->http);
  tr_listener_destroy(server->listener);
  tr_event_loop_destroy(server->loop);
  if (server->device) tr_device_drain(server->device);
  tr_env_deinit(&server->env);
  tr_monitor_destroy(server->monitor);
  tr_profiler_destroy(server->profiler);
  tr_eager_destroy(server->eager);
  tr_jobs_destroy(server->jobs);
  tr_master_destroy(server->master);
  tr_worker_service_destroy(server->worker_service);
  tr_worker_destroy(server->worker);
  tr_links_destroy(server->links);
  tr_device_destroy(server->device);
  tr_users_destroy(server->users);
  tr_cluster_deinit(&server->cluster);
  tr_ops_deinit(&server->ops);
  tr_free(server->cluster_spec);
  tr_free(server);
}
