#include "base/murmur.h"

uint64_t tr_tensorflow_hash(tr_str_t text) {
  const uint64_t seed = 0xDECAFCAFFE;
  const uint64_t multiplier = 0xc6a4a7935bd1e995;
  const int shift = 47;
  uint64_t hash = seed ^ text.size * multiplier;
  for (size_t offset = 0; offset < text.size; offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    size_t size = text.size - offset;
    memcpy(&word, text.data + offset, size < sizeof word ? size : sizeof word);
    if (size >= sizeof word) {
      word *= multiplier;
      word = (word ^ word >> shift) * multiplier;
    }
    hash = (hash ^ word) * multiplier;
  }
  hash = (hash ^ hash >> shift) * multiplier;
  return hash ^ hash >> shift;
}
