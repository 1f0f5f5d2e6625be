#include "nn_horizon.h"

#include <math.h>
#include <string.h>

#include "nn_linear.h"
#include "nn_qp.h"

#define REWEIGHTINGS 3  /* per linearisation */
#define HALVINGS 4      /* in the line search */
#define NEAR 0.2        /* of a move's move_rounding */
#define MOST_CAUTION 40 /* times the usual weights on moving */
#define SETTLED 1e-2    /* a fall in cost below this share ends the search */

/* One solve. The n unknowns have constraints on themselves, then on their steps, then on the outputs' zones. */
typedef struct {
    const nn_horizon *h;
    const nn_estimator *e;
    int n, moves, outputs, errors; /* the last counts each output at each point */
    double caution[NN_MAX_PATHS];  /* times the weights on each move */
    nn_course course;
    double *rows, *basis; /* its tables */
    double *unit_slopes, *slopes, *weighted; /* [errors][n]: by the model's inputs, by the plan, and weighted */
    double *goal, *predicted;                /* the next plan, and the linearised model's outputs under it */
    double *tried, *path;                    /* a plan on the way there, and its forecast */
    nn_qp qp;                                /* for the change of `goal` */
} solver;

static int lay_out(solver *s, const nn_horizon *h, const nn_process *m) {
    const int n = s->n = h->knots * m->moves, errors = s->errors = h->points * m->outputs;
    double **parts[] = {&s->rows, &s->basis, &s->course.work, &s->unit_slopes, &s->slopes, &s->weighted,
                        &s->goal, &s->predicted, &s->tried, &s->path};
    const int sizes[] = {(m->memory + h->steps) * m->inputs, (1 + h->steps) * h->knots,
                         nn_process_forecast_work(m, h->knots), errors * n, errors * n, (errors + 1) * n,
                         n, errors, n, h->steps * m->outputs};
    int used = 0;
    for (unsigned i = 0; i < sizeof sizes / sizeof *sizes; used += sizes[i++])
        if (h->work) *parts[i] = h->work + used;
    s->h = h, s->moves = m->moves, s->outputs = m->outputs;
    return used + nn_qp_lay_out(&s->qp, n, 2 * n + h->checks * m->outputs, h->work ? h->work + used : NULL);
}

int nn_horizon_work(const nn_horizon *h, const nn_process *model) {
    solver s;
    return lay_out(&s, h, model);
}

static double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

/* The periods that lead up to unknown i, and what it starts from. */
static int gap(const solver *s, int i) {
    const int knot = i / s->moves;
    return knot ? s->h->times[knot] - s->h->times[knot - 1] : 1;
}
static double before(const solver *s, const double *plan, int i) {
    return i < s->moves ? s->h->row[i] : plan[i - s->moves];
}

/* The ends of unknown i's range, or as near to them as its move can have come by then. */
static double end_of(const solver *s, int i, const double *ends) {
    const int j = i % s->moves;
    const double reach = s->h->max_step[j] * (s->h->times[i / s->moves] + 1);
    return clamp(ends[j], s->h->row[j] - reach, s->h->row[j] + reach);
}

/* The unknown that opposes unknown i, or -1. */
static int opponent(const solver *s, int i) {
    const int j = i % s->moves, other = s->h->opposed[j];
    return other < 0 ? -1 : i - j + other;
}

/* Whether unknown i must be shut for its opponent k: it is less open or, with both shut, less wanted. */
static int yields(const solver *s, const double *plan, int i, int k, const double *gradient) {
    const int pair[] = {i, k};
    double stuck[2], open[2], wanted[2];
    for (int side = 0; side < 2; side++) {
        const int j = pair[side] % s->moves;
        const double low = s->h->low[j], span = s->h->high[j] - low;
        stuck[side] = (end_of(s, pair[side], s->h->low) - low) / span;
        open[side] = (plan[pair[side]] - low) / span;
        wanted[side] = gradient ? -gradient[pair[side]] * span : 0;
    }
    if (stuck[0] > 0 || stuck[1] > 0) return stuck[0] < stuck[1];
    return open[0] != open[1] ? open[0] < open[1] : wanted[0] != wanted[1] ? wanted[0] < wanted[1] : i > k;
}

static void make_feasible(const solver *s, double *plan) {
    for (int i = 0; i < s->n; i++) {
        const int j = i % s->moves, other = opponent(s, i);
        const double from = before(s, plan, i), reach = s->h->max_step[j] * gap(s, i);
        if (other >= 0 && yields(s, plan, i, other, NULL)) plan[i] = s->h->low[j];
        plan[i] = clamp(clamp(plan[i], s->h->low[j], s->h->high[j]), from - reach, from + reach);
    }
}

