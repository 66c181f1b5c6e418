#include "kernels/lists/tensor_array.h"

#include "base/alloc.h"
#include "kernels/lists/step_resource.h"
#include "kernels/state/in_place.h"

typedef struct tr_array_gradient {
  struct tr_array_gradient *next;
  tr_tensor_t handle;
  char source[];
} gradient_t;

static tr_array_slot_t *slot_at(const tr_tensor_array_t *array, int64_t index) {
  return (tr_array_slot_t *)array->slots.items + index;
}

void tr_tensor_array_close(tr_tensor_array_t *array) {
  while (array->count) tr_tensor_release(&slot_at(array, --array->count)->value);
  tr_storage_deinit(&array->slots);
  array->is_closed = true;
}

static void destroy(tr_object_t *object) {
  tr_tensor_array_t *array = (tr_tensor_array_t *)object;
  tr_tensor_array_close(array);
  for (gradient_t *gradient; (gradient = array->gradients);) {
    array->gradients = gradient->next;
    tr_tensor_release(&gradient->handle);
    tr_free(gradient);
  }
  tr_free(array);
}

const tr_class_t tr_tensor_array_class = {"TensorArray", destroy};

static tr_status_t grow(const tr_call_t *call, tr_tensor_array_t *array, int64_t count) {
  TR_TRY(tr_storage_reserve(&array->slots, tr_call_memory(call), count, sizeof(tr_array_slot_t)));
  array->count = TR_MAX(array->count, count);
  return TR_OK;
}

static tr_status_t make_array(const tr_call_t *call, tr_array_options_t options, int64_t count,
                              tr_tensor_array_t **out_array) {
  tr_tensor_array_t *array = *out_array = TR_NEW(tr_tensor_array_t);
  if (!array) return tr_out_of_memory();
  tr_object_init(&array->object, &tr_tensor_array_class);
  array->options = options;
  return grow(call, array, count);
}

tr_status_t tr_tensor_array_create(tr_call_t *call, tr_array_options_t options, tr_shape_t element_shape,
                                   int64_t count) {
  TR_AUTO_RESOURCE tr_tensor_array_t *array = NULL;
  TR_TRY(make_array(call, options, count, &array));
  tr_dims_set(&array->element_shape, element_shape);
  return tr_step_resource_add(call, tr_retain(&array->object), &call->outputs[0]);
}

static tr_status_t set_shape_only(const tr_tensor_array_t *array, tr_array_slot_t *slot, tr_shape_t shape) {
  slot->has_elements = false;
  return tr_tensor_wrap(NULL, NULL, array->options.dtype, shape, &slot->value);
}

static tr_status_t prepend(tr_shape_t leading_shape, tr_shape_t shape, tr_dims_t *out_shape) {
  tr_dims_set(out_shape, shape.rank < 0 ? shape : leading_shape);
  return shape.rank < 0 ? TR_OK : tr_dims_append(out_shape, shape);
}

static tr_status_t make_gradient(const tr_call_t *call, const tr_tensor_array_t *forward, tr_shape_t leading_shape,
                                 tr_tensor_t *out_handle) {
  tr_array_options_t options = {forward->options.dtype, .clears_after_read = true, .is_gradient = true};
  TR_AUTO_RESOURCE tr_tensor_array_t *array = NULL;
  TR_TRY(make_array(call, options, forward->count, &array));
  array->split_count = forward->split_count;
  TR_TRY(prepend(leading_shape, tr_dims_shape(&forward->element_shape), &array->element_shape));
  for (int64_t i = 0; i < forward->count; i++) {
    const tr_tensor_t *value = &slot_at(forward, i)->value;
    if (!tr_tensor_is_set(value)) continue;
    tr_dims_t shape;
    TR_TRY(prepend(leading_shape, tr_tensor_shape(value), &shape));
    TR_TRY(set_shape_only(array, slot_at(array, i), tr_dims_shape(&shape)));
  }
  return tr_step_resource_add(call, tr_retain(&array->object), out_handle);
}

