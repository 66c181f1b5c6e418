#include "kernels/random/philox.h"

#include <Random123/philox.h>

#include "base/random.h"

tr_philox_t tr_philox_seeded(int64_t seed, int64_t seed2) {
  if (!seed && !seed2) return (tr_philox_t){.counter = {0, tr_random_id()}, .key = tr_random_id()};
  return (tr_philox_t){.counter = {0, (uint64_t)seed2}, .key = (uint64_t)seed};
}

tr_philox_t tr_philox_scrambled(uint64_t seed, uint64_t seed2) {
  tr_philox_t mixer = {.counter = {seed, seed2}, .key = 0x02461e293ec8f720};
  uint32_t words[TR_BLOCK_WORDS];
  tr_philox_next(&mixer, words);
  return (tr_philox_t){.counter = {0, (uint64_t)words[3] << 32 | words[2]}, .key = (uint64_t)words[1] << 32 | words[0]};
}

void tr_philox_next(tr_philox_t *philox, uint32_t out_words[TR_BLOCK_WORDS]) {
  philox4x32_ctr_t counter;
  philox4x32_key_t key;
  memcpy(&counter, philox->counter, sizeof counter);
  memcpy(&key, &philox->key, sizeof key);
  philox4x32_ctr_t block = philox4x32(counter, key);
  memcpy(out_words, &block, sizeof block);
  *philox = tr_philox_skip(*philox, 1);
}

uint64_t tr_draw_below(tr_draws_t *draws, uint64_t bound, bool is_wide) {
  uint64_t surplus = ((is_wide ? UINT64_MAX : UINT32_MAX) % bound + 1) % bound;
  for (;;) {
    uint64_t bits = tr_draw_word(draws);
    if (is_wide) bits |= (uint64_t)tr_draw_word(draws) << 32;
    if (bits >= surplus) return bits % bound;
  }
}
