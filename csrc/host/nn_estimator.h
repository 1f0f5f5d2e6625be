/* An extended Kalman filter that keeps a process model in step with the plant.
 *
 * Beside the model's own state it estimates how the plant differs from the model: an offset and a gain on
 * each move, and an offset on each output. It is slow while its errors look like noise, so the actuators
 * rest, and quick once they show a bias. Values are in engineering units.
 */
#ifndef NN_ESTIMATOR_H
#define NN_ESTIMATOR_H

#include "process.h"

typedef struct {
    const nn_process *model;
    int size; /* of the estimate: the model's state, the moves' offsets, their gains, the outputs' offsets */
    const double *pivot; /* [moves]: the move that a change of gain leaves alone */
    const double *noise; /* [outputs]: the sensors' variance */

    /* The process noise, by covariance matching. Each period an output grows less certain, by `drift` times its
     * noise, `motion` times its predicted change squared, and `process_noise_gain` times its excess. */
    double drift, motion, process_noise_gain;
    const double *process_noise_share; /* [outputs][size]: of that variance, for each entry */
    const double *ceiling; /* [size]: the largest variance of each entry */
    const double *kicks;   /* [loads]: the variance of what drives each of the model's load sources */
    double timing; /* the variance of how far along its path the model has come, in periods squared */
    double fade;   /* the share of the offsets and gains that is forgotten each period */
    /* A lasting excess means that the dynamics are wrong, and a quick filter would make the loop swing. So
     * `sensor_noise_inflation` times the excess is added, at `inflation_rate`, to the sensors' variance. */
    double sensor_noise_inflation, inflation_rate;
    double swing_rate;   /* of the running mean in `swing` */
    int free_run_length; /* periods that a free run lasts before it starts again from the estimate */

    double *mean;       /* [size] */
    double *covariance; /* [size][size] */
    double *past;       /* [memory + 1][inputs]: the newest row last */
    double *output;     /* [outputs]: as estimated */
    double *bias;       /* [outputs]: the recent mean of the innovations */
    double *excess;     /* [outputs]: the part of its square that noise cannot explain */
    double *extra_noise;       /* [outputs]: what inflation has added */
    /* A load pushes the bias to one side of the model. A loop that swings pushes it to both, in quick turn. */
    double *sides; /* [outputs][2]: its mean square beyond the noise over a free run, above and below */
    double *swing; /* [outputs]: a longer mean of the lesser of the two */
    /* The free run is a copy of the estimate that sees no readings. It shows whether the model still predicts. */
    double *free_run;  /* [size + outputs]: the copy, then the outputs at its start */
    double *misses; /* [2][outputs]: the last reading's distance from the free run, and from its start */
    int free_run_age;
    double *work; /* nn_estimator_work() doubles */
} nn_estimator;

int nn_estimator_work(const nn_estimator *e);

/* The move that the model should be fed when the plant is given `move`, according to `estimate`. */
double nn_estimator_effective(const nn_estimator *e, const double *estimate, int index, double move);

/* Fill table[rows][inputs] with the effective inputs: the `memory` rows that are past, and then `row` again and again. */
void nn_estimator_table(const nn_estimator *e, const double *row, int rows, double *table);

/* Let one period pass under `row`: the moves, then the disturbances. */
void nn_estimator_advance(nn_estimator *e, const double *row);

/* A reading that is NaN corrects nothing, and its misses are NaN. */
void nn_estimator_correct(nn_estimator *e, const double *readings);

/* Follow consecutive rows up to the last one's readings, and keep each row's `misses`. */
void nn_estimator_replay(nn_estimator *e, int rows, const double *readings, const double *inputs,
                         double *misses);

#endif
