#include "services/jobs/checkpoint_graph.h"

#include "graph/graph_def.h"
#include "tensor/proto.h"

#define SCOPE "tryst_checkpoint"
#define INPUTS(...) ((tr_names_t){(const char *[]){__VA_ARGS__}, TR_COUNT_OF(((const char *[]){__VA_ARGS__}))})

// What the nodes of one task share.
typedef struct {
  const char *scope;
  const char *device;
  const char *key;     // A constant: the name of its held shard and of its staged tensors.
  const char *source;  // A constant: the prefix that it restores from, or else `key`.
  tr_piece_sink_t stages[TR_DTYPE_COUNT];
  TR_VECTOR(const char *) read_keys;  // Of the tensors that its one restore op gives.
  TR_VECTOR(Tensorflow__DataType) read_dtypes;
} task_t;

typedef struct {
  tr_graph_t graph;  // It only lends its arena to the functions that set attrs.
  TR_VECTOR(Tensorflow__NodeDef *) defs;
  const tr_saved_state_t *state;
  tr_restore_source_t source;
  task_t *tasks;
  const task_t *task;  // New nodes go on this task,
  const char *scope;   // and are named within this scope.
} builder_t;

// Adds a node with the op and the attrs of `node`, and returns its name. That ends in the op's, unless `node` has one.
static const char *add(builder_t *builder, tr_node_t node, tr_names_t inputs) {
  tr_arena_t *arena = builder->graph.arena;
  node.name = tr_arena_printf(arena, "%s/%s", builder->scope, node.name ? node.name : node.op_name);
  Tensorflow__NodeDef *def = tr_node_export(&builder->graph, &node, builder->task->device);
  def->input = tr_arena_copy(arena, inputs.items, (size_t)inputs.count * sizeof *inputs.items);
  def->n_input = (size_t)inputs.count;
  TR_PUSH(arena, &builder->defs, def);
  return def->name;
}

static tr_node_t plain(const char *op) { return (tr_node_t){.op_name = op}; }

static tr_node_t typed(builder_t *builder, const char *name, const char *op, const char *attr, tr_dtype_t dtype) {
  tr_node_t node = {.name = name, .op_name = op};
  tr_node_set_dtype(&builder->graph, &node, attr, dtype);
  return node;
}

static void set_dtypes(builder_t *builder, tr_node_t *node, const Tensorflow__DataType *dtypes, int32_t count) {
  tr_attr_list_t *list = tr_node_new_attr(&builder->graph, node, "dtypes", TR_ATTR_KIND(LIST))->list;
  list->type = tr_arena_copy(builder->graph.arena, dtypes, (size_t)count * sizeof *dtypes);
  list->n_type = (size_t)count;
}

// The caller fills in the constant's elements through `*out_value`.
static const char *add_constant(builder_t *builder, const char *name, tr_dtype_t dtype, tr_shape_t shape,
                                Tensorflow__TensorProto **out_value) {
  tr_node_t node = typed(builder, name, "Const", "dtype", dtype);
  Tensorflow__TensorProto *value = tr_message_new(&tensorflow__tensor_proto__descriptor, builder->graph.arena);
  value->dtype = (Tensorflow__DataType)dtype;
  value->tensor_shape = tr_shape_to_proto(shape, builder->graph.arena);
  *out_value = tr_node_new_attr(&builder->graph, &node, "value", TR_ATTR_KIND(TENSOR))->tensor = value;
  return add(builder, node, (tr_names_t){0});
}

// With fewer strings than the shape has room for, the last is repeated.
static const char *add_strings(builder_t *builder, const char *name, tr_shape_t shape, tr_names_t strings) {
  Tensorflow__TensorProto *value;
  const char *node = add_constant(builder, name, TR_STRING, shape, &value);
  value->string_val = TR_ARENA_NEW(builder->graph.arena, ProtobufCBinaryData, strings.count);
  for (int32_t i = 0; i < strings.count; i++) value->string_val[i] = tr_bytes_of_str(tr_str(strings.items[i]));
  value->n_string_val = (size_t)strings.count;
  return node;
}

static const char *add_placeholder(builder_t *builder, const char *name, tr_dtype_t dtype) {
  return add(builder, typed(builder, name, "Placeholder", "dtype", dtype), (tr_names_t){0});
}

