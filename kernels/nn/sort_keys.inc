// Gives each element a key whose unsigned order is the elements' descending order. NaN is above everything, and the
// two zeros are equal.
static void TR_FN(make_keys)(const void *elements, int64_t count, uint64_t *restrict out_keys) {
  for (int64_t i = 0; i < count; i++) {
    TR_W value = TR_LOAD(((const TR_T *)elements)[i]);
#if TR_IS(TR_EACH_DOUBLE)
    uint64_t bits;
    value += 0;
    memcpy(&bits, &value, sizeof bits);
    out_keys[i] = isnan(value) ? 0 : bits >> 63 ? bits : bits ^ INT64_MAX;
#elif TR_IS(TR_EACH_FLOATS)
    uint32_t bits = tr_bits_of_float(value + 0);
    out_keys[i] = isnan(value) ? 0 : bits >> 31 ? bits : bits ^ INT32_MAX;
#else
    out_keys[i] = (uint64_t)TR_HIGHEST - (uint64_t)value;
#endif
  }
}
