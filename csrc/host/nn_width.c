#include "vector/kernels.h"

const nn_kernels *nn_width(int rank)
{
#ifdef NN_X86
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && rank-- == 0)
        return &nn_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && rank-- == 0) return &nn_avx2;
    if (rank-- == 0) return &nn_sse2;
#endif
#ifdef NN_NEON
    if (rank-- == 0) return &nn_neon;
#endif
    return rank == 0 ? &nn_scalar : NULL;
}

const char *nn_width_name(const nn_kernels *kernels) { return kernels->name; }
