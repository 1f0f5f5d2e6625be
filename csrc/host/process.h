/* The dynamic process model: one time-delay network per controlled tag.
 *
 *   each input -> dead time -> valve curve -> lead and lag -+-> drive -> second-order core -> sensor curve
 *                                                           |     ^         ^      |
 *                                                           +-> hidden units <-----+
 *
 * The units see the lagged inputs and the core's own state. They add to the drive and change the core's two
 * rates. They are bounded and the rates stay where the core is stable, so a free run does not escape.
 * With no curves and no units, what is left is the linear path.
 */
#ifndef NN_PROCESS_H
#define NN_PROCESS_H

#include <stdint.h>

#define NN_MAX_OUTPUTS 32
#define NN_MAX_PATHS 32
#define NN_MAX_UNITS 32
#define NN_MAX_KNOTS 32

/* The first states of a response. One lag per path follows them, then an Elman network's contexts. */
enum nn_response_state { NN_LEVEL, NN_SLOPE, NN_LOAD, NN_CORE_STATES };

/* The numbers are stored in model files. A radial unit's weights are its centre, and its bias is the log of
 * its sharpness. An Elman unit is a tanh unit whose running mean, its context, is one more feature. */
enum nn_unit_kind { NN_TANH_UNITS = 0, NN_RADIAL_UNITS = 1, NN_ELMAN_UNITS = 2 };

/* How one controlled tag answers its inputs. `weights` holds, in this order:
 *   the core's bias, stiffness and damping (the last two as logits);
 *   each path's dead time in rows; then likewise each lag's rate, each gain and each lead;
 *   per move `valve_knots` slopes; `sensor_knots` slopes;
 *   per unit a weight for each feature, a bias, and its shares of the drive, stiffness and damping.
 * The features: level, slope, the first `watched` lags, how far each move is ahead of its lag, contexts.
 */
typedef struct {
    int paths, moves, watched; /* the first paths are the moves', in order; a move may have one more later */
    int valve_knots, sensor_knots, units, kind;
    int integrating;
    double pace; /* rows that a change takes: it scales the slope, and is a context's memory */
    double centre, scale;
    const int32_t *columns; /* per path: its input, and that input's centre and scale */
    const double *centres, *scales;
    const double *weights;
    /* The low and high end of each feature but the contexts, or NULL. The units see nothing beyond, so out
     * there only the linear path and the curves answer. */
    const double *bounds;
} nn_response;

typedef struct {
    int outputs, moves, inputs; /* the inputs are the moves, then the disturbances */
    int states;                 /* those of each response in turn, then each load source's level and slope */
    int memory;                 /* how many rows a step may look back */
    const nn_response *responses[NN_MAX_OUTPUTS];
    /* Drifting and cycling loads, as in noise.h, which add to the outputs. They run on in every forecast. */
    int loads;
    const int32_t *loaded;             /* [loads]: the output of each */
    const double *stiffness, *damping; /* [loads] */
} nn_process;

/* One period: state(k + 1) from state(k), in place. Inputs and outputs are in engineering units.
 * `row` points at row k of a table [time][inputs] that holds `memory` earlier rows.
 * Derivatives along `directions` directions ride along, in place: d_state[states + 2 moves][directions]. Its last
 * rows are those of an offset on each move, and then of a gain. `levers` points at row k of a table [time][moves]
 * of what each gain multiplies. */
void nn_process_step(const nn_process *model, double *state, const double *row, int directions, double *d_state,
                     const double *levers);

/* y(k) from state(k) and, unless NULL, its derivatives by_state[outputs][states]. */
void nn_process_output(const nn_process *model, const double *state, double *y, double *by_state);

/* The inputs of the coming periods. Each move is a weighted sum of its own knots. */
typedef struct {
    int steps, shown_from, level_from; /* the first step whose outputs are wanted, and the first of the last row */
    /* Row 0 of a table [time][inputs], with `memory` rows before it. None is read past `level_from` + `memory`. */
    const double *rows;
    int knots;
    const double *basis;        /* [1 + level_from + 1][knots]: the weights. The first row, of zeros, is the past's */
    const int32_t *point_steps; /* the shown steps at which slopes are wanted: rising to steps - 1 */
    double *work;               /* nn_process_forecast_work() doubles */
} nn_course;

int nn_process_forecast_work(const nn_process *model, int knots);
int nn_process_is_linear(const nn_process *model);

/* The outputs y[steps - shown_from][outputs] after each step and, unless NULL, slopes[points][outputs][knots][moves].
 * If those were found before and are asked for `again`, a linear response's are left as they are. */
void nn_process_forecast(const nn_process *model, const double *state, const nn_course *course, double *y,
                         double *slopes, int again);

/* Fill `state` with the steady state at the inputs in `row`, and return the output there. If `output` is a
 * number, the load is whatever makes it rest at that output. An integrator needs one. */
double nn_response_rest(const nn_response *response, const double *row, double output, double *state);

/* Run free over rows `first` to `rows` of table[time][inputs], whose row 0 stands for all before it.
 * `state` is advanced in place. Unless NULL, jacobian[rows - first][weights + states] gets each y by the
 * weights and the first state. That needs `work`: 5 such rows, and 2 more for each context. */
void nn_response_run(const nn_response *response, double *state, const double *table, int inputs, int first,
                     int rows, double *y, double *jacobian, double *work);

#endif
