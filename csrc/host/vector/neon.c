#include "kernels.h"

#ifdef NN_NEON
#include <arm_neon.h>

#define NAME neon
#define LANES 4
#define REGISTERS 32
#include "types.inc"

INLINE vf vmin(vf a, vf b) { return vminq_f32(a, b); }
INLINE vf vmax(vf a, vf b) { return vmaxq_f32(a, b); }
INLINE vf vevens(vf a, vf b, int span) { return (void)span, vuzp1q_f32(a, b); }
INLINE vf vodds(vf a, vf b, int span) { return (void)span, vuzp2q_f32(a, b); }

INLINE vi vimin(vi a, vi b) { return vminq_s32(a, b); }
INLINE vi vimax(vi a, vi b) { return vmaxq_s32(a, b); }
INLINE vi vshift(vi a, vi count) { return vshlq_s32(a, -count); }
INLINE void vstore16(int16_t *to, vi a) { vst1_s16(to, vqmovn_s32(a)); }

INLINE vi vpairs(vi a, vi b)
{
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

INLINE vi vlookup(const int32_t *table, vi at)
{
    return (vi)vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), (uint8x16_t)(at * 0x04040404 + 0x03020100));
}

#include "loops.inc"
#endif
