// Streams of random numbers from Philox4x32-10, laid out as TensorFlow's are, so that equal seeds give equal values.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tensor/half.h"

enum { TR_BLOCK_WORDS = 4 };

// A position in a stream of blocks, each of four 32-bit words.
typedef struct {
  uint64_t counter[2];  // The low half first.
  uint64_t key;
} tr_philox_t;

// The start of the stream that two seeds name. Two zeros give an unpredictable one.
tr_philox_t tr_philox_seeded(int64_t seed, int64_t seed2);

// The start of a stateless op's stream. The seeds are mixed first, so that similar ones give unrelated streams.
tr_philox_t tr_philox_scrambled(uint64_t seed, uint64_t seed2);

static inline tr_philox_t tr_philox_skip(tr_philox_t philox, uint64_t blocks) {
  philox.counter[0] += blocks;
  philox.counter[1] += philox.counter[0] < blocks;
  return philox;
}

// Reads one block and moves past it.
void tr_philox_next(tr_philox_t *philox, uint32_t out_words[TR_BLOCK_WORDS]);

// Reads a stream word by word. Start from `{.philox = ...}`. Not thread-safe.
typedef struct {
  tr_philox_t philox;
  uint32_t words[TR_BLOCK_WORDS];
  int unread;
} tr_draws_t;

// Shuffles take this modulo the number of choices.
static inline uint32_t tr_draw_word(tr_draws_t *draws) {
  if (!draws->unread) {
    tr_philox_next(&draws->philox, draws->words);
    draws->unread = TR_BLOCK_WORDS;
  }
  return draws->words[TR_BLOCK_WORDS - draws->unread--];
}

// These are uniform in [0, 1): the low bits become the mantissa of a number in [1, 2).
static inline float tr_unit_float(uint32_t word) { return tr_float_of_bits(0x3f800000 | (word & 0x7fffff)) - 1; }

static inline double tr_unit_double(uint32_t high, uint32_t low) {
  uint64_t bits = (uint64_t)(0x3ff00000 | (high & 0xfffff)) << 32 | low;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value - 1;
}

static inline double tr_draw_double(tr_draws_t *draws) {
  uint32_t high = tr_draw_word(draws);
  return tr_unit_double(high, tr_draw_word(draws));
}

// Uniform in [0, bound), without bias. Each attempt takes one word, or two if `is_wide`.
uint64_t tr_draw_below(tr_draws_t *draws, uint64_t bound, bool is_wide);
