#include "nn_target.h"

#include <math.h>
#include <string.h>

#include "nn_qp.h"

#define SOFTNESS 1e-7      /* of the rank in hand: its misses outweigh the distance moved by this much */
#define THRIFT 10          /* strokes that the greatest cost would move, were nothing in its way */
#define LARGEST_MISS 3     /* times the scatter: an upset counts for no more, so it does not become the margin */
#define MET 0.01           /* of a tolerance */
#define BEYOND_HISTORY 0.1 /* of a stroke: how far past the history a move may be sent on trust */

static double *lows(const nn_target *t, int kind) { return t->goals + 2 * kind * t->outputs; }
static double *highs(const nn_target *t, int kind) { return lows(t, kind) + t->outputs; }

/* How far a value has passed the ends of output `o`, in a table of them. */
static double beyond(const nn_target *t, const double *ends, int o, double value) {
    return fmax(ends[o] - value, value - ends[t->outputs + o]);
}

static void narrow(double *low, double *high, double margin) {
    margin = fmin(margin, (*high - *low) / 2);
    *low += margin, *high -= margin;
}

void nn_narrow(int count, double *bounds, const double *margins) {
    for (int i = 0; i < count; i++) narrow(bounds + i, bounds + count + i, margins[i]);
}

void nn_target_measure(const nn_target *t, const double *readings) {
    for (int o = 0; o < t->outputs; o++) {
        const double miss = beyond(t, t->zone, o, readings[o]), most = LARGEST_MISS * LARGEST_MISS * t->variance[o];
        if (miss > 0 && !t->verdicts[NN_YIELDS * t->outputs + o])
            t->variance[o] += t->scatter_rate * (fmin(miss * miss, most) - t->variance[o]);
    }
}

void nn_target_ask(const nn_target *t, double stride, int predicts) {
    memcpy(lows(t, NN_TRIP), t->trips, sizeof(double) * 2 * t->outputs);
    memcpy(lows(t, NN_LIMIT), t->limits, sizeof(double) * 2 * t->outputs);
    for (int o = 0; o < t->outputs; o++) {
        const double read = t->variance[o], actual = fmax(read - t->noise[o], read / 4);
        const double doubt = t->doubt[o] * t->doubt[o], setpoint = t->setpoints[o];
        double *low = lows(t, NN_TRIP) + o, *high = highs(t, NN_TRIP) + o;
        narrow(low, high, NN_TRIP_SIGMAS * sqrt(read + doubt));
        *low = fmin(*low, setpoint), *high = fmax(*high, setpoint);
        narrow(lows(t, NN_LIMIT) + o, highs(t, NN_LIMIT) + o, t->limit_sigmas * sqrt(actual + doubt));
        lows(t, NN_SETPOINT)[o] = fmax(setpoint, -INFINITY), highs(t, NN_SETPOINT)[o] = fmin(setpoint, INFINITY);
        t->zone[o] = fmax(*low, lows(t, NN_LIMIT)[o]), t->zone[t->outputs + o] = fmin(*high, highs(t, NN_LIMIT)[o]);
    }
    for (int j = 0, n = t->moves; j < n; j++) {
        const double at = t->at[j], trust = predicts ? INFINITY : BEYOND_HISTORY * t->strokes[j];
        t->leash[j] = fmax(at - stride * t->strokes[j], fmin(t->seen[j] - trust, at));
        t->leash[n + j] = fmin(at + stride * t->strokes[j], fmax(t->seen[n + j] + trust, at));
    }
}

/* The unknowns are in strokes from `at`. The rows are the goals, in tolerances, and then the moves' rests. */
static int lay_out(const nn_target *t, nn_qp *qp) {
    return nn_qp_lay_out(qp, t->moves, 2 * t->moves + NN_GOALS * t->outputs, t->work);
}

int nn_target_work(const nn_target *t) {
    nn_qp qp;
    return lay_out(t, &qp);
}

static double in_strokes(const nn_target *t, int j, double move) { return (move - t->at[j]) / t->strokes[j]; }

/* Solve, and let every constraint give way for good by as much as it had to. */
static int settle_rank(const nn_qp *qp) {
    const int n = qp->unknowns;
    for (int i = 0; i < n * n; i++) qp->hessian[i] = i % (n + 1) == 0;
    memset(qp->side, 0, sizeof(double) * qp->constraints);
    if (!nn_qp_solve(qp)) return 0;
    for (int c = n; c < qp->constraints; c++) {
        const double value = nn_qp_value(qp, c);
        qp->low[c] = fmin(qp->low[c], value), qp->high[c] = fmax(qp->high[c], value), qp->softness[c] = 0;
    }
    return 1;
}

