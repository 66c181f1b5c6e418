#include "tests/fuzz/graph_seeds.h"
#include "tests/support/support.h"

// A node that makes a handle, a reference or a variant for the ops whose name contains a given word. The first entry
// that fits is used.
typedef struct {
  const char *word;
  tr_dtype_t dtype;  // Of a reference, if it is neither a resource nor a variant.
  const char *nodes;
} maker_t;

#define FLOATS " component_types=[float] shapes=[()]\n"
#define TABLE " key_dtype=int64 value_dtype=float\n"
#define ELEMENTS " output_types=[float] output_shapes=[()]\n"
#define SLICES "TensorSliceDataset(floats) Toutput_types=[float] output_shapes=[()]\n"

// `floats` and `ints` are vectors, and `like` has the shape that the op's inputs tend to have.
static const maker_t makers[] = {
    {"Reader", TR_RESOURCE, "# = TextLineReaderV2()\n"},
    {"Reader", TR_STRING, "# = TextLineReader()\n"},
    {"Queue", TR_RESOURCE, "# = FIFOQueueV2()" FLOATS "#_fill = QueueEnqueueManyV2(#, floats) Tcomponents=[float]\n"},
    {"Queue", TR_STRING, "# = FIFOQueue()" FLOATS "#_fill = QueueEnqueueMany(#, floats) Tcomponents=[float]\n"},
    {"Barrier", TR_STRING, "# = Barrier()" FLOATS},
    {"Initialize", TR_RESOURCE, "# = HashTableV2()" TABLE},
    {"Table", TR_RESOURCE, "# = MutableHashTableV2()" TABLE},
    {"Table", TR_STRING, "# = MutableHashTable()" TABLE},
    {"TensorArray", TR_RESOURCE,
     "# = TensorArrayV3(two) dtype=float\n#_fill = TensorArrayScatterV3(#, ints, floats, #:1) T=float\n"},
    {"Stack", TR_RESOURCE, "# = StackV2(two) elem_type=float\n"},
    {"Mutex", TR_RESOURCE, "# = MutexV2()\n"},
    {"Accumulator", TR_RESOURCE, "# = ResourceConditionalAccumulator() dtype=float shape=(2)\n"},
    {"SparseAccumulator", TR_STRING, "# = SparseConditionalAccumulator() dtype=float shape=(2,2)\n"},
    {"Accumulator", TR_STRING, "# = ConditionalAccumulator() dtype=float shape=(2)\n"},
    {"Summary", TR_RESOURCE, "# = SummaryWriter()\n"},
    {"Iterator", TR_RESOURCE,
     "# = IteratorV2() container='' shared_name=''" ELEMENTS "#_set = " SLICES "#_fill = MakeIterator(#_set, #)\n"},
    {"", TR_RESOURCE, "# = VarHandleOp() dtype=float shape=()\n#_fill = AssignVariableOp(#, like) dtype=float\n"},
    {"Dataset", TR_VARIANT, "# = " SLICES},
    {"Optional", TR_VARIANT, "# = OptionalFromValue(like) Toutput_types=[float]\n"},
    {"Map", TR_VARIANT, "# = EmptyTensorMap()\n"},
    {"Ragged", TR_VARIANT,
     "#_splits = Const() value=int64:[0,1,2]\n"
     "# = RaggedTensorToVariant(#_splits, floats) RAGGED_RANK=1 batched_input=true Tvalues=float\n"},
    {"", TR_VARIANT,
     "#_any = Const() value=-1\n# = TensorListFromTensor(like, #_any) element_dtype=float shape_type=int32\n"},
    {"", TR_FLOAT, "# = VariableV2() dtype=float shape=()\n#_fill = Assign(#, like) T=float validate_shape=false\n"},
};

enum { MAX_ATTRS = 32 };

typedef struct {
  const tr_op_t *op;
  uint64_t random;
  tr_buf_t *text;
  int rank;
  uint32_t size;  // Of each dimension, in most tensors.
  struct {
    tr_dtype_t dtype;
    uint32_t count;  // An int's value, or a list's length.
  } attrs[MAX_ATTRS];
} writer_t;

