#include "services/jobs/job_session.h"

#include "graph/graph_def.h"
#include "graph/passes/place.h"
#include "graph/placeholder.h"
#include "proto/text_format.h"
#include "services/jobs/preflight.h"
#include "tensor/coerce.h"
#include "tensor/elements.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

// An attempt evicts the sessions of this many earlier ones, since the latest of those may never have reached a task.
enum { EVICTED_ATTEMPTS = 8 };

typedef struct {
  tr_job_session_t *job_session;
  tr_device_t *device;
  tr_attempt_info_t attempt;
  tr_arena_t scratch;  // For the graph's message.
  Tensorflow__GraphDef graph;
  tr_index_t outputs;  // Positions in the spec's `output`.
  bool needs_usage;
  TR_VECTOR(tr_signature_t) signatures;  // Of the graphs to prepare.
} builder_t;

static tr_status_t read_graph(builder_t *builder) {
  const Tryst__V1__JobSpec *spec = builder->job_session->spec;
  const ProtobufCMessageDescriptor *type = &tensorflow__graph_def__descriptor;
  Tensorflow__GraphDef *graph = spec->graph;
  if (spec->graph_form_case == TRYST__V1__JOB_SPEC__GRAPH_FORM_GRAPH_TEXT) {
    TR_TRY(tr_status_annotate(tr_message_parse_text(type, tr_str(spec->graph_text), &builder->scratch, &graph),
                              "graph_text"));
  } else if (spec->graph_form_case == TRYST__V1__JOB_SPEC__GRAPH_FORM_GRAPH_BYTES) {
    TR_TRY(tr_status_annotate(tr_message_unpack(type, tr_str_of_bytes(spec->graph_bytes), &builder->scratch, &graph),
                              "graph_bytes"));
  }
  builder->graph = *graph;
  return TR_OK;
}

// The session's id is derived from the job's. A restarted master can therefore tell the tasks to drop the session that
// its predecessor left with them. They would otherwise need room for the job's variables twice.
static uint64_t session_id(const builder_t *builder, int32_t attempt) {
  return tr_str_hash(tr_str(builder->attempt.job_id)) + (uint64_t)attempt;
}

static tr_status_t open_session(builder_t *builder) {
  tr_job_session_t *job_session = builder->job_session;
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  Tensorflow__ConfigProto__Experimental experimental = TENSORFLOW__CONFIG_PROTO__EXPERIMENTAL__INIT;
  Tensorflow__SessionMetadata metadata = TENSORFLOW__SESSION_METADATA__INIT;
  if (job_session->spec->config) config = *job_session->spec->config;
  if (config.experimental) experimental = *config.experimental;
  metadata.name = tr_arena_printf(&job_session->arena, "job %s", builder->attempt.job_id);
  if (!experimental.session_metadata) experimental.session_metadata = &metadata;
  experimental.share_session_state_in_clusterspec_propagation = false;
  config.experimental = &experimental;
  config.allow_soft_placement = true;
  config.isolate_session_state = true;
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.graph_def = &builder->graph;
  request.config = &config;
  int32_t number = builder->attempt.number;
  if (number == TR_ONLY_A_CHECK)
    return tr_master_open_session(job_session->master, &request, (tr_session_options_t){0}, &job_session->session);
  tr_session_options_t options = {.id = session_id(builder, number), .job = builder->attempt.job_id};
  TR_TRY(tr_master_open_session(job_session->master, &request, options, &job_session->session));
  for (int32_t earlier = TR_MAX(number - EVICTED_ATTEMPTS, 0); earlier < number; earlier++)
    tr_session_evict(job_session->session, session_id(builder, earlier));
  return TR_OK;
}

// Nobody else uses the session and it has no prepared graph yet, so its graph can be read without a lock.
static tr_status_t find_tensor(const tr_session_t *session, const char *name, const tr_node_t **out_node,
                               tr_dtype_t *out_dtype) {
  tr_endpoint_t tensor;
  tensor.node = tr_session_find_node(session, tr_tensor_name_split(name, &tensor.port));
  if (tensor.node < 0) return tr_error(TR_NOT_FOUND, "the graph has no such node");
  const tr_node_t *node = *out_node = tr_graph_node(tr_session_graph(session), tensor.node);
  TR_REQUIRE(!node->op || tensor.port < node->output_count, "the node has %d outputs", node->output_count);
  *out_dtype = tr_type_dtype(tr_graph_type(tr_session_graph(session), tensor));
  return TR_OK;
}

