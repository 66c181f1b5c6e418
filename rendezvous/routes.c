// Works out where the sends and receives of a partition lead, and serves those that are pulled.
#include "graph/cluster_def.h"
#include "worker/state.h"

static tr_status_t route_pushed(tr_worker_partition_t *partition, tr_str_t device, tr_route_t *out_route) {
  const tr_worker_session_t *session = partition->session;
  for (*out_route = 0; *out_route < tr_partition_route_count(partition); ++*out_route) {
    if (tr_str_is(device, tr_partition_route(partition, *out_route)->device)) return TR_OK;
  }
  int32_t task = tr_cluster_find_name(&session->cluster, device);
  if (task == session->task || task < 0) {
    *out_route = TR_ROUTE_LOCAL;  // A graph's own Send and Recv nodes may name any device that they like.
    return TR_OK;
  }
  tr_buf_append(&partition->routes, &task, sizeof task);
  return tr_buf_status(&partition->routes);
}

static tr_status_t find_sender(const tr_worker_session_t *session, const tr_named_edge_t *edge,
                               const tr_task_t **out_task) {
  int32_t task = tr_cluster_find_name(&session->cluster, edge->send_device);
  TR_REQUIRE(task >= 0, "a tensor is to come from the unknown device '%.*s', which is not in the cluster of %s",
             TR_STR_ARGS(edge->send_device), tr_worker_session_task(session)->name);
  *out_task = &session->cluster.tasks.items[task];
  return TR_OK;
}

static tr_status_t route_pulled(tr_worker_partition_t *partition, const tr_node_t *node, uint64_t *out_edge,
                                tr_route_t *out_route) {
  const tr_worker_session_t *session = partition->session;
  tr_named_edge_t edge = tr_named_edge_of(node);
  TR_AUTO_BUF name = {0};
  tr_edge_name_write(&edge, &name);
  TR_TRY(tr_buf_status(&name));
  *out_edge = tr_edge_number(tr_buf_str(&name));
  *out_route = TR_ROUTE_LOCAL;
  bool is_send = tr_node_role(node) == TR_ROLE_SEND;
  bool starts_here = tr_cluster_find_name(&session->cluster, edge.send_device) == session->task;
  bool ends_here = tr_cluster_find_name(&session->cluster, edge.recv_device) == session->task;
  if (starts_here != is_send || ends_here == is_send || tr_attr_bool(node, "client_terminated")) return TR_OK;
  tr_pull_source_t source = {.incarnation = edge.incarnation,
                             .edge_name = {tr_arena_copy(&partition->edge_names, name.data, name.size), name.size}};
  if (!source.edge_name.data) return tr_out_of_memory();
  if (!is_send) TR_TRY(find_sender(session, &edge, &source.task));
  *out_route = TR_ROUTE_PULLED - (tr_route_t)(partition->pulled_edges.size / sizeof source);
  tr_buf_append(&partition->pulled_edges, &source, sizeof source);
  return tr_buf_status(&partition->pulled_edges);
}

static tr_status_t find_route(tr_peers_t *peers, const tr_node_t *node, uint64_t *edge, tr_route_t *route) {
  tr_worker_partition_t *partition = TR_CONTAINER_OF(peers, tr_worker_partition_t, peers);
  if (partition->is_keyed || tr_node_attr(node, "_pulled")) return route_pulled(partition, node, edge, route);
  if (*route == TR_ROUTE_CLIENT) return TR_OK;
  return route_pushed(partition,
                      tr_attr_string(node, tr_node_role(node) == TR_ROLE_SEND ? "recv_device" : "send_device"), route);
}

static void report_cost(tr_peers_t *peers, tr_route_t route, uint64_t edge, int64_t nanos) {
  tr_worker_partition_t *partition = TR_CONTAINER_OF(peers, tr_worker_partition_t, peers);
  tr_peer_t *sender;
  tr_status_free(tr_links_find(partition->session->worker->options.links, tr_partition_route(partition, route)->address,
                               false, &sender));
  if (sender)
    tr_peer_notify(sender, &(tr_packet_t){.kind = TR_PACKET_COST,
                                          .id = partition->entry.hash,
                                          .fields = TR_MAKE_FIELDS(cost, edge, (uint64_t)nanos)});
  tr_peer_release(sender);
}

tr_peers_t tr_partition_peers(void) { return (tr_peers_t){find_route, report_cost}; }

void tr_partition_pull(const tr_worker_partition_t *partition, tr_pull_table_t *depot, tr_cancel_t *cancel,
                       tr_recv_t *recv) {
  const tr_pull_source_t *source =
      (const tr_pull_source_t *)partition->pulled_edges.data + (TR_ROUTE_PULLED - recv->route);
  recv->cancel = cancel;
  recv->route = TR_ROUTE_LOCAL;
  if (source->task) {
    tr_pull(depot->worker, source, depot->entry.hash, depot->worker->logs_pulls ? depot : NULL, recv);
  } else {
    tr_rendezvous_recv(&depot->rendezvous, recv);  // A send waits for the ack that its pull leaves.
  }
}

tr_status_t tr_worker_session_send(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                                   tr_tensor_t *value) {
  TR_AUTO_BUF name = {0};
  TR_AUTO_PULL_TABLE *depot = NULL;
  tr_edge_name_write(edge, &name);
  tr_tensor_message_t message = {.key.edge = tr_edge_number(tr_buf_str(&name))};
  tr_tensor_move(value, &message.value);
  tr_status_t status = tr_buf_status(&name);
  if (!status) status = tr_pull_table_open(session->worker, step_id, session, &depot);
  if (!status) return tr_rendezvous_send(&depot->rendezvous, TR_ROUTE_LOCAL, &message);
  tr_tensor_release(&message.value);
  return status;
}

void tr_worker_session_recv(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                            tr_recv_t *recv) {
  TR_AUTO_BUF name = {0};
  tr_edge_name_write(edge, &name);
  tr_pull_source_t source = {.incarnation = edge->incarnation, .edge_name = tr_buf_str(&name)};
  recv->key = (tr_key_t){.edge = tr_edge_number(source.edge_name)};
  recv->value = (tr_tensor_t){0};
  tr_status_t status = tr_buf_status(&name);
  if (!status) status = find_sender(session, edge, &source.task);
  if (status) {
    recv->done(recv, status);
  } else {
    tr_pull(session->worker, &source, step_id, NULL, recv);
  }
}
