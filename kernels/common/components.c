#include "kernels/common/components.h"

#include "base/alloc.h"
#include "kernels/common/batch.h"
#include "tensor/proto.h"

static void destroy(tr_object_t *object) {
  tr_arena_deinit(&((tr_components_t *)object)->arena);
  tr_free(object);
}

typedef struct {
  const tr_node_t *node;
  tr_components_options_t options;
  tr_components_t *components;
} reading_t;

static tr_status_t read_shape(const reading_t *reading, const Tensorflow__TensorShapeProto *proto,
                              tr_shape_t *out_shape) {
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(proto, dims, &shape));
  // Clients send an unknown rank for barriers without shapes, and TensorFlow takes it for a scalar.
  if (shape.rank < 0 && !reading->options.allows_partial_shapes) shape = TR_SCALAR;
  TR_REQUIRE(reading->options.allows_partial_shapes || tr_shape_is_known(shape),
             "component shape %s is not fully defined", TR_SHAPE_TEXT(shape));
  out_shape->rank = shape.rank;
  if (shape.rank > 0) out_shape->dims = tr_arena_copy(&reading->components->arena, dims, shape.rank * sizeof *dims);
  return TR_OK;
}

static tr_status_t read_attrs(void *context) {
  const reading_t *reading = context;
  const tr_components_options_t *options = &reading->options;
  tr_components_t *components = reading->components;
  const tr_attr_list_t *dtypes = tr_attr_list(reading->node, options->dtypes_attr);
  int leading = (options->leading_scalars[0] != TR_NO_DTYPE) + (options->leading_scalars[1] != TR_NO_DTYPE);
  components->count = leading + (int)dtypes->n_type;
  components->dtypes = TR_ARENA_NEW(&components->arena, tr_dtype_t, components->count);
  for (int i = 0; i < components->count; i++) {
    components->dtypes[i] = i < leading ? options->leading_scalars[i] : (tr_dtype_t)dtypes->type[i - leading];
  }
  if (!options->shapes_attr) return TR_OK;

  const tr_attr_list_t *shapes = tr_attr_list(reading->node, options->shapes_attr);
  if (shapes->n_shape == 0 && dtypes->n_type > 0 && !options->allows_partial_shapes) return TR_OK;
  TR_REQUIRE(shapes->n_shape == dtypes->n_type, "there are %zu component types, but %zu shapes", dtypes->n_type,
             shapes->n_shape);
  components->shapes = TR_ARENA_NEW(&components->arena, tr_shape_t, components->count);
  for (int i = leading; i < components->count; i++) {
    TR_TRY(read_shape(reading, shapes->shape[i - leading], &components->shapes[i]));
  }
  return TR_OK;
}

tr_status_t tr_components_create(const tr_node_t *node, tr_components_options_t options,
                                 tr_components_t **out_components) {
  static const tr_class_t type = {"components", destroy};
  reading_t reading = {node, options, TR_NEW(tr_components_t)};
  if (!reading.components) return tr_out_of_memory();
  tr_object_init(&reading.components->object, &type);
  tr_status_t status = tr_arena_guard(&reading.components->arena, read_attrs, &reading);
  if (status) tr_components_release(reading.components);
  *out_components = status ? NULL : reading.components;
  return status;
}

void tr_components_destroy_state(void *state) { tr_components_release(*(tr_components_t **)state); }

static tr_status_t check_dtype(const tr_components_t *components, int index, tr_dtype_t dtype) {
  TR_REQUIRE(components->dtypes[index] == dtype, "component %d is of dtype %s, not %s", index,
             tr_dtype_name(components->dtypes[index]), tr_dtype_name(dtype));
  return TR_OK;
}

tr_status_t tr_components_check_dtypes(const tr_components_t *components, const tr_components_t *wanted) {
  TR_REQUIRE(components->count == wanted->count, "elements have %d components, not %d", components->count,
             wanted->count);
  for (int i = 0; i < components->count; i++) TR_TRY(check_dtype(components, i, wanted->dtypes[i]));
  return TR_OK;
}

tr_status_t tr_components_check_same(const tr_components_t *components, const tr_components_t *wanted) {
  if (components == wanted) return TR_OK;
  TR_TRY(tr_components_check_dtypes(components, wanted));
  for (int i = 0; i < components->count; i++) {
    tr_shape_t shape = components->shapes ? components->shapes[i] : TR_UNKNOWN_SHAPE;
    tr_shape_t wanted_shape = wanted->shapes ? wanted->shapes[i] : TR_UNKNOWN_SHAPE;
    TR_REQUIRE(tr_shape_compatible(shape, wanted_shape) && shape.rank == wanted_shape.rank,
               "component %d has shape %s, not %s", i, TR_SHAPE_TEXT(shape), TR_SHAPE_TEXT(wanted_shape));
  }
  return TR_OK;
}

tr_status_t tr_components_check_value(const tr_components_t *components, int index, const tr_tensor_t *value,
                                      int64_t batch_size) {
  TR_TRY(check_dtype(components, index, value->dtype));
  bool is_batch = batch_size >= 0;
  TR_REQUIRE(!is_batch || (value->rank > 0 && tr_row_count(value) == batch_size),
             "component %d has shape %s, which is not a batch of %" PRId64, index, TR_TENSOR_SHAPE_TEXT(value),
             batch_size);
  tr_shape_t shape = is_batch ? tr_row_shape(value) : tr_tensor_shape(value);
  TR_REQUIRE(!components->shapes || tr_shape_compatible(components->shapes[index], shape),
             "Shape mismatch in tuple component %d. Expected %s, got %s", index,
             TR_SHAPE_TEXT(components->shapes[index]), TR_SHAPE_TEXT(shape));
  return TR_OK;
}
