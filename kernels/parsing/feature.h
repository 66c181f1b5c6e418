// The values of one Feature message, which holds a list of strings, floats or int64s, or no list at all.
#pragma once

#include "kernels/common/outputs.h"
#include "proto/wire.h"

// The number of the field of a Feature that holds each dtype.
enum { TR_BYTES_LIST = 1, TR_FLOAT_LIST = 2, TR_INT64_LIST = 3 };

typedef struct {
  tr_dtype_t dtype;  // TR_NO_DTYPE if there is no list.
  tr_str_t list;
  int64_t count;
} tr_values_t;

// Numbers may be packed into runs of bytes, or be fields of their own. Either way they follow one another.
TR_ALWAYS_INLINE bool tr_is_value_tag(tr_dtype_t dtype, uint64_t tag) {
  return tag == TR_WIRE_TAG(1, TR_WIRE_BYTES) || (dtype == TR_FLOAT && tag == TR_WIRE_TAG(1, TR_WIRE_32_BITS)) ||
         (dtype == TR_INT64 && tag == TR_WIRE_TAG(1, TR_WIRE_VARINT));
}

// False if the feature is malformed.
TR_ALWAYS_INLINE bool tr_feature_measure(tr_str_t feature, tr_values_t *out_values) {
  *out_values = (tr_values_t){0};
  uint64_t tag;
  tr_str_t field;
  while (feature.size) {
    if (!tr_wire_read_field(&feature, &tag, &field)) return false;
    switch (tag) {
      case TR_WIRE_TAG(TR_BYTES_LIST, TR_WIRE_BYTES): *out_values = (tr_values_t){TR_STRING, field, 0}; break;
      case TR_WIRE_TAG(TR_FLOAT_LIST, TR_WIRE_BYTES): *out_values = (tr_values_t){TR_FLOAT, field, 0}; break;
      case TR_WIRE_TAG(TR_INT64_LIST, TR_WIRE_BYTES): *out_values = (tr_values_t){TR_INT64, field, 0}; break;
      default: return false;
    }
  }
  for (tr_str_t list = out_values->list; list.size;) {
    if (!tr_wire_read_field(&list, &tag, &field) || !tr_is_value_tag(out_values->dtype, tag)) return false;
    if (out_values->dtype == TR_INT64) {
      out_values->count += tr_wire_count_varints(field);
    } else if (out_values->dtype == TR_FLOAT) {
      if (field.size % sizeof(float)) return false;
      out_values->count += (int64_t)(field.size / sizeof(float));
    } else {
      out_values->count++;
    }
  }
  return true;
}

// Copies a list that has been measured to the elements of `tensor` from `index` on.
TR_ALWAYS_INLINE tr_status_t tr_list_copy(tr_str_t list, tr_tensor_t *tensor, int64_t index) {
  uint64_t tag;
  tr_str_t field;
  while (list.size && tr_wire_read_field(&list, &tag, &field)) {
    if (tensor->dtype == TR_INT64) {
      index += tr_wire_read_varints(&field, (uint64_t *)tr_tensor_data(tensor) + index);
      TR_REQUIRE(field.size == 0, "an int64 is malformed");
    } else if (tensor->dtype == TR_FLOAT) {
      memcpy((float *)tr_tensor_data(tensor) + index, field.data, field.size);
      index += (int64_t)(field.size / sizeof(float));
    } else {
      TR_TRY(tr_tensor_set_string(tensor, index++, field));
    }
  }
  return TR_OK;
}
