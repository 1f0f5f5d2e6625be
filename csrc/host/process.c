#include "process.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "noise.h"
#include "response.inc"

#define BATCH 32 /* directions carried at a time */

/* Derivatives of the recurrent states: `count` columns in rows `stride` apart. */
typedef struct {
    double *level, *slope, *contexts;
    int count, stride;
    double *next; /* the new slope, then the new contexts, in rows `count` apart */
} derivatives;

static void begin_next(const layout *at, const step *s, const derivatives *d) {
    for (int t = 0; t <= at->contexts; t++) {
        double *restrict next = d->next + t * d->count;
        for (int c = 0; c < d->count; c++) next[c] = s->on[t].level * d->level[c] + s->on[t].slope * d->slope[c];
        for (int u = 0; u < at->contexts; u++)
            for (int c = 0; c < d->count; c++) next[c] += s->on[t].context[u] * d->contexts[u * d->stride + c];
    }
}

/* Add to column `c` what comes through path `j`, given the derivatives of its input and its new lag. */
static void add_path(const layout *at, const step *s, const derivatives *d, int j, int c, double input,
                     double lag) {
    for (int t = 0; t <= at->contexts; t++)
        d->next[t * d->count + c] += s->on[t].lag[j] * lag + s->on[t].ahead[j] * (input - lag);
}

static void commit_next(const layout *at, const derivatives *d) {
    for (int c = 0; c < d->count; c++) d->level[c] += d->slope[c] = d->next[c];
    for (int u = 0; u < at->contexts; u++)
        memcpy(d->contexts + u * d->stride, d->next + (1 + u) * d->count, d->count * sizeof *d->next);
}

/* Step the derivatives of path `j`'s lag, and add what they do to as many columns of `next`, from `first`. */
static inline void carry_path(const nn_response *r, const layout *at, const step *s, const derivatives *d, int j,
                              int first, int count, double *restrict lag, const double *a, double by_a,
                              const double *b, double by_b) {
    const double rate = r->weights[at->rate + j];
    for (int c = 0; c < count; c++) lag[c] += rate * (by_a * a[c] + by_b * b[c] - lag[c]);
    for (int t = 0; t <= at->contexts; t++) {
        double *restrict next = d->next + t * d->count + first;
        const double by_lag = s->on[t].lag[j], by_ahead = s->on[t].ahead[j];
        for (int c = 0; c < count; c++) next[c] += by_lag * lag[c] + by_ahead * (by_a * a[c] + by_b * b[c] - lag[c]);
    }
}

static void carry_directions(const nn_process *model, const nn_response *r, const layout *at, const step *s, int count,
                             int stride, double *d_state, const double *d_offsets, const double *levers) {
    double next[(1 + NN_MAX_UNITS) * BATCH], *lags = d_state + NN_CORE_STATES * stride;
    derivatives d = {d_state, d_state + NN_SLOPE * stride, lags + r->paths * stride, count, stride, next};
    begin_next(at, s, &d);
    for (int c = 0; c < count; c++) next[c] += s->by_effect[DRIVE] * d_state[NN_LOAD * stride + c];
    for (int j = 0; j < r->paths; j++) {
        const path_step *p = s->path + j;
        const int is_move = r->columns[j] < r->moves, move = is_move ? r->columns[j] : 0;
        const double *newer = levers + move - p->back * r->moves, *d_offset = d_offsets + move * stride;
        const double by_offset = is_move * p->by_reading, lever = *newer + p->share * (newer[-r->moves] - *newer);
        carry_path(r, at, s, &d, j, 0, count, lags + j * stride, d_offset, by_offset, d_offset + model->moves * stride,
                   by_offset * lever);
    }
    commit_next(at, &d);
}

static void run_on(const nn_process *model, int load, double *level, double *slope) {
    *slope -= model->stiffness[load] * *level + model->damping[load] * *slope;
    *level += *slope;
}