static const char *add_hold(builder_t *builder, const char *names, const char *tensor, tr_dtype_t dtype) {
  tr_node_t node = plain("_HoldShard");
  set_dtypes(builder, &node, &(Tensorflow__DataType){(Tensorflow__DataType)dtype}, 1);
  const char *slices = add_strings(builder, "slices", TR_SHAPE(1), INPUTS(""));
  return add(builder, node, INPUTS(builder->task->key, names, slices, tensor));
}

// Returns a tensor that is the resource's handle, or the reference to a reference variable.
static const char *add_handle(builder_t *builder, const tr_saved_resource_t *resource) {
  const tr_node_t *node = resource->declared.node;
  const char *handle = node->name;
  if (resource->declared.is_in_function)
    handle = add(builder, (tr_node_t){.op_name = node->op_name, .attrs = {node->attrs.items, node->attrs.count}},
                 (tr_names_t){0});
  bool gives_strings = !tr_saved_is_variable(resource) && node->op->outputs.items[0].is_ref;
  return gives_strings ? add(builder, plain("_ResourceNamed"), INPUTS(handle)) : handle;
}

static void add_saving(builder_t *builder, const tr_saved_resource_t *resource, const char *handle, const char *keys,
                       tr_resource_nodes_t *nodes) {
  tr_names_t inputs = INPUTS(handle, builder->task->key, keys);
  tr_dtype_t dtype = resource->dtypes[0];
  switch (resource->form) {
    case TR_SAVED_VARIABLE:
      nodes->snapshot = add(builder, plain("_SnapshotVariable"), inputs);
      nodes->is_set = add(builder, plain("VarIsInitializedOp"), INPUTS(handle));
      nodes->value = add(builder, typed(builder, NULL, "ReadVariableOp", "dtype", dtype), INPUTS(handle));
      break;
    case TR_SAVED_REFERENCE:
      nodes->snapshot = add(builder, typed(builder, NULL, "_SnapshotReference", "T", dtype), inputs);
      nodes->is_set = add(builder, typed(builder, NULL, "IsVariableInitialized", "dtype", dtype), INPUTS(handle));
      nodes->value = handle;
      break;
    case TR_SAVED_TABLE: nodes->snapshot = add(builder, plain("_SnapshotTable"), inputs); break;
    default: {
      const char *op = resource->form == TR_SAVED_ITERATOR ? "_SerializeIteratorIfInitialized" : "_SerializeResource";
      nodes->snapshot = add_hold(builder, keys, add(builder, plain(op), INPUTS(handle)), TR_VARIANT);
    }
  }
}

// A step may have changed the variable's shape.
static const char *add_reference_assignment(builder_t *builder, const char *name, const tr_saved_resource_t *resource,
                                            const char *value) {
  tr_node_t node = typed(builder, name, "Assign", "T", resource->dtypes[0]);
  tr_node_set_bool(&builder->graph, &node, "validate_shape", false);
  return add(builder, node, INPUTS(resource->declared.name, value));
}

static const char *add_clear(builder_t *builder, const tr_saved_resource_t *resource, const char *handle) {
  if (resource->form == TR_SAVED_REFERENCE) {
    Tensorflow__TensorProto *value;
    return add_reference_assignment(builder, "clear", resource,
                                    add_constant(builder, "nothing", resource->dtypes[0], TR_SHAPE(0), &value));
  }
  if (resource->form != TR_SAVED_VARIABLE && resource->form != TR_SAVED_TABLE) return NULL;
  return add(builder, plain("DestroyResourceOp"), INPUTS(handle));
}

// Returns the task's node that stages pieces of this dtype, which is made on first use.
static tr_piece_sink_t stage_of(builder_t *builder, task_t *task, tr_dtype_t dtype) {
  tr_piece_sink_t *sink = &task->stages[dtype];
  if (sink->target) return *sink;
  const char *scope = builder->scope;
  builder->scope = tr_arena_printf(builder->graph.arena, "%s/%s", task->scope, tr_dtype_name(dtype));
  const char **feeds = sink->feeds;
  feeds[TR_PIECE_NAME] = add_placeholder(builder, "name", TR_STRING);
  feeds[TR_PIECE_SHAPE] = add_placeholder(builder, "shape", TR_INT64);
  feeds[TR_PIECE_FIRST] = add_placeholder(builder, "first", TR_INT64);
  feeds[TR_PIECE_VALUES] = add_placeholder(builder, "values", dtype);
  const char *slice = add_strings(builder, "slice", TR_SCALAR, INPUTS(""));
  sink->target = add(builder, typed(builder, NULL, "_StagePiece", "T", dtype),
                     INPUTS(task->key, feeds[TR_PIECE_NAME], slice, feeds[TR_PIECE_SHAPE], feeds[TR_PIECE_FIRST],
                            feeds[TR_PIECE_VALUES]));
  builder->scope = scope;
  return *sink;
}