/* The plan is a polyline through its knots, and level after the last. */
static void lay_course(solver *s) {
    const nn_horizon *h = s->h;
    const nn_process *m = s->e->model;
    const int last = h->times[h->knots - 1];
    nn_course *course = &s->course;
    course->steps = h->steps, course->level_from = last, course->rows = s->rows + m->memory * m->inputs;
    course->knots = h->knots, course->basis = s->basis, course->point_steps = h->point_steps;
    s->basis[h->knots] = 1;
    for (int t = 1, knot = 1; t <= last && !h->linearised; t++) {
        knot += t > h->times[knot];
        double *weights = s->basis + (1 + t) * h->knots;
        weights[knot] = (double)(t - h->times[knot - 1]) / (h->times[knot] - h->times[knot - 1]);
        weights[knot - 1] = 1 - weights[knot];
    }
}

/* Run the model under `plan`. That also gives the `slopes`, unless NULL. */
static void roll_out(const solver *s, const double *plan, double *path, double *slopes) {
    const nn_horizon *h = s->h;
    const nn_process *m = s->e->model;
    const double *estimate = s->e->mean, *offsets = estimate + m->states + 2 * m->moves;
    for (int t = 0, knot = 0; t < h->steps; t++) {
        knot += knot + 1 < h->knots && t == h->times[knot + 1];
        const double share = knot + 1 < h->knots ? s->basis[(1 + t) * h->knots + knot + 1] : 0;
        const double *from = plan + knot * m->moves, *to = share ? from + m->moves : from;
        double *row = s->rows + (m->memory + t) * m->inputs;
        for (int j = 0; j < m->moves; j++)
            row[j] = nn_estimator_effective(s->e, estimate, j, from[j] + share * (to[j] - from[j]));
    }
    nn_process_forecast(m, estimate, &s->course, path, slopes, h->linearised);
    for (int t = 0; t < h->steps; t++)
        for (int o = 0; o < m->outputs; o++) path[t * m->outputs + o] += offsets[o];
}

/* Forecast under the plan, and make that the goal. Returns whether the forecast is finite. */
static int linearise(const solver *s, nn_horizon *h) {
    const double *gains = s->e->mean + s->e->model->states + s->moves;
    roll_out(s, h->plan, h->forecast, s->unit_slopes);
    for (int i = 0; i < s->n; i++) s->tried[i] = 1 + gains[i % s->moves];
    for (int k = 0; k < s->errors; k++)
        for (int i = 0; i < s->n; i++) s->slopes[k * s->n + i] = s->unit_slopes[k * s->n + i] * s->tried[i];
    double sum = 0;
    for (int point = 0; point < h->points; point++)
        for (int o = 0; o < s->outputs; o++)
            sum += s->predicted[point * s->outputs + o] = h->forecast[h->point_steps[point] * s->outputs + o];
    memcpy(s->goal, h->plan, sizeof(double) * s->n);
    return h->linearised = isfinite(sum);
}

static double rounded(double value, double rounding) { return sqrt(value * value + rounding * rounding); }

static const double *reference_at(const solver *s, int t) {
    return s->h->reference + (t < s->h->previewed ? t : s->h->previewed - 1) * s->outputs;
}

/* A zone never keeps an output from its reference. */
static double zone_low(const solver *s, int t, int o) { return fmin(s->h->zone[o], reference_at(s, t)[o]); }
static double zone_high(const solver *s, int t, int o) {
    return fmax(s->h->zone[s->outputs + o], reference_at(s, t)[o]);
}
static double beyond_zone(const solver *s, int t, int o, double value) {
    return value - clamp(value, zone_low(s, t, o), zone_high(s, t, o));
}

static double cost(const solver *s, const double *plan, const double *path) {
    const nn_horizon *h = s->h;
    double sum = 0;
    for (int point = 0; point < h->points; point++)
        for (int o = 0, t = h->point_steps[point]; o < s->outputs; o++) {
            const double error = path[t * s->outputs + o] - reference_at(s, t)[o], rounding = h->error_rounding[o];
            sum += h->point_weight[point] * h->error_weight[o] * (rounded(error, rounding) - rounding);
        }
    for (int i = 0; i < s->n; i++) {
        const int j = i % s->moves, periods = gap(s, i);
        const double step = (plan[i] - before(s, plan, i)) / periods;
        const double travel = rounded(step, h->move_rounding[j]) - h->move_rounding[j];
        sum += s->caution[j] * periods * (h->move_l1_weight[j] * travel + h->move_suppression[j] * step * step / 2);
    }
    for (int check = 0; check < h->checks; check++)
        for (int o = 0; o < s->outputs; o++) {
            const int t = h->point_steps[h->check_points[check]];
            const double miss = beyond_zone(s, t, o, path[t * s->outputs + o]), rounding = h->error_rounding[o];
            sum += h->check_weight[check] * h->zone_weight[o] * (rounded(miss, rounding) - rounding);
        }
    for (int j = 0; j < s->moves; j++) {
        const double miss = plan[s->n - s->moves + j] - h->target[j];
        sum += h->target_weight[j] * miss * miss / 2;
    }
    return sum;
}