static tr_status_t read_value(tr_memory_t *memory, const Tryst__V1__Feed *feed, tr_dtype_t dtype,
                              tr_tensor_t *out_value) {
  if (feed->value_case == TRYST__V1__FEED__VALUE_TENSOR) {
    TR_TRY(tr_tensor_from_proto(memory, feed->tensor, out_value));
    return dtype ? tr_tensor_coerce(out_value, dtype) : TR_OK;
  }
  TR_REQUIRE(feed->value_case, "it has neither a tensor nor a literal");
  TR_REQUIRE(dtype, "the graph does not tell its dtype, so it needs a tensor, not a literal");
  bool is_quoted = feed->literal[0] && strchr("\"'[", feed->literal[0]);
  if (dtype == TR_STRING && !is_quoted) return tr_tensor_of_string(tr_str(feed->literal), out_value);
  return tr_literal_parse(tr_str(feed->literal), dtype, out_value);
}

static tr_status_t read_feed(const builder_t *builder, const Tryst__V1__Feed *feed, tr_tensor_t *out_value) {
  const tr_node_t *node = NULL;
  tr_dtype_t dtype = TR_NO_DTYPE;
  TR_TRY(find_tensor(builder->job_session->session, feed->name, &node, &dtype));
  TR_TRY(read_value(builder->device->memory, feed, dtype, out_value));
  return tr_placeholder_check(tr_placeholder_shape(&builder->graph, node), out_value);
}

static tr_status_t read_feeds(builder_t *builder) {
  tr_job_session_t *job_session = builder->job_session;
  const char **names = TR_ARENA_NEW(&job_session->arena, const char *, job_session->spec->n_feed);
  job_session->feeds = TR_ARENA_NEW(&job_session->arena, tr_tensor_t, job_session->spec->n_feed);
  job_session->feed_names = (tr_names_t){names, (int32_t)job_session->spec->n_feed};
  for (size_t i = 0; i < job_session->spec->n_feed; i++) {
    names[i] = job_session->spec->feed[i]->name;
    TR_TRY(tr_status_annotate(read_feed(builder, job_session->spec->feed[i], &job_session->feeds[i]), "feed %s",
                              names[i]));
  }
  return TR_OK;
}

static tr_status_t check_output(const builder_t *builder, const char *tensor, tr_dtypes_t allowed, const char *wanted) {
  const tr_node_t *node = NULL;
  tr_dtype_t dtype = TR_NO_DTYPE;
  TR_TRY(find_tensor(builder->job_session->session, tensor, &node, &dtype));
  TR_REQUIRE(!dtype || tr_dtype_in(dtype, allowed), "its dtype is %s, but it must be %s", tr_dtype_name(dtype), wanted);
  return TR_OK;
}

// Gives the tensors behind the names of a subgraph's reports or results.
static tr_status_t resolve_fetches(builder_t *builder, const tr_job_subgraph_t *subgraph, tr_names_t *out_tensors) {
  const Tryst__V1__JobSpec *spec = builder->job_session->spec;
  bool are_reports = subgraph->phase == TR_PHASE_STEP;
  const char **tensors = TR_ARENA_NEW(&builder->job_session->arena, const char *, subgraph->fetches.count);
  for (int32_t i = 0; i < subgraph->fetches.count; i++) {
    const char *name = subgraph->fetches.items[i];
    int32_t position = tr_index_get(&builder->outputs, tr_str(name));
    tensors[i] = position < 0 ? name : spec->output[position]->value;
    tr_status_t status = are_reports ? check_output(builder, tensors[i], TR_REALS, "one real number")
                                     : check_output(builder, tensors[i], TR_STORABLE_DTYPES, "numbers or strings");
    TR_TRY(tr_status_annotate(status, "%s %s", are_reports ? "report" : "fetch", name));
  }
  *out_tensors = (tr_names_t){tensors, subgraph->fetches.count};
  return TR_OK;
}

