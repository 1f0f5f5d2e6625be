#include "kernels.h"

#ifdef NN_X86
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define NAME avx2
#define LANES 8
#define REGISTERS 16
#include "types.inc"

INLINE vf vmin(vf a, vf b) { return _mm256_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf in_order(vf halves) { return (vf)_mm256_permute4x64_pd((__m256d)halves, 0xd8); }
INLINE vf vevens(vf a, vf b) { return in_order(_mm256_shuffle_ps(a, b, 0x88)); }
INLINE vf vodds(vf a, vf b) { return in_order(_mm256_shuffle_ps(a, b, 0xdd)); }

#include "loops.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
