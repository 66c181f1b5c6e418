#include "tensor/shape_proto.h"

#include <inttypes.h>

tr_status_t tr_shape_from_proto(const Tensorflow__TensorShapeProto *proto, int64_t out_dims[TR_MAX_RANK],
                                tr_shape_t *out_shape) {
  *out_shape = proto && proto->unknown_rank ? TR_UNKNOWN_SHAPE : TR_SCALAR;
  if (!proto || proto->unknown_rank) return TR_OK;
  TR_REQUIRE(proto->n_dim <= TR_MAX_RANK, "a rank of %zu is over the limit of %d", proto->n_dim, TR_MAX_RANK);
  for (size_t i = 0; i < proto->n_dim; i++) {
    out_dims[i] = proto->dim[i]->size;
    TR_REQUIRE(out_dims[i] >= -1, "dimension %zu of a shape is %" PRId64, i, out_dims[i]);
  }
  *out_shape = (tr_shape_t){(int)proto->n_dim, out_dims};
  return TR_OK;
}

Tensorflow__TensorShapeProto *tr_shape_to_proto(tr_shape_t shape, tr_arena_t *arena) {
  Tensorflow__TensorShapeProto *proto = tr_message_new(&tensorflow__tensor_shape_proto__descriptor, arena);
  proto->unknown_rank = shape.rank < 0;
  proto->n_dim = (size_t)TR_MAX(shape.rank, 0);
  proto->dim = TR_ARENA_NEW(arena, Tensorflow__TensorShapeProto__Dim *, proto->n_dim);
  for (int i = 0; i < shape.rank; i++) {
    proto->dim[i] = tr_message_new(&tensorflow__tensor_shape_proto__dim__descriptor, arena);
    proto->dim[i]->size = shape.dims[i];
  }
  return proto;
}
