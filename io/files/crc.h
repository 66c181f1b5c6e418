// CRC-32C checksums, as TensorFlow's file formats use them.
#pragma once

#include <isa-l/crc.h>

#include "base/macros.h"
#include "base/str.h"

// Given the checksum `crc` of some earlier bytes, returns the checksum of those followed by `bytes`. Start with zero.
static inline uint32_t tr_crc_extend(uint32_t crc, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    size_t count = TR_MIN(size - done, (size_t)1 << 30);
    crc = ~crc32_iscsi((unsigned char *)bytes + done, (int)count, ~crc);
    done += count;
  }
  return crc;
}

// Returns the masked form in which files store a checksum. Masking keeps checksums effective on data that itself
// contains checksums.
static inline uint32_t tr_crc_mask(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8U; }

// Whether the four bytes at `stored` are the masked checksum of `bytes`.
static inline bool tr_crc_matches(tr_str_t bytes, const void *stored) {
  uint32_t crc = tr_crc_mask(tr_crc_extend(0, bytes.data, bytes.size));
  return memcmp(&crc, stored, sizeof crc) == 0;
}
