// The ops that are particular to complex numbers, or need other formulas for them.

#define PART_DTYPE (TR_IS(TR_EACH_COMPLEX64) ? TR_FLOAT : TR_DOUBLE)
#define LOOP_NANOS 2
TR_LOOP(real_part, 1, TR_ANY_OPERANDS, TR_T, TR_REAL, PART_DTYPE, creal(a));
TR_LOOP(imaginary_part, 1, TR_ANY_OPERANDS, TR_T, TR_REAL, PART_DTYPE, cimag(a));
TR_UNARY(conjugate, conj(a));
TR_BINARY(multiply_no_nan, b == 0 ? 0 : a * b);
TR_TERNARY(clip, complex_of(clamp(creal(a), creal(b), creal(c)), clamp(cimag(a), cimag(b), cimag(c))));
#undef LOOP_NANOS

#define LOOP_NANOS 50
TR_LOOP(magnitude, 1, TR_ANY_OPERANDS, TR_T, TR_REAL, PART_DTYPE, fabs(a));
TR_LOOP(angle, 1, TR_ANY_OPERANDS, TR_T, TR_REAL, PART_DTYPE, carg(a));
TR_UNARY(sign, a == 0 ? 0 : a / fabs(a));
TR_BINARY(power, b == 0 ? 1 : pow(a, b));
TR_BINARY(x_div_y, a == 0 ? 0 : a / b);
TR_BINARY(x_log_y, a == 0 ? 0 : a * log(b));
TR_BINARY(x_log1p_y, a == 0 ? 0 : a * complex_log1p(b));
TR_UNARY(exp, exp(a));
TR_UNARY(expm1, complex_expm1(a));
TR_UNARY(log, log(a));
TR_UNARY(log1p, complex_log1p(a));
TR_UNARY(sigmoid, 1 / (1 + exp(-a)));
TR_UNARY(sin, sin(a));
TR_UNARY(cos, cos(a));
TR_UNARY(tan, tan(a));
TR_UNARY(asin, asin(a));
TR_UNARY(acos, acos(a));
TR_UNARY(atan, atan(a));
TR_UNARY(sinh, sinh(a));
TR_UNARY(cosh, cosh(a));
TR_UNARY(tanh, tanh(a));
TR_UNARY(asinh, asinh(a));
TR_UNARY(acosh, acosh(a));
TR_UNARY(atanh, atanh(a));
#undef LOOP_NANOS
#undef PART_DTYPE

static const tr_named_loop_t TR_FN(scalar)[] = {
    {"Real", &TR_FN(real_part)},
    {"Imag", &TR_FN(imaginary_part)},
    {"Conj", &TR_FN(conjugate)},
    {"ComplexAbs", &TR_FN(magnitude)},
    {"Angle", &TR_FN(angle)},
    {"Sign", &TR_FN(sign)},
    {"MulNoNan", &TR_FN(multiply_no_nan)},
    {"ClipByValue", &TR_FN(clip)},
    {"Pow", &TR_FN(power)},
    {"Xdivy", &TR_FN(x_div_y)},
    {"Xlogy", &TR_FN(x_log_y)},
    {"Xlog1py", &TR_FN(x_log1p_y)},
    {"Exp", &TR_FN(exp)},
    {"Expm1", &TR_FN(expm1)},
    {"Log", &TR_FN(log)},
    {"Log1p", &TR_FN(log1p)},
    {"Sigmoid", &TR_FN(sigmoid)},
    {"Sin", &TR_FN(sin)},
    {"Cos", &TR_FN(cos)},
    {"Tan", &TR_FN(tan)},
    {"Asin", &TR_FN(asin)},
    {"Acos", &TR_FN(acos)},
    {"Atan", &TR_FN(atan)},
    {"Sinh", &TR_FN(sinh)},
    {"Cosh", &TR_FN(cosh)},
    {"Tanh", &TR_FN(tanh)},
    {"Asinh", &TR_FN(asinh)},
    {"Acosh", &TR_FN(acosh)},
    {"Atanh", &TR_FN(atanh)},
    {0},
};
