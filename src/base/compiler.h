#pragma once

// All that Weft asks of a compiler beyond standard C++. Each has a form for GCC and Clang, and one
// for MSVC.

#if !defined(__GNUC__) && !defined(__clang__)
#define WEFT_MSVC
#include <intrin.h>
#endif

/// Unrolls the loop that follows up to `count` times. A count of 1 keeps it rolled.
#ifdef WEFT_MSVC
#define WEFT_UNROLL(count)
#else
#define WEFT_PRAGMA(text) _Pragma(#text)
#define WEFT_UNROLL(count) WEFT_PRAGMA(GCC unroll count)
#endif

/// Promises that nothing else reaches what this pointer does.
#define WEFT_RESTRICT __restrict

/// Makes GCC hold a vector in a register here. Clang and MSVC need no such help.
#if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__)
#define WEFT_KEEP_IN_REGISTER(vector) asm volatile("" : "+v"(vector))
#elif defined(__GNUC__) && !defined(__clang__) && defined(__aarch64__)
#define WEFT_KEEP_IN_REGISTER(vector) asm volatile("" : "+w"(vector))
#else
#define WEFT_KEEP_IN_REGISTER(vector)
#endif

// ARM's SDOT adds four products of signed bytes to each lane of `sums`. In the second form every
// lane takes the same four bytes of `b`. A compiler offers the instruction only to code that is
// built for processors which have it, so elsewhere it is spelt out, and the caller checks first.
#if defined(_M_ARM64) || defined(__ARM_FEATURE_DOTPROD)
#define WEFT_SDOT(sums, a, b) ((sums) = vdotq_s32(sums, a, b))
#define WEFT_SDOT_LANE(sums, a, b, lane) ((sums) = vdotq_laneq_s32(sums, a, b, lane))
#elif defined(__aarch64__)
#define WEFT_SDOT(sums, a, b) \
  asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b))
#define WEFT_SDOT_LANE(sums, a, b, lane)                        \
  asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.4b[%3]" \
      : "+w"(sums)                                              \
      : "w"(a), "w"(b), "n"(lane))
#else
#define WEFT_SDOT(sums, a, b) static_assert(sizeof(sums) + sizeof(a) + sizeof(b) == 0, "ARM only")
#define WEFT_SDOT_LANE(sums, a, b, lane) WEFT_SDOT(sums, a, b)
#endif

namespace weft {

/// The cache, nearest first, that `prefetch` fills.
enum class CacheLevel { First, Second };

template <CacheLevel Level = CacheLevel::First>
inline void prefetch(const void* address) {
#if !defined(WEFT_MSVC)
  __builtin_prefetch(address, 0, Level == CacheLevel::First ? 3 : 2);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address),
               Level == CacheLevel::First ? _MM_HINT_T0 : _MM_HINT_T1);
#else
  __prefetch(address);
#endif
}

/// Tells the core that this thread is spinning, so that the core's other thread may have its time.
inline void pause_core() {
#if defined(WEFT_MSVC) && defined(_M_X64)
  _mm_pause();
#elif defined(WEFT_MSVC)
  __yield();
#elif defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace weft
