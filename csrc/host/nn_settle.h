/* Where a dynamic process would settle from the estimator's state, if its inputs went to `row` and stayed. */
#ifndef NN_SETTLE_H
#define NN_SETTLE_H

#include "nn_estimator.h"

typedef struct {
    int periods;            /* after which it is taken to have settled */
    int linearised;         /* as in nn_horizon.h */
    const uint8_t *cycles;  /* [loads]: these average to nothing, and any other load is taken to stay */
    const uint8_t *sure;    /* [outputs][moves]: the other gains are given as 0 */
    const double *row;      /* [inputs] */
    double *results;        /* [outputs] */
    double *gains;          /* [outputs][moves] */
    double *work;           /* nn_settle_work() doubles, zero at first */
} nn_settling;

int nn_settle_work(const nn_process *model);
void nn_settle(nn_settling *s, const nn_estimator *e);

#endif
