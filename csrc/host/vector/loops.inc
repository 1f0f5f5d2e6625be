/* Compiles every loop for one instruction set. Its file has defined NAME, LANES, REGISTERS, the vector types
   and the few operations that C lacks:
       vevens, vodds   alternate lanes of a and then of b, within each four; from a span of 4, alternate fours.
                       Spans of 1, 2, 4 ... in turn gather a whole vector
       vpairs          each lane's two 16-bit halves multiplied by those of the other, and added
       vshift          a right shift by a count that is the same in every lane
       vstore16        the lanes, saturated to 16 bits */
#include <math.h>
#include <string.h>

INLINE vf vload(const float *from)
{
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vstore(float *to, vf v) { memcpy(to, &v, sizeof v); }
INLINE vf vfold(vf a, vf b, int span) { return vevens(a, b, span) + vodds(a, b, span); }

INLINE float vtotal(vf v)
{
    float lanes[LANES];
    UNROLL for (int span = 1; span < LANES; span *= 2) v = vfold(v, v, span);
    vstore(lanes, v);
    return lanes[0];
}

INLINE int padded(int count) { return (count + LANES - 1) & -LANES; }

#include "nn_activation.inc"

#include "radial.inc"

#include "forward.inc"

#include "backward.inc"

#include "batch.inc"

#include "nn_fixed.inc"

#include "packed.inc"

#define QUOTE(name) #name
#define KERNELS(name) \
    const nn_kernels nn_##name = {QUOTE(name), LANES, forward, predict, learn, derive, \
                                  block, descend, gram, eliminate, forward_fixed}
#define DEFINE_KERNELS(name) KERNELS(name)
DEFINE_KERNELS(NAME);
