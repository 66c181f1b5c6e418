// The formula of mapping.h, for one dtype.

TR_ALWAYS_INLINE TR_T TR_FN(clamp)(TR_T value, TR_T least, TR_T most) {
  value = value > most ? most : value;
  return value < least ? least : value;
}

TR_ALWAYS_INLINE TR_T TR_FN(map_one)(const tr_mapping_t *mapping, tr_rounding_t rounding, TR_T value) {
  value = TR_FN(clamp)(value, (TR_T)mapping->least, (TR_T)mapping->most);
  value = (value + (TR_T)mapping->shift) * (TR_T)mapping->scale + (TR_T)mapping->bias;
  if (rounding == TR_ROUND_DOWN) value = floor(value);
  if (rounding == TR_ROUND_HALF_AWAY) value = round(value);
  if (rounding == TR_ROUND_HALF_TO_EVEN) value = rint(value);
  value = value * (TR_T)mapping->out_scale + (TR_T)mapping->out_shift;
  return TR_FN(clamp)(value, (TR_T)mapping->out_least, (TR_T)mapping->out_most);
}

TR_ALWAYS_INLINE void TR_FN(map_alike)(tr_mapping_t mapping, tr_rounding_t rounding, const TR_T *restrict from,
                                       TR_T *restrict to, int64_t count) {
  for (int64_t i = 0; i < count; i++) to[i] = TR_FN(map_one)(&mapping, rounding, from[i]);
}

static void TR_FN(map)(const tr_mapping_t *mappings, bool is_one_each, tr_rounding_t rounding, const void *from,
                       void *to, int64_t count) {
  if (is_one_each || TR_IS(TR_EACH_DOUBLE)) {
    for (int64_t i = 0; i < count; i++) {
      ((TR_T *)to)[i] = TR_FN(map_one)(&mappings[i * is_one_each], rounding, ((const TR_T *)from)[i]);
    }
    return;
  }
  switch (rounding) {
    case TR_ROUND_NEVER: TR_FN(map_alike)(*mappings, TR_ROUND_NEVER, from, to, count); break;
    case TR_ROUND_DOWN: TR_FN(map_alike)(*mappings, TR_ROUND_DOWN, from, to, count); break;
    case TR_ROUND_HALF_AWAY: TR_FN(map_alike)(*mappings, TR_ROUND_HALF_AWAY, from, to, count); break;
    case TR_ROUND_HALF_TO_EVEN: TR_FN(map_alike)(*mappings, TR_ROUND_HALF_TO_EVEN, from, to, count); break;
  }
}