static void add_table_restoring(builder_t *builder, const tr_saved_resource_t *resource, const char *handle,
                                const char *keys, tr_resource_nodes_t *nodes) {
  if (builder->source.shared_prefix) {
    nodes->restore = add(builder, plain("_ReadTable"), INPUTS(handle, builder->task->source, keys));
    return;
  }
  for (int part = 0; part < resource->key_count; part++) {
    tr_piece_sink_t *sink = &nodes->sinks[part];
    *sink = stage_of(builder, &builder->tasks[resource->shard], resource->dtypes[part]);
    tr_node_t node = typed(builder, tr_arena_printf(builder->graph.arena, "fill_%d", part), "_FillTable", "T",
                           resource->dtypes[part]);
    tr_node_set_int(&builder->graph, &node, "part", part);
    sink->target =
        add(builder, node,
            INPUTS(handle, sink->feeds[TR_PIECE_SHAPE], sink->feeds[TR_PIECE_FIRST], sink->feeds[TR_PIECE_VALUES]));
  }
}

// Iterators have a restore op of their own, since they are restored in a later step.
static const char *add_reads(builder_t *builder, tr_names_t keys, const Tensorflow__DataType *dtypes) {
  tr_node_t node = {.name = "read", .op_name = builder->source.shared_prefix ? "RestoreV2" : "_TakeStaged"};
  set_dtypes(builder, &node, dtypes, keys.count);
  const char *names = add_strings(builder, "read/names", TR_SHAPE(keys.count), keys);
  const char *slices = add_strings(builder, "read/slices", TR_SHAPE(keys.count), INPUTS(""));
  return add(builder, node, INPUTS(builder->task->source, names, slices));
}

static void add_restoring(builder_t *builder, const tr_saved_resource_t *resource, const char *handle,
                          tr_resource_nodes_t *nodes) {
  tr_arena_t *arena = builder->graph.arena;
  task_t *task = &builder->tasks[resource->shard];
  Tensorflow__DataType dtype = (Tensorflow__DataType)resource->dtypes[0];
  if (!builder->source.shared_prefix) nodes->sinks[0] = stage_of(builder, task, resource->dtypes[0]);
  if (resource->form == TR_SAVED_ITERATOR) {
    nodes->new_value = add_reads(builder, INPUTS(resource->keys[0]), &dtype);
  } else {
    nodes->new_value = tr_arena_printf(arena, "%s/read:%d", task->scope, task->read_keys.count);
    TR_PUSH(arena, &task->read_keys, resource->keys[0]);
    TR_PUSH(arena, &task->read_dtypes, dtype);
  }
  if (resource->form == TR_SAVED_REFERENCE) {
    nodes->restore = add_reference_assignment(builder, NULL, resource, nodes->new_value);
    return;
  }
  tr_node_t node = plain(resource->form == TR_SAVED_ITERATOR ? "DeserializeIterator" : "_DeserializeResource");
  if (resource->form == TR_SAVED_VARIABLE)
    node = typed(builder, NULL, "AssignVariableOp", "dtype", resource->dtypes[0]);
  nodes->restore = add(builder, node, INPUTS(handle, nodes->new_value));
}

// An error then names the resource, as part of the failed node's name.
static void add_resource(builder_t *builder, int32_t position, tr_resource_nodes_t *nodes) {
  const tr_saved_resource_t *resource = &builder->state->resources.items[position];
  tr_arena_t *arena = builder->graph.arena;
  builder->task = &builder->tasks[resource->shard];
  builder->scope = resource->declared.is_in_function
                       ? tr_arena_printf(arena, "%s/" SCOPE "_%d", resource->declared.node->name, position)
                       : tr_arena_printf(arena, "%s/" SCOPE, resource->declared.name);
  const char *handle = add_handle(builder, resource);
  const char *keys =
      add_strings(builder, "keys", TR_SHAPE(resource->key_count), (tr_names_t){resource->keys, resource->key_count});
  add_saving(builder, resource, handle, keys, nodes);
  if (!resource->is_restored) return;
  nodes->clear = add_clear(builder, resource, handle);
  if (resource->form == TR_SAVED_TABLE) {
    add_table_restoring(builder, resource, handle, keys, nodes);
  } else {
    add_restoring(builder, resource, handle, nodes);
  }
}

