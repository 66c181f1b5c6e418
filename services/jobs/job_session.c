#include "services/jobs/job_session.h"

#include <inttypes.h>

#include "graph/graph_def.h"
#include "graph/passes/place.h"
#include "graph/placeholder.h"
#include "proto/text_format.h"
#include "services/jobs/preflight.h"
#include "tensor/coerce.h"
#include "tensor/elements.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

enum { EVICTED_ATTEMPTS = 8 };  // The attempts just before may not have got through to a task.

typedef struct {
  tr_job_session_t *plan;
  tr_device_t *device;
  tr_attempt_info_t attempt;
  tr_arena_t scratch;  // For the graph's message.
  Tensorflow__GraphDef graph;
  tr_index_t outputs;  // Positions in the spec's `output`.
  bool needs_usage;
} planner_t;

static tr_status_t read_graph(planner_t *planner) {
  const Tryst__V1__JobSpec *spec = planner->plan->spec;
  const ProtobufCMessageDescriptor *type = &tensorflow__graph_def__descriptor;
  Tensorflow__GraphDef *graph = spec->graph;
  if (spec->graph_form_case == TRYST__V1__JOB_SPEC__GRAPH_FORM_GRAPH_TEXT) {
    TR_TRY(tr_status_annotate(tr_message_parse_text(type, tr_str(spec->graph_text), &planner->scratch, &graph),
                              "graph_text"));
  } else if (spec->graph_form_case == TRYST__V1__JOB_SPEC__GRAPH_FORM_GRAPH_BYTES) {
    TR_TRY(tr_status_annotate(tr_message_unpack(type, tr_str_of_bytes(spec->graph_bytes), &planner->scratch, &graph),
                              "graph_bytes"));
  }
  planner->graph = *graph;
  return TR_OK;
}

// It follows from the job, so that a master can tell the tasks to drop what a dead one has left with them. They would
// otherwise need room for the job's variables twice.
static uint64_t session_id(const planner_t *planner, int32_t attempt) {
  return tr_str_hash(tr_str(planner->attempt.job)) + (uint64_t)attempt;
}

static tr_status_t open_session(planner_t *planner) {
  tr_job_session_t *plan = planner->plan;
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  Tensorflow__ConfigProto__Experimental experimental = TENSORFLOW__CONFIG_PROTO__EXPERIMENTAL__INIT;
  Tensorflow__SessionMetadata metadata = TENSORFLOW__SESSION_METADATA__INIT;
  if (plan->spec->config) config = *plan->spec->config;
  if (config.experimental) experimental = *config.experimental;
  metadata.name = tr_arena_printf(&plan->arena, "job %s", planner->attempt.job);
  if (!experimental.session_metadata) experimental.session_metadata = &metadata;
  experimental.share_session_state_in_clusterspec_propagation = false;
  config.experimental = &experimental;
  config.allow_soft_placement = true;
  config.isolate_session_state = true;
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.graph_def = &planner->graph;
  request.config = &config;
  int32_t number = planner->attempt.number;
  if (number == TR_ONLY_A_CHECK)
    return tr_master_open_session(plan->master, &request, (tr_session_options_t){0}, &plan->session);
  tr_session_options_t options = {.id = session_id(planner, number), .job = planner->attempt.job};
  TR_TRY(tr_master_open_session(plan->master, &request, options, &plan->session));
  for (int32_t earlier = TR_MAX(number - EVICTED_ATTEMPTS, 0); earlier < number; earlier++)
    tr_session_evict(plan->session, session_id(planner, earlier));
  return TR_OK;
}

// The session is this plan's alone and has no program yet, so its graph can be read without its lock.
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

static tr_status_t read_feed(const planner_t *planner, const Tryst__V1__Feed *feed, tr_tensor_t *out_value) {
  const tr_node_t *node = NULL;
  tr_dtype_t dtype = TR_NO_DTYPE;
  TR_TRY(find_tensor(planner->plan->session, feed->name, &node, &dtype));
  TR_TRY(read_value(planner->device->memory, feed, dtype, out_value));
  return tr_placeholder_check(tr_placeholder_shape(&planner->graph, node), out_value);
}

static tr_status_t read_feeds(planner_t *planner) {
  tr_job_session_t *plan = planner->plan;
  const char **names = TR_ARENA_NEW(&plan->arena, const char *, plan->spec->n_feed);
  plan->feeds = TR_ARENA_NEW(&plan->arena, tr_tensor_t, plan->spec->n_feed);
  plan->feed_names = (tr_names_t){names, (int32_t)plan->spec->n_feed};
  for (size_t i = 0; i < plan->spec->n_feed; i++) {
    names[i] = plan->spec->feed[i]->name;
    TR_TRY(tr_status_annotate(read_feed(planner, plan->spec->feed[i], &plan->feeds[i]), "feed %s", names[i]));
  }
  return TR_OK;
}