void nn_process_step(const nn_process *model, double *state, const double *row, int directions, double *d_state,
                     const double *levers) {
    for (int i = 0, first = 0; i < model->outputs; i++) {
        const nn_response *r = model->responses[i];
        layout at = lay_out(r);
        step s;
        begin(r, &at, &s);
        read_inputs(r, &at, row, model->inputs, INT_MAX, 0, 0, &s);
        advance(r, &at, state + first, &s);
        if (directions) derive(r, &at, &s);
        for (int done = 0; done < directions; done += BATCH)
            carry_directions(model, r, &at, &s, directions - done < BATCH ? directions - done : BATCH, directions,
                             d_state + first * directions + done, d_state + model->states * directions + done, levers);
        first += at.states;
    }
    for (int i = 0, at = model->states - 2 * model->loads; i < model->loads; i++, at += 2) {
        run_on(model, i, state + at, state + at + 1);
        for (int c = 0; c < directions; c++)
            run_on(model, i, d_state + at * directions + c, d_state + (at + 1) * directions + c);
    }
}

void nn_process_output(const nn_process *model, const double *state, double *y, double *by_state) {
    if (by_state) memset(by_state, 0, sizeof(double) * model->outputs * model->states);
    for (int i = 0, first = 0; i < model->outputs; i++) {
        const nn_response *r = model->responses[i];
        layout at = lay_out(r);
        double by_level;
        y[i] = read_sensor(r, &at, state[first], &by_level, NULL);
        if (by_state) by_state[i * model->states + first] = by_level;
        first += at.states;
    }
    for (int i = 0, at = model->states - 2 * model->loads; i < model->loads; i++, at += 2) {
        y[model->loaded[i]] += state[at];
        if (by_state) by_state[model->loaded[i] * model->states + at] = 1;
    }
}

static int is_linear(const nn_response *r) { return !(r->valve_knots || r->sensor_knots || r->units); }

int nn_process_is_linear(const nn_process *model) {
    int all = 1;
    for (int i = 0; i < model->outputs; i++) all &= is_linear(model->responses[i]);
    return all;
}

static int tangents_of(const nn_response *r, const layout *at, int knots) {
    return ((3 + 2 * at->contexts) * r->moves + r->paths) * knots;
}

int nn_process_forecast_work(const nn_process *model, int knots) {
    int most = 0;
    for (int i = 0; i < model->outputs; i++) {
        const layout at = lay_out(model->responses[i]);
        const int size = tangents_of(model->responses[i], &at, knots);
        if (size > most) most = size;
    }
    return most;
}

static const double *basis_at(const nn_course *course, int t) {
    return course->basis + (t < 0 ? 0 : t < course->level_from ? t + 1 : course->level_from + 1) * course->knots;
}

/* A lag depends only on the knots of its own move, which is what keeps a wide process cheap. */
static void carry_knots(const nn_response *r, const layout *at, const step *s, const derivatives *d, double *lags,
                        const nn_course *course, int t) {
    begin_next(at, s, d);
    for (int j = 0, knots = course->knots; j < r->paths; j++) {
        const path_step *p = s->path + j;
        const double by_older = p->by_reading * p->share;
        if (r->columns[j] < r->moves && t >= p->back)
            carry_path(r, at, s, d, j, r->columns[j] * knots, knots, lags + j * knots, basis_at(course, t - p->back),
                       p->by_reading - by_older, basis_at(course, t - p->back - 1), by_older);
    }
    commit_next(at, d);
}

