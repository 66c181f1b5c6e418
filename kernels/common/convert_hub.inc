// Converts between the current dtype and HUB_T, in functions named after TO_HUB and FROM_HUB.

static void TR_FN(TO_HUB)(void *restrict to, const void *restrict from, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((HUB_T *)to)[i] = (HUB_T)TR_LOAD(((const TR_T *)from)[i]);
}

static void TR_FN(FROM_HUB)(void *restrict to, const void *restrict from, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((TR_T *)to)[i] = TR_STORE(((const HUB_T *)from)[i]);
}