static tr_status_t check_output(const planner_t *planner, const char *tensor, tr_dtypes_t allowed, const char *wanted) {
  const tr_node_t *node = NULL;
  tr_dtype_t dtype = TR_NO_DTYPE;
  TR_TRY(find_tensor(planner->plan->session, tensor, &node, &dtype));
  TR_REQUIRE(!dtype || tr_dtype_in(dtype, allowed), "its dtype is %s, but it must be %s", tr_dtype_name(dtype), wanted);
  return TR_OK;
}

// Gives the tensors behind the names of the reports, or of the fetches.
static tr_status_t resolve_outputs(planner_t *planner, bool are_reports, tr_names_t *out_tensors) {
  const Tryst__V1__JobSpec *spec = planner->plan->spec;
  char *const *names = are_reports ? spec->report : spec->fetch;
  size_t count = are_reports ? spec->n_report : spec->n_fetch;
  const char **tensors = TR_ARENA_NEW(&planner->plan->arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    int32_t position = tr_index_get(&planner->outputs, tr_str(names[i]));
    tensors[i] = position < 0 ? names[i] : spec->output[position]->value;
    tr_status_t status = are_reports ? check_output(planner, tensors[i], TR_REALS, "one real number")
                                     : check_output(planner, tensors[i], TR_STORABLE_DTYPES, "numbers or strings");
    TR_TRY(tr_status_annotate(status, "%s %s", are_reports ? "report" : "fetch", names[i]));
  }
  *out_tensors = (tr_names_t){tensors, (int32_t)count};
  return TR_OK;
}

// A program that is still to be made.
typedef struct {
  tr_signature_t signature;
  tr_prepared_graph_t **slot;  // Optional: where the plan keeps it, besides in its list.
} order_t;

typedef TR_VECTOR(order_t) orders_t;

static tr_status_t order_program(planner_t *planner, tr_job_phase_t phase, tr_names_t fetches, char *const *targets,
                                 size_t target_count, orders_t *orders) {
  tr_job_session_t *plan = planner->plan;
  tr_signature_t signature = {plan->feed_names, fetches,
                              .targets = {(const char *const *)targets, (int32_t)target_count}};
  bool starts_empty = !orders->count && !plan->spec->checkpoint;
  TR_TRY(tr_preflight_check(plan->session, &signature, starts_empty));
  if (planner->needs_usage) TR_TRY(tr_state_usage_add(&plan->usage, plan->session, &signature, phase));
  if (phase == TR_PHASE_STEP && plan->spec->checkpoint)
    TR_TRY(tr_provenance_add_run(&plan->provenance, plan->spec, plan->session, &signature, plan->feeds));
  tr_prepared_graph_t **slots[] = {
      [TR_PHASE_INIT] = NULL, [TR_PHASE_STEP] = &plan->step, [TR_PHASE_FETCH] = &plan->fetch};
  TR_PUSH(&plan->arena, orders, (order_t){signature, slots[phase]});
  return TR_OK;
}

// Adds a node with this op on each home of the job's transfers, and a program that runs them.
static tr_status_t order_at_homes(planner_t *planner, const char *op, bool was_open, tr_prepared_graph_t **slot,
                                  orders_t *orders) {
  tr_job_session_t *plan = planner->plan;
  const tr_cluster_t *cluster = tr_session_placement(plan->session)->cluster;
  tr_graph_t builder = {.arena = &plan->arena};
  Tensorflow__GraphDef graph = TENSORFLOW__GRAPH_DEF__INIT;
  graph.node = TR_ARENA_NEW(&plan->arena, Tensorflow__NodeDef *, cluster->tasks.count);
  const char **names = TR_ARENA_NEW(&plan->arena, const char *, cluster->tasks.count);
  for (int32_t task = 0; task < cluster->tasks.count; task++) {
    if (!plan->usage.is_home[task]) continue;
    tr_node_t node = {.name = tr_arena_printf(&plan->arena, "%s_%d", op, task), .op_name = op};
    if (was_open) tr_node_set_bool(&builder, &node, "was_open", true);
    names[graph.n_node] = node.name;
    graph.node[graph.n_node++] = tr_node_export(&builder, &node, cluster->tasks.items[task].device);
  }
  TR_PUSH(&plan->arena, orders, (order_t){{.targets = {names, (int32_t)graph.n_node}}, slot});
  return tr_session_add_nodes(plan->session, &graph);
}

