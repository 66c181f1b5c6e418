// Private to each_dtype.h: completes the definitions for one dtype, includes the template, and forgets them.

#if TR_IS(TR_EACH_HALF)
#define TR_W float
#define TR_LOAD(element) tr_float_of_half(element)
#define TR_STORE(value) tr_half_of_float(value)
#elif TR_IS(TR_EACH_BFLOAT16)
#define TR_W float
#define TR_LOAD(element) tr_float_of_bfloat16(element)
#define TR_STORE(value) tr_bfloat16_of_float(value)
#elif TR_IS(TR_EACH_BOOL)
#define TR_W TR_T
#define TR_LOAD(element) (element)
#define TR_STORE(value) ((TR_T)((value) != 0))
#else
#define TR_W TR_T
#define TR_LOAD(element) (element)
#define TR_STORE(value) ((TR_T)(value))
#endif

#if TR_IS(TR_EACH_COMPLEX64)
#define TR_REAL float
#elif TR_IS(TR_EACH_COMPLEX128)
#define TR_REAL double
#else
#define TR_REAL TR_W
#endif

#if TR_IS(TR_EACH_FLOATS)
#define TR_HIGHEST ((TR_W)INFINITY)
#define TR_LOWEST (-TR_HIGHEST)
#elif TR_IS(TR_EACH_SIGNED)
#define TR_HIGHEST ((TR_W)(INT64_MAX >> (64 - 8 * sizeof(TR_T))))
#define TR_LOWEST ((TR_W)(-TR_HIGHEST - 1))
#elif TR_IS(TR_EACH_UNSIGNED | TR_EACH_BOOL)
#define TR_HIGHEST TR_STORE(UINT64_MAX)
#define TR_LOWEST ((TR_W)0)
#endif

#include TR_TEMPLATE

#undef TR_CURRENT
#undef TR_SUFFIX
#undef TR_T
#undef TR_W
#undef TR_LOAD
#undef TR_STORE
#undef TR_REAL
#undef TR_LOWEST
#undef TR_HIGHEST
