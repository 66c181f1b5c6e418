#include "master/tf_compat/partition.h"

#include "base/alloc.h"
#include "proto/worker.pb-c.h"
#include "proto/worker_service.h"
#include "rendezvous/key.h"

typedef struct {
  tr_stock_adaptation_t input;
  tr_arena_t *arena;
  tr_stock_partition_t **by_task;
} adapter_t;

static tr_status_t rewrite(void *context) {
  adapter_t *adapter = context;
  const tr_stock_adaptation_t *input = &adapter->input;
  const tr_cluster_t *cluster = input->session->cluster;
  TR_TRY(tr_partitions_adapt_to_stock(input->graph, cluster, input->identities, input->id, input->partitions));
  for (int32_t i = 0; i < input->partitions->count; i++)
    input->partitions->items[i].def->versions = input->session->versions;
  adapter->by_task = TR_ARENA_NEW(input->graph->arena, tr_stock_partition_t *, cluster->tasks.count);
  return TR_OK;
}

static tr_status_t collect_keys(void *context) {
  const adapter_t *adapter = context;
  const tr_stock_adaptation_t *input = &adapter->input;
  tr_arena_t *arena = adapter->arena;
  for (int32_t i = 0; i < input->partitions->count; i++) {
    int32_t task = input->partitions->items[i].task;
    if (!input->identities[task].is_stock) continue;
    tr_stock_partition_t *partition = adapter->by_task[task] = TR_ARENA_NEW(arena, tr_stock_partition_t, 1);
    partition->session = input->session;
    partition->task = &input->session->cluster->tasks.items[task];
    partition->feed_keys = TR_ARENA_NEW(arena, const char *, input->feed_count);
  }
  for (int32_t id = 0; id < input->graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(input->graph, id);
    if (!tr_node_is_partition_transfer(node) || !tr_attr_bool(node, "client_terminated")) continue;
    tr_stock_partition_t *partition = adapter->by_task[node->task];
    if (!partition) continue;
    tr_named_edge_t edge = tr_named_edge_of(node);
    char *key = tr_arena_printf(arena, TR_EDGE_NAME_FORMAT ";0:0", TR_EDGE_NAME_ARGS(edge));
    int64_t number = tr_attr_int(node, "_edge");
    if (tr_node_role(node) == TR_ROLE_SEND) {
      TR_PUSH(arena, &partition->fetch_keys, key);
    } else if (number >= 0 && number < input->feed_count) {
      partition->feed_keys[number] = key;
    }
  }
  return TR_OK;
}

tr_status_t tr_stock_adapt(tr_stock_adaptation_t adaptation, tr_arena_t *arena, tr_stock_partition_t ***out_by_task) {
  adapter_t adapter = {adaptation, .arena = arena};
  TR_TRY(tr_arena_guard(adaptation.graph->arena, rewrite, &adapter));
  *out_by_task = adapter.by_task;
  return tr_arena_guard(arena, collect_keys, &adapter);
}

static tr_status_t read_graph_handle(tr_stock_request_t *request, tr_reader_t response) {
  tr_stock_partition_t *partition = request->context;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RegisterGraphResponse *message;
  TR_TRY(tr_message_read(&tensorflow__register_graph_response__descriptor, response, &arena, &message));
  partition->graph_handle = tr_strdup(message->graph_handle);
  return partition->graph_handle ? TR_OK : tr_out_of_memory();
}

tr_stock_request_t tr_stock_register_graph(tr_stock_partition_t *partition, Tensorflow__GraphDef *def) {
  const tr_stock_session_t *session = partition->session;
  Tensorflow__RegisterGraphRequest message = TENSORFLOW__REGISTER_GRAPH_REQUEST__INIT;
  message.session_handle = (char *)session->handle;
  message.create_worker_session_called = true;
  message.graph_def = def;
  message.graph_options = session->config->graph_options;
  message.config_proto = (Tensorflow__ConfigProto *)session->config;
  tr_stock_request_t request = tr_stock_request(TR_WORKER_PATH("RegisterGraph"), &message);
  request.read = read_graph_handle;
  request.context = partition;
  return request;
}

void tr_stock_deregister_graph(const tr_stock_partition_t *partition) {
  if (!partition->graph_handle) return;
  Tensorflow__DeregisterGraphRequest request = TENSORFLOW__DEREGISTER_GRAPH_REQUEST__INIT;
  request.session_handle = (char *)partition->session->handle;
  request.create_worker_session_called = true;
  request.graph_handle = partition->graph_handle;
  tr_unary_notify(tr_links_async_client(partition->session->links), partition->task->address,
                  TR_WORKER_PATH("DeregisterGraph"), &request);
}

void tr_stock_partition_deinit(tr_stock_partition_t *partition) { tr_free(partition->graph_handle); }
