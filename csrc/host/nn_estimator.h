/* An extended Kalman filter that keeps a process model in step with the plant.
 *
 * Beside the model's own state it estimates how the plant differs from the model: an offset and a gain
 * on each move, and an offset on each output. Values are in engineering units.
 */
#ifndef NN_ESTIMATOR_H
#define NN_ESTIMATOR_H

#include "process.h"

typedef struct {
    const nn_process *model;
    int size; /* of the estimate: the model's state, the moves' offsets, their gains, the outputs' offsets */
    const double *pivot; /* [moves]: the move that a change of gain leaves alone */
    const double *noise; /* [outputs]: the sensors' variance */
    /* Each period, the variance of an entry grows by three terms, up to its ceiling. */
    const double *drift;    /* [size]: always */
    const double *motion;   /* [outputs][size]: times the square of the output's predicted change */
    const double *surprise; /* [outputs][size]: times the square of a bias that noise cannot explain */
    const double *ceiling;  /* [size] */
    const double *fade;     /* [size]: the share of an entry that is forgotten each period */
    double bias_rate, bias_sigmas, timing, timing_fade, along, doubt;
    double *blur;
    int trial_length; /* periods that a trial runs free before it starts again from the estimate */

    double *mean;       /* [size] */
    double *covariance; /* [size][size] */
    double *past;       /* [memory + 1][inputs]: the newest row last */
    double *output;     /* [outputs]: as estimated */
    double *bias;       /* [outputs]: the recent mean of the innovations */
    double *excess;     /* [outputs] */
    /* A trial is a copy of the estimate that sees no readings. It shows whether the model still predicts. */
    double *trial;  /* [size + outputs]: the copy, then the outputs at its start */
    double *misses; /* [2][outputs]: the last reading's distance from the trial, and from the trial's start */
    int trial_age;
    double *work; /* nn_estimator_work() doubles */
} nn_estimator;

int nn_estimator_work(const nn_estimator *e);

/* The move that the model should be fed when the plant is given `move`, according to `estimate`. */
double nn_estimator_effective(const nn_estimator *e, const double *estimate, int index, double move);

/* Let one period pass under `row`: the moves, then the disturbances. */
void nn_estimator_advance(nn_estimator *e, const double *row);

void nn_estimator_correct(nn_estimator *e, const double *readings);

/* Follow consecutive rows up to the last one's readings, and keep each row's `misses`. */
void nn_estimator_replay(nn_estimator *e, int rows, const double *readings, const double *inputs,
                         double *misses);

#endif
