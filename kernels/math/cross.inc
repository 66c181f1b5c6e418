static void TR_FN(cross)(void *out, const void *left, const void *right, int64_t count) {
  const TR_T *a = left;
  const TR_T *b = right;
  for (int64_t first = 0; first < count; first += 3) {
    for (int axis = 0; axis < 3; axis++) {
      int64_t next = first + (axis + 1) % 3;
      int64_t last = first + (axis + 2) % 3;
      ((TR_T *)out)[first + axis] = TR_STORE(TR_LOAD(a[next]) * TR_LOAD(b[last]) - TR_LOAD(a[last]) * TR_LOAD(b[next]));
    }
  }
}
