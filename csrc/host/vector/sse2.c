#include "kernels.h"

#ifdef NN_X86
#include <emmintrin.h>

#define NAME sse2
#define LANES 4
#define REGISTERS 16
#include "types.inc"

INLINE vf vmin(vf a, vf b) { return _mm_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm_max_ps(a, b); }
INLINE vf vevens(vf a, vf b) { return _mm_shuffle_ps(a, b, 0x88); }
INLINE vf vodds(vf a, vf b) { return _mm_shuffle_ps(a, b, 0xdd); }

#include "loops.inc"
#endif
