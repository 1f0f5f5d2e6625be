/* The dynamic process model: one time-delay network per controlled tag.
 *
 *   each input -> dead time -> valve curve -> lead and lag --+--> drive -> second-order core -> sensor curve
 *                                                            +-> network -+------+--------+
 *
 * The network sees the lagged inputs and the core's own state. It adds to the drive and changes the core's
 * two rates. Its units are bounded and the rates stay in the stable region, so a free run cannot escape.
 * With no curves and no units, what is left is the linear path.
 */
#ifndef NN_PROCESS_H
#define NN_PROCESS_H

#include <stdint.h>

#define NN_MAX_OUTPUTS 32
#define NN_MAX_PATHS 32
#define NN_MAX_UNITS 64
#define NN_MAX_KNOTS 32
#define NN_NOISE_LAGS 7

/* The first states of a response. One lag per path follows them. */
enum nn_response_state { NN_LEVEL, NN_SLOPE, NN_LOAD, NN_CORE_STATES };

/* How one controlled tag answers its inputs. `weights` holds, in this order:
 *   bias, stiffness and damping of the core (the last two as logits);
 *   per path its dead time in rows; then likewise each lag's rate, each gain and each lead;
 *   per move `valve_knots` slopes; `sensor_knots` slopes;
 *   per unit a weight for each feature, a bias, and its shares of the drive, stiffness and damping.
 * The features are the level, the slope, each path's lag, and how far each move is ahead of its lag.
 */
typedef struct {
    int paths, moves; /* the first `moves` paths are those of the manipulated tags */
    int valve_knots, sensor_knots, units;
    int integrating;
    double slope_scale; /* brings the slope to the size of the other features */
    double centre, scale;
    const int32_t *columns; /* per path: its input, and that input's centre and scale */
    const double *centres, *scales;
    const double *weights;
} nn_response;

typedef struct {
    int outputs, moves, inputs; /* the inputs are the moves, then the disturbances */
    int states;                 /* those of each response in turn */
    int memory;                 /* how many rows a step may look back */
    const nn_response *responses[NN_MAX_OUTPUTS];
} nn_process;

/* One period: state(k + 1) from state(k), in place. Inputs and outputs are in engineering units.
 * `row` points at row k of a table [time][inputs] that holds `memory` earlier rows.
 * Derivatives along `directions` directions ride along: d_state[states][directions], in place, and `d_row`,
 * which points at row k of a table [time][moves][directions], or is NULL for zeros. */
void nn_process_step(const nn_process *model, double *state, const double *row, int directions,
                     double *d_state, const double *d_row);

/* y(k) from state(k), and d_y[outputs][directions] from d_state. */
void nn_process_output(const nn_process *model, const double *state, double *y, int directions,
                       const double *d_state, double *d_y);

/* Run free over rows `first` to `first + rows` of table[time][inputs], whose first row stands for all before.
 * `state` is advanced in place. Unless NULL, trace[rows][states] gets each row's state, and jacobian gets
 * [rows][weights + states]: each y by the weights and the first state. That needs `work`, three such rows. */
void nn_response_run(const nn_response *response, double *state, const double *table, int inputs, int first,
                     int rows, double *y, double *trace, double *jacobian, double *work);

/* From each column of table[rows][width], take what its own past predicts: the sum of NN_NOISE_LAGS running
 * means, ever slower, times `shares`. `work` holds NN_NOISE_LAGS rows. */
void nn_whiten(double *table, int rows, int width, const double *shares, double *work);

/* Those running means of one signal: means[rows][NN_NOISE_LAGS], each from the rows before its own. */
void nn_running_means(const double *signal, int rows, double *means);

#endif
