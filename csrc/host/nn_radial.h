/* Learning in networks whose first layer is radial. Rows to learn are in network units, and `work` is the network's. */
#ifndef NN_RADIAL_H
#define NN_RADIAL_H

#include "nn_mlp.h"

/* For each row, in engineering units, the unit whose centre is nearest and the squared distance to it, unless
   `units` is NULL. Returns the last row's unit, or -1 if a row is not finite. */
int nn_radial_nearest(const nn_mlp *net, const double *x, size_t rows, int64_t *units, float *squares, float *work);

/* Competitive learning on the rows that `order` names. The units form a grid of `columns` columns. One that
   lies r rows and c columns from the nearest, both below `reach`, moves rate * pull[r] * pull[c] of the way
   to the row. So with a reach of 1 only the winner moves. */
void nn_radial_compete(nn_mlp *net, const float *x, const int64_t *order, size_t count, float rate, int columns,
                       const float *pull, int reach, float *work);

/* The normalised delta rule on the output weights of the units from `first` on. If none of those is near a
   row, the one that matters least moves onto it. */
void nn_radial_learn(nn_mlp *net, const float *x, const float *y, size_t rows, int first, float rate, float *work);

#endif
