// A dataset's description: its options, and the graph that makes it again on another task.
#include "kernels/common/string_output.h"
#include "kernels/data/family.h"
#include "kernels/data/iterator.h"
#include "tensor/proto.h"

// It changes no element, but it keeps its neighbours from being fused.
static const tr_dataset_kind_t with_options = {.prepare = tr_dataset_keep_cardinality, .next = tr_iterator_pull};

typedef struct {
  tr_dataset_spec_t *spec;
  tr_str_t options;
} options_state_t;

static tr_status_t keep_options(const tr_setup_t *setup, void *state) {
  TR_TRY(tr_dataset_spec_create(setup, state));
  return tr_attr_keep_string(setup->node, "serialized_options", &((options_state_t *)state)->options);
}

static void drop_options(void *state) {
  tr_dataset_spec_destroy(state);
  tr_kept_string_free(((options_state_t *)state)->options);
}

static tr_status_t add_options(tr_call_t *call) {
  tr_dataset_t *dataset;
  TR_TRY(tr_dataset_create(call, &dataset));
  return tr_dataset_wrap(dataset, (tr_tensors_t){dataset->arguments->items, 1},
                         ((options_state_t *)call->state)->options, call->outputs);
}

static tr_status_t get_options(tr_call_t *call) {
  tr_dataset_t *dataset;
  TR_TRY(tr_dataset_in(call->inputs, &dataset));
  return tr_tensor_of_string(tr_dataset_options(call->inputs), call->outputs);
}

// The graph is written as many small GraphDefs in a row, which read as one.
typedef struct {
  const tr_tensor_t *root;
  tr_arena_t arena;
  tr_buf_t graph;
  tr_index_t written;  // From a dataset's address to the number of its node.
  int32_t node_count;
} writer_t;

static char *node_name(writer_t *writer, int32_t number) { return tr_arena_printf(&writer->arena, "node_%d", number); }

static int32_t write_node(writer_t *writer, Tensorflow__NodeDef *node) {
  node->name = node_name(writer, writer->node_count);
  Tensorflow__GraphDef graph = TENSORFLOW__GRAPH_DEF__INIT;
  graph.node = &node;
  graph.n_node = 1;
  tr_message_pack(&graph, &writer->graph);
  return writer->node_count++;
}

static Tensorflow__NodeDef *new_node(writer_t *writer, const char *op, int32_t input) {
  enum { MAX_ATTRS = 2 };
  Tensorflow__NodeDef *node = tr_message_new(&tensorflow__node_def__descriptor, &writer->arena);
  node->op = (char *)op;
  node->attr = TR_ARENA_NEW(&writer->arena, tr_attr_entry_t *, MAX_ATTRS);
  node->input = TR_ARENA_NEW(&writer->arena, char *, 1);
  if (input >= 0) node->input[node->n_input++] = node_name(writer, input);
  return node;
}

static tr_attr_t *new_attr(writer_t *writer, Tensorflow__NodeDef *node, const char *name, tr_attr_kind_t kind) {
  tr_attr_entry_t *entry = tr_message_new(&tensorflow__node_def__attr_entry__descriptor, &writer->arena);
  node->attr[node->n_attr++] = entry;
  entry->key = (char *)name;
  entry->value = tr_message_new(&tensorflow__attr_value__descriptor, &writer->arena);
  entry->value->value_case = kind;
  return entry->value;
}

static bool holds_dataset(const tr_tensor_t *tensor, tr_dataset_t **out_dataset) {
  if (tensor->dtype != TR_VARIANT) return false;
  tr_status_free(tr_dataset_in(tensor, out_dataset));
  return *out_dataset != NULL;
}

static tr_status_t write_dataset(writer_t *writer, const tr_dataset_t *dataset, int32_t *out_number);

static tr_status_t write_argument(writer_t *writer, const tr_tensor_t *value, int32_t *out_number) {
  tr_dataset_t *dataset;
  if (holds_dataset(value, &dataset)) return write_dataset(writer, dataset, out_number);
  Tensorflow__NodeDef *node = new_node(writer, "Const", -1);
  new_attr(writer, node, "dtype", TR_ATTR_KIND(TYPE))->type = (Tensorflow__DataType)value->dtype;
  TR_TRY(tr_tensor_to_proto(value, &writer->arena, &new_attr(writer, node, "value", TR_ATTR_KIND(TENSOR))->tensor));
  *out_number = write_node(writer, node);
  return TR_OK;
}