static void forecast_response(const nn_process *model, const nn_response *r, const layout *at, const double *start,
                              const nn_course *course, double *y, double *slopes) {
    const int n = r->moves * course->knots;
    double state[NN_CORE_STATES + NN_MAX_PATHS + NN_MAX_UNITS], *lags = course->work + (3 + 2 * at->contexts) * n;
    const derivatives d = {course->work, course->work + n, course->work + 2 * n, n, n, lags - (1 + at->contexts) * n};
    step s;
    begin(r, at, &s);
    memcpy(state, start, sizeof(double) * at->states);
    if (slopes) memset(course->work, 0, sizeof(double) * tangents_of(r, at, course->knots));
    for (int t = 0, point = 0; t < course->steps; t++) {
        const int alike = t - course->level_from;
        if (alike <= model->memory)
            read_inputs(r, at, course->rows + t * model->inputs, model->inputs, INT_MAX, alike, 0, &s);
        advance(r, at, state, &s);
        if (slopes) derive(r, at, &s), carry_knots(r, at, &s, &d, lags, course, t);
        if (t < course->shown_from) continue;
        double by_level;
        y[(t - course->shown_from) * model->outputs] = read_sensor(r, at, state[NN_LEVEL], &by_level, NULL);
        if (!slopes || t != course->point_steps[point]) continue;
        double *slope = slopes + point++ * model->outputs * n;
        for (int j = 0; j < r->moves; j++)
            for (int k = 0; k < course->knots; k++) slope[k * r->moves + j] = by_level * d.level[j * course->knots + k];
    }
}

void nn_process_forecast(const nn_process *model, const double *state, const nn_course *course, double *y,
                         double *slopes, int again) {
    const int n = model->moves * course->knots;
    for (int i = 0; i < model->outputs; i++) {
        const nn_response *r = model->responses[i];
        const layout at = lay_out(r);
        const int known = again && is_linear(r);
        forecast_response(model, r, &at, state, course, y + i, slopes && !known ? slopes + i * n : NULL);
        state += at.states;
    }
    for (int i = 0; i < model->loads; i++, state += 2) {
        double level = state[0], slope = state[1];
        for (int t = 0; t < course->steps && (level != 0 || slope != 0); t++) {
            run_on(model, i, &level, &slope);
            if (t >= course->shown_from) y[(t - course->shown_from) * model->outputs + model->loaded[i]] += level;
        }
    }
}

/* Hold the level still, let the rest settle, and return how far the drive is from keeping it there. */
static double imbalance(const nn_response *r, const layout *at, const double *row, double level, double *state) {
    step s;
    double pull;
    begin(r, at, &s);
    read_inputs(r, at, row, 0, 0, 0, 0, &s);
    for (int round = 0; round < (at->contexts ? 100 : 1); round++) {
        state[NN_LEVEL] = level;
        advance(r, at, state, &s);
        pull = state[NN_SLOPE] / s.by_effect[DRIVE];
        state[NN_SLOPE] = 0;
        for (int u = 0; u < at->contexts; u++) {
            double *context = state + NN_CORE_STATES + r->paths + u;
            *context += (s.unit[u] - *context) / 3;
        }
    }
    state[NN_LEVEL] = level;
    return pull;
}

double nn_response_rest(const nn_response *r, const double *row, double output, double *state) {
    layout at = lay_out(r);
    double *lag = state + NN_CORE_STATES, level = 0, by_level;
    step s;
    memset(state, 0, at.states * sizeof *state);
    begin(r, &at, &s);
    read_inputs(r, &at, row, 0, 0, 0, 0, &s);
    memcpy(lag, s.input, r->paths * sizeof *lag);
    /* Walk from the middle with a stride that doubles until it passes the answer, and then halves. */
    double stride = 0.25;
    for (int tries = 0, last = 0, passed = 0; tries < 200 && stride > 1e-13; tries++) {
        int way = (isnan(output) ? imbalance(r, &at, row, level, state)
                                 : output - read_sensor(r, &at, level, &by_level, NULL)) > 0 ? 1 : -1;
        passed |= way == -last;
        stride *= passed ? 0.5 : 2;
        level += (last = way) * stride;
    }
    double pull = imbalance(r, &at, row, level, state);
    if (!isnan(output)) state[NN_LOAD] = -pull;
    return read_sensor(r, &at, level, &by_level, NULL);
}

