#include "rendezvous/routes.h"

#include "graph/cluster_def.h"

void tr_routes_deinit(tr_routes_t *routes) {
  tr_buf_deinit(&routes->pushed);
  tr_buf_deinit(&routes->pulled);
  tr_arena_deinit(&routes->edge_names);
}

tr_status_t tr_routes_add_pushed(tr_routes_t *routes, const tr_node_t *node, tr_route_t *out_route) {
  tr_str_t device = tr_attr_string(node, tr_node_role(node) == TR_ROLE_SEND ? "recv_device" : "send_device");
  for (*out_route = (tr_route_t){TR_ROUTE_PUSHED, 0}; out_route->index < tr_routes_pushed_count(routes);
       out_route->index++) {
    if (tr_str_is(device, tr_routes_pushed_task(routes, out_route->index)->device)) return TR_OK;
  }
  int32_t task = tr_cluster_find_name(routes->cluster, device);
  if (task == routes->own_task || task < 0) {
    *out_route = TR_LOCAL_ROUTE;  // A graph's own Send and Recv nodes may name any device that they like.
    return TR_OK;
  }
  tr_buf_append(&routes->pushed, &task, sizeof task);
  return tr_buf_status(&routes->pushed);
}

tr_status_t tr_edge_find_sender(const tr_named_edge_t *edge, const tr_cluster_t *cluster, int32_t own_task,
                                const tr_task_t **out_task) {
  int32_t task = tr_cluster_find_name(cluster, edge->send_device);
  TR_REQUIRE(task >= 0, "a tensor is to come from the unknown device '%.*s', which is not in the cluster of %s",
             TR_STR_ARGS(edge->send_device), cluster->tasks.items[own_task].name);
  *out_task = &cluster->tasks.items[task];
  return TR_OK;
}

tr_status_t tr_routes_add_pulled(tr_routes_t *routes, const tr_node_t *node, uint64_t *out_edge,
                                 tr_route_t *out_route) {
  tr_named_edge_t edge = tr_named_edge_of(node);
  TR_AUTO_BUF name = {0};
  tr_edge_name_write(&edge, &name);
  TR_TRY(tr_buf_status(&name));
  *out_edge = tr_edge_number(tr_buf_str(&name));
  *out_route = TR_LOCAL_ROUTE;
  bool is_send = tr_node_role(node) == TR_ROLE_SEND;
  bool starts_here = tr_cluster_find_name(routes->cluster, edge.send_device) == routes->own_task;
  bool ends_here = tr_cluster_find_name(routes->cluster, edge.recv_device) == routes->own_task;
  if (starts_here != is_send || ends_here == is_send || tr_attr_bool(node, "client_terminated")) return TR_OK;
  tr_pull_source_t source = {.incarnation = edge.incarnation,
                             .edge_name = {tr_arena_copy(&routes->edge_names, name.data, name.size), name.size}};
  if (!source.edge_name.data) return tr_out_of_memory();
  if (!is_send) TR_TRY(tr_edge_find_sender(&edge, routes->cluster, routes->own_task, &source.task));
  *out_route = (tr_route_t){TR_ROUTE_PULLED, (int32_t)(routes->pulled.size / sizeof source)};
  tr_buf_append(&routes->pulled, &source, sizeof source);
  return tr_buf_status(&routes->pulled);
}
