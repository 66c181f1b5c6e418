#include "services/jobs/saved_state.h"

#include <stdlib.h>

#include "tensor/proto.h"

#define STATE_SCOPE "_tryst_state/"  // No node's name starts with an underscore.
#define ADVICE "; leave out --checkpoint, or give --resume to let that state start afresh after a restart"

typedef struct {
  const tr_session_t *session;
  const tr_state_usage_t *usage;
  bool may_lose_state;
  tr_arena_t *arena;
  tr_saved_state_t *state;
  tr_index_t names;
  tr_index_t shards;  // By task.
} finder_t;

static int32_t shard_of(finder_t *finder, int32_t task) {
  tr_saved_state_t *state = finder->state;
  int32_t shard = tr_index_add_copy(&finder->shards, finder->arena, TR_KEY_OF(task), state->shards.count);
  if (shard == state->shards.count) TR_PUSH(finder->arena, &state->shards, (tr_saved_shard_t){.task = task});
  return shard;
}

static void add(finder_t *finder, tr_saved_resource_t resource) {
  resource.shard = shard_of(finder, resource.declared.node->task);
  tr_index_add(&finder->names, finder->arena, tr_str(resource.declared.name), 0);
  TR_PUSH(finder->arena, &finder->state->resources, resource);
}

static tr_status_t add_variable(finder_t *finder, const tr_node_t *node) {
  tr_dtype_t dtype = tr_attr_dtype(node, "dtype");
  TR_REQUIRE(tr_dtype_in(dtype, TR_STORABLE_DTYPES), "it holds neither numbers nor strings");
  TR_REQUIRE(!node->controls.count, "it waits for '^%s', which saving it would run",
             tr_graph_node(tr_session_graph(finder->session), node->controls.items[0])->name);
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(tr_node_attr(node, "shape")->shape, dims, &shape));
  shape.dims = tr_arena_copy(finder->arena, dims, (size_t)TR_MAX(shape.rank, 0) * sizeof *dims);
  add(finder, (tr_saved_resource_t){.declared = {node->name, TR_STATE_VARIABLE, node},
                                    .form = tr_node_is(node, "VarHandleOp") ? TR_SAVED_VARIABLE : TR_SAVED_REFERENCE,
                                    .description = tr_arena_printf(finder->arena, "%s: %s%s", node->name,
                                                                   tr_dtype_name(dtype), TR_SHAPE_TEXT(shape)),
                                    .shape = shape,
                                    .key_count = 1,
                                    .keys = {node->name},
                                    .dtypes = {dtype}});
  return TR_OK;
}

// The name and the task of a variable inside a function depend on the call, so a checkpoint has no key for it.
static tr_status_t refuse_variables_in_functions(const Tensorflow__FunctionDefLibrary *library) {
  for (size_t i = 0; library && i < library->n_function; i++) {
    const Tensorflow__FunctionDef *function = library->function[i];
    for (size_t j = 0; j < function->n_node_def; j++) {
      TR_REQUIRE(!tr_op_declares_variable(function->node_def[j]->op),
                 "cannot save variable '%s': it is declared inside function '%s'", function->node_def[j]->name,
                 function->signature->name);
    }
  }
  return TR_OK;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const tr_saved_resource_t *)a)->declared.name, ((const tr_saved_resource_t *)b)->declared.name);
}

static void sort_from(tr_saved_state_t *state, int32_t first) {
  size_t count = (size_t)(state->resources.count - first);
  if (count) qsort(state->resources.items + first, count, sizeof(tr_saved_resource_t), compare_names);
}

static tr_status_t add_variables(finder_t *finder) {
  const tr_graph_t *graph = tr_session_graph(finder->session);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (!tr_op_declares_variable(node->op_name)) continue;
    TR_TRY(tr_status_annotate(add_variable(finder, node), "cannot save variable '%s'", node->name));
  }
  finder->state->variable_count = finder->state->resources.count;
  sort_from(finder->state, 0);
  return TR_OK;
}

static tr_saved_resource_t describe(tr_arena_t *arena, tr_used_resource_t declared) {
  const char *name = declared.name;
  tr_saved_resource_t resource = {.declared = declared,
                                  .form = declared.kind == TR_STATE_ITERATOR ? TR_SAVED_ITERATOR : TR_SAVED_OTHER,
                                  .description = tr_arena_printf(arena, "%s: %s", name, declared.node->op_name),
                                  .key_count = 1,
                                  .keys = {tr_arena_printf(arena, STATE_SCOPE "%s", name)},
                                  .dtypes = {TR_VARIANT}};
  if (declared.kind != TR_STATE_TABLE) return resource;
  resource.form = TR_SAVED_TABLE;
  resource.key_count = TR_MAX_RESOURCE_KEYS;
  resource.keys[1] = tr_arena_printf(arena, "%s-keys", name);
  resource.keys[2] = tr_arena_printf(arena, "%s-values", name);
  resource.dtypes[0] = TR_UINT8;
  resource.dtypes[1] = tr_attr_dtype(declared.node, "key_dtype");
  resource.dtypes[2] = tr_attr_dtype(declared.node, "value_dtype");
  resource.description = tr_arena_printf(arena, "%s from %s to %s", resource.description,
                                         tr_dtype_name(resource.dtypes[1]), tr_dtype_name(resource.dtypes[2]));
  return resource;
}

