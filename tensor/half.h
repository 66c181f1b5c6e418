// Converts between float and the two 16-bit formats, half and bfloat16, which are held as bit patterns. Narrowing
// rounds to the nearest value, with ties to even. The functions have no branches, so loops over them can be vectorized.
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t tr_bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float tr_float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float tr_float_of_bfloat16(uint16_t bits) { return tr_float_of_bits((uint32_t)bits << 16); }

static inline uint16_t tr_bfloat16_of_float(float value) {
  uint32_t bits = tr_bits_of_float(value);
  uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : rounded);
}

static inline float tr_float_of_half(uint16_t bits) {
  uint32_t magnitude = bits & 0x7fffU;
  uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  uint32_t normal = (magnitude << 13) + (rebias << 23);
  uint32_t subnormal = tr_bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
  return tr_float_of_bits((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
}

static inline uint16_t tr_half_of_float(float value) {
  uint32_t bits = tr_bits_of_float(value);
  uint32_t magnitude = bits & 0x7fffffff;
  uint32_t normal = (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Floats just above one half are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  uint32_t subnormal = tr_bits_of_float(tr_float_of_bits(magnitude) + 0.5F) - tr_bits_of_float(0.5F);
  uint32_t finite = magnitude < tr_bits_of_float(0x1p-14F) ? subnormal : normal;
  uint32_t special = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  return (uint16_t)((magnitude >= tr_bits_of_float(0x1p16F) ? special : finite) | (bits >> 16 & 0x8000));
}
