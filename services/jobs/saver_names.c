#include "services/jobs/saver_names.h"

#include <inttypes.h>

#define PART_MARK "/part_"

typedef struct {
  const tr_graph_t *graph;
  const tr_saved_state_t *state;
  tr_arena_t *arena;
  tr_aliases_t *aliases;
  tr_index_t resources;  // Positions in the state, by name.
  tr_index_t taken;      // The names of the aliases so far.
  tr_index_t axes;       // By the name of a partitioned variable's first part.
} namer_t;

static void add_alias(namer_t *namer, tr_str_t name, tr_str_t slice, const char *key) {
  if (tr_str_is(name, key)) return;
  tr_index_add(&namer->taken, namer->arena, name, 0);
  TR_PUSH(namer->arena, namer->aliases, (tr_bundle_alias_t){name, slice, tr_str(key)});
}

static const tr_saved_resource_t *find_resource(const namer_t *namer, const char *name) {
  int32_t position = tr_index_get(&namer->resources, tr_str(name));
  return position < 0 ? NULL : &namer->state->resources.items[position];
}

// Returns the key of the stored tensor that an input of the node has the value of, or NULL.
static const char *key_behind(const namer_t *namer, const tr_node_t *node, int input) {
  static const char *const reads[] = {"Identity", "ReadVariableOp", "SerializeIterator", "LookupTableExportV2"};
  int part = 0;
  for (tr_endpoint_t source = node->inputs.items[input];; source = node->inputs.items[0]) {
    node = tr_graph_node(namer->graph, source.node);
    const tr_saved_resource_t *resource = find_resource(namer, node->name);
    if (resource) return part < resource->key_count ? resource->keys[part] : NULL;
    size_t read = 0;
    while (read < TR_COUNT_OF(reads) && !tr_node_is(node, reads[read])) read++;
    if (read == TR_COUNT_OF(reads)) return NULL;
    if (tr_node_is(node, "LookupTableExportV2")) part = 1 + source.port;
  }
}

// Returns NULL unless that input is a constant.
static const Tensorflow__TensorProto *constant_input(const namer_t *namer, const tr_node_t *node, int input) {
  const tr_node_t *source = tr_graph_input_node(namer->graph, node, input);
  return tr_node_is(source, "Const") ? tr_node_attr(source, "value")->tensor : NULL;
}

// A constant's last string stands for all that it leaves out.
static tr_str_t string_at(const Tensorflow__TensorProto *strings, size_t index) {
  size_t count = strings->n_string_val;
  return count ? tr_str_of_bytes(strings->string_val[TR_MIN(index, count - 1)]) : tr_str("");
}

static void add_names_of_saver(namer_t *namer, const tr_node_t *save) {
  enum { NAMES = 1, SLICES, FIRST_TENSOR };
  const Tensorflow__TensorProto *names = constant_input(namer, save, NAMES);
  const Tensorflow__TensorProto *slices = constant_input(namer, save, SLICES);
  for (int i = FIRST_TENSOR; names && slices && i < save->inputs.count; i++) {
    const char *key = key_behind(namer, save, i);
    if (key) add_alias(namer, string_at(names, i - FIRST_TENSOR), string_at(slices, i - FIRST_TENSOR), key);
  }
}

// Using a partitioned variable as a whole joins its parts, which shows the axis that they were cut along.
static void note_axis(namer_t *namer, const tr_node_t *concat) {
  const char *key = key_behind(namer, concat, 0);
  const Tensorflow__TensorProto *axis = constant_input(namer, concat, concat->inputs.count - 1);
  if (key && axis && axis->n_int_val == 1 && axis->int_val[0] >= 0 && strstr(concat->name, "/ConcatPartitions/"))
    tr_index_add(&namer->axes, namer->arena, tr_str(key), axis->int_val[0]);
}

typedef TR_VECTOR(const tr_saved_resource_t *) parts_t;

// Returns the only axis in which the parts differ. If they are all alike, returns `hint`. Returns -1 if they do not fit
// together.
static int find_axis(const parts_t *parts, int hint) {
  tr_shape_t first = parts->items[0]->shape;
  int axis = -1;
  for (int32_t i = 0; i < parts->count; i++) {
    tr_shape_t shape = parts->items[i]->shape;
    if (shape.rank != first.rank) return -1;
    for (int j = 0; j < shape.rank; j++) {
      if (shape.dims[j] < 0 || shape.dims[j] > INT64_MAX / parts->count) return -1;
      if (shape.dims[j] == first.dims[j]) continue;
      if (axis >= 0 && axis != j) return -1;
      axis = j;
    }
  }
  return axis >= 0 ? axis : hint < first.rank ? hint : -1;
}

