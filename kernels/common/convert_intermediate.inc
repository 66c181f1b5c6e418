// Converts between the current dtype and INTERMEDIATE_T, in functions named after TO_INTERMEDIATE and
// FROM_INTERMEDIATE.

static void TR_FN(TO_INTERMEDIATE)(void *restrict to, const void *restrict from, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((INTERMEDIATE_T *)to)[i] = (INTERMEDIATE_T)TR_LOAD(((const TR_T *)from)[i]);
}

static void TR_FN(FROM_INTERMEDIATE)(void *restrict to, const void *restrict from, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((TR_T *)to)[i] = TR_STORE(((const INTERMEDIATE_T *)from)[i]);
}