/* Add weight/2 × (miss + the change of unknown i - that of unknown k, if k >= 0)² to a quadratic. */
static void add_square(int n, double *hessian, double *gradient, int i, int k, double weight, double miss) {
    hessian[i * n + i] += weight;
    gradient[i] += weight * miss;
    if (k < 0) return;
    hessian[k * n + k] += weight;
    hessian[i * n + k] -= weight;
    hessian[k * n + i] -= weight;
    gradient[k] -= weight * miss;
}

/* The quadratic that touches the linearised model's cost at `goal`, and lies above it elsewhere. */
static void reweigh(const solver *s) {
    const nn_horizon *h = s->h;
    const int n = s->n;
    double *restrict hessian = s->qp.hessian, *restrict gradient = s->qp.gradient;
    memset(hessian, 0, sizeof(double) * n * n);
    memset(gradient, 0, sizeof(double) * n);
    int rows = 0;
    for (int point = 0, k = 0; point < h->points; point++)
        for (int o = 0; o < s->outputs; o++, k++) {
            if (h->error_weight[o] == 0) continue;
            const double *restrict slope = s->slopes + k * n;
            double *restrict weighted = s->weighted + rows++ * n;
            const double error = s->predicted[k] - reference_at(s, h->point_steps[point])[o];
            const double weight = h->point_weight[point] * h->error_weight[o] / rounded(error, h->error_rounding[o]);
            const double root = sqrt(weight);
            for (int i = 0; i < n; i++) weighted[i] = root * slope[i], gradient[i] += weighted[i] * (root * error);
        }
    nn_subtract_product(hessian, n, s->weighted, s->weighted, rows);
    for (int i = 0; i < n * n; i++) hessian[i] = -hessian[i];
    for (int i = 0; i < n; i++) {
        const int j = i % s->moves, periods = gap(s, i);
        const double change = s->goal[i] - before(s, s->goal, i);
        const double weight = h->move_l1_weight[j] / rounded(change / periods, h->move_rounding[j]);
        const double both = s->caution[j] * (weight + h->move_suppression[j]) / periods;
        add_square(n, hessian, gradient, i, i - s->moves, both, change);
    }
    for (int j = 0, i = n - s->moves; i < n; i++, j++)
        add_square(n, hessian, gradient, i, -1, h->target_weight[j], s->goal[i] - h->target[j]);
}

/* The constraints on a change of `goal`. A zone is reweighted as an error is. */
static void constrain(const solver *s) {
    const nn_horizon *h = s->h;
    const nn_qp *qp = &s->qp;
    const int n = s->n;
    for (int i = 0; i < n; i++) {
        const int j = i % s->moves, other = opponent(s, i), shut = other >= 0 && yields(s, s->goal, i, other, qp->gradient);
        const int still = h->max_step[j] == 0;
        const double reach = still ? INFINITY : h->max_step[j] * gap(s, i), step = s->goal[i] - before(s, s->goal, i);
        qp->low[i] = end_of(s, i, h->low) - s->goal[i];
        qp->high[i] = end_of(s, i, shut ? h->low : h->high) - s->goal[i];
        qp->low[n + i] = i < s->moves ? -INFINITY : -reach - step; /* end_of bounds the first step */
        qp->high[n + i] = i < s->moves ? INFINITY : reach - step;
        if (i >= s->moves) qp->rows[i * n + i] = 1, qp->rows[i * n + i - s->moves] = -1;
    }
    for (int check = 0, c = 2 * n; check < h->checks; check++)
        for (int o = 0; o < s->outputs; o++, c++) {
            const int t = h->point_steps[h->check_points[check]], k = h->check_points[check] * s->outputs + o;
            const double value = s->predicted[k], weight = h->check_weight[check] * h->zone_weight[o];
            memcpy(qp->rows + (c - n) * n, s->slopes + k * n, sizeof(double) * n);
            qp->low[c] = zone_low(s, t, o) - value, qp->high[c] = zone_high(s, t, o) - value;
            qp->softness[c] = rounded(beyond_zone(s, t, o, value), h->error_rounding[o]) / weight;
        }
}

