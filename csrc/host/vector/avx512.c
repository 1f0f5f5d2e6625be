#include "kernels.h"

#ifdef NN_X86
#include <immintrin.h>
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

static const vi EVENS = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};

INLINE vf vmin(vf a, vf b) { return _mm512_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf vevens(vf a, vf b) { return _mm512_permutex2var_ps(a, (__m512i)EVENS, b); }
INLINE vf vodds(vf a, vf b) { return _mm512_permutex2var_ps(a, (__m512i)(EVENS + 1), b); }

#include "loops.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
