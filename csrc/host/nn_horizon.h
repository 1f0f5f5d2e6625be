/* The predictive law: nonlinear model predictive control by single shooting.
 *
 * The MVs u follow a polyline through a few knots, level after the last, and the model gives the CVs y from
 * the estimator's state. With ρ(e, δ) = √(e² + δ²) − δ, an absolute value that is rounded near zero, the plan
 * minimises, over points p, checks c, periods t, CVs i and MVs j,
 *
 *     Σ_p Σ_i  point_weight_p  error_weight_i  ρ(y_ip − reference_ip, error_rounding_i)
 *   + Σ_c Σ_i  check_weight_c  zone_weight_i   ρ(y_ic − clamp(y_ic, zone_i), error_rounding_i)
 *   + Σ_t Σ_j  caution_j [move_l1_weight_j ρ(Δu_jt, move_rounding_j) + move_suppression_j Δu_jt² / 2]
 *   + Σ_j      target_weight_j (u_j,end − target_j)² / 2
 *
 * subject to low ≤ u ≤ high, |Δu| ≤ max_step, and one of each opposed pair at its low end.
 * The method is Gauss-Newton on reweighted squares, each a quadratic program, with a line search.
 */
#ifndef NN_HORIZON_H
#define NN_HORIZON_H

#include "nn_estimator.h"

#define NN_CAUTION_KNOTS 7

typedef struct {
    int steps, knots, iterations;
    int linearised;       /* set by the solver: a linear response's slopes are found only once */
    const int32_t *times; /* [knots]: rising from 0, and below `steps` */
    const double *low, *high, *max_step; /* [moves]. A move whose max_step is 0 stays where it is, even out of range */

    int points;                 /* the coincidence points: the steps at which errors count */
    const int32_t *point_steps; /* [points]: rising to steps - 1 */
    const double *point_weight; /* [points] */
    const double *error_weight, *error_rounding;                     /* [outputs] */
    const double *move_l1_weight, *move_rounding, *move_suppression; /* [moves] */
    /* Caution is high where the model is unsure of a move's effect. Each table is [moves][NN_CAUTION_KNOTS]:
     * rising positions, and the factor at each, which is level beyond the ends. */
    const double *caution_positions, *cautions;
    /* A loop that swings has the wrong dynamics in its model, and must move more gently. Caution
     * doubles when the estimator's `swing` reaches this mean square, and rises steeply beyond it. */
    const double *swing_limit; /* [outputs] */

    int checks;                  /* the points at which each output should be in its zone. There may be none */
    const int32_t *check_points; /* [checks] */
    const double *check_weight;  /* [checks] */
    const double *zone, *zone_weight;     /* [2][outputs]: the low ends and the high; and [outputs] */
    const double *target, *target_weight; /* [moves] */
    const int32_t *opposed; /* [moves]: the move that must be at its low end while this one is not, or -1 */

    int previewed;           /* rows of the reference, from one period ahead. The last one stands */
    double *reference;       /* [previewed][outputs]. The solver brings it within `aims` */
    const double *aims;      /* [2][outputs]: NaN is no bound. A reference of NaN goes to the low one */
    const double *row;       /* [inputs]: where the actuators stand, then the present disturbances */
    double *plan;            /* [knots][moves]: the last period's on entry, and the new one on return */
    double *forecast;        /* [steps][outputs] */
    double *work;            /* nn_horizon_work() doubles, zero at first */
} nn_horizon;

int nn_horizon_work(const nn_horizon *h, const nn_process *model);

/* Returns 0 if the model gave no finite forecast. The plan is within the limits either way. */
int nn_horizon_solve(nn_horizon *h, const nn_estimator *estimator);

#endif