// It recurses no deeper than datasets are stacked.
static tr_status_t write_dataset(writer_t *writer, const tr_dataset_t *dataset, int32_t *out_number) {
  uintptr_t address = (uintptr_t)dataset;
  if ((*out_number = tr_index_get(&writer->written, TR_KEY_OF(address))) >= 0) return TR_OK;
  Tensorflow__NodeDef *node;
  TR_TRY(tr_message_unpack(&tensorflow__node_def__descriptor, tr_buf_str(&dataset->spec->node), &writer->arena, &node));
  node->input = TR_ARENA_NEW(&writer->arena, char *, dataset->arguments->count);
  for (int32_t i = 0; i < dataset->arguments->count; i++) {
    int32_t input;
    TR_TRY(write_argument(writer, &dataset->arguments->items[i], &input));
    node->input[node->n_input++] = node_name(writer, input);
  }
  if (dataset->functions) TR_TRY(dataset->functions->export_library(dataset->functions, node, &writer->graph));
  *out_number = tr_index_add_copy(&writer->written, &writer->arena, TR_KEY_OF(address), write_node(writer, node));
  return TR_OK;
}

static tr_status_t write_graph(void *context) {
  writer_t *writer = context;
  tr_dataset_t *dataset;
  int32_t last;
  TR_TRY(tr_dataset_in(writer->root, &dataset));
  TR_TRY(write_dataset(writer, dataset, &last));
  Tensorflow__NodeDef *result = new_node(writer, "_Retval", last);
  new_attr(writer, result, "T", TR_ATTR_KIND(TYPE))->type = TENSORFLOW__DATA_TYPE__DT_VARIANT;
  new_attr(writer, result, "index", TR_ATTR_KIND(I));
  write_node(writer, result);
  return TR_OK;
}

static tr_status_t to_graph(tr_call_t *call) {
  writer_t writer = {.root = call->inputs};
  tr_status_t status = tr_arena_guard(&writer.arena, write_graph, &writer);
  tr_arena_deinit(&writer.arena);
  if (!status) status = tr_call_output_string(call, 0, &writer.graph);
  tr_buf_deinit(&writer.graph);
  return status;
}

static tr_status_t keep_functions(const tr_setup_t *setup, void *state) {
  *(tr_functions_t **)state = setup->functions;
  return setup->functions ? TR_OK : tr_error(TR_UNIMPLEMENTED, "functions cannot be called here");
}

typedef struct {
  tr_function_call_t function_call;
  tr_call_t *call;
} reader_t;

static void graph_has_run(tr_function_call_t *function_call, tr_status_t status, tr_tensor_t *results, int32_t count) {
  tr_call_t *call = ((reader_t *)function_call)->call;
  tr_dataset_t *dataset;
  if (!status) status = count == 1 ? tr_dataset_in(results, &dataset) : tr_invalid("the graph must return one dataset");
  if (!status) tr_tensor_move(results, call->outputs);
  tr_release(&function_call->function->owner->object);
  call->done(call, status);
}

static void from_graph(tr_call_t *call) {
  tr_functions_t *functions = *(tr_functions_t **)call->state;
  reader_t *reader = call->scratch;
  *reader = (reader_t){{.context = call->context, .is_own_step = true, .done = graph_has_run}, call};
  tr_str_t graph;
  tr_status_t status = tr_call_string_input(call, 0, "graph_def", &graph);
  if (!status) status = functions->import_graph(functions, graph, &reader->function_call.function);
  if (status) {
    call->done(call, status);
  } else {
    tr_function_start(&reader->function_call);
  }
}

const tr_kernel_def_t tr_dataset_graph_kernels[] = {
    {"OptionsDataset(input_dataset: variant" TR_TO_DATASET "; serialized_options: string", .data = &with_options,
     .flags = TR_KERNEL_TRIVIAL, .state_size = sizeof(options_state_t), .create = keep_options, .destroy = drop_options,
     .compute = add_options},
    {"GetOptions(input_dataset: variant) -> (serialized_options: string)", .compute = get_options},
    {"DatasetToGraphV2(input_dataset: variant) -> (graph: string); external_state_policy: int = 0"
     "; strip_device_assignment: bool = false",
     .flags = TR_KERNEL_BLOCKING, .compute = to_graph},
    {"DatasetFromGraph(graph_def: string) -> (handle: variant)", .state_size = sizeof(tr_functions_t *),
     .create = keep_functions, .scratch_size = sizeof(reader_t), .start = from_graph, .work = tr_string_work},
    {0},
};
