// Functions that are defined by integrals. Most take a power series near zero and an asymptotic one far from it.
#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "kernels/math/special.h"

#define EULER_GAMMA 0.57721566490153286061

static bool matters(double term, double sum) { return fabs(term) > fabs(sum) * DBL_EPSILON / 4; }

// The x >= 0 where erf is `y` and erfc is `complement`. The smaller of the two is the more exact.
static double solve_erf(double y, double complement) {
  if (!(complement > 0)) return complement == 0 ? INFINITY : NAN;
  if (y == 0) return 0;
  // Winitzki's approximation is good to a few parts in a thousand, and each of Halley's steps triples the digits.
  const double shape = 0.147;
  double logarithm = log(complement * (1 + y));
  double middle = 2 / (M_PI * shape) + logarithm / 2;
  double x = y < 0.1 ? y / M_2_SQRTPI : sqrt(sqrt(middle * middle - logarithm / shape) - middle);
  for (int i = 0; i < 4; i++) {
    double step = (y < 0.5 ? erf(x) - y : complement - erfc(x)) / (M_2_SQRTPI * exp(-x * x));
    if (isfinite(step)) x -= step / (1 + x * step);
  }
  return x;
}

double tr_inverse_erf(double y) { return copysign(solve_erf(fabs(y), 1 - fabs(y)), y); }

double tr_normal_quantile(double probability) {
  double tails = 2 * fmin(probability, 1 - probability);
  return copysign(M_SQRT2 * solve_erf(1 - tails, tails), probability - 0.5);
}

double tr_scaled_bessel_i(int order, double x) {
  double size = fabs(x);
  double sum = 1;
  double term = 1;
  if (size < 25) {
    for (int k = 1; matters(term, sum); k++) {
      term *= x * x / (4 * k * (k + order));
      sum += term;
    }
    return sum * (order ? x / 2 : 1) * exp(-size);
  }
  for (int k = 1; matters(term, sum); k++) {
    term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  return copysign(sum / sqrt(2 * M_PI * size), order ? x : 1);
}

double tr_bessel_i(int order, double x) { return tr_scaled_bessel_i(order, x) * exp(fabs(x)); }

// The integral of exp(-x (cosh t - 1)) cosh(order t) over t >= 0, on which the trapezoid rule converges very fast.
double tr_scaled_bessel_k(int order, double x) {
  if (x <= 0) return INFINITY;
  if (isinf(x)) return 0;
  if (x < 1e-9) return exp(x) * (order ? 1 / x : M_LN2 - log(x) - EULER_GAMMA);
  double step = fmin(0.2, 0.5 / sqrt(x));
  double sum = 0.5;
  double term = 1;
  for (int k = 1; matters(term, sum); k++) {
    double half_sinh = sinh(k * step / 2);
    double excess = 2 * half_sinh * half_sinh;
    term = exp(-x * excess) * (1 + order * excess);
    sum += term;
  }
  return sum * step;
}

double tr_dawson(double x) {
  double sum = 1;
  double term = 1;
  if (fabs(x) < 7) {
    for (int k = 1; matters(term, sum); k++) {
      term *= x * x / k;
      sum += term / (2 * k + 1);
    }
    return x * sum * exp(-x * x);
  }
  for (int k = 1; matters(term, sum); k++) {
    term *= (2 * k - 1) / (2 * x * x);
    sum += term;
  }
  return sum / (2 * x);
}

double tr_exponential_integral(double x) {
  if (!(x > 0)) return x == 0 ? -INFINITY : NAN;
  double sum = 0;
  double term = 1;
  if (x < 45) {
    for (int k = 1; matters(term, sum); k++) {
      term *= x / k;
      sum += term / k;
    }
    return EULER_GAMMA + log(x) + sum;
  }
  for (int k = 1; matters(term, sum); k++) {
    sum += term;
    term *= k / x;
  }
  return isinf(x) ? x : sum / x * exp(x);
}

double complex tr_fresnel(double x) {
  double complex exponent = I * M_PI_2 * x * x;
  if (fabs(x) < 1.5) {
    double complex sum = 1;
    double complex term = 1;
    for (int k = 1; k < 32; k++) {
      term *= exponent / k;
      sum += term / (2 * k + 1);
    }
    return x * sum;
  }
  double complex limit = copysign(0.5, x) * (1 + I);
  if (fabs(x) > 1 / DBL_EPSILON) return limit;
  // What is left up to infinity is a complementary error function. This is its continued fraction.
  double complex tail = 0;
  for (int k = 80; k > 0; k--) tail = (2.0 * k * (2 * k - 1)) / (4 * k + 1 - 2 * exponent - tail);
  return limit - x * cexp(exponent) / (1 - 2 * exponent - tail);
}

// For |z| <= 1/2.
static double dilogarithm(double z) {
  double sum = 0;
  for (int k = 48; k > 0; k--) sum = (sum + 1.0 / (k * k)) * z;
  return sum;
}

static double spence_up_to_one(double x) {
  if (x >= 0.5) return dilogarithm(1 - x);
  return M_PI * M_PI / 6 - dilogarithm(x) - (x == 0 ? 0 : log(x) * log1p(-x));
}

double tr_spence(double x) { return x > 1 ? -spence_up_to_one(1 / x) - log(x) * log(x) / 2 : spence_up_to_one(x); }
