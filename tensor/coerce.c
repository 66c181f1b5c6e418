#include "tensor/coerce.h"

#include <float.h>
#include <math.h>

#include "tensor/float8.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

tr_number_t tr_tensor_number(const tr_tensor_t *tensor, int64_t index) {
  const void *data = tr_tensor_data(tensor);
  tr_tensor_t plain = *tensor;
  plain.dtype = tr_dtype_unquantized(tensor->dtype);
  switch (plain.dtype) {
    case TR_COMPLEX64: return (tr_number_t){((const float *)data)[2 * index], ((const float *)data)[2 * index + 1]};
    case TR_COMPLEX128: return (tr_number_t){((const double *)data)[2 * index], ((const double *)data)[2 * index + 1]};
    case TR_UINT64: return (tr_number_t){.real = ((const uint64_t *)data)[index]};
    default: break;
  }
  if (tr_dtype_in(plain.dtype, TR_FLOATS | TR_FLOAT8S)) return (tr_number_t){.real = tr_tensor_real(tensor, index)};
  return (tr_number_t){.real = tr_tensor_int(&plain, index)};
}

// Rounds to an odd last bit when inexact, so that rounding the result to fewer bits is as good as rounding once.
static float round_to_odd(long double value) {
  float nearest = (float)value;
  if (!isfinite(nearest) || nearest == value) return nearest;
  return tr_float_of_bits((tr_bits_of_float(nearest) - (fabsl(nearest) > fabsl(value))) | 1);
}

static void store_floating(tr_dtype_t dtype, tr_number_t number, void *element) {
  switch (dtype) {
    case TR_FLOAT8_E5M2: *(uint8_t *)element = tr_e5m2_of_float(round_to_odd(number.real)); break;
    case TR_FLOAT8_E4M3FN: *(uint8_t *)element = tr_e4m3fn_of_float(round_to_odd(number.real)); break;
    case TR_HALF: *(uint16_t *)element = tr_half_of_float(round_to_odd(number.real)); break;
    case TR_BFLOAT16: *(uint16_t *)element = tr_bfloat16_of_float(round_to_odd(number.real)); break;
    case TR_FLOAT: *(float *)element = (float)number.real; break;
    case TR_DOUBLE: *(double *)element = (double)number.real; break;
    case TR_COMPLEX64: memcpy(element, (float[]){(float)number.real, (float)number.imaginary}, 8); break;
    default: memcpy(element, (double[]){(double)number.real, (double)number.imaginary}, 16); break;
  }
}

static bool store_integer(tr_dtype_t dtype, long double value, void *element) {
  size_t size = tr_dtype_size(dtype);
  bool is_signed = tr_dtype_in(dtype, TR_SIGNED_INTS);
  long double max = dtype == TR_BOOL ? 1 : UINT64_MAX >> (64 - 8 * size + is_signed);
  if (!(value >= (is_signed ? -max - 1 : 0) && value <= max) || truncl(value) != value) return false;
  uint64_t bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
  memcpy(element, &bits, size);  // Little-endian, as all of Tryst is.
  return true;
}

tr_status_t tr_tensor_set_number(tr_tensor_t *tensor, int64_t index, tr_number_t number) {
  tr_dtype_t dtype = tensor->dtype;
  void *element = (char *)tr_tensor_data(tensor) + (size_t)index * tr_dtype_size(dtype);
  TR_REQUIRE(number.imaginary == 0 || tr_dtype_in(dtype, TR_COMPLEXES), "%Lg%+Lgj does not fit in %s", number.real,
             number.imaginary, tr_dtype_name(dtype));
  bool fits;
  if (tr_dtype_in(dtype, TR_FLOATS | TR_FLOAT8S | TR_COMPLEXES)) {
    store_floating(dtype, number, element);
    tr_number_t stored = tr_tensor_number(tensor, index);
    fits = isfinite(stored.real) == isfinite(number.real) && isfinite(stored.imaginary) == isfinite(number.imaginary);
  } else {
    fits = store_integer(tr_dtype_unquantized(dtype), number.real, element);
  }
  bool is_integer = truncl(number.real) == number.real && fabsl(number.real) <= 0x1p64L;
  TR_REQUIRE(fits, "%.*Lg does not fit in %s", is_integer ? 20 : DBL_DIG, number.real, tr_dtype_name(dtype));
  return TR_OK;
}

// Narrows NumPy's default dtypes to TensorFlow's without going through long double. Returns false for other dtypes,
// and if a value may not fit.
static bool narrow_quickly(const tr_tensor_t *from, tr_tensor_t *to) {
  int64_t count = from->count;
  uint32_t misfits = 0;
  if (from->dtype == TR_DOUBLE && to->dtype == TR_FLOAT) {
    const double *wide = tr_tensor_data(from);
    float *narrow = tr_tensor_data(to);
    for (int64_t i = 0; i < count; i++) misfits |= fabsf(narrow[i] = (float)wide[i]) > FLT_MAX;
    return !misfits;
  }
  if (from->dtype != TR_INT64 || to->dtype != TR_INT32) return false;
  const int64_t *wide = tr_tensor_data(from);
  int32_t *narrow = tr_tensor_data(to);
  for (int64_t i = 0; i < count; i++) misfits |= (narrow[i] = (int32_t)wide[i]) != wide[i];
  return !misfits;
}

tr_status_t tr_tensor_coerce(tr_tensor_t *tensor, tr_dtype_t dtype) {
  if (tensor->dtype == dtype) return TR_OK;
  // NumPy makes an empty list float64, whatever it is meant for.
  TR_REQUIRE(tr_dtype_in(dtype, TR_ALL_DTYPES) && (!tensor->count || (tr_dtype_in(tensor->dtype, TR_NUMBER_DTYPES) &&
                                                                      tr_dtype_in(dtype, TR_NUMBER_DTYPES))),
             "%s values cannot become %s", tr_dtype_name(tensor->dtype), tr_dtype_name(dtype));
  TR_AUTO_TENSOR result = {0};
  TR_TRY(tr_tensor_create(NULL, dtype, tr_tensor_shape(tensor), &result));
  bool is_done = narrow_quickly(tensor, &result);
  for (int64_t i = 0; !is_done && i < tensor->count; i++) {
    tr_status_t status = tr_tensor_set_number(&result, i, tr_tensor_number(tensor, i));
    if (status) return tr_status_annotate(status, "element %lld", (long long)i);
  }
  tr_tensor_release(tensor);
  tr_tensor_move(&result, tensor);
  return TR_OK;
}
