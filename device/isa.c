#include "device/isa.h"

#include <string.h>

const char *tr_isa_name(tr_isa_t isa) {
  static const char *const names[TR_ISA_COUNT] = {"baseline", "avx2", "avx512"};
  return names[isa];
}

static tr_isa_t best_supported(void) {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return TR_ISA_BASELINE;
  bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? TR_ISA_AVX512 : TR_ISA_AVX2;
#else
  return TR_ISA_BASELINE;
#endif
}

tr_status_t tr_isa_choose(const char *cap, tr_isa_t *out_isa) {
  *out_isa = best_supported();
  if (!cap) return TR_OK;
  for (tr_isa_t isa = TR_ISA_BASELINE; isa < TR_ISA_COUNT; isa++) {
    if (strcmp(cap, tr_isa_name(isa)) != 0) continue;
    *out_isa = TR_MIN(*out_isa, isa);
    return TR_OK;
  }
  return tr_invalid("'%s' is not an instruction set: use baseline, avx2 or avx512", cap);
}
