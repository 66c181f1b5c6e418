// The names by which templates (each_dtype.h) and their tables speak of dtypes.
#pragma once

#include <complex.h>
#include <math.h>
#include <stdint.h>

#include "tensor/dtype.h"
#include "tensor/half.h"

// Sets of dtypes that the preprocessor can test. The bits are those of tr_dtypes_t.
#define TR_EACH_FLOAT (1 << 1)
#define TR_EACH_DOUBLE (1 << 2)
#define TR_EACH_INT32 (1 << 3)
#define TR_EACH_UINT8 (1 << 4)
#define TR_EACH_INT16 (1 << 5)
#define TR_EACH_INT8 (1 << 6)
#define TR_EACH_COMPLEX64 (1 << 8)
#define TR_EACH_INT64 (1 << 9)
#define TR_EACH_BOOL (1 << 10)
#define TR_EACH_BFLOAT16 (1 << 14)
#define TR_EACH_UINT16 (1 << 17)
#define TR_EACH_COMPLEX128 (1 << 18)
#define TR_EACH_HALF (1 << 19)
#define TR_EACH_UINT32 (1 << 22)
#define TR_EACH_UINT64 (1 << 23)

#define TR_EACH_NARROW_FLOATS (TR_EACH_HALF | TR_EACH_BFLOAT16)
#define TR_EACH_NATIVE_FLOATS (TR_EACH_FLOAT | TR_EACH_DOUBLE)
#define TR_EACH_FLOATS (TR_EACH_NARROW_FLOATS | TR_EACH_NATIVE_FLOATS)
#define TR_EACH_INDICES (TR_EACH_INT32 | TR_EACH_INT64)
#define TR_EACH_SIGNED (TR_EACH_INT8 | TR_EACH_INT16 | TR_EACH_INDICES)
#define TR_EACH_UNSIGNED (TR_EACH_UINT8 | TR_EACH_UINT16 | TR_EACH_UINT32 | TR_EACH_UINT64)
#define TR_EACH_INTS (TR_EACH_SIGNED | TR_EACH_UNSIGNED)
#define TR_EACH_REALS (TR_EACH_FLOATS | TR_EACH_INTS)
#define TR_EACH_COMPLEXES (TR_EACH_COMPLEX64 | TR_EACH_COMPLEX128)
#define TR_EACH_NUMBERS (TR_EACH_REALS | TR_EACH_COMPLEXES)

_Static_assert(TR_EACH_NUMBERS == TR_NUMBERS && TR_EACH_BOOL == TR_DTYPE_BIT(TR_BOOL), "the bits are the dtypes'");

// Initializers that put the instances of a template's function or table into an array indexed by dtype.
#define TR_ROW_BOOL(name) [TR_BOOL] = name##_bool
#define TR_ROW_NARROW_FLOATS(name) [TR_HALF] = name##_f16, [TR_BFLOAT16] = name##_bf16
#define TR_ROW_NATIVE_FLOATS(name) [TR_FLOAT] = name##_f32, [TR_DOUBLE] = name##_f64
#define TR_ROW_FLOATS(name) TR_ROW_NARROW_FLOATS(name), TR_ROW_NATIVE_FLOATS(name)
#define TR_ROW_INDICES(name) [TR_INT32] = name##_i32, [TR_INT64] = name##_i64
#define TR_ROW_SIGNED(name) [TR_INT8] = name##_i8, [TR_INT16] = name##_i16, TR_ROW_INDICES(name)
#define TR_ROW_UNSIGNED(name) \
  [TR_UINT8] = name##_u8, [TR_UINT16] = name##_u16, [TR_UINT32] = name##_u32, [TR_UINT64] = name##_u64
#define TR_ROW_INTS(name) TR_ROW_SIGNED(name), TR_ROW_UNSIGNED(name)
#define TR_ROW_REALS(name) TR_ROW_FLOATS(name), TR_ROW_INTS(name)
#define TR_ROW_COMPLEXES(name) [TR_COMPLEX64] = name##_c64, [TR_COMPLEX128] = name##_c128
#define TR_ROW_NUMBERS(name) TR_ROW_REALS(name), TR_ROW_COMPLEXES(name)

#define TR_PASTE_EXPANDED(a, b) a##b
#define TR_PASTE(a, b) TR_PASTE_EXPANDED(a, b)

// For templates; each_dtype.h describes them.
#define TR_FN(name) TR_PASTE(name, TR_SUFFIX)
#define TR_IS(set) ((TR_CURRENT & (set)) != 0)
#define TR_DTYPE ((tr_dtype_t)__builtin_ctz(TR_CURRENT))
