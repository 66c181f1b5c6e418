// The ops of real floats that go one element at a time.

// The quotient is rounded to the dtype before it is rounded to an integer, so these cannot be done in a wider one.
static inline TR_W TR_FN(quotient)(TR_T a, TR_T b) { return TR_LOAD(TR_STORE(TR_LOAD(a) / TR_LOAD(b))); }

#define LOOP_NANOS 8
TR_BINARY(floor_divide, TR_STORE(floor(TR_FN(quotient)(a, b))));
TR_BINARY(truncate_divide, TR_STORE(trunc(TR_FN(quotient)(a, b))));

#if TR_IS(TR_EACH_NATIVE_FLOATS)
static inline TR_T TR_FN(floor_rest)(TR_T a, TR_T b) {
  TR_T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Squares and cubes are the usual powers in models.
static inline TR_T TR_FN(raise)(TR_T base, TR_T exponent) {
  if (exponent == 2) return base * base;
  return TR_IS(TR_EACH_FLOAT) && exponent == 3 ? (TR_T)((double)base * base * base) : pow(base, exponent);
}

TR_BINARY(floor_modulo, TR_FN(floor_rest)(a, b));
TR_BINARY(truncate_modulo, fmod(a, b));
TR_BINARY(power, TR_FN(raise)(a, b));
TR_BINARY(atan2, atan2(a, b));
TR_BINARY(next_after, nextafter(a, b));
TR_BINARY(x_div_y, a == 0 ? 0 : a / b);
TR_BINARY(x_log_y, a == 0 ? 0 : a * log(b));
TR_BINARY(x_log1p_y, a == 0 ? 0 : a * log1p(b));
TR_LOOP(is_close, 2, TR_EQUAL_SHAPES, TR_T, uint8_t, TR_BOOL, fabs(a - b) <= parameter);
#if TR_IS(TR_EACH_FLOAT)
TR_LOOP(make_complex, 2, TR_ANY_OPERANDS, float, float complex, TR_COMPLEX64, complex_of(a, b));
#else
TR_LOOP(make_complex, 2, TR_ANY_OPERANDS, double, double complex, TR_COMPLEX128, complex_of(a, b));
#endif

#undef LOOP_NANOS
#define LOOP_NANOS 200
TR_UNARY(log_gamma, tr_log_gamma(a));
TR_UNARY(digamma, tr_digamma(a));
TR_BINARY(polygamma, tr_polygamma(a, b));
TR_BINARY(zeta, tr_hurwitz_zeta(a, b));
TR_BINARY(lower_gamma, tr_incomplete_gamma(a, b).lower);
TR_BINARY(upper_gamma, tr_incomplete_gamma(a, b).upper);
TR_BINARY(lower_gamma_slope, tr_incomplete_gamma(a, b).lower_slope);
TR_TERNARY(incomplete_beta, tr_incomplete_beta(a, b, c));
TR_UNARY(inverse_erf, tr_inverse_erf(a));
TR_UNARY(normal_quantile, tr_normal_quantile(a));
TR_UNARY(bessel_i0, tr_bessel_i(0, a));
TR_UNARY(bessel_i1, tr_bessel_i(1, a));
TR_UNARY(scaled_bessel_i0, tr_scaled_bessel_i(0, a));
TR_UNARY(scaled_bessel_i1, tr_scaled_bessel_i(1, a));
TR_UNARY(bessel_j0, j0(a));
TR_UNARY(bessel_j1, j1(a));
TR_UNARY(bessel_y0, y0(TR_MAX(0, a)));
TR_UNARY(bessel_y1, y1(TR_MAX(0, a)));
TR_UNARY(bessel_k0, tr_scaled_bessel_k(0, a) * exp(-(double)a));
TR_UNARY(bessel_k1, tr_scaled_bessel_k(1, a) * exp(-(double)a));
TR_UNARY(scaled_bessel_k0, tr_scaled_bessel_k(0, a));
TR_UNARY(scaled_bessel_k1, tr_scaled_bessel_k(1, a));
TR_UNARY(dawson, tr_dawson(a));
TR_UNARY(exponential_integral, tr_exponential_integral(a));
TR_UNARY(fresnel_cos, creal(tr_fresnel(a)));
TR_UNARY(fresnel_sin, cimag(tr_fresnel(a)));
TR_UNARY(spence, tr_spence(a));
#endif
#undef LOOP_NANOS

static const tr_named_loop_t TR_FN(scalar)[] = {
    {"FloorDiv", &TR_FN(floor_divide)},
    {"TruncateDiv", &TR_FN(truncate_divide)},
#if TR_IS(TR_EACH_NATIVE_FLOATS)
    {"FloorMod", &TR_FN(floor_modulo)},
    {"Mod", &TR_FN(truncate_modulo)},
    {"TruncateMod", &TR_FN(truncate_modulo)},
    {"Pow", &TR_FN(power)},
    {"Atan2", &TR_FN(atan2)},
    {"NextAfter", &TR_FN(next_after)},
    {"Xdivy", &TR_FN(x_div_y)},
    {"Xlogy", &TR_FN(x_log_y)},
    {"Xlog1py", &TR_FN(x_log1p_y)},
    {"ApproximateEqual", &TR_FN(is_close)},
    {"Complex", &TR_FN(make_complex)},
    {"Lgamma", &TR_FN(log_gamma)},
    {"Digamma", &TR_FN(digamma)},
    {"Polygamma", &TR_FN(polygamma)},
    {"Zeta", &TR_FN(zeta)},
    {"Igamma", &TR_FN(lower_gamma)},
    {"Igammac", &TR_FN(upper_gamma)},
    {"IgammaGradA", &TR_FN(lower_gamma_slope)},
    {"Betainc", &TR_FN(incomplete_beta)},
    {"Erfinv", &TR_FN(inverse_erf)},
    {"Ndtri", &TR_FN(normal_quantile)},
    {"BesselI0", &TR_FN(bessel_i0)},
    {"BesselI1", &TR_FN(bessel_i1)},
    {"BesselI0e", &TR_FN(scaled_bessel_i0)},
    {"BesselI1e", &TR_FN(scaled_bessel_i1)},
    {"BesselJ0", &TR_FN(bessel_j0)},
    {"BesselJ1", &TR_FN(bessel_j1)},
    {"BesselY0", &TR_FN(bessel_y0)},
    {"BesselY1", &TR_FN(bessel_y1)},
    {"BesselK0", &TR_FN(bessel_k0)},
    {"BesselK1", &TR_FN(bessel_k1)},
    {"BesselK0e", &TR_FN(scaled_bessel_k0)},
    {"BesselK1e", &TR_FN(scaled_bessel_k1)},
    {"Dawsn", &TR_FN(dawson)},
    {"Expint", &TR_FN(exponential_integral)},
    {"FresnelCos", &TR_FN(fresnel_cos)},
    {"FresnelSin", &TR_FN(fresnel_sin)},
    {"Spence", &TR_FN(spence)},
#endif
    {0},
};
