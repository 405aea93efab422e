#pragma once

// Include this before Highway. Kernels are compiled once per target and chosen at run time; on x86
// only SSE2, AVX2 and AVX-512 differ in ways that matter to them. Register tiles need vectors of a
// size known at compile time, which rules out SVE and RVV. ARM has one target, plain NEON, since
// Highway's others add only what the kernels do not use; cpu/simd/dot.h adds dot products to it.
//
// A file that defines WEFT_WITH_VNNI first is also compiled for AVX-512 with dot products of bytes.
#ifdef WEFT_WITH_VNNI
#define WEFT_UNWANTED_VNNI 0
#else
#define WEFT_UNWANTED_VNNI HWY_AVX3_DL
#endif
#define HWY_DISABLED_TARGETS                                                                \
  (HWY_SSSE3 | HWY_SSE4 | WEFT_UNWANTED_VNNI | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | \
   HWY_ALL_SVE | HWY_NEON | HWY_NEON_BF16 | HWY_RVV)
