// The larger and the smaller of two real numbers, or NaN if either is.
#pragma once

// Both choices are made unconditionally, which gives a `max` or `min` instruction and lets nested uses vectorize.
#define TR_UNLESS_NAN(value, result)          \
  __extension__({                             \
    __typeof__(result) ordinary_ = (result);  \
    (value) != (value) ? (value) : ordinary_; \
  })

#define TR_LARGER(a, b) TR_UNLESS_NAN(b, (a) < (b) ? (b) : (a))
#define TR_SMALLER(a, b) TR_UNLESS_NAN(b, (b) < (a) ? (b) : (a))