static int rank_of(const nn_target *t, int goal) {
    const int kind = goal / t->outputs, o = goal % t->outputs;
    return kind == NN_TRIP ? 0 : kind + 2 * (t->priorities[o] + t->blind[o] * t->outputs);
}

/* Bring in the goals of the first rank after `done`. Returns that rank, or -1 if none is left. */
static int open_rank(const nn_target *t, const nn_qp *qp, int done) {
    const int n = t->moves, goals = NN_GOALS * t->outputs;
    int rank = -1;
    double steepest = 0;
    for (int g = 0; g < goals; g++) {
        const int kind = g / t->outputs, o = g % t->outputs, own = rank_of(t, g);
        if (own > done && (rank < 0 || own < rank) && !(isinf(lows(t, kind)[o]) && isinf(highs(t, kind)[o]))) rank = own;
    }
    for (int g = 0; g < goals; g++)
        for (int j = 0; j < n && rank_of(t, g) == rank; j++) steepest = fmax(steepest, fabs(qp->rows[g * n + j]));
    for (int g = 0; g < goals; g++) {
        const int kind = g / t->outputs, o = g % t->outputs;
        if (rank_of(t, g) != rank) continue;
        qp->low[n + g] = (lows(t, kind)[o] - t->results[o]) / t->tolerances[o];
        qp->high[n + g] = (highs(t, kind)[o] - t->results[o]) / t->tolerances[o];
        qp->softness[n + g] = SOFTNESS * steepest * steepest;
    }
    return rank;
}

static int use_freedom(const nn_target *t, const nn_qp *qp) {
    const int n = t->moves, first = qp->constraints - n;
    double dearest = 0;
    int rests = 0;
    for (int j = 0; j < n; j++) {
        qp->low[j] = fmax(qp->low[j], fmin(in_strokes(t, j, t->leash[j]), qp->x[j]));
        qp->high[j] = fmin(qp->high[j], fmax(in_strokes(t, j, t->leash[n + j]), qp->x[j]));
        dearest = fmax(dearest, fabs(t->costs[j]) * t->strokes[j]);
        if (isnan(t->rest[j])) continue;
        qp->low[first + j] = qp->high[first + j] = in_strokes(t, j, t->rest[j]);
        qp->softness[first + j] = SOFTNESS, qp->rows[(first - n + j) * n + j] = 1, rests = 1;
    }
    if (rests && !settle_rank(qp)) return 0;
    if (dearest == 0) return 1;
    for (int j = 0; j < n; j++) qp->gradient[j] = THRIFT * t->costs[j] * t->strokes[j] / dearest;
    return settle_rank(qp);
}

static void judge(const nn_target *t, int o) {
    const double reached = t->reached[o], met = MET * t->tolerances[o];
    const double outside = beyond(t, t->zone, o, reached), miss = fabs(reached - t->setpoints[o]);
    const uint8_t verdicts[NN_VERDICTS] = {
        [NN_BINDS] = fabs(outside) <= met,
        [NN_YIELDS] = outside > met,
        [NN_SHORT] = miss > met,
        [NN_LIMIT_LOST] = beyond(t, t->limits, o, reached) > 0,
        [NN_SETPOINT_LOST] = miss > fmin(t->tolerances[o], LARGEST_MISS * sqrt(t->variance[o])),
    };
    for (int v = 0; v < NN_VERDICTS; v++) t->verdicts[v * t->outputs + o] = verdicts[v];
}

int nn_target_solve(const nn_target *t) {
    const int n = t->moves;
    const double *low = t->bounds, *high = low + n;
    nn_qp qp;
    lay_out(t, &qp);
    for (int j = 0; j < n; j++) {
        qp.low[j] = in_strokes(t, j, low[j]), qp.high[j] = in_strokes(t, j, high[j]);
        qp.gradient[j] = 0, qp.x[j] = fmin(fmax(0, qp.low[j]), qp.high[j]);
        for (int g = 0; g < NN_GOALS * t->outputs; g++)
            qp.rows[g * n + j] = t->gains[g % t->outputs * n + j] * t->strokes[j] / t->tolerances[g % t->outputs];
    }
    for (int c = n; c < qp.constraints; c++) qp.low[c] = -INFINITY, qp.high[c] = INFINITY;
    for (int rank = -1; (rank = open_rank(t, &qp, rank)) >= 0;)
        if (!settle_rank(&qp)) return 0;
    if (!use_freedom(t, &qp)) return 0;

    double sum = 0;
    for (int j = 0; j < n; j++) t->target[j] = fmin(fmax(t->at[j] + qp.x[j] * t->strokes[j], low[j]), high[j]);
    for (int o = 0; o < t->outputs; o++) {
        sum += t->reached[o] = t->results[o] + nn_qp_value(&qp, n + o) * t->tolerances[o];
        judge(t, o);
    }
    return isfinite(sum);
}
