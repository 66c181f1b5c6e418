#include "server/server.h"

#include "base/alloc.h"
#include "kernels/plugin/plugin.h"
#include "kernels/registry.h"
#include "worker/worker.h"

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
  tr_worker_t *worker;  // NULL in a master without a device.
};

static tr_status_t bind_port(tr_server_t *server) {
  tr_str_t host;
  int32_t port;
  TR_TRY(tr_address_split(tr_str(server->options.listen), &host, &port));
  TR_TRY(tr_device_create(server->options.device, &server->device));
  TR_TRY(tr_loop_create(server->options.tls, &server->loop));
  const tr_tls_t *port_tls = server->options.has_plaintext_clients ? NULL : server->options.tls;
  return tr_listener_create(server->loop, server->options.listen, port_tls, &server->listener);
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
  tr_master_lose(server->master, peer, reason);
  if (server->worker) tr_worker_lose(server->worker, peer, reason);
}

tr_status_t tr_server_start(tr_server_t *server, const char *cluster_spec, const char *task) {
  if (!(server->cluster_spec = tr_strdup(cluster_spec))) return tr_out_of_memory();
  TR_TRY(tr_cluster_parse(cluster_spec, &server->cluster));
  int32_t position = -1;
  if (task) TR_TRY(tr_cluster_find(&server->cluster, task, &position));
  const tr_task_t *own = task ? &server->cluster.tasks.items[position] : NULL;
  TR_TRY(tr_ops_add_builtins(&server->ops));
  TR_TRY(tr_ops_add_standard_kernels(&server->ops));
  for (int i = 0; i < TR_MAX_PLUGINS && server->options.plugins[i]; i++)
    TR_TRY(tr_ops_add_plugin(&server->ops, server->options.plugins[i]));
  TR_TRY(tr_links_create(server->loop, server->listener, server->device, own ? own->address : NULL,
                         server->options.links, (tr_receiver_t){server, receive, lose}, &server->links));
  tr_master_options_t master = {server->cluster_spec, &server->cluster,      position, &server->ops, server->device,
                                server->links,        server->options.limits};
  TR_TRY(tr_master_create(&master, server->listener, &server->master));
  tr_worker_options_t worker = {
      own, &server->ops, server->device, server->links, server->options.schedule, server->options.orphan_timeout};
  if (own) TR_TRY(tr_worker_create(&worker, &server->worker));
  tr_listener_start(server->listener);
  return TR_OK;
}

void tr_server_destroy(tr_server_t *server) {
  if (!server) return;
  if (server->master) tr_master_stop(server->master);
  if (server->links) tr_links_close(server->links);
  if (server->listener) tr_listener_stop(server->listener);
  if (server->worker) tr_worker_stop(server->worker);
  if (server->loop) tr_loop_drain(server->loop);
  tr_listener_destroy(server->listener);
  tr_loop_destroy(server->loop);
  if (server->device) tr_device_drain(server->device);
  tr_master_destroy(server->master);
  tr_worker_destroy(server->worker);
  tr_links_destroy(server->links);
  tr_device_destroy(server->device);
  tr_cluster_deinit(&server->cluster);
  tr_ops_deinit(&server->ops);
  tr_free(server->cluster_spec);
  tr_free(server);
}