static tr_status_t order_programs(planner_t *planner, orders_t *orders) {
  tr_job_session_t *plan = planner->plan;
  const Tryst__V1__JobSpec *spec = plan->spec;
  for (size_t i = spec->n_output; i-- > 0;)  // In a map on the wire, the last entry wins.
    tr_index_add(&planner->outputs, &plan->arena, tr_str(spec->output[i]->key), (int32_t)i);
  tr_names_t reports;
  tr_names_t fetches;
  TR_TRY(resolve_outputs(planner, true, &reports));
  TR_TRY(resolve_outputs(planner, false, &fetches));
  for (size_t i = 0; i < spec->n_init; i++) {
    TR_TRY(tr_status_annotate(order_program(planner, TR_PHASE_INIT, (tr_names_t){0}, &spec->init[i], 1, orders),
                              "init %s", spec->init[i]));
  }
  if (spec->n_step)
    TR_TRY(
        tr_status_annotate(order_program(planner, TR_PHASE_STEP, reports, spec->step, spec->n_step, orders), "step"));
  if (spec->n_fetch)
    TR_TRY(tr_status_annotate(order_program(planner, TR_PHASE_FETCH, fetches, NULL, 0, orders), "fetch"));
  if (!plan->usage.is_home) return TR_OK;
  TR_TRY(order_at_homes(planner, "_GlobalOpen", planner->attempt.has_used_rendezvous, &plan->open, orders));
  return order_at_homes(planner, "_GlobalCommit", false, &plan->commit, orders);
}

// A program is prepared in the background, so none is made until the graph is complete.
static tr_status_t add_programs(planner_t *planner) {
  tr_job_session_t *plan = planner->plan;
  orders_t orders = {0};
  TR_TRY(order_programs(planner, &orders));
  for (int32_t i = 0; i < orders.count; i++) {
    const order_t *order = &orders.items[i];
    TR_PUSH(&plan->arena, &plan->programs, NULL);
    tr_prepared_graph_t **program = &plan->programs.items[i];
    TR_TRY(tr_master_prepare_graph(plan->master, plan->session,
                                   &(tr_prepared_graph_spec_t){.signature = order->signature}, program));
    if (order->slot) *order->slot = *program;
  }
  return TR_OK;
}

static tr_status_t make_plan(void *context) {
  planner_t *planner = context;
  tr_job_session_t *plan = planner->plan;
  TR_TRY(read_graph(planner));
  planner->needs_usage = plan->spec->checkpoint || tr_graph_def_has_global_transfers(&planner->graph);
  if (plan->spec->checkpoint) {
    const tr_device_t *device = planner->device;
    plan->folder = (tr_checkpoint_folder_t){{device->allowed_folders, .memory = device->memory},
                                            plan->spec->checkpoint->folder,
                                            &plan->variables,
                                            &plan->provenance,
                                            plan->spec->checkpoint->resume};
    plan->provenance.arena = &plan->arena;
    TR_TRY(tr_provenance_add_graph(&plan->provenance, &planner->graph));
    TR_TRY(tr_status_annotate(tr_variables_expose(&planner->graph, &plan->arena, &plan->variables), "checkpoint"));
  }
  TR_TRY(open_session(planner));
  TR_TRY(read_feeds(planner));
  return add_programs(planner);
}

tr_status_t tr_job_session_init(tr_job_session_t *plan, tr_master_t *master, tr_device_t *device,
                                tr_attempt_info_t attempt, const Tryst__V1__JobSpec *spec) {
  plan->spec = spec;
  plan->master = master;
  planner_t planner = {plan, device, .attempt = attempt};
  tr_status_t status = tr_arena_guard(&plan->arena, make_plan, &planner);
  tr_arena_deinit(&planner.scratch);
  return status;
}

void tr_job_session_deinit(tr_job_session_t *plan) {
  if (plan->session) tr_master_close_session(plan->master, plan->session, tr_error(TR_CANCELLED, "the job has ended"));
  for (int32_t i = 0; i < plan->programs.count; i++) tr_prepared_graph_release(&plan->programs.items[i]);
  for (int32_t i = 0; i < plan->feed_names.count; i++) tr_tensor_release(&plan->feeds[i]);
  tr_session_release(&plan->session);
  tr_state_usage_deinit(&plan->usage);
  tr_arena_deinit(&plan->arena);
}

tr_status_t tr_job_session_find_start(const tr_job_session_t *plan, int64_t *out_step,
                                      tr_bundle_reader_t **out_reader) {
  *out_reader = NULL;
  TR_TRY(tr_checkpoint_folder_find_latest(&plan->folder, out_step));
  if (*out_step > plan->spec->steps) {
    return tr_error(TR_FAILED_PRECONDITION,
                    "'%s' has a checkpoint of step %" PRId64 ", which is beyond the job's %" PRId64
                    " steps: ask for more, or choose another folder",
                    plan->folder.path, *out_step, plan->spec->steps);
  }
  if (*out_step == TR_NO_CHECKPOINT) return TR_OK;
  TR_TRY(tr_checkpoint_folder_open(&plan->folder, *out_step, out_reader));
  // The folder's first version promised that a job with seeded random ops goes on.
  bool may_restart_streams = plan->folder.takes_foreign || !tr_checkpoint_has_provenance(*out_reader);
  tr_status_t status = tr_state_usage_check_resumable(&plan->usage, *out_step < plan->spec->steps, may_restart_streams);
  if (!status) return TR_OK;
  tr_bundle_close(*out_reader);
  *out_reader = NULL;
  return tr_status_annotate(status, "the job cannot resume from step %" PRId64 " in '%s', as its results would change",
                            *out_step, plan->folder.path);
}
