#include "kernels.h"

#ifdef NN_X86
#include <immintrin.h>
#include <math.h>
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

INLINE vf vevens(vf a, vf b, int span)
{
    return span < 4 ? _mm256_shuffle_ps(a, b, 0x88) : _mm256_permute2f128_ps(a, b, 0x20);
}

INLINE vf vodds(vf a, vf b, int span)
{
    return span < 4 ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_permute2f128_ps(a, b, 0x31);
}

INLINE vi vimin(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
INLINE vi vimax(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE vi vshift(vi a, vi count) { return (vi)_mm256_srav_epi32((__m256i)a, (__m256i)count); }
INLINE vi vpairs(vi a, vi b) { return (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b); }

INLINE vi vlookup(const int32_t *table, vi at)
{
    vf low = _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)table), (__m256i)at);
    vf high = _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)table + 8), (__m256i)at);
    return (vi)_mm256_blendv_ps(low, high, (vf)_mm256_slli_epi32((__m256i)at, 28));
}

INLINE void vstore16(int16_t *to, vi a)
{
    __m128i low = _mm256_castsi256_si128((__m256i)a), high = _mm256_extracti128_si256((__m256i)a, 1);
    _mm_storeu_si128((__m128i *)to, _mm_packs_epi32(low, high));
}

#include "loops.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
