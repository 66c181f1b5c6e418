// Hot loops are compiled once for each instruction set, and chosen by the device's `isa`.
//
// kernel_family() compiles every file named *_isa.c that way, at -O3. Such a file exports one table:
//
//   TR_DECLARE_PER_ISA(tr_scale_loops_t, tr_scale_loops);                   // In a header.
//   const tr_scale_loops_t TR_PER_ISA(tr_scale_loops) = {...};              // In scale_isa.c; all else is static.
//   state->loops = TR_FOR_ISA(tr_scale_loops, setup->device->isa);          // A pointer to the right copy.
//
// The compiler never fuses a multiplication with an addition by itself, so plain C gives the same bits in each copy.
#pragma once

#include "device/isa.h"

// TR_VECTOR_BYTES is the width of the vector registers that this file is compiled for.
#if defined(TR_COMPILING_AVX512)
#define TR_PER_ISA(name) name##_avx512
#define TR_VECTOR_BYTES 64
#elif defined(TR_COMPILING_AVX2)
#define TR_PER_ISA(name) name##_avx2
#define TR_VECTOR_BYTES 32
#else
#define TR_PER_ISA(name) name##_baseline
#define TR_VECTOR_BYTES 16
#endif

#if defined(__x86_64__)
#define TR_DECLARE_PER_ISA(type, name) extern const type name##_baseline, name##_avx2, name##_avx512
#define TR_FOR_ISA(name, isa) \
  ((isa) == TR_ISA_AVX512 ? &name##_avx512 : (isa) == TR_ISA_AVX2 ? &name##_avx2 : &name##_baseline)
#else
#define TR_DECLARE_PER_ISA(type, name) extern const type name##_baseline
#define TR_FOR_ISA(name, isa) ((void)(isa), &name##_baseline)
#endif

// Put before a loop whose output is either exactly one of its inputs or apart from them all. It spares the
// vectorized loop a test for overlap, and the slow copy of the loop that goes with the test.
#if defined(__clang__)
#define TR_INDEPENDENT_ITERATIONS _Pragma("clang loop vectorize(assume_safety)")
#else
#define TR_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif
