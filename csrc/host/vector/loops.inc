/* Compiles every loop for one instruction set. Its file has defined NAME, LANES, REGISTERS, the vector types
   and the few operations that C lacks. vevens and vodds pick alternate lanes from a followed by b. */
#include <string.h>

INLINE vf vload(const float *from)
{
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vstore(float *to, vf v) { memcpy(to, &v, sizeof v); }
INLINE int padded(int count) { return (count + LANES - 1) & -LANES; }

#include "nn_activation.inc"

#include "row.inc"

#include "batch.inc"

#define QUOTE(name) #name
#define KERNELS(name) const nn_kernels nn_##name = {QUOTE(name), LANES, forward, learn, derive, block, gram, eliminate}
#define DEFINE_KERNELS(name) KERNELS(name)
DEFINE_KERNELS(NAME);
