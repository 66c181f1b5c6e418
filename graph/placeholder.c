#include "graph/placeholder.h"

#include "tensor/proto.h"

// Graphs up to this version wrote a placeholder's unknown shape as a scalar's.
enum { LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS = 21 };

const Tensorflow__TensorShapeProto *tr_placeholder_shape(const Tensorflow__GraphDef *graph, const tr_node_t *node) {
  const tr_attr_t *attr = tr_node_optional_attr(node, "shape", TR_ATTR_KIND(SHAPE));
  tr_str_t op = tr_str(node->op_name);
  if (!attr || !tr_str_consume(&op, "Placeholder")) return NULL;
  int version = graph->versions ? graph->versions->producer : graph->version;
  bool may_mean_unknown = !op.size && !attr->shape->n_dim && version <= LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS;
  return may_mean_unknown ? NULL : attr->shape;
}

tr_status_t tr_placeholder_check(const Tensorflow__TensorShapeProto *wanted, const tr_tensor_t *value) {
  if (!wanted) return TR_OK;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(wanted, dims, &shape));
  TR_REQUIRE(tr_shape_compatible(shape, tr_tensor_shape(value)), "the shape is %s, but the graph wants %s",
             TR_TENSOR_SHAPE_TEXT(value), TR_SHAPE_TEXT(shape));
  return TR_OK;
}