// Checks one of the loop's subgraphs, and records what it does to the job's state.
static tr_status_t analyze_subgraph(builder_t *builder, tr_job_phase_t phase, const tr_signature_t *signature,
                                    bool is_first) {
  tr_job_session_t *job_session = builder->job_session;
  bool starts_empty = is_first && !job_session->spec->checkpoint && !tr_job_model_has_values(&job_session->model);
  TR_TRY(tr_preflight_check(job_session->session, signature, starts_empty));
  if (builder->needs_usage) TR_TRY(tr_state_usage_add(&job_session->usage, job_session->session, signature, phase));
  if (phase != TR_PHASE_STEP || !job_session->spec->checkpoint) return TR_OK;
  return tr_provenance_add_run(&job_session->checkpoints.provenance, job_session->spec, job_session->session, signature,
                               job_session->feeds);
}

static tr_status_t add_loop_signatures(builder_t *builder) {
  tr_job_session_t *job_session = builder->job_session;
  const Tryst__V1__JobSpec *spec = job_session->spec;
  for (size_t i = spec->n_output; i-- > 0;)  // In a map on the wire, the last entry wins.
    tr_index_add(&builder->outputs, &job_session->arena, tr_str(spec->output[i]->key), (int32_t)i);
  for (size_t number = 0; number < tr_job_subgraph_count(spec); number++) {
    tr_job_subgraph_t subgraph = tr_job_subgraph(spec, number);
    tr_signature_t signature = {.feeds = job_session->feed_names, .targets = subgraph.targets};
    TR_TRY(resolve_fetches(builder, &subgraph, &signature.fetches));
    tr_status_t status = analyze_subgraph(builder, subgraph.phase, &signature, number == 0);
    TR_TRY(subgraph.phase == TR_PHASE_INIT ? tr_status_annotate(status, "init %s", subgraph.targets.items[0])
                                           : tr_status_annotate(status, "%s", subgraph.field));
    TR_PUSH(&job_session->arena, &builder->signatures, signature);
  }
  return TR_OK;
}

// Adds a node with this op on each home task of the job's transfers, and a signature that runs those nodes.
static tr_status_t add_signature_at_homes(builder_t *builder, const char *op, bool was_open) {
  tr_job_session_t *job_session = builder->job_session;
  const tr_cluster_t *cluster = tr_session_placement(job_session->session)->cluster;
  tr_graph_t nodes = {.arena = &job_session->arena};
  Tensorflow__GraphDef graph = TENSORFLOW__GRAPH_DEF__INIT;
  graph.node = TR_ARENA_NEW(&job_session->arena, Tensorflow__NodeDef *, cluster->tasks.count);
  const char **names = TR_ARENA_NEW(&job_session->arena, const char *, cluster->tasks.count);
  for (int32_t task = 0; task < cluster->tasks.count; task++) {
    if (!tr_state_usage_homes(&job_session->usage)[task]) continue;
    tr_node_t node = {.name = tr_arena_printf(&job_session->arena, "%s_%d", op, task), .op_name = op};
    if (was_open) tr_node_set_bool(&nodes, &node, "was_open", true);
    names[graph.n_node] = node.name;
    graph.node[graph.n_node++] = tr_node_export(&nodes, &node, cluster->tasks.items[task].device);
  }
  TR_PUSH(&job_session->arena, &builder->signatures, (tr_signature_t){.targets = {names, (int32_t)graph.n_node}});
  return tr_session_add_nodes(job_session->session, &graph);
}

static tr_status_t set_up_checkpoints(builder_t *builder) {
  tr_job_session_t *job_session = builder->job_session;
  tr_checkpoints_t *checkpoints = &job_session->checkpoints;
  const char *claimant = builder->attempt.number == TR_ONLY_A_CHECK ? NULL : builder->attempt.job_id;
  TR_TRY(tr_checkpoints_set_up(checkpoints, job_session->session, builder->graph.library, claimant));
  if (checkpoints->probes.count)
    TR_PUSH(&job_session->arena, &builder->signatures, (tr_signature_t){.targets = checkpoints->probes});
  return TR_OK;
}