static uint32_t below(writer_t *writer, size_t bound) { return test_random(&writer->random, (uint32_t)bound); }

static void write_shape(writer_t *writer, int rank) {
  tr_buf_printf(writer->text, "(");
  for (int i = 0; i < rank; i++)
    tr_buf_printf(writer->text, "%s%u", i ? "," : "", below(writer, 16) ? writer->size : below(writer, 4));
  tr_buf_printf(writer->text, ")");
}

static void write_value(writer_t *writer, tr_dtype_t dtype) {
  static const char *const integers[] = {"0", "1", "[0,1]", "[1,0]", "2", "[0,1,2]", "[0,0,1,1]"};
  static const char *const strings[] = {"'a'", "['1','b']", "''"};
  tr_buf_printf(writer->text, "%s", tr_dtype_name(dtype));
  bool is_index = dtype == TR_INT32 || dtype == TR_INT64;
  if (is_index && !below(writer, 4)) {
    tr_buf_printf(writer->text, "(%d):%u", writer->rank, writer->size);
    return;
  }
  write_shape(writer, is_index ? (int)below(writer, 3) : below(writer, 3) ? writer->rank : (int)below(writer, 2));
  const char *literal = dtype == TR_STRING ? strings[below(writer, TR_COUNT_OF(strings))]
                        : dtype == TR_BOOL ? "[true,false]"
                        : is_index         ? integers[below(writer, TR_COUNT_OF(integers))]
                                           : "[1,2,3]";
  if (dtype != TR_RESOURCE && dtype != TR_VARIANT) tr_buf_printf(writer->text, ":%s", literal);
}

static void write_input(writer_t *writer, const char *name, tr_dtype_t dtype, bool is_ref) {
  bool needs_maker = is_ref || dtype == TR_RESOURCE || dtype == TR_VARIANT;
  for (const maker_t *maker = makers; needs_maker && maker < makers + TR_COUNT_OF(makers); maker++) {
    if (maker->dtype != dtype || !strstr(writer->op->name, maker->word)) continue;
    for (const char *letter = maker->nodes; *letter; letter++)
      tr_buf_append(writer->text, *letter == '#' ? name : letter, *letter == '#' ? strlen(name) : 1);
    return;
  }
  tr_buf_printf(writer->text, "%s = Const() value=", name);
  write_value(writer, dtype);
  tr_buf_printf(writer->text, "\n");
}

// Most ops take floats, and so do the makers.
static tr_dtype_t choose_dtype(writer_t *writer, const tr_attr_def_t *attr) {
  tr_dtypes_t allowed = attr->dtypes ? attr->dtypes : TR_ALL_DTYPES;
  if (tr_dtype_in(TR_FLOAT, allowed) && below(writer, 4)) return TR_FLOAT;
  for (;;) {
    tr_dtype_t dtype = (tr_dtype_t)below(writer, TR_DTYPE_COUNT);
    if (tr_dtype_in(dtype, allowed)) return dtype;
  }
}

static void choose_attrs(writer_t *writer) {
  for (int32_t i = 0; i < writer->op->attrs.count; i++) {
    const tr_attr_def_t *attr = &writer->op->attrs.items[i];
    bool is_per_dimension = attr->is_list && attr->kind == TR_ATTR_KIND(I);
    int64_t count = is_per_dimension ? writer->rank : attr->is_list ? 1 : 1 + (int64_t)below(writer, 2);
    writer->attrs[i].count = (uint32_t)TR_MAX(count, attr->minimum);
    if (attr->kind == TR_ATTR_KIND(TYPE)) writer->attrs[i].dtype = choose_dtype(writer, attr);
  }
}