/* Carry the derivatives by every weight and first state over one step. A weight acts on one lag at most,
 * so one row, `lags`, serves all the paths. Only a valve curve may act on two, and the next row has the second. */
static void carry_weights(const nn_response *r, const layout *at, const double *state, const step *s,
                          const derivatives *d, double *lags) {
    begin_next(at, s, d);
    for (int e = 0; e < EFFECTS; e++) d->next[e] += s->by_effect[e];
    d->next[at->end + NN_LOAD] += s->by_effect[DRIVE];
    for (int j = 0; j < r->paths; j++) {
        const path_step *p = s->path + j;
        int column = r->columns[j], knots = column < r->moves ? r->valve_knots : 0;
        int first = at->end + NN_CORE_STATES + j;
        double *bent = j < r->moves ? lags : lags + d->count;
        int delay = at->delay + j, speed = at->rate + j;
        double rate = r->weights[speed];
        add_path(at, s, d, j, first, 0, lags[first] *= 1 - rate);
        add_path(at, s, d, j, speed, 0, lags[speed] += s->gap[j] - rate * lags[speed]);
        add_path(at, s, d, j, delay, p->by_delay, lags[delay] += rate * (p->by_delay - lags[delay]));
        for (int k = 0, c = at->valve + column * knots; k < knots; k++, c++)
            add_path(at, s, d, j, c, p->by_valve[k], bent[c] += rate * (p->by_valve[k] - bent[c]));
        d->next[at->gain + j] += s->by_effect[DRIVE] * state[NN_CORE_STATES + j];
        d->next[at->lead + j] += s->by_effect[DRIVE] * s->ahead[j];
    }
    for (int u = 0; u < r->units; u++) {
        double *unit = d->next + at->network + u * at->unit_size;
        add_unit(r, at, s, u, s->by_unit[u], 1, unit);
        for (int e = 0; e < EFFECTS; e++) unit[at->features + 1 + e] += s->by_effect[e] * s->unit[u];
        if (at->contexts) add_unit(r, at, s, u, 1 / r->pace, 1, unit + (1 + u) * d->count);
    }
    commit_next(at, d);
}

void nn_response_run(const nn_response *r, double *state, const double *table, int inputs, int first, int rows,
                     double *y, double *jacobian, double *work) {
    layout at = lay_out(r);
    int width = at.end + at.states, kept = (4 + at.contexts) * width;
    derivatives d = {0};
    step s;
    begin(r, &at, &s);
    if (jacobian) {
        d = (derivatives){work + 2 * width, work + 3 * width, work + 4 * width, width, width, work + kept};
        memset(work, 0, kept * sizeof *work);
        d.level[at.end + NN_LEVEL] = d.slope[at.end + NN_SLOPE] = 1;
        for (int j = 0; j < r->paths; j++) work[at.end + NN_CORE_STATES + j] = 1;
        for (int u = 0; u < at.contexts; u++) d.contexts[u * width + width - at.contexts + u] = 1;
    }
    for (int k = first; k < rows; k++) {
        double by_level, by_slopes[NN_MAX_KNOTS];
        *y++ = read_sensor(r, &at, state[NN_LEVEL], &by_level, jacobian ? by_slopes : NULL);
        read_inputs(r, &at, table + (size_t)k * inputs, inputs, k, 0, jacobian != NULL, &s);
        advance(r, &at, state, &s);
        if (!jacobian) continue;
        derive(r, &at, &s);
        for (int c = 0; c < width; c++) jacobian[c] = by_level * d.level[c];
        for (int c = 0; c < r->sensor_knots; c++) jacobian[at.sensor + c] = r->scale * by_slopes[c];
        jacobian += width;
        carry_weights(r, &at, state, &s, &d, work);
        if (k % 16 == 0) nn_flush_tiny(work, kept);
    }
}