tr_status_t tr_tensor_array_gradient(tr_call_t *call, tr_tensor_array_t *array, const char *source,
                                     tr_shape_t leading_shape) {
  array->options.is_dynamic = false;
  TR_REQUIRE(!array->has_sums, "cannot take the gradient of a TensorArray in which writes were added up");
  gradient_t *gradient = array->gradients;
  while (gradient && strcmp(gradient->source, source) != 0) gradient = gradient->next;
  if (!gradient) {
    TR_AUTO_TENSOR handle = {0};
    TR_TRY(make_gradient(call, array, leading_shape, &handle));
    gradient = tr_alloc(sizeof *gradient + strlen(source) + 1);
    if (!gradient) return tr_out_of_memory();
    stpcpy(gradient->source, source);
    tr_tensor_move(&handle, &gradient->handle);
    gradient->next = array->gradients;
    array->gradients = gradient;
  }
  tr_tensor_share(&gradient->handle, &call->outputs[0]);
  return TR_OK;
}

static tr_status_t find_slot(const tr_call_t *call, tr_tensor_array_t *array, int64_t index, bool may_grow,
                             tr_array_slot_t **out_slot) {
  TR_REQUIRE(index >= 0 && (index < array->count || may_grow),
             "there is no index %" PRId64 " in a TensorArray of size %" PRId64, index, array->count);
  TR_TRY(grow(call, array, index + 1));
  *out_slot = slot_at(array, index);
  return TR_OK;
}

static tr_status_t add_to_slot(const tr_call_t *call, tr_tensor_array_t *array, tr_array_slot_t *slot,
                               const tr_tensor_t *value) {
  TR_REQUIRE(tr_dtype_in(value->dtype, TR_NUMBERS), "cannot add up gradients of dtype %s", tr_dtype_name(value->dtype));
  array->has_sums = true;
  return tr_add_in_place(call, &slot->value, value);
}

tr_status_t tr_tensor_array_write(const tr_call_t *call, tr_tensor_array_t *array, int64_t index, tr_tensor_t *value) {
  tr_array_slot_t *slot;
  TR_TRY(find_slot(call, array, index, array->options.is_dynamic, &slot));
  TR_REQUIRE(tr_shape_compatible(tr_dims_shape(&array->element_shape), tr_tensor_shape(value)),
             "cannot write a value of shape %s to a TensorArray whose elements have shape %s",
             TR_TENSOR_SHAPE_TEXT(value), TR_SHAPE_TEXT(tr_dims_shape(&array->element_shape)));
  if (array->options.has_identical_shapes) tr_dims_set(&array->element_shape, tr_tensor_shape(value));
  TR_REQUIRE(!slot->was_read, "cannot write to index %" PRId64 " of a TensorArray, as it has been read", index);
  if (tr_tensor_is_set(&slot->value)) {
    TR_REQUIRE(array->options.is_gradient, "index %" PRId64 " of the TensorArray has been written already", index);
    TR_TRY(tr_check_shape(value, "the gradient", tr_tensor_shape(&slot->value)));
    if (slot->has_elements) return add_to_slot(call, array, slot, value);
    tr_tensor_release(&slot->value);
  }
  tr_tensor_move(value, &slot->value);
  slot->has_elements = true;
  return TR_OK;
}

tr_status_t tr_tensor_array_read(const tr_call_t *call, tr_tensor_array_t *array, int64_t index,
                                 tr_tensor_t *out_value) {
  bool is_gradient = array->options.is_gradient;
  tr_array_slot_t *slot;
  TR_TRY(find_slot(call, array, index, is_gradient, &slot));
  TR_REQUIRE(!slot->was_cleared, "cannot read index %" PRId64 " of the TensorArray twice, as clear_after_read is set",
             index);
  if (!tr_tensor_is_set(&slot->value)) {
    tr_shape_t shape = tr_dims_shape(&array->element_shape);
    TR_REQUIRE(tr_shape_is_known(shape) || is_gradient,
               "index %" PRId64
               " of the TensorArray has not been written, and the element shape %s is not fully defined",
               index, TR_SHAPE_TEXT(shape));
    TR_TRY(set_shape_only(array, slot, tr_shape_is_known(shape) ? shape : TR_SCALAR));
  }
  slot->was_read = true;
  slot->was_cleared = array->options.clears_after_read;
  if (!slot->has_elements) {
    return tr_tensor_create_zeros(tr_call_memory(call), array->options.dtype, tr_tensor_shape(&slot->value), out_value);
  }
  tr_tensor_share(&slot->value, out_value);
  if (!slot->was_cleared) return TR_OK;
  tr_tensor_release(&slot->value);
  return set_shape_only(array, slot, tr_tensor_shape(out_value));
}
