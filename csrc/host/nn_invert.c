#include "nn_invert.h"

#include <math.h>
#include <string.h>

#include "nn_linear.h"

#define PULL 1e-3   /* the cost of one spread from nominal, beside 1 for a miss of one tolerance */
#define REACH 2.0   /* spreads in one step: a tangent means little further off */
#define SOLVED 1e-4 /* a step that would save less is not worth trying */

/* The step, in spreads, that minimises a quadratic within the limits. Returns the cost that it should save.
 * A move that meets a limit is pinned there, until the gradient pulls it back inside. */
static double descend(const nn_invert *p, const double *from, const double *hessian, double *gradient,
                      double *step) {
    const int n = p->moves;
    double *direction = step + n, *pinned = direction + n, *factor = pinned + n, saved = 0;
    for (int i = 0; i < n; i++) step[i] = pinned[i] = 0;

    for (int round = 0; round < 4 * n; round++) {
        for (int i = 0; i < n; i++) {
            direction[i] = pinned[i] ? 0 : -gradient[i];
            for (int j = 0; j < n; j++)
                factor[i * n + j] = pinned[i] || pinned[j] ? i == j : hessian[i * n + j];
        }
        if (!nn_cholesky(factor, n)) break;
        nn_cholesky_solve(factor, n, direction);

        double length = 1;
        int blocked = -1, released = -1;
        for (int i = 0; i < n; i++) {
            if (direction[i] == 0) continue;
            const double limit = ((direction[i] > 0 ? p->high : p->low)[i] - from[i]) / p->spreads[i];
            const double room = (fmax(-REACH, fmin(limit, REACH)) - step[i]) / direction[i];
            if (room < length) length = fmax(room, 0), blocked = i;
        }
        for (int i = 0; i < n; i++) saved -= length * (2 - length) * gradient[i] * direction[i];
        for (int i = 0; i < n; i++) {
            step[i] += length * direction[i];
            for (int j = 0; j < n; j++) gradient[i] += length * hessian[i * n + j] * direction[j];
            if (pinned[i] * gradient[i] > 0) released = i;
        }
        if (blocked >= 0) pinned[blocked] = direction[blocked] > 0 ? 1 : -1;
        else if (released >= 0) pinned[released] = 0;
        else break;
    }
    return saved;
}

static int step_one(const nn_invert *p, int row, const double *results, const double *slopes) {
    const int n = p->moves, first = p->inputs - n;
    double *tried = p->rows + row * p->inputs + first, *best = p->best + row * n;
    double *hessian = p->work, *gradient = hessian + n * n, *step = gradient + n, cost = 0;

    memset(hessian, 0, sizeof(double) * n * n);
    for (int i = 0; i < n; i++) {
        const double away = (tried[i] - p->nominal[i]) / p->spreads[i];
        cost += PULL * away * away, gradient[i] = PULL * away, hessian[i * n + i] = PULL;
    }
    for (int o = 0; o < p->outputs; o++) {
        const double miss = (results[o] - p->setpoints[row * p->outputs + o]) / p->tolerances[o];
        cost += miss * miss;
        for (int i = 0; i < n; i++)
            step[i] = slopes[o * p->inputs + first + i] * p->spreads[i] / p->tolerances[o];
        for (int i = 0; i < n; i++) {
            gradient[i] += step[i] * miss;
            for (int j = 0; j < n; j++) hessian[i * n + j] += step[i] * step[j];
        }
    }

    if (!(cost <= p->cost[row])) {
        double apart = 0;
        for (int i = 0; i < n; i++) {
            tried[i] = best[i] + (tried[i] - best[i]) / 2;
            apart += fabs(tried[i] - best[i]) / p->spreads[i];
        }
        return apart > 1e-4;
    }
    p->cost[row] = cost;
    memcpy(best, tried, sizeof(double) * n);
    memcpy(p->forecast + row * p->outputs, results, sizeof(double) * p->outputs);
    if (!(descend(p, best, hessian, gradient, step) > SOLVED)) return 0;
    for (int i = 0; i < n; i++) tried[i] = fmax(p->low[i], fmin(best[i] + step[i] * p->spreads[i], p->high[i]));
    return 1;
}

int nn_invert_step(const nn_invert *p, const double *results, const double *slopes) {
    int open = 0;
    for (int row = 0; row < p->count; row++)
        open += step_one(p, row, results + row * p->outputs, slopes + row * p->outputs * p->inputs);
    return open;
}
