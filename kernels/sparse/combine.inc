// False if an integer would be divided by zero.
static bool TR_FN(combine)(tr_combine_t operation, void *to, const int64_t *positions, const void *from,
                           int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    int64_t position = positions ? positions[i] : i;
    if (position < 0) continue;
    TR_W a = TR_LOAD(((TR_T *)to)[position]);
    TR_W b = TR_LOAD(((const TR_T *)from)[i]);
    if (operation == TR_COMBINE_ADD) b = (TR_W)(a + b);
#if TR_IS(TR_EACH_REALS)
    if (operation == TR_COMBINE_MULTIPLY) b = (TR_W)(a * b);
    if (operation == TR_COMBINE_MAXIMUM) b = TR_MAX(b, a);
    if (operation == TR_COMBINE_MINIMUM) b = TR_MIN(b, a);
    if (operation == TR_COMBINE_DIVIDE) {
      if (TR_IS(TR_EACH_INTS) && b == 0) return false;
      b = (TR_W)(TR_IS(TR_EACH_SIGNED) && b == (TR_W)-1 ? -a : a / b);
    }
#endif
    ((TR_T *)to)[position] = TR_STORE(b);
  }
  return true;
}
