#include "kernels.h"

#ifdef NN_X86
#include <emmintrin.h>

#define NAME sse2
#define LANES 4
#define REGISTERS 16
#include "types.inc"

INLINE vf vmin(vf a, vf b) { return _mm_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm_max_ps(a, b); }
INLINE vf vevens(vf a, vf b, int span) { return (void)span, _mm_shuffle_ps(a, b, 0x88); }
INLINE vf vodds(vf a, vf b, int span) { return (void)span, _mm_shuffle_ps(a, b, 0xdd); }

INLINE vi vimin(vi a, vi b) { return b ^ ((a ^ b) & (a < b)); }
INLINE vi vimax(vi a, vi b) { return a ^ ((a ^ b) & (a < b)); }
INLINE vi vshift(vi a, vi count) { return a >> count[0]; }
INLINE vi vpairs(vi a, vi b) { return (vi)_mm_madd_epi16((__m128i)a, (__m128i)b); }

INLINE vi vlookup(const int32_t *table, vi at)
{
    return (vi){table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}

INLINE void vstore16(int16_t *to, vi a)
{
    _mm_storel_epi64((__m128i *)to, _mm_packs_epi32((__m128i)a, (__m128i)a));
}

#include "loops.inc"
#endif