// The master prepares graphs in the background, so none is started until the session's graph has all its nodes.
static tr_status_t prepare_graphs(builder_t *builder) {
  tr_job_session_t *job_session = builder->job_session;
  TR_TRY(add_loop_signatures(builder));
  if (job_session->spec->checkpoint) TR_TRY(tr_status_annotate(set_up_checkpoints(builder), "checkpoint"));
  bool uses_rendezvous = tr_state_usage_homes(&job_session->usage) != NULL;
  if (uses_rendezvous) {
    TR_TRY(add_signature_at_homes(builder, "_GlobalOpen", builder->attempt.has_used_rendezvous));
    TR_TRY(add_signature_at_homes(builder, "_GlobalCommit", false));
  }
  for (int32_t i = 0; i < builder->signatures.count; i++) {
    TR_PUSH(&job_session->arena, &job_session->prepared, NULL);
    tr_prepared_graph_spec_t spec = {.signature = builder->signatures.items[i]};
    TR_TRY(tr_master_prepare_graph(job_session->master, job_session->session, &spec, &job_session->prepared.items[i]));
  }
  if (uses_rendezvous) {
    job_session->open = job_session->prepared.items[job_session->prepared.count - 2];
    job_session->commit = job_session->prepared.items[job_session->prepared.count - 1];
  }
  return TR_OK;
}

static tr_status_t add_model(builder_t *builder) {
  tr_job_session_t *job_session = builder->job_session;
  tr_job_model_options_t options = {job_session->spec,      &builder->graph, builder->attempt.job_id,
                                    job_session->master,    builder->device, job_session->session,
                                    builder->attempt.cancel};
  TR_TRY(tr_job_model_init(&job_session->model, &options));
  if (!job_session->spec->checkpoint) return TR_OK;
  return tr_job_model_add_provenance(&job_session->model, &job_session->checkpoints.provenance);
}

static tr_status_t build(void *context) {
  builder_t *builder = context;
  tr_job_session_t *job_session = builder->job_session;
  TR_TRY(read_graph(builder));
  builder->needs_usage = job_session->spec->checkpoint || tr_graph_def_has_global_transfers(&builder->graph);
  if (job_session->spec->checkpoint) {
    const tr_device_t *device = builder->device;
    job_session->checkpoints =
        (tr_checkpoints_t){job_session->spec,
                           &job_session->usage,
                           {{device->allowed_folders, device->memory, builder->attempt.cancel, 0},
                            .path = job_session->spec->checkpoint->folder},
                           .provenance.arena = &job_session->arena};
    TR_TRY(tr_provenance_add_graph(&job_session->checkpoints.provenance, &builder->graph));
  }
  TR_TRY(open_session(builder));
  TR_TRY(add_model(builder));
  TR_TRY(read_feeds(builder));
  return prepare_graphs(builder);
}

tr_status_t tr_job_session_init(tr_job_session_t *job_session, tr_master_t *master, tr_device_t *device,
                                tr_attempt_info_t attempt, const Tryst__V1__JobSpec *spec) {
  job_session->spec = spec;
  job_session->master = master;
  builder_t builder = {job_session, device, .attempt = attempt};
  tr_status_t status = tr_arena_guard(&job_session->arena, build, &builder);
  tr_arena_deinit(&builder.scratch);
  return status;
}

void tr_job_session_deinit(tr_job_session_t *job_session) {
  if (job_session->session)
    tr_master_close_session(job_session->master, job_session->session, tr_error(TR_CANCELLED, "the job has ended"));
  for (int32_t i = 0; i < job_session->prepared.count; i++) tr_prepared_graph_release(&job_session->prepared.items[i]);
  for (int32_t i = 0; i < job_session->feed_names.count; i++) tr_tensor_release(&job_session->feeds[i]);
  tr_job_model_deinit(&job_session->model);
  tr_session_release(&job_session->session);
  tr_checkpoints_deinit(&job_session->checkpoints);
  tr_state_usage_deinit(&job_session->usage);
  tr_arena_deinit(&job_session->arena);
}
