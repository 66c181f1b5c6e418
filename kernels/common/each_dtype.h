// Includes a template once for each dtype of a set. It may be included many times.
//
//   #define TR_TEMPLATE "kernels/math/scale.inc"
//   #define TR_EACH (TR_EACH_FLOATS | TR_EACH_INDICES)
//   #include "kernels/common/each_dtype.h"
//
//   static scale_fn *const scale[TR_DTYPE_COUNT] = {TR_ROW_FLOATS(scale), TR_ROW_INDICES(scale)};
//
// The sets and the rows are in numeric.h. The template is ordinary C, in which these are defined:
//
//   TR_T                   the type of an element in memory: uint16_t for half and bfloat16, uint8_t for bool
//   TR_W                   the type to compute in: float for half and bfloat16, else TR_T
//   TR_LOAD, TR_STORE      convert a value from TR_T to TR_W, and back
//   TR_FN(name)            name_f32, name_bf16, name_i64, name_u8, name_c128, name_bool and so on
//   TR_DTYPE               the tr_dtype_t
//   TR_IS(set)             whether the dtype is in a set; usable in #if
//   TR_LOWEST, TR_HIGHEST  the ends of a real dtype's range, which for floats are the infinities
//   TR_REAL                the type of a complex number's parts, else TR_W
#include "kernels/common/numeric.h"

#if (TR_EACH) & TR_EACH_BOOL
#define TR_CURRENT TR_EACH_BOOL
#define TR_SUFFIX _bool
#define TR_T uint8_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_HALF
#define TR_CURRENT TR_EACH_HALF
#define TR_SUFFIX _f16
#define TR_T uint16_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_BFLOAT16
#define TR_CURRENT TR_EACH_BFLOAT16
#define TR_SUFFIX _bf16
#define TR_T uint16_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_FLOAT
#define TR_CURRENT TR_EACH_FLOAT
#define TR_SUFFIX _f32
#define TR_T float
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_DOUBLE
#define TR_CURRENT TR_EACH_DOUBLE
#define TR_SUFFIX _f64
#define TR_T double
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_INT8
#define TR_CURRENT TR_EACH_INT8
#define TR_SUFFIX _i8
#define TR_T int8_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_INT16
#define TR_CURRENT TR_EACH_INT16
#define TR_SUFFIX _i16
#define TR_T int16_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_INT32
#define TR_CURRENT TR_EACH_INT32
#define TR_SUFFIX _i32
#define TR_T int32_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_INT64
#define TR_CURRENT TR_EACH_INT64
#define TR_SUFFIX _i64
#define TR_T int64_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_UINT8
#define TR_CURRENT TR_EACH_UINT8
#define TR_SUFFIX _u8
#define TR_T uint8_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_UINT16
#define TR_CURRENT TR_EACH_UINT16
#define TR_SUFFIX _u16
#define TR_T uint16_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_UINT32
#define TR_CURRENT TR_EACH_UINT32
#define TR_SUFFIX _u32
#define TR_T uint32_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_UINT64
#define TR_CURRENT TR_EACH_UINT64
#define TR_SUFFIX _u64
#define TR_T uint64_t
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_COMPLEX64
#define TR_CURRENT TR_EACH_COMPLEX64
#define TR_SUFFIX _c64
#define TR_T float complex
#include "kernels/common/one_dtype.h"
#endif

#if (TR_EACH) & TR_EACH_COMPLEX128
#define TR_CURRENT TR_EACH_COMPLEX128
#define TR_SUFFIX _c128
#define TR_T double complex
#include "kernels/common/one_dtype.h"
#endif

#undef TR_EACH
#undef TR_TEMPLATE
