// Whole vectors of floats or doubles, and glibc's functions of them.

typedef TR_T TR_FN(vector) __attribute__((vector_size(TR_VECTOR_BYTES)));
typedef __typeof__((VECTOR){0} < (VECTOR){0}) TR_FN(mask);

#if defined(__x86_64__)
// The names are those of the x86-64 vector function ABI.
#undef ABI_PREFIX
#undef ABI_SUFFIX
#if TR_VECTOR_BYTES == 64 && TR_IS(TR_EACH_FLOAT)
#define ABI_PREFIX "_ZGVeN16v_"
#elif TR_VECTOR_BYTES == 64
#define ABI_PREFIX "_ZGVeN8v_"
#elif TR_VECTOR_BYTES == 32 && TR_IS(TR_EACH_FLOAT)
#define ABI_PREFIX "_ZGVdN8v_"
#elif TR_VECTOR_BYTES == 32
#define ABI_PREFIX "_ZGVdN4v_"
#elif TR_IS(TR_EACH_FLOAT)
#define ABI_PREFIX "_ZGVbN4v_"
#else
#define ABI_PREFIX "_ZGVbN2v_"
#endif
#if TR_IS(TR_EACH_FLOAT)
#define ABI_SUFFIX "f"
#else
#define ABI_SUFFIX ""
#endif
#define LIBRARY_FUNCTION(name) VECTOR TR_FN(vector_##name)(VECTOR) __asm__(ABI_PREFIX #name ABI_SUFFIX)
#else
#define LIBRARY_FUNCTION(name)                                             \
  static VECTOR TR_FN(vector_##name)(VECTOR x) {                           \
    for (size_t i = 0; i < sizeof x / sizeof x[0]; i++) x[i] = name(x[i]); \
    return x;                                                              \
  }
#endif

// Every element goes through `formula`, the last few too, so that a result never depends on its place in the run.
TR_ALWAYS_INLINE void TR_FN(map_vectors)(const tr_stretch_t *run, int arity, VECTOR formula(VECTOR, VECTOR)) {
  enum { LANES = sizeof(VECTOR) / sizeof(TR_T) };
  TR_T *out = run->out;
  const TR_T *all_a = run->in[0];
  const TR_T *all_b = run->in[arity - 1];
  const int64_t count = run->count;
  VECTOR a = {0};
  VECTOR b = {0};
  int64_t done = 0;
  for (; done + LANES <= count; done += LANES) {
    memcpy(&a, all_a + done, sizeof a);
    memcpy(&b, all_b + done, sizeof b);
    a = formula(a, b);
    memcpy(out + done, &a, sizeof a);
  }
  if (done == count) return;
  for (int i = 0; i < LANES; i++) {
    a[i] = all_a[TR_MIN(done + i, count - 1)];
    b[i] = all_b[TR_MIN(done + i, count - 1)];
  }
  a = formula(a, b);
  for (int i = 0; i < LANES && done + i < count; i++) out[done + i] = a[i];
}

TR_ALWAYS_INLINE VECTOR TR_FN(where)(TR_FN(mask) mask, VECTOR chosen, VECTOR otherwise) {
  return (VECTOR)((mask & (TR_FN(mask))chosen) | (~mask & (TR_FN(mask))otherwise));
}