static void add_slices(namer_t *namer, tr_str_t name, const parts_t *parts, int axis) {
  int64_t total = 0;
  for (int32_t i = 0; i < parts->count; i++) total += parts->items[i]->shape.dims[axis];
  int64_t start = 0;
  for (int32_t i = 0; i < parts->count; i++) {
    tr_shape_t shape = parts->items[i]->shape;
    const char *whole = "";
    const char *extents = "";
    for (int j = 0; j < shape.rank; j++) {
      whole = tr_arena_printf(namer->arena, "%s%" PRId64 " ", whole, j == axis ? total : shape.dims[j]);
      extents = tr_arena_printf(namer->arena, "%s%s%" PRId64 ",%" PRId64, extents, j ? ":" : "", j == axis ? start : 0,
                                shape.dims[j]);
    }
    add_alias(namer, name, tr_str(tr_arena_printf(namer->arena, "%s%s", whole, extents)), parts->items[i]->keys[0]);
    start += shape.dims[axis];
  }
}

// An optimizer's slot for "w/part_0" is "w/part_0/Adam", and is a part of "w/Adam".
static void infer_partitioned_variable(namer_t *namer, const char *first_name) {
  const char *mark = strstr(first_name, PART_MARK "0");
  const char *suffix = mark ? mark + strlen(PART_MARK "0") : NULL;
  if (!suffix || (*suffix && *suffix != '/')) return;
  int stem_size = (int)(mark - first_name);
  tr_str_t name = tr_str(tr_arena_printf(namer->arena, "%.*s%s", stem_size, first_name, suffix));
  if (tr_index_get(&namer->taken, name) >= 0) return;
  parts_t parts = {0};
  for (const tr_saved_resource_t *part;
       (part = find_resource(namer, tr_arena_printf(namer->arena, "%.*s" PART_MARK "%d%s", stem_size, first_name,
                                                    parts.count, suffix))) &&
       tr_saved_is_variable(part);)
    TR_PUSH(namer->arena, &parts, part);
  int32_t hint = tr_index_get(&namer->axes, (tr_str_t){first_name, (size_t)(suffix - first_name)});
  int axis = parts.count ? find_axis(&parts, TR_MAX(hint, 0)) : -1;
  if (axis >= 0) add_slices(namer, name, &parts, axis);
}

// Two tables of one name in different scopes get no such alias, since it could lead to the wrong one.
static void infer_tables(namer_t *namer) {
  const tr_saved_state_t *state = namer->state;
  tr_index_t firsts = {0};
  tr_index_t repeated = {0};
  for (int pass = 0; pass < 2; pass++) {
    for (int32_t i = state->variable_count; i < state->resources.count; i++) {
      const tr_saved_resource_t *table = &state->resources.items[i];
      for (int part = 1; part < table->key_count; part++) {
        tr_str_t name = tr_str(basename(table->keys[part]));
        if (tr_index_add(&firsts, namer->arena, name, i) != i) tr_index_add(&repeated, namer->arena, name, 0);
        if (pass && tr_index_get(&repeated, name) < 0) add_alias(namer, name, tr_str(""), table->keys[part]);
      }
    }
  }
}

void tr_saver_names_find(const tr_graph_t *graph, const tr_saved_state_t *state, tr_arena_t *arena,
                         tr_aliases_t *out_aliases) {
  namer_t namer = {graph, state, arena, .aliases = out_aliases};
  for (int32_t i = 0; i < state->resources.count; i++)
    tr_index_add(&namer.resources, arena, tr_str(state->resources.items[i].declared.name), i);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (tr_node_is(node, "SaveV2")) add_names_of_saver(&namer, node);
    if (tr_node_is(node, "ConcatV2")) note_axis(&namer, node);
  }
  for (int32_t i = 0; i < state->variable_count; i++)
    infer_partitioned_variable(&namer, state->resources.items[i].declared.name);
  infer_tables(&namer);
}
