// The ops of floats and doubles that vectorize.

#define LOOP_NANOS 0.25F
TR_UNARY(absolute, fabs(a));
TR_UNARY(sign, a > 0 ? 1 : (a < 0 ? -1 : a + 0));
TR_UNARY(round_down, floor(a));
TR_UNARY(round_up, ceil(a));
TR_UNARY(round_to_even, rint(a));
TR_PREDICATE(is_nan, 1, a != a);
TR_PREDICATE(is_infinite, 1, fabs(a) == TR_HIGHEST);
TR_PREDICATE(is_finite, 1, fabs(a) < TR_HIGHEST);
TR_BINARY(multiply_no_nan, b == 0 ? 0 : a * b);
TR_UNARY(leaky_relu, a > 0 ? a : a * parameter);
TR_UNARY(softsign, a / (fabs(a) + 1));

// `a` is the gradient with respect to the op's result. `b` is the op's input or, for Elu and Selu, its result.
TR_BINARY_WITH(TR_EQUAL_SHAPES, leaky_relu_gradient, b > 0 ? a : a * parameter);
TR_BINARY_WITH(TR_EQUAL_SHAPES, softsign_gradient, a / ((fabs(b) + 1) * (fabs(b) + 1)));
TR_BINARY_WITH(TR_EQUAL_SHAPES, elu_gradient, b < 0 ? a * (b + 1) : a);
TR_BINARY_WITH(TR_EQUAL_SHAPES, selu_gradient, b < 0 ? a * (b + (TR_T)SELU_DEPTH) : a * (TR_T)SELU_SCALE);
#undef LOOP_NANOS

#include "kernels/math/vector_math.inc"

LIBRARY_LOOP(log);
LIBRARY_LOOP(log1p);
LIBRARY_LOOP(expm1);
LIBRARY_LOOP(sin);
LIBRARY_LOOP(cos);
LIBRARY_LOOP(tan);
LIBRARY_LOOP(asin);
LIBRARY_LOOP(acos);
LIBRARY_LOOP(atan);
LIBRARY_LOOP(sinh);
LIBRARY_LOOP(cosh);
LIBRARY_LOOP(tanh);
LIBRARY_LOOP(asinh);
LIBRARY_LOOP(acosh);
LIBRARY_LOOP(atanh);
LIBRARY_LOOP(erf);
LIBRARY_LOOP(erfc);
LIBRARY_FUNCTION(exp);

// glibc is ten times slower where the result underflows, which is the rule in a masked softmax. Streams flush such
// results to zero anyway.
TR_ALWAYS_INLINE VECTOR TR_FN(exponential)(VECTOR x) {
  TR_FN(mask) underflows = x < (TR_T)(TR_IS(TR_EACH_FLOAT) ? -87.3365 : -708.3964);
  return TR_FN(where)(underflows, ZEROS, TR_FN(vector_exp)(TR_FN(where)(underflows, ZEROS, x)));
}

// exp(-|x|), which cannot overflow.
TR_ALWAYS_INLINE VECTOR TR_FN(decay)(VECTOR x) { return TR_FN(exponential)(TR_FN(where)(x < 0, x, -x)); }

TR_ALWAYS_INLINE VECTOR TR_FN(logistic)(VECTOR x) {
  VECTOR decay = TR_FN(decay)(x);
  return TR_FN(where)(x < 0, decay, ZEROS + 1) / (1 + decay);
}

VECTOR_LOOP(exp, 1, TR_FN(exponential)(a));
VECTOR_LOOP(sigmoid, 1, TR_FN(logistic)(a));
VECTOR_LOOP(elu, 1, TR_FN(where)(a < 0, TR_FN(decay)(a) - 1, a));
VECTOR_LOOP(selu, 1, TR_FN(where)(a < 0, (TR_FN(decay)(a) - 1) * (TR_T)SELU_DEPTH, (TR_T)SELU_SCALE *a));
VECTOR_LOOP(softplus, 1, TR_FN(where)(a < 0, ZEROS, a) + TR_FN(vector_log1p)(TR_FN(decay)(a)));
VECTOR_LOOP(softplus_gradient, 2, TR_FN(logistic)(b) * a);

static const tr_named_loop_t TR_FN(floating)[] = {
    {"Exp", &TR_FN(exp)},
    {"Log", &TR_FN(log)},
    {"Tanh", &TR_FN(tanh)},
    {"Sigmoid", &TR_FN(sigmoid)},
    {"Abs", &TR_FN(absolute)},
    {"Sign", &TR_FN(sign)},
    {"Floor", &TR_FN(round_down)},
    {"Ceil", &TR_FN(round_up)},
    {"Round", &TR_FN(round_to_even)},
    {"Rint", &TR_FN(round_to_even)},
    {"IsNan", &TR_FN(is_nan)},
    {"IsInf", &TR_FN(is_infinite)},
    {"IsFinite", &TR_FN(is_finite)},
    {"MulNoNan", &TR_FN(multiply_no_nan)},
    {"Log1p", &TR_FN(log1p)},
    {"Expm1", &TR_FN(expm1)},
    {"Sin", &TR_FN(sin)},
    {"Cos", &TR_FN(cos)},
    {"Tan", &TR_FN(tan)},
    {"Asin", &TR_FN(asin)},
    {"Acos", &TR_FN(acos)},
    {"Atan", &TR_FN(atan)},
    {"Sinh", &TR_FN(sinh)},
    {"Cosh", &TR_FN(cosh)},
    {"Asinh", &TR_FN(asinh)},
    {"Acosh", &TR_FN(acosh)},
    {"Atanh", &TR_FN(atanh)},
    {"Erf", &TR_FN(erf)},
    {"Erfc", &TR_FN(erfc)},
    {"LeakyRelu", &TR_FN(leaky_relu)},
    {"LeakyReluGrad", &TR_FN(leaky_relu_gradient)},
    {"Elu", &TR_FN(elu)},
    {"EluGrad", &TR_FN(elu_gradient)},
    {"Selu", &TR_FN(selu)},
    {"SeluGrad", &TR_FN(selu_gradient)},
    {"Softplus", &TR_FN(softplus)},
    {"SoftplusGrad", &TR_FN(softplus_gradient)},
    {"Softsign", &TR_FN(softsign)},
    {"SoftsignGrad", &TR_FN(softsign_gradient)},
    {0},
};
