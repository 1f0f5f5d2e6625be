/* Width one: plain C99, for any processor and compiler. */
#include "kernels.h"

#include "nn_scalar.inc"

#define NAME scalar
#define LANES 1
#define REGISTERS 16
#define APART static
#define UNROLL

typedef double vd;

INLINE vf vevens(vf a, vf b, int span) { return (void)span, (void)b, a; }
INLINE vf vodds(vf a, vf b, int span) { return (void)span, (void)a, b; }
INLINE vi vshift(vi a, vi count) { return a >> count; }
INLINE void vstore16(int16_t *to, vi a) { *to = (int16_t)vimin(INT16_MAX, vimax(INT16_MIN, a)); }
INLINE vi vpairs(vi a, vi b) { return (int16_t)a * (int16_t)b + (a >> 16) * (b >> 16); }

#include "loops.inc"