/* Move `goal` to the quadratic's least value within the constraints. */
static int descend(const solver *s) {
    reweigh(s);
    constrain(s);
    if (!nn_qp_solve(&s->qp)) return 0;
    for (int i = 0; i < s->n; i++) {
        /* Adding the change may miss the end by a rounding, and a valve that is shut must be quite shut. */
        s->goal[i] = s->qp.x[i] == s->qp.low[i] ? end_of(s, i, s->h->low) : s->goal[i] + s->qp.x[i];
    }
    for (int k = 0; k < s->errors; k++) s->predicted[k] += nn_dot(s->slopes + k * s->n, s->qp.x, s->n);
    return 1;
}

/* Start from the last plan, one period on, and from the inputs that the model still remembers. */
static void resume(const solver *s) {
    const nn_horizon *h = s->h;
    const nn_process *m = s->e->model;
    for (int i = 0; i + m->moves < s->n; i++)
        h->plan[i] += (h->plan[i + m->moves] - h->plan[i]) / gap(s, i + m->moves);
    make_feasible(s, h->plan);
    nn_estimator_table(s->e, h->row, m->memory + h->steps, s->rows);
}

/* Whether the last descent was so short that the quadratic was as good as the cost itself. */
static int is_near(const solver *s) {
    for (int i = 0; i < s->n; i++)
        if (!(fabs(s->qp.x[i]) < NEAR * s->h->move_rounding[i % s->moves])) return 0;
    return 1;
}

static double caution_at(const nn_horizon *h, int move) {
    const double *x = h->caution_positions + move * NN_CAUTION_KNOTS, *y = h->cautions + move * NN_CAUTION_KNOTS;
    int k = 0;
    while (k < NN_CAUTION_KNOTS - 2 && h->row[move] > x[k + 1]) k++;
    return y[k] + clamp((h->row[move] - x[k]) / (x[k + 1] - x[k]), 0, 1) * (y[k + 1] - y[k]);
}

static double caution_for_swings(const nn_horizon *h, const nn_estimator *e) {
    double sum = 1;
    for (int o = 0; o < e->model->outputs; o++) {
        const double swing = e->swing[o] / h->swing_limit[o];
        sum += swing * swing;
    }
    return fmin(sum, MOST_CAUTION);
}

/* Move the plan toward `goal`, as far as lowers the cost. Returns whether another linearisation may pay. */
static int search_line(const solver *s) {
    const nn_horizon *h = s->h;
    const double present = cost(s, h->plan, h->forecast);
    for (int i = 0; i < HALVINGS; i++) {
        for (int k = 0; k < s->n; k++) s->tried[k] = h->plan[k] + (s->goal[k] - h->plan[k]) / (1 << 2 * i);
        make_feasible(s, s->tried);
        roll_out(s, s->tried, s->path, NULL);
        const double lower = cost(s, s->tried, s->path);
        if (!(lower < present)) continue;
        memcpy(h->plan, s->tried, sizeof(double) * s->n);
        memcpy(h->forecast, s->path, sizeof(double) * h->steps * s->outputs);
        return present - lower >= SETTLED * present;
    }
    return 0;
}

int nn_horizon_solve(nn_horizon *h, const nn_estimator *estimator) {
    solver s = {.e = estimator};
    lay_out(&s, h, estimator->model);
    const double swings = caution_for_swings(h, estimator);
    for (int j = 0; j < s.moves; j++) s.caution[j] = swings * caution_at(h, j);
    for (double *row = h->reference; row < h->reference + h->previewed * s.outputs; row += s.outputs)
        for (int o = 0; o < s.outputs; o++) row[o] = fmin(fmax(row[o], h->aims[o]), h->aims[s.outputs + o]);
    lay_course(&s);
    resume(&s);
    memset(s.qp.side, 0, sizeof(double) * s.qp.constraints);
    /* A linear model needs neither a second linearisation nor a line search. */
    const int linear = nn_process_is_linear(estimator->model);
    const int reweightings = linear ? REWEIGHTINGS * h->iterations : REWEIGHTINGS;
    for (int iteration = 0; iteration < h->iterations; iteration++) {
        if (!linearise(&s, h)) return 0;
        int descents = 0;
        do {
            if (!descend(&s)) return 0;
        } while (++descents < reweightings && !is_near(&s));
        if (linear || descents == 1) {
            memcpy(h->plan, s.goal, sizeof(double) * s.n);
            make_feasible(&s, h->plan);
            if (descents > 1) roll_out(&s, h->plan, h->forecast, NULL);
            break;
        }
        if (!search_line(&s)) break;
    }
    return 1;
}
