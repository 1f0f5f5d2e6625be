/* The steady-state target: the best operating point that the moves can reach, on a linearised model.
 *
 * An output's goals are its trip limits, its limits and its setpoint. The first two are narrowed by a margin,
 * which follows the output's scatter. Goals are met rank by rank: all trip limits, and then the limits and the
 * setpoints of each priority in turn. Each rank minimises the squares of its misses, in tolerances, and what it
 * reached then binds the later ones. The freedom that is left goes to the moves' own targets, then to their
 * costs, and last to staying near the present point.
 *
 * A table [2][...] is a row of low ends and a row of high ends, which are infinite where there are none.
 */
#ifndef NN_TARGET_H
#define NN_TARGET_H

#include <stdint.h>

#define NN_TRIP_SIGMAS 5

enum nn_goal { NN_TRIP, NN_LIMIT, NN_SETPOINT, NN_GOALS };

/* What may befall an output. `Target` in nnedge/records.py says what each means. */
enum nn_verdict { NN_BINDS, NN_YIELDS, NN_SHORT, NN_LIMIT_LOST, NN_SETPOINT_LOST, NN_VERDICTS };

typedef struct {
    int moves, outputs;
    const double *trips, *limits; /* [2][outputs] */
    const int32_t *priorities;    /* [outputs]: from 0, which is met first, and below `outputs` */
    const double *tolerances;     /* [outputs] */
    const double *strokes;        /* [moves]: changes of the same size */
    const double *seen;           /* [2][moves]: what the history covered */
    const double *rest, *costs;   /* [moves]: where each should rest, or NaN, and its cost per unit */

    double *variance;    /* [outputs]: the scatter of the readings about their aim */
    const double *noise; /* [outputs]: the sensor's part of that variance */
    double scatter_rate, limit_sigmas;

    /* What is asked. The goals of a `blind` output give way to all that are measured. `doubt` is the standard
     * deviation of a true output about its reading. */
    const double *setpoints, *doubt; /* [outputs]: a setpoint is NaN where there is none */
    const uint8_t *blind;            /* [outputs] */
    double *goals;                   /* [NN_GOALS][2][outputs] */
    double *leash;                   /* [2][moves]: `rest` and `costs` take no move further than this */

    const double *bounds;               /* [2][moves] */
    const double *at, *results, *gains; /* the model: [moves], [outputs] there, and [outputs][moves] */

    double *target, *reached; /* the answer: [moves] and [outputs] */
    double *zone;             /* [2][outputs]: within both kinds of limit, and their margins */
    uint8_t *verdicts;        /* [NN_VERDICTS][outputs] */
    double *work;             /* nn_target_work() doubles, zero at first */
} nn_target;

int nn_target_work(const nn_target *t);

/* Move each end of bounds[2][count] inward by margins[count], but not past the other. */
void nn_narrow(int count, double *bounds, const double *margins);

/* Learn the scatter from readings that stray into the margin of a limit which the last answer could keep. */
void nn_target_measure(const nn_target *t, const double *readings);

/* Set `goals`, and put `leash` at `stride` strokes from `at`: past the history only if the model `predicts`. */
void nn_target_ask(const nn_target *t, double stride, int predicts);

/* Returns 0 if the model is not finite. */
int nn_target_solve(const nn_target *t);

#endif
