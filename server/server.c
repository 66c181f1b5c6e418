#include "server/server.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/heap.h"
#include "eager/eager.h"
#include "kernels/plugin/plugin.h"
#include "kernels/registry.h"
#include "monitor/log.h"
#include "server/address.h"
#include "server/dashboard.h"
#include "server/process.h"
#include "server/reflection.h"
#include "worker/worker.h"

enum { ADDRESS_SIZE = 300, SAMPLE_SECONDS = 10 };

struct tr_server {
  tr_server_options_t options;
  tr_ops_t ops;
  tr_device_t *device;
  tr_loop_t *loop;
  tr_listener_t *listener;

  // From the start on.
  char *cluster_spec;
  tr_cluster_t cluster;
  tr_links_t *links;
  tr_master_t *master;
  tr_jobs_t *jobs;
  tr_worker_t *worker;  // These two are NULL in a master without a device.
  tr_eager_t *eager;

  const char *name;
  char address[ADDRESS_SIZE];  // Where it listens, with the port that it really has.
  int64_t start_time;
  tr_health_t health;
  tr_monitor_t *monitor;
  tr_dashboard_t dashboard;
  tr_http_t *http;
};

// A server needs some memory of its own however small its limits are.
enum { OWN_HEAP_SIZE = 16 << 20, OWN_BUFFER_SIZE = 64 << 20 };

// A client gets longer than a task, because it sends no heartbeats and has to be asked.
static tr_listener_limits_t listener_limits(const tr_server_t *server) {
  enum { HEARTBEAT_TIMEOUTS_FOR_A_CLIENT = 3, LARGEST_REQUESTS_AT_ONCE = 8 };
  int64_t heartbeat = server->options.links.heartbeat_timeout;
  int64_t request_size = server->options.limits.max_request_size;
  size_t buffer_size = tr_memory_limit(server->device->memory);
  if (request_size)
    buffer_size = TR_MIN(buffer_size, (size_t)TR_MIN(request_size, INT32_MAX) * LARGEST_REQUESTS_AT_ONCE);
  if (!heartbeat) heartbeat = TR_DEFAULT_HEARTBEAT_SECONDS * TR_SECOND;
  return (tr_listener_limits_t){TR_MIN(heartbeat, TR_NEVER / 4) * HEARTBEAT_TIMEOUTS_FOR_A_CLIENT,
                                buffer_size + OWN_BUFFER_SIZE};
}

