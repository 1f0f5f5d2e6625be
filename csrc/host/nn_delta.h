/* The delta rule for one layer of threshold or linear units. Values are in network units. */
#ifndef NN_DELTA_H
#define NN_DELTA_H

#include "nn_mlp.h"

/* For each of the rows that `order` names, w += rate * (y - output) * x / |x|^2, where x ends in the bias's 1.
   The division keeps it stable on inputs of any size. */
void nn_delta_learn(nn_mlp *net, const float *x, const float *y, const int64_t *order, size_t count, float rate,
                    float *work);

#endif