static void add_streams(builder_t *builder, int32_t shard, tr_shard_nodes_t *nodes) {
  const char *key = tr_arena_printf(builder->graph.arena, TR_STREAMS_KEY_FORMAT, shard);
  nodes->snapshot = add_hold(builder, add_strings(builder, "keys", TR_SHAPE(1), INPUTS(key)),
                             add(builder, plain("_RandomStreams"), (tr_names_t){0}), TR_UINT64);
  const tr_tensor_t *streams = builder->source.streams;
  if (!tr_tensor_is_set(streams)) return;
  Tensorflow__TensorProto *value;
  const char *positions = add_constant(builder, "positions", TR_UINT64, tr_tensor_shape(streams), &value);
  value->tensor_content = tr_bytes_of_str((tr_str_t){tr_tensor_data(streams), tr_tensor_bytes(streams)});
  nodes->advance_streams = add(builder, plain("_AdvanceRandomStreams"), INPUTS(positions));
}

// Data file 0 is the master's own.
static void add_shard(builder_t *builder, const tr_session_t *session, int32_t shard, tr_shard_nodes_t *nodes) {
  const tr_saved_shard_t *saved = &builder->state->shards.items[shard];
  task_t *task = &builder->tasks[shard];
  builder->task = task;
  builder->scope = task->scope = tr_arena_printf(builder->graph.arena, SCOPE "/shard_%d", shard + 1);
  task->device = tr_cluster_view_task(tr_session_view(session), saved->task)->device;
  task->source = task->key = add_strings(builder, "key", TR_SCALAR, INPUTS(SCOPE));
  if (builder->source.shared_prefix)
    task->source = add_strings(builder, "source", TR_SCALAR, INPUTS(builder->source.shared_prefix));
  nodes->probe = add(builder, plain("NoOp"), (tr_names_t){0});
  nodes->prefix = add_placeholder(builder, "prefix", TR_STRING);
  tr_node_t write = plain("_WriteShard");
  tr_node_set_int(&builder->graph, &write, "shard", shard + 1);
  tr_node_set_int(&builder->graph, &write, "shard_count", builder->state->shards.count + 1);
  nodes->write = add(builder, write, INPUTS(task->key, nodes->prefix));
  nodes->next_piece[0] = add(builder, plain("_NextShardPiece"), INPUTS(task->key));
  nodes->next_piece[1] = tr_arena_printf(builder->graph.arena, "%s:1", nodes->next_piece[0]);
  if (saved->random_node) add_streams(builder, shard, nodes);
}

tr_status_t tr_checkpoint_graph_add(tr_session_t *session, const tr_saved_state_t *state, tr_restore_source_t source,
                                    tr_arena_t *arena, tr_checkpoint_graph_t *out_graph) {
  builder_t builder = {
      {.arena = arena}, .state = state, .source = source, .tasks = TR_ARENA_NEW(arena, task_t, state->shards.count)};
  out_graph->resources = TR_ARENA_NEW(arena, tr_resource_nodes_t, state->resources.count);
  out_graph->shards = TR_ARENA_NEW(arena, tr_shard_nodes_t, state->shards.count);
  for (int32_t i = 0; i < state->shards.count; i++) add_shard(&builder, session, i, &out_graph->shards[i]);
  for (int32_t i = 0; i < state->resources.count; i++) add_resource(&builder, i, &out_graph->resources[i]);
  for (int32_t i = 0; i < state->shards.count; i++) {
    const task_t *task = builder.task = &builder.tasks[i];
    builder.scope = task->scope;
    if (task->read_keys.count)
      add_reads(&builder, (tr_names_t){task->read_keys.items, task->read_keys.count}, task->read_dtypes.items);
  }
  Tensorflow__GraphDef def = TENSORFLOW__GRAPH_DEF__INIT;
  def.node = builder.defs.items;
  def.n_node = (size_t)builder.defs.count;
  return tr_session_add_nodes(session, &def);
}
