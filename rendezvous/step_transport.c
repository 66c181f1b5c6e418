#include "rendezvous/step_transport.h"

#include "base/alloc.h"
#include "rendezvous/push.h"

static tr_status_t send_on_route(tr_transport_t *base, tr_route_t route, tr_tensor_message_t *message) {
  tr_step_transport_t *transport = TR_CONTAINER_OF(base, tr_step_transport_t, transport);
  const tr_step_transport_options_t *options = &transport->options;
  if (route.kind == TR_ROUTE_PUSHED) {
    return tr_push_to_task(transport->peers[route.index], tr_routes_pushed_task(options->routes, route.index),
                           options->step_id, message);
  }
  if (route.kind == TR_ROUTE_CLIENT) return tr_push_to_master(options->master, options->step_id, message);
  message->wants_ack |= options->waits_for_pulls;
  return tr_rendezvous_send(&options->pull_table->rendezvous, TR_LOCAL_ROUTE, message);
}

static void pull(tr_transport_t *base, tr_recv_t *recv) {
  const tr_step_transport_options_t *options = &TR_CONTAINER_OF(base, tr_step_transport_t, transport)->options;
  const tr_pull_source_t *source = tr_routes_pull_source(options->routes, recv->route.index);
  recv->cancel = options->cancel;
  recv->route = TR_LOCAL_ROUTE;
  if (source->task) {
    tr_pull(options->puller, source, options->step_id, recv);
  } else {
    // This is a send's wait for its ack, which appears in the pull table when the tensor is pulled.
    tr_rendezvous_recv(&options->pull_table->rendezvous, recv);
  }
}

tr_status_t tr_step_transport_init(tr_step_transport_t *transport, const tr_step_transport_options_t *options) {
  *transport = (tr_step_transport_t){.transport = {send_on_route, pull}, .options = *options};
  int32_t count = tr_routes_pushed_count(options->routes);
  if (count && !(transport->peers = tr_alloc_array((size_t)count, sizeof(tr_peer_t *)))) return tr_out_of_memory();
  for (int32_t i = 0; i < count; i++)
    TR_TRY(tr_push_connect(options->links, tr_routes_pushed_task(options->routes, i), &transport->peers[i]));
  return TR_OK;
}

void tr_step_transport_deinit(tr_step_transport_t *transport) {
  for (int32_t i = 0; transport->peers && i < tr_routes_pushed_count(transport->options.routes); i++)
    tr_peer_release(transport->peers[i]);
  tr_free(transport->peers);
}
