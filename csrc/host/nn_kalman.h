/* The online weight update of a static model: a Kalman filter whose state is the weights. */
#ifndef NN_KALMAN_H
#define NN_KALMAN_H

#include <stddef.h>

typedef struct {
    size_t weights;
    size_t results;     /* per sample */
    double *step;       /* [weights] added to: how far the weights should move */
    double *covariance; /* [weights][weights] */
    double *work;       /* [weights] */
} nn_kalman;

/* Learn from samples, oldest first.
 *
 * slopes  [samples][results][weights]  of each result with respect to the weights
 * errors  [samples][results]           measured minus predicted, with `step` at zero
 * noise   [samples][results]           variances
 * added   [samples][weights]           process noise: the variance that each weight gains first
 *
 * Returns 0 if the covariance has stopped being one; the filter is then useless. */
int nn_kalman_update(const nn_kalman *filter, size_t samples, const double *slopes, const double *errors,
                     const double *noise, const double *added);

#endif
