/* A fixed-point network laid out for the host's vector unit. It gives the integers of nn_fixed_forward. */
#ifndef NN_PACKED_H
#define NN_PACKED_H

#include "nn_fixed.h"
#include "nn_width.h"

typedef struct {
    int units, activation, pairs; /* pairs of inputs */
    int stride, guard, shift;
    int weights; /* offset of a padded row of first terms, and then of a row of pairs of weights for each pair */
    int output;  /* offset into the signals */
} nn_packed_layer;

typedef struct {
    const nn_fixed *net;
    const nn_kernels *kernels;
    nn_packed_layer *layers;        /* room for net->depth; filled by nn_packed_plan, like the next two */
    int packed_count, signal_count;
    int32_t *packed;                /* packed_count, zeroed at first and best aligned to 64 bytes */
} nn_packed;

void nn_packed_plan(nn_packed *packed);

/* Call this whenever the network's weights have changed. */
void nn_packed_refresh(nn_packed *packed);

/* The output words for each row of input words. `signals` holds packed->signal_count words. */
void nn_packed_predict(const nn_packed *packed, const int16_t *x, int16_t *y, size_t rows, int16_t *signals);

/* nn_fixed_learn on each of the rows that `order` names, or on the first `count` if it is NULL, and then a
   refresh. Returns the sum of the squared errors. */
double nn_packed_learn(nn_packed *packed, const nn_fixed_learner *learner, const int16_t *x, const int16_t *y,
                       const int64_t *order, size_t count, int16_t *signals);

#endif
