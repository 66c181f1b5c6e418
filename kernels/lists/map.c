#include "kernels/lists/family.h"
#include "kernels/lists/joining.h"
#include "kernels/lists/variants.h"
#include "tensor/tensor_map.h"

static tr_status_t read_map(const tr_call_t *call, const tr_variant_t **out_map) {
  TR_TRY(tr_call_variant(call, TR_TENSOR_MAP_NAME, out_map));
  TR_REQUIRE((*out_map)->count % 2 == 0, "the map has a key without a value");
  return TR_OK;
}

static tr_status_t missing_key(const tr_tensor_t *key) {
  if (key->count == 1 && tr_dtype_in(key->dtype, TR_REALS)) {
    return tr_invalid("the map has no key %.17g", tr_tensor_real(key, 0));
  }
  if (key->count == 1 && key->dtype == TR_STRING) {
    return tr_invalid("the map has no key '%.100s'", tr_tensor_string(key, 0).data);
  }
  return tr_invalid("the map has no such %s key of shape %s", tr_dtype_name(key->dtype), TR_TENSOR_SHAPE_TEXT(key));
}

static tr_status_t make_empty(tr_call_t *call) { return tr_call_output_variant(call, tr_tensor_map_create()); }

static tr_status_t size(tr_call_t *call) {
  const tr_variant_t *map;
  TR_TRY(read_map(call, &map));
  call->outputs[0] = tr_tensor_scalar(TR_INT32, &(int32_t){(int32_t)(map->count / 2)});
  return TR_OK;
}

static tr_status_t has_key(tr_call_t *call) {
  const tr_variant_t *map;
  TR_TRY(read_map(call, &map));
  int64_t index;
  call->outputs[0] = tr_tensor_scalar(TR_BOOL, &(bool){tr_tensor_map_search(map, &call->inputs[1], &index)});
  return TR_OK;
}

static tr_status_t check_dtype(const tr_call_t *call, const tr_tensor_t *item, const char *what) {
  tr_dtype_t dtype = *(const tr_dtype_t *)call->state;
  TR_REQUIRE(item->dtype == dtype, "the %s is of dtype %s, not %s", what, tr_dtype_name(item->dtype),
             tr_dtype_name(dtype));
  return TR_OK;
}

static tr_status_t look_up(tr_call_t *call) {
  const tr_variant_t *map;
  TR_TRY(read_map(call, &map));
  int64_t index;
  if (!tr_tensor_map_search(map, &call->inputs[1], &index)) return missing_key(&call->inputs[1]);
  tr_tensor_share(&map->items[index + 1], &call->outputs[0]);
  return check_dtype(call, &call->outputs[0], "value");
}

static tr_status_t insert(tr_call_t *call) {
  const tr_variant_t *input;
  TR_TRY(read_map(call, &input));
  tr_variant_t *map;
  TR_TRY(tr_call_change_variant(call, &map));
  int64_t index;
  TR_TRY(tr_tensor_map_place(map, tr_call_memory(call), &call->inputs[1], &index));
  return tr_variant_set_item(map, index, &call->inputs[2]);
}

static tr_status_t erase(tr_call_t *call) {
  const tr_variant_t *input;
  TR_TRY(read_map(call, &input));
  int64_t index;
  if (!tr_tensor_map_search(input, &call->inputs[1], &index)) return missing_key(&call->inputs[1]);
  tr_variant_t *map;
  TR_TRY(tr_call_change_variant(call, &map));
  tr_tensor_t *pair = &map->items[index];
  tr_tensor_release(&pair[0]);
  tr_tensor_release(&pair[1]);
  map->count -= 2;
  memmove(pair, pair + 2, (size_t)(map->count - index) * sizeof *pair);
  memset(&map->items[map->count], 0, 2 * sizeof *pair);
  return TR_OK;
}

static tr_status_t stack_keys(tr_call_t *call) {
  const tr_variant_t *map;
  TR_TRY(read_map(call, &map));
  TR_REQUIRE(map->count > 0, "cannot stack the keys of an empty map");
  TR_AUTO_TENSOR indices = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(map->count / 2), &indices));
  for (int64_t i = 0; i < indices.count; i++) {
    TR_TRY(check_dtype(call, &map->items[2 * i], "key"));
    ((int64_t *)tr_tensor_data(&indices))[i] = 2 * i;
  }
  tr_dims_t shape;
  shape.rank = -1;
  return tr_stack_elements(call, map->items[0].dtype, &shape, map->items, map->count, &indices);
}

#define KEY_TYPES "; key_dtype: {numbers, bool, string}"

const tr_kernel_def_t tr_map_kernels[] = {
    {"EmptyTensorMap() -> (handle: variant)", .compute = make_empty},
    {"TensorMapSize(input_handle: variant) -> (size: int32)", .compute = size},
    {"TensorMapHasKey(input_handle: variant, key: key_dtype) -> (has_key: bool)" KEY_TYPES, .compute = has_key},
    {"TensorMapLookup(input_handle: variant, key: key_dtype) -> (value: value_dtype); value_dtype: type" KEY_TYPES,
     TR_WITH_OUTPUT_DTYPE, .compute = look_up},
    {"TensorMapInsert(input_handle: variant, key: key_dtype, value: value_dtype) -> (output_handle: variant); "
     "value_dtype: type" KEY_TYPES,
     .compute = insert},
    {"TensorMapErase(input_handle: variant, key: key_dtype) -> (output_handle: variant); value_dtype: type" KEY_TYPES,
     .compute = erase},
    {"TensorMapStackKeys(input_handle: variant) -> (keys: key_dtype)" KEY_TYPES, TR_WITH_OUTPUT_DTYPE,
     .compute = stack_keys},
    {0},
};
