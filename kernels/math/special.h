// The special functions that libm lacks. Outside its domain each gives NaN, and each takes a bounded time.
#pragma once

#include <complex.h>

// log |Γ(x)|. Unlike lgamma, it writes no global.
double tr_log_gamma(double x);

double tr_digamma(double x);

// The derivative of that order of the digamma function.
double tr_polygamma(double order, double x);

// The sum of (q + k)^-s over all k >= 0.
double tr_hurwitz_zeta(double s, double q);

typedef struct {
  double lower;        // P(a, x)
  double upper;        // Q(a, x) = 1 - P(a, x)
  double lower_slope;  // The derivative of P with respect to a.
} tr_incomplete_gamma_t;

// The regularized incomplete gamma and beta functions.
tr_incomplete_gamma_t tr_incomplete_gamma(double a, double x);
double tr_incomplete_beta(double a, double b, double x);

double tr_inverse_erf(double y);
double tr_normal_quantile(double probability);

// The modified Bessel functions of order 0 or 1. The scaled ones are I(x) exp(-|x|) and K(x) exp(x).
// As in TensorFlow, K is infinite below zero too.
double tr_bessel_i(int order, double x);
double tr_scaled_bessel_i(int order, double x);
double tr_scaled_bessel_k(int order, double x);

double tr_dawson(double x);

// Ei(x), for x >= 0.
double tr_exponential_integral(double x);

// C(x) + i S(x), the integral of exp(i π t² / 2) from 0 to x.
double complex tr_fresnel(double x);

// The dilogarithm of 1 - x.
double tr_spence(double x);