static void write_attr_item(writer_t *writer, int32_t index) {
  const tr_attr_def_t *attr = &writer->op->attrs.items[index];
  tr_buf_t *text = writer->text;
  switch (attr->kind) {
    case TR_ATTR_KIND(TYPE): tr_buf_printf(text, "%s", tr_dtype_name(writer->attrs[index].dtype)); break;
    case TR_ATTR_KIND(I): tr_buf_printf(text, "%u", attr->is_list ? 1 : writer->attrs[index].count); break;
    case TR_ATTR_KIND(F): tr_buf_printf(text, "0.5"); break;
    case TR_ATTR_KIND(B): tr_buf_printf(text, "%s", below(writer, 2) ? "true" : "false"); break;
    case TR_ATTR_KIND(SHAPE): write_shape(writer, below(writer, 2) ? 0 : writer->rank); break;
    case TR_ATTR_KIND(FUNC): tr_buf_printf(text, "&same"); break;
    case TR_ATTR_KIND(TENSOR): write_value(writer, TR_FLOAT); break;
    default:
      tr_buf_printf(text, "'%s'",
                    attr->choices.count ? attr->choices.items[below(writer, (size_t)attr->choices.count)] : "a");
  }
}

// Attrs that describe the inputs, and numbers that the mutator can change, are written even if they have a default.
static void write_attrs(writer_t *writer) {
  for (int32_t i = 0; i < writer->op->attrs.count; i++) {
    const tr_attr_def_t *attr = &writer->op->attrs.items[i];
    bool is_needed = !attr->default_value || attr->kind == TR_ATTR_KIND(TYPE) || attr->name[0] == 'N';
    if (!is_needed && below(writer, attr->is_list || attr->kind == TR_ATTR_KIND(S) ? 4 : 2)) continue;
    tr_buf_printf(writer->text, " %s=%s", attr->name, attr->is_list ? "[" : "");
    for (uint32_t item = 0; item < (attr->is_list ? writer->attrs[i].count : 1); item++) {
      if (item) tr_buf_printf(writer->text, ",");
      write_attr_item(writer, i);
    }
    if (attr->is_list) tr_buf_printf(writer->text, "]");
  }
}

static ptrdiff_t attr_index(const tr_op_t *op, const char *name) { return tr_op_find_attr(op, name) - op->attrs.items; }

static void write_inputs(writer_t *writer, tr_buf_t *names) {
  const tr_op_t *op = writer->op;
  for (const tr_arg_def_t *arg = op->inputs.items; arg < op->inputs.items + op->inputs.count; arg++) {
    bool is_list = arg->type_attr && tr_op_find_attr(op, arg->type_attr)->is_list;
    const char *count_attr = is_list ? arg->type_attr : arg->count_attr;
    tr_dtype_t dtype = arg->type_attr ? writer->attrs[attr_index(op, arg->type_attr)].dtype : arg->dtype;
    for (uint32_t i = 0; i < (count_attr ? writer->attrs[attr_index(op, count_attr)].count : 1); i++) {
      size_t start = names->size ? names->size + 1 : 0;
      tr_buf_printf(names, "%s%s%u", start ? "," : "", arg->name, i);
      write_input(writer, names->data + start, dtype, arg->is_ref);
    }
  }
}

void fuzz_write_op_graph(const tr_op_t *op, uint64_t seed, tr_buf_t *out_text) {
  writer_t writer = {.op = op, .random = seed + tr_str_hash(tr_str(op->name)), .text = out_text};
  writer.rank = strstr(op->name, "3D") ? 5 : tr_op_find_attr(op, "padding") ? 4 : (int)(seed % 5);
  writer.size = 2;
  choose_attrs(&writer);
  TR_AUTO_BUF inputs = {0};
  write_inputs(&writer, &inputs);
  tr_buf_printf(out_text, "op = %s(%.*s)", op->name, TR_STR_ARGS(tr_buf_str(&inputs)));
  write_attrs(&writer);
  tr_buf_printf(out_text, "\n");
  if (strstr(out_text->data, "floats")) tr_buf_printf(out_text, "floats = Const() value=float:[1,2]\n");
  if (strstr(out_text->data, " ints")) tr_buf_printf(out_text, "ints = Const() value=int32:[0,1]\n");
  if (strstr(out_text->data, "(two)")) tr_buf_printf(out_text, "two = Const() value=2\n");
  if (strstr(out_text->data, "&same")) tr_buf_printf(out_text, "def same(x:float)\nreturn x=float\n");
  if (!strstr(out_text->data, "like")) return;
  tr_buf_printf(out_text, "like = Const() value=float");
  write_shape(&writer, writer.rank);
  tr_buf_printf(out_text, ":[1,2,3]\n");
}