static tr_status_t bind_port(tr_server_t *server) {
  tr_str_t host;
  int32_t port;
  TR_TRY(tr_address_split(tr_str(server->options.listen), &host, &port));
  TR_TRY(tr_device_create(server->options.device, &server->device));
  if (server->options.owns_process) tr_heap_set_limit(tr_memory_limit(server->device->memory) + OWN_HEAP_SIZE);
  TR_TRY(tr_loop_create(server->options.tls, &server->loop));
  if (!server->options.never_polls) tr_loop_allow_polling(server->loop);
  const tr_tls_t *port_tls = server->options.has_plaintext_clients ? NULL : server->options.tls;
  return tr_listener_create_with_limits(server->loop, server->options.listen, port_tls, listener_limits(server),
                                        &server->listener);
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

int tr_server_port(const tr_server_t *server) { return tr_listener_port(server->listener); }

const char *tr_server_address(const tr_server_t *server) { return server->address; }

static void receive(void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_server_t *server = context;
  if (tr_packet_is_for_master(packet)) {
    tr_master_receive(server->master, from, packet);
  } else if (server->worker) {
    tr_worker_receive(server->worker, from, packet);
  } else if (packet->kind == TR_PACKET_REQUEST) {
    tr_packet_t reply = {.kind = TR_PACKET_REPLY, .id = packet->id};
    tr_status_t refusal = tr_error(TR_FAILED_PRECONDITION, "the process at its address is a master without a device");
    tr_packet_set_status(&reply, refusal);
    tr_status_free(refusal);
    tr_peer_notify(from, &reply);
  }
}

static void lose(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_server_t *server = context;
  // A peer that stops in good order is lost too. If this costs a step, that is the warning.
  if (!peer->is_stock && tr_health_is_serving(&server->health)) {
    tr_log(TR_INFO, server->name, "lost the link to %s: %s", *peer->address ? peer->address : "a master",
           tr_status_message(reason));
  }
  tr_master_lose(server->master, peer, reason);
  if (server->worker) tr_worker_lose(server->worker, peer, reason);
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
  snprintf(server->address, sizeof server->address, "%.*s:%d",
           TR_STR_ARGS(tr_address_without_port(server->options.listen)), tr_server_port(server));
  tr_monitor_options_t monitor = {&server->cluster, own,   tr_links_caller(server->links), server->master, server->jobs,
                                  describe,         server};
  TR_TRY(tr_monitor_create(&monitor, server->listener, &server->monitor));
  TR_TRY(tr_reflection_add_service(server->listener));
  return tr_health_add_service(&server->health, server->listener);
}

static tr_status_t start_http(tr_server_t *server) {
  const char *address = server->options.http;
  server->dashboard = (tr_dashboard_t){server->monitor, &server->health, server->options.has_all_metrics};
  tr_http_options_t http = {address, tr_address_is_loopback(address) ? NULL : server->options.tls, tr_dashboard_routes,
                            &server->dashboard};
  TR_TRY(tr_http_start(&http, &server->http));
  tr_master_sample_every(server->master, SAMPLE_SECONDS * TR_SECOND);
  tr_log(TR_INFO, server->name, "the status page is at %s://%.*s:%d/", http.tls ? "https" : "http",
         TR_STR_ARGS(tr_address_without_port(address)), tr_http_port(server->http));
  return TR_OK;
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
  TR_TRY(tr_links_create(server->loop, server->listener, server->device, own ? own->address : NULL,
                         server->options.links, (tr_receiver_t){server, receive, lose}, &server->links));
  tr_worker_options_t worker = {own,
                                &server->ops,
                                server->device,
                                server->links,
                                server->options.schedule,
                                server->options.orphan_timeout,
                                server->cluster_spec,
                                server->options.limits.max_request_size};
  if (own) TR_TRY(tr_worker_create(&worker, &server->worker));
  if (own) TR_TRY(tr_worker_add_service(server->worker, server->listener));
  tr_master_options_t master = {server->cluster_spec,
                                &server->cluster,
                                position,
                                &server->ops,
                                server->device,
                                server->links,
                                server->options.limits,
                                own ? tr_worker_incarnation(server->worker) : 0};
  TR_TRY(tr_master_create(&master, server->listener, &server->master));
  tr_eager_options_t eager = {own, &server->ops, server->device, server->links, server->worker, server->master};
  if (own) TR_TRY(tr_eager_create(&eager, server->listener, &server->eager));
  TR_TRY(tr_jobs_create(server->options.jobs, server->master, server->listener, &server->jobs));
  TR_TRY(add_monitoring(server, own));
  tr_listener_start(server->listener);
  if (server->options.http) TR_TRY(start_http(server));
  tr_log(TR_INFO, server->name, "serving on %s", server->address);
  return TR_OK;
}

void tr_server_destroy(tr_server_t *server) {
  if (!server) return;
  if (tr_health_is_serving(&server->health)) tr_log(TR_INFO, server->name, "stopping");
  tr_health_stop(&server->health);
  if (server->monitor) tr_monitor_stop(server->monitor);
  if (server->eager) tr_eager_stop(server->eager);
  tr_jobs_stop(server->jobs);
  if (server->master) tr_master_stop(server->master);
  if (server->links) tr_links_close(server->links);
  if (server->listener) tr_listener_stop(server->listener);
  if (server->worker) tr_worker_stop(server->worker);
  if (server->eager) tr_eager_drain(server->eager);
  if (server->loop) tr_loop_drain(server->loop);
  tr_http_destroy(server->http);
  tr_listener_destroy(server->listener);
  tr_loop_destroy(server->loop);
  if (server->device) tr_device_drain(server->device);
  tr_monitor_destroy(server->monitor);
  tr_eager_destroy(server->eager);
  tr_jobs_destroy(server->jobs);
  tr_master_destroy(server->master);
  tr_worker_destroy(server->worker);
  tr_links_destroy(server->links);
  tr_device_destroy(server->device);
  tr_cluster_deinit(&server->cluster);
  tr_ops_deinit(&server->ops);
  tr_free(server->cluster_spec);
  tr_free(server);
}
