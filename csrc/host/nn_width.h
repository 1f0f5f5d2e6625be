/* The choice of vector instructions. */
#ifndef NN_WIDTH_H
#define NN_WIDTH_H

typedef struct nn_kernels nn_kernels; /* the inner loops, compiled for one instruction set */

/* Those that this processor runs: rank 0 is the fastest, the last is plain C, and NULL follows it. */
const nn_kernels *nn_width(int rank);
const char *nn_width_name(const nn_kernels *kernels);

#endif
