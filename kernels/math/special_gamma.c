// The gamma function's relatives.
#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "base/macros.h"
#include "kernels/math/special.h"

// The incomplete functions need about 8 sqrt(a) terms at worst, so this serves parameters up to a million.
enum { MAX_TERMS = 10000 };

// B(2), B(4) and so on.
static const double bernoulli[] = {1. / 6,       -1. / 30, 1. / 42,      -1. / 30,     5. / 66,
                                   -691. / 2730, 7. / 6,   -3617. / 510, 43867. / 798, -174611. / 330};

static bool is_integer(double x) { return x == floor(x); }

double tr_log_gamma(double x) {
  int sign;
  return lgamma_r(x, &sign);
}

double tr_digamma(double x) {
  double sum = 0;
  if (x <= 0) {
    if (is_integer(x)) return NAN;
    sum = -M_PI / tan(M_PI * (x - round(x)));
    x = 1 - x;
  }
  while (x < 10) sum -= 1 / x++;
  double tail = 0;
  for (int k = TR_COUNT_OF(bernoulli); k > 0; k--) tail = (tail + bernoulli[k - 1] / (2 * k)) / (x * x);
  return sum + log(x) - 0.5 / x - tail;
}

// By the Euler-Maclaurin formula, after enough plain terms that it converges fast or no longer matters.
static double zeta_of_positive(double s, double q) {
  double sum = 0;
  for (int k = 0; k < 12; k++) sum += pow(q++, -s);
  double term = pow(q, -s);
  sum += pow(q, 1 - s) / (s - 1) + term / 2;
  if (term == 0) return sum;
  term *= s / q / 2;
  for (int k = 1; k <= (int)TR_COUNT_OF(bernoulli); k++) {
    sum += bernoulli[k - 1] * term;
    term *= (s + 2 * k - 1) * (s + 2 * k) / (q * q * (2 * k + 1) * (2 * k + 2));
  }
  return sum;
}

double tr_hurwitz_zeta(double s, double q) {
  if (s == 1) return INFINITY;
  if (!(s > 1)) return NAN;
  if (!(q <= 0)) return zeta_of_positive(s, q);
  bool is_even = is_integer(s / 2);
  if (is_integer(q)) return is_even ? INFINITY : NAN;
  if (!is_integer(s)) return NAN;
  // The terms left of zero are a difference of two sums to the right of it.
  double fraction = q - floor(q);
  double left = zeta_of_positive(s, 1 - fraction) - zeta_of_positive(s, 1 - q);
  return zeta_of_positive(s, fraction) + (is_even ? left : -left);
}

double tr_polygamma(double order, double x) {
  if (order < 0 || !is_integer(order)) return NAN;
  if (order == 0) return tr_digamma(x);
  return (is_integer(order / 2) ? -1 : 1) * tgamma(order + 1) * tr_hurwitz_zeta(order + 1, x);
}

static tr_incomplete_gamma_t gamma_by_series(double a, double x) {
  double term = 1;
  double term_log_slope = 0;
  double sum = 1;
  double sum_slope = 0;
  for (int n = 1; n < MAX_TERMS && term > sum * DBL_EPSILON / 16; n++) {
    term *= x / (a + n);
    term_log_slope -= 1 / (a + n);
    sum += term;
    sum_slope += term * term_log_slope;
  }
  double scale = exp(a * log(x) - x - tr_log_gamma(a + 1));
  return (tr_incomplete_gamma_t){scale * sum, 1 - scale * sum,
                                 scale * (sum_slope + sum * (log(x) - tr_digamma(a + 1)))};
}

// Legendre's continued fraction by Lentz's method, which keeps the ratios of successive numerators and denominators.
static tr_incomplete_gamma_t gamma_by_fraction(double a, double x) {
  double fraction = x + 1 - a;
  double fraction_log_slope = -1 / fraction;
  double above = fraction;
  double above_slope = -1;
  double below = 0;
  double below_slope = 0;
  for (int n = 1; n < MAX_TERMS; n++) {
    double numerator = n * (a - n);
    double denominator = x + 2 * n + 1 - a;
    double next_below = 1 / (denominator + numerator * below);
    below_slope = next_below * next_below * (1 - n * below - numerator * below_slope);
    below = next_below;
    above_slope = n / above - 1 - numerator * above_slope / (above * above);
    above = denominator + numerator / above;
    double slope_step = above_slope / above + below_slope / below;
    fraction *= above * below;
    fraction_log_slope += slope_step;
    if (fabs(above * below - 1) + fabs(slope_step) < 4 * DBL_EPSILON) break;
  }
  double upper = exp(a * log(x) - x - tr_log_gamma(a)) / fraction;
  return (tr_incomplete_gamma_t){1 - upper, upper, upper * (fraction_log_slope + tr_digamma(a) - log(x))};
}

tr_incomplete_gamma_t tr_incomplete_gamma(double a, double x) {
  if (x == 0) return (tr_incomplete_gamma_t){0, a > 0 ? 1 : NAN, 0};
  if (!(a > 0 && x > 0)) return (tr_incomplete_gamma_t){NAN, NAN, NAN};
  if (isinf(x)) return (tr_incomplete_gamma_t){1, 0, 0};
  return x < a + 1 ? gamma_by_series(a, x) : gamma_by_fraction(a, x);
}

// The continued fraction, for x below about the mean.
static double beta_by_fraction(double a, double b, double x) {
  double fraction = 1;
  double above = 1;
  double below = 0;
  for (int n = 1; n < MAX_TERMS; n++) {
    int m = n / 2;
    double numerator = (n % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + (n - 1)) * (a + n));
    below = 1 / (1 + numerator * below);
    above = 1 + numerator / above;
    fraction *= above * below;
    if (!(fabs(above * below - 1) > DBL_EPSILON)) break;
  }
  double log_beta = tr_log_gamma(a) + tr_log_gamma(b) - tr_log_gamma(a + b);
  return exp(a * log(x) + b * log1p(-x) - log_beta) / (a * fraction);
}

double tr_incomplete_beta(double a, double b, double x) {
  if (a <= 0 || b <= 0 || !(x >= 0 && x <= 1)) return NAN;
  if (x == 0 || x == 1) return x;
  return x < (a + 1) / (a + b + 2) ? beta_by_fraction(a, b, x) : 1 - beta_by_fraction(b, a, 1 - x);
}
