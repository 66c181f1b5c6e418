#include "client/feed.h"

#include "client/files.h"
#include "graph/node.h"
#include "tensor/coerce.h"
#include "tensor/elements.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

// Graphs up to this version wrote a placeholder's unknown shape as a scalar's.
enum { LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS = 21 };

// Only the op and the attrs are filled in, and nothing has been validated.
static tr_status_t find_node(const tr_ops_t *ops, const Tensorflow__GraphDef *graph, tr_str_t name,
                             tr_node_t *out_node) {
  for (size_t i = 0; i < graph->n_node; i++) {
    const Tensorflow__NodeDef *def = graph->node[i];
    if (!tr_str_is(name, def->name)) continue;
    *out_node =
        (tr_node_t){.op_name = def->op, .op = tr_ops_find(ops, def->op), .attrs = {def->attr, (int32_t)def->n_attr}};
    return TR_OK;
  }
  return tr_error(TR_NOT_FOUND, "the graph has no node '%.*s'", TR_STR_ARGS(name));
}

// TR_NO_DTYPE if the graph does not tell.
static int64_t output_dtype(const tr_node_t *node, int64_t port) {
  for (int i = 0; node->op && i < node->op->outputs.count; i++) {
    const tr_arg_def_t *arg = &node->op->outputs.items[i];
    const tr_attr_t *count = arg->count_attr ? tr_node_optional_attr(node, arg->count_attr, TR_ATTR_KIND(I)) : NULL;
    const tr_attr_t *type = arg->type_attr ? tr_node_optional_attr(node, arg->type_attr, TR_ATTR_KIND(TYPE)) : NULL;
    const tr_attr_t *types = arg->type_attr ? tr_node_optional_attr(node, arg->type_attr, TR_ATTR_KIND(LIST)) : NULL;
    int64_t length = count ? TR_MAX(count->i, 0) : 1;
    if (types) length = (int64_t)types->list->n_type;
    if (port >= length) {
      port -= length;
      continue;
    }
    if (types) return types->list->type[port];
    return type ? (int64_t)type->type : arg->dtype;
  }
  return TR_NO_DTYPE;
}

static tr_status_t check_shape(const Tensorflow__GraphDef *graph, const tr_node_t *node, const tr_tensor_t *tensor) {
  const tr_attr_t *attr = tr_node_optional_attr(node, "shape", TR_ATTR_KIND(SHAPE));
  tr_str_t op = tr_str(node->op_name);
  if (!attr || !tr_str_consume(&op, "Placeholder")) return TR_OK;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(attr->shape, dims, &shape));
  int version = graph->versions ? graph->versions->producer : graph->version;
  if (!op.size && shape.rank == 0 && version <= LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS) return TR_OK;
  TR_REQUIRE(tr_shape_compatible(shape, tr_tensor_shape(tensor)), "the shape is %s, but the graph wants %s",
             TR_TENSOR_SHAPE_TEXT(tensor), TR_SHAPE_TEXT(shape));
  return TR_OK;
}

static tr_status_t read_value(const char *value, tr_dtype_t dtype, tr_tensor_t *out_tensor) {
  bool is_quoted = value[0] && strchr("\"'[", value[0]);
  const char *extension = strrchr(value, '.');
  if ((extension && strcasecmp(extension, ".npy") == 0) || (dtype != TR_STRING && strchr(value, '/'))) {
    TR_TRY(tr_load_npy(value, out_tensor));
    return dtype ? tr_status_annotate(tr_tensor_coerce(out_tensor, dtype), "%s", value) : TR_OK;
  }
  TR_REQUIRE(dtype, "the graph does not tell its dtype, so it must come from a .npy file");
  if (dtype == TR_STRING && !is_quoted) return tr_tensor_of_string(tr_str(value), out_tensor);
  return tr_status_annotate(tr_literal_parse(tr_str(value), dtype, out_tensor),
                            "'%.60s' is no .npy file and no %s literal", value, tr_dtype_name(dtype));
}

tr_status_t tr_feed_load(const tr_ops_t *ops, const Tensorflow__GraphDef *graph, const char *name, const char *value,
                         tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  tr_str_t port_text = tr_str(name);
  tr_node_t node;
  TR_TRY(find_node(ops, graph, tr_str_split(&port_text, ':'), &node));
  int32_t port = 0;
  TR_REQUIRE(!port_text.size || tr_str_to_index(port_text, &port), "'%s' is not NODE or NODE:OUTPUT", name);
  int64_t dtype = output_dtype(&node, port);
  TR_AUTO_TENSOR tensor = {0};
  TR_TRY(read_value(value, tr_dtype_in(dtype, TR_ALL_DTYPES) ? (tr_dtype_t)dtype : TR_NO_DTYPE, &tensor));
  TR_TRY(check_shape(graph, &node, &tensor));
  tr_tensor_move(&tensor, out_tensor);
  return TR_OK;
}