static tr_status_t refuse(const finder_t *finder, const char *reason) {
  if (finder->may_lose_state) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "%s, which a checkpoint cannot hold" ADVICE, reason);
}

// A table that can change is saved even if the steps leave it alone, because a Saver asks for it.
static tr_status_t add_other(finder_t *finder, tr_used_resource_t declared) {
  const tr_node_t *node = declared.node;
  bool is_needed = tr_state_usage_changes(finder->usage, declared);
  if (tr_index_get(&finder->names, tr_str(declared.name)) >= 0) return TR_OK;
  if (!is_needed && !(tr_node_is_mutable_table(node) && !declared.is_in_function)) return TR_OK;
  if (declared.kind == TR_STATE_ITERATOR && finder->usage->unsaved[TR_STATE_ITERATOR]) return TR_OK;
  tr_saved_resource_t resource = describe(finder->arena, declared);
  const char *obstacle = declared.obstacle;
  if (node->controls.count) obstacle = "has a control input, which saving it would run";
  if (resource.form == TR_SAVED_TABLE && !tr_dtype_in(resource.dtypes[2], TR_STORABLE_DTYPES))
    obstacle = "holds neither numbers nor strings";
  if (!obstacle) add(finder, resource);
  if (!obstacle || !is_needed || finder->may_lose_state) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "cannot save the state of node '%s' (%s): it %s" ADVICE, node->name,
                  node->op_name, obstacle);
}

tr_status_t tr_saved_state_find(const tr_session_t *session, const Tensorflow__FunctionDefLibrary *library,
                                const tr_state_usage_t *usage, bool may_lose_state, tr_arena_t *arena,
                                tr_saved_state_t *out_state) {
  finder_t finder = {session, usage, may_lose_state, arena, .state = out_state};
  TR_TRY(refuse_variables_in_functions(library));
  TR_TRY(add_variables(&finder));
  for (tr_state_kind_t kind = 0; kind < TR_STATE_KIND_COUNT; kind++) {
    if (usage->unsaved[kind] && usage->lost[kind]) TR_TRY(refuse(&finder, usage->unsaved[kind]));
  }
  const tr_graph_t *graph = tr_session_graph(session);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (tr_node_is_mutable_table(node))
      TR_TRY(add_other(&finder, (tr_used_resource_t){node->name, TR_STATE_TABLE, .node = node}));
  }
  for (int32_t i = 0; i < usage->resources.count; i++) TR_TRY(add_other(&finder, usage->resources.items[i]));
  sort_from(out_state, out_state->variable_count);
  for (int32_t task = 0; usage->random_nodes && task < tr_cluster_view_count(tr_session_view(session)); task++) {
    if (!usage->random_nodes[task]) continue;
    int32_t shard = shard_of(&finder, task);
    out_state->shards.items[shard].random_node = usage->random_nodes[task];
  }
  return TR_OK;
}

static tr_status_t refuse_if_stock(const tr_session_t *session, int32_t task, const char *node) {
  if (!tr_session_task_is_stock(session, task)) return TR_OK;
  return tr_error(
      TR_FAILED_PRECONDITION,
      "cannot save the state of node '%s': %s is a TensorFlow server, where only variables can be saved" ADVICE, node,
      tr_cluster_view_task(tr_session_view(session), task)->name);
}

tr_status_t tr_saved_state_check_tasks(const tr_saved_state_t *state, const tr_session_t *session,
                                       const tr_state_usage_t *usage) {
  for (int32_t i = state->variable_count; i < state->resources.count; i++) {
    tr_used_resource_t declared = state->resources.items[i].declared;
    if (tr_state_usage_changes(usage, declared)) TR_TRY(refuse_if_stock(session, declared.node->task, declared.name));
  }
  for (int32_t i = 0; i < state->shards.count; i++) {
    const tr_saved_shard_t *shard = &state->shards.items[i];
    if (shard->random_node) TR_TRY(refuse_if_stock(session, shard->task, shard->random_node));
  }
  return TR_OK;
}
