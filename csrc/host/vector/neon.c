#include "kernels.h"

#ifdef NN_NEON
#include <arm_neon.h>

#define NAME neon
#define LANES 4
#define REGISTERS 32
#include "types.inc"

INLINE vf vmin(vf a, vf b) { return vminq_f32(a, b); }
INLINE vf vmax(vf a, vf b) { return vmaxq_f32(a, b); }
INLINE vf vevens(vf a, vf b) { return vuzp1q_f32(a, b); }
INLINE vf vodds(vf a, vf b) { return vuzp2q_f32(a, b); }

#include "loops.inc"
#endif
