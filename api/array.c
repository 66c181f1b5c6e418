#include "api/array.h"

#include "base/alloc.h"
#include "io/files/user_files.h"
#include "tensor/coerce.h"
#include "tensor/elements.h"
#include "tensor/literal.h"
#include "tensor/npy.h"
#include "tensor/proto.h"

tr_status_t tr_array_of_tensor(tr_tensor_t *tensor, tryst_array_t **out_array) {
  *out_array = TR_NEW(tryst_array_t);
  if (!*out_array) {
    tr_tensor_release(tensor);
    return tr_out_of_memory();
  }
  tr_tensor_move(tensor, &(*out_array)->tensor);
  return TR_OK;
}

void tr_arrays_clear(tryst_array_t **arrays, size_t count) {
  for (size_t i = 0; arrays && i < count; i++) tryst_array_destroy(TR_TAKE(arrays[i]));
}

static tr_status_t check_rank(int rank, const int64_t *dims) {
  TR_REQUIRE(rank == 0 || (rank > 0 && dims), "an array needs a rank of 0 or more, and as many dimensions");
  return TR_OK;
}

tryst_status_t tryst_array_create(tryst_dtype_t dtype, int rank, const int64_t *dims, const void *elements,
                                  tryst_array_t **out_array) {
  *out_array = NULL;
  TR_REQUIRE(tr_dtype_in(dtype, TR_NUMBER_DTYPES | TR_DTYPE_BIT(TR_STRING)), "cannot create an array of dtype %s",
             tr_dtype_name(dtype));
  TR_REQUIRE(dtype != TRYST_DTYPE_STRING || !elements, "strings are set one by one, with tryst_array_set_string");
  TR_TRY(check_rank(rank, dims));
  tr_tensor_t tensor;
  TR_TRY((elements ? tr_tensor_create : tr_tensor_create_zeros)(NULL, (tr_dtype_t)dtype, (tr_shape_t){rank, dims},
                                                                &tensor));
  if (elements && tensor.count) {
    memcpy(tr_tensor_data(&tensor), elements, tr_tensor_bytes(&tensor));
    tr_tensor_normalize_bools(&tensor);
  }
  return tr_array_of_tensor(&tensor, out_array);
}

static bool suits_kernels(const tr_tensor_t *tensor) {
  const uint8_t *bytes = tensor->data;
  if (tr_tensor_bytes(tensor) <= TR_INLINE_BYTES || (uintptr_t)bytes % tr_dtype_size(tensor->dtype)) return false;
  uint8_t bits = 0;
  for (int64_t i = 0; tensor->dtype == TR_BOOL && i < tensor->count; i++) bits |= bytes[i];
  return bits <= 1;
}

tryst_status_t tryst_array_wrap(tryst_dtype_t dtype, int rank, const int64_t *dims, const void *elements,
                                void (*release)(void *context), void *context, tryst_array_t **out_array) {
  *out_array = NULL;
  TR_REQUIRE(tr_dtype_in(dtype, TR_NUMBER_DTYPES), "cannot wrap elements of dtype %s", tr_dtype_name(dtype));
  TR_TRY(check_rank(rank, dims));
  TR_AUTO(array) *array = TR_NEW(tryst_array_t);
  if (!array || !(array->wrapped = tr_wrapped_memory_create())) return tr_out_of_memory();
  TR_TRY(tr_tensor_wrap(tr_retain(&array->wrapped->object), (void *)elements, (tr_dtype_t)dtype,
                        (tr_shape_t){rank, dims}, &array->tensor));
  TR_REQUIRE(elements || !array->tensor.count, "the elements to wrap are missing");
  if (!suits_kernels(&array->tensor)) {
    TR_AUTO(array) *copy = NULL;
    TR_TRY(tryst_array_create(dtype, rank, dims, elements, &copy));
    tr_tensor_release(&array->tensor);
    tr_tensor_move(&copy->tensor, &array->tensor);
  }
  array->wrapped->release = release;
  array->wrapped->context = context;
  *out_array = TR_TAKE(array);
  return TR_OK;
}

void tryst_array_destroy(tryst_array_t *array) {
  if (!array) return;
  tr_tensor_release(&array->tensor);
  tr_wrapped_memory_release(array->wrapped);
  tr_free(array);
  tr_wrapped_memory_sweep();
}

tryst_status_t tryst_array_parse(tryst_dtype_t dtype, const char *literal, tryst_array_t **out_array) {
  *out_array = NULL;
  tr_tensor_t tensor;
  TR_TRY(tr_literal_parse(tr_str(literal), (tr_dtype_t)dtype, &tensor));
  return tr_array_of_tensor(&tensor, out_array);
}

tryst_status_t tryst_array_format(const tryst_array_t *array, char **out_literal) {
  TR_USE_PLAIN_LOCALE;
  TR_AUTO_BUF text = {0};
  tr_literal_format(&array->tensor, &text);
  return tr_text_of_buf(&text, out_literal);
}

tryst_status_t tryst_array_load(const char *path, tryst_array_t **out_array) {
  *out_array = NULL;
  TR_AUTO_BUF bytes = {0};
  tr_tensor_t tensor;
  TR_TRY(tr_read_whole_file(path, &bytes));
  TR_TRY(tr_status_annotate(tr_npy_decode(tr_buf_str(&bytes), &tensor), "%s", path));
  return tr_array_of_tensor(&tensor, out_array);
}

tryst_status_t tryst_array_save(const tryst_array_t *array, const char *path) {
  TR_AUTO_BUF bytes = {0};
  TR_TRY(tr_status_annotate(tr_npy_encode(&array->tensor, &bytes), "%s", path));
  return tr_write_whole_file(path, tr_buf_str(&bytes));
}

tryst_dtype_t tryst_array_dtype(const tryst_array_t *array) { return (tryst_dtype_t)array->tensor.dtype; }

int tryst_array_rank(const tryst_array_t *array) { return array->tensor.rank; }

const int64_t *tryst_array_dims(const tryst_array_t *array) { return tr_tensor_dims(&array->tensor); }

int64_t tryst_array_count(const tryst_array_t *array) { return array->tensor.count; }

void *tryst_array_elements(const tryst_array_t *array) {
  return tr_dtype_in(array->tensor.dtype, TR_OBJECTS) ? NULL : tr_tensor_data(&array->tensor);
}

static bool has_string(const tryst_array_t *array, int64_t index) {
  return array->tensor.dtype == TR_STRING && index >= 0 && index < array->tensor.count;
}

const char *tryst_array_string(const tryst_array_t *array, int64_t index, size_t *out_size) {
  tr_str_t string = has_string(array, index) ? tr_tensor_string(&array->tensor, index) : (tr_str_t){0};
  if (out_size) *out_size = string.size;
  return string.data;
}

tryst_status_t tryst_array_set_string(tryst_array_t *array, int64_t index, const char *bytes, size_t size) {
  TR_REQUIRE(has_string(array, index), "a %s%s array has no string %lld", tr_dtype_name(array->tensor.dtype),
             TR_TENSOR_SHAPE_TEXT(&array->tensor), (long long)index);
  return tr_tensor_set_string(&array->tensor, index, (tr_str_t){bytes, size});
}
