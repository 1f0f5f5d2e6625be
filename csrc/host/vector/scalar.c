/* Width one: plain C99, for any processor and compiler. */
#include "kernels.h"

#include "nn_scalar.inc"

#define NAME scalar
#define LANES 1
#define REGISTERS 16
#define UNROLL

typedef double vd;

INLINE vf vevens(vf a, vf b) { return (void)b, a; }
INLINE vf vodds(vf a, vf b) { return (void)a, b; }

#include "loops.inc"
