// Sets element i to start + i * step.
static void TR_FN(fill_steps)(void *out, const void *start, const void *step, int64_t count) {
  TR_W first = TR_LOAD(*(const TR_T *)start);
  TR_W stride = TR_LOAD(*(const TR_T *)step);
  for (int64_t i = 0; i < count; i++) ((TR_T *)out)[i] = TR_STORE(first + (TR_W)i * stride);
}

// The size of a range, or -1 if its step does not lead towards its limit. Floats round as their dtype does.
static double TR_FN(count_steps)(const void *start, const void *limit, const void *step) {
  TR_W first = TR_LOAD(*(const TR_T *)start);
  TR_W end = TR_LOAD(*(const TR_T *)limit);
  TR_W stride = TR_LOAD(*(const TR_T *)step);
  if (stride == 0 || (stride > 0 ? first > end : first < end)) return -1;
#if TR_IS(TR_EACH_FLOATS)
  return ceil(fabs((double)TR_LOAD(TR_STORE(TR_LOAD(TR_STORE(end - first)) / stride))));
#else
  uint64_t distance = stride > 0 ? (uint64_t)end - (uint64_t)first : (uint64_t)first - (uint64_t)end;
  uint64_t pace = stride > 0 ? (uint64_t)stride : -(uint64_t)stride;
  uint64_t count = distance / pace + (distance % pace != 0);
  return (double)count;
#endif
}
