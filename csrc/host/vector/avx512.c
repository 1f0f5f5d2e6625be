#include "kernels.h"

#ifdef NN_X86
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512bw,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512bw,avx512dq,fma")
#endif

#define NAME avx512
#define LANES 16
#define REGISTERS 32
#include "types.inc"

INLINE vf vmin(vf a, vf b) { return _mm512_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm512_max_ps(a, b); }

INLINE vf vevens(vf a, vf b, int span)
{
    return span < 4 ? _mm512_shuffle_ps(a, b, 0x88) : _mm512_shuffle_f32x4(a, b, 0x88);
}

INLINE vf vodds(vf a, vf b, int span)
{
    return span < 4 ? _mm512_shuffle_ps(a, b, 0xdd) : _mm512_shuffle_f32x4(a, b, 0xdd);
}

INLINE vi vimin(vi a, vi b) { return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b); }
INLINE vi vimax(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE vi vshift(vi a, vi count) { return (vi)_mm512_srav_epi32((__m512i)a, (__m512i)count); }
INLINE vi vpairs(vi a, vi b) { return (vi)_mm512_madd_epi16((__m512i)a, (__m512i)b); }

INLINE vi vlookup(const int32_t *table, vi at)
{
    return (vi)_mm512_permutexvar_epi32((__m512i)at, _mm512_loadu_si512(table));
}

INLINE void vstore16(int16_t *to, vi a)
{
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtsepi32_epi16((__m512i)a));
}

#include "loops.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
