#include "nn_estimator.h"

#include <math.h>
#include <string.h>

#include "nn_linear.h"

#define LEAST_GAIN 0.7 /* nearer to 1 than the next: too low an estimate makes the law overreact */
#define MOST_GAIN 2.5
#define OFFSET_SIGMAS 2
#define BIAS_RATE 0.3
#define BIAS_SIGMAS 2.4
#define NEGLIGIBLE 1e-15 /* what fades further is dropped, before it turns subnormal and slow */

static int gains_at(const nn_estimator *e) { return e->model->states + e->model->moves; }
static int offsets_at(const nn_estimator *e) { return e->size - e->model->outputs; }

int nn_estimator_work(const nn_estimator *e) {
    const nn_process *m = e->model;
    return (m->memory + 1) * (m->inputs + m->moves) + (3 * m->outputs + 3) * e->size;
}

double nn_estimator_effective(const nn_estimator *e, const double *estimate, int index, double move) {
    const double offset = estimate[e->model->states + index], gain = estimate[gains_at(e) + index];
    return move + offset + gain * (move - e->pivot[index]);
}

void nn_estimator_table(const nn_estimator *e, const double *row, int rows, double *table) {
    const nn_process *m = e->model;
    for (int t = 0; t < rows; t++)
        for (int j = 0; j < m->inputs; j++) {
            const double value = t < m->memory ? e->past[(t + 1) * m->inputs + j] : row[j];
            table[t * m->inputs + j] = j < m->moves ? nn_estimator_effective(e, e->mean, j, value) : value;
        }
}

/* Write the past as the model should see it, and return its newest row. */
static const double *effective_past(const nn_estimator *e, const double *estimate, double *rows) {
    const nn_process *m = e->model;
    memcpy(rows, e->past, sizeof(double) * (m->memory + 1) * m->inputs);
    for (int t = 0; t <= m->memory; t++)
        for (int j = 0; j < m->moves; j++)
            rows[t * m->inputs + j] = nn_estimator_effective(e, estimate, j, rows[t * m->inputs + j]);
    return rows + m->memory * m->inputs;
}

static void outputs_of(const nn_estimator *e, const double *estimate, double *y) {
    nn_process_output(e->model, estimate, y, NULL);
    for (int o = 0; o < e->model->outputs; o++) y[o] += estimate[offsets_at(e) + o];
}

static void transpose(double *p, int n) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < i; k++) {
            const double lower = p[i * n + k];
            p[i * n + k] = p[k * n + i];
            p[k * n + i] = lower;
        }
}

/* Add this period's uncertainty, given how the model's state and the outputs have just changed. */
static void add_process_noise(nn_estimator *e, const double *travel, const double *change) {
    const int n = e->size, states = e->model->states;
    double *p = e->covariance;
    for (int i = 0; i < states; i++)
        for (int k = 0; k < states; k++) p[i * n + k] += e->timing * travel[i] * travel[k];
    for (int i = 0, at = states - 2 * e->model->loads; i < e->model->loads; i++, at += 2)
        for (int k = 0; k < 4; k++) p[(at + k / 2) * n + at + k % 2] += e->kicks[i];
    for (int o = 0; o < e->model->outputs; o++) {
        const double doubt =
            e->drift * e->noise[o] + e->motion * change[o] * change[o] + e->process_noise_gain * e->excess[o];
        for (int i = 0; i < n; i++) p[i * n + i] += doubt * e->process_noise_share[o * n + i];
        e->extra_noise[o] += e->inflation_rate * (e->sensor_noise_inflation * e->excess[o] - e->extra_noise[o]);
        if (e->extra_noise[o] < NEGLIGIBLE * e->noise[o]) e->extra_noise[o] = 0;
    }
    for (int i = 0; i < n; i++) /* what no reading can pin down would grow without end */
        if (p[i * n + i] > e->ceiling[i]) {
            const double shrink = sqrt(e->ceiling[i] / p[i * n + i]);
            for (int k = 0; k < n; k++) p[i * n + k] *= shrink, p[k * n + i] *= shrink;
        } else if (p[i * n + i] < NEGLIGIBLE * NEGLIGIBLE * e->ceiling[i]) {
            for (int k = 0; k < n; k++) p[i * n + k] = p[k * n + i] = 0;
        }
    for (int i = states; i < n; i++) e->mean[i] -= e->fade * e->mean[i];
}

void nn_estimator_advance(nn_estimator *e, const double *row) {
    const nn_process *m = e->model;
    double *travel = e->work, *change = travel + e->size, *rows = change + e->size;
    double *levers = rows + (m->memory + 1) * m->inputs;
    memmove(e->past, e->past + m->inputs, sizeof(double) * m->memory * m->inputs);
    memcpy(e->past + m->memory * m->inputs, row, sizeof(double) * m->inputs);

    if (e->free_run_age == 0) {
        memcpy(e->free_run, e->mean, sizeof(double) * e->size);
        memcpy(e->free_run + e->size, e->output, sizeof(double) * m->outputs);
    }
    e->free_run_age = (e->free_run_age + 1) % e->free_run_length;
    nn_process_step(m, e->free_run, effective_past(e, e->free_run, rows), 0, NULL, NULL);

    const double *newest = effective_past(e, e->mean, rows);
    for (int t = 0; t <= m->memory; t++)
        for (int j = 0; j < m->moves; j++) levers[t * m->moves + j] = e->past[t * m->inputs + j] - e->pivot[j];
    for (int side = 0; side < 2; side++) { /* A P A' is A (A P)' */
        if (side) transpose(e->covariance, e->size);
        memcpy(travel, e->mean, sizeof(double) * m->states);
        nn_process_step(m, side ? e->mean : travel, newest, e->size, e->covariance, levers + m->memory * m->moves);
    }
    for (int i = 0; i < m->states; i++) travel[i] -= e->mean[i];
    memcpy(change, e->output, sizeof(double) * m->outputs);
    outputs_of(e, e->mean, e->output);
    for (int o = 0; o < m->outputs; o++) change[o] -= e->output[o];
    add_process_noise(e, travel, change);
}

static void track_swing(nn_estimator *e, int o) {
    const double beyond_noise = fmax(e->bias[o] * e->bias[o] - e->noise[o], 0), least = NEGLIGIBLE * e->noise[o];
    double *sides = e->sides + 2 * o;
    for (int below = 0; below < 2; below++) {
        const double push = below == (e->bias[o] < 0) ? beyond_noise : 0;
        sides[below] += (fmax(push, least) - sides[below]) / e->free_run_length;
    }
    e->swing[o] += e->swing_rate * (fmin(sides[0], sides[1]) - e->swing[o]);
}

void nn_estimator_correct(nn_estimator *e, const double *readings) {
    const nn_process *m = e->model;
    const int n = e->size, states = m->states;
    double *p = e->covariance, *y = e->work, *shift = y + n, *slopes = shift + n;
    double *shares = slopes + m->outputs * states, *gains = shares + m->outputs * n;
    int taken = 0; /* readings, whose gains and shares the covariance has yet to lose */

    outputs_of(e, e->free_run, y);
    for (int o = 0; o < m->outputs; o++) {
        e->misses[o] = fabs(readings[o] - y[o]);
        e->misses[m->outputs + o] = fabs(readings[o] - e->free_run[n + o]);
    }

    nn_process_output(m, e->mean, y, slopes);
    memset(shift, 0, sizeof(double) * n);
    for (int o = 0; o < m->outputs; o++) { /* one reading at a time needs no matrix inverse */
        if (isnan(readings[o])) {
            e->excess[o] = 0;
            continue;
        }
        const double *slope = slopes + o * states;
        const int offset = offsets_at(e) + o;
        double innovation = readings[o] - y[o] - e->mean[offset] - shift[offset];
        double *gain = gains + taken * n, *share = shares + taken * n;
        memcpy(gain, p + offset * n, sizeof(double) * n);
        for (int i = 0; i < states; i++) {
            if (slope[i] == 0) continue;
            innovation -= slope[i] * shift[i];
            for (int k = 0; k < n; k++) gain[k] += slope[i] * p[i * n + k];
        }
        for (const double *earlier = gains, *its = shares; earlier < gain; earlier += n, its += n) {
            const double overlap = nn_dot(slope, its, states) + its[offset];
            for (int k = 0; k < n; k++) gain[k] -= overlap * earlier[k];
        }
        const double variance = e->noise[o] + e->extra_noise[o] + gain[offset] + nn_dot(slope, gain, states);
        for (int i = 0; i < n; i++) shift[i] += (share[i] = gain[i] / variance) * innovation;
        taken++;
        e->bias[o] += BIAS_RATE * (innovation - e->bias[o]);
        const double chance = BIAS_SIGMAS * BIAS_SIGMAS * variance * BIAS_RATE / (2 - BIAS_RATE);
        e->excess[o] = fmax(e->bias[o] * e->bias[o] - chance, 0);
        track_swing(e, o);
    }
    nn_subtract_product(p, n, shares, gains, taken);
    for (int i = 0; i < n; i++) {
        for (int k = 0; k < i; k++) p[i * n + k] = p[k * n + i];
        e->mean[i] += shift[i];
    }
    for (int i = states; i < n; i++) { /* an offset and a load could cancel, and drift apart for ever */
        const int is_gain = i >= gains_at(e) && i < offsets_at(e);
        const double most = is_gain ? MOST_GAIN - 1 : OFFSET_SIGMAS * sqrt(e->ceiling[i]);
        e->mean[i] = fmin(fmax(e->mean[i], is_gain ? LEAST_GAIN - 1 : -most), most);
    }
    outputs_of(e, e->mean, e->output);
}

void nn_estimator_replay(nn_estimator *e, int rows, const double *readings, const double *inputs,
                         double *misses) {
    const int outputs = e->model->outputs;
    for (int t = 0; t < rows; t++) {
        if (t) nn_estimator_advance(e, inputs + (t - 1) * e->model->inputs);
        nn_estimator_correct(e, readings + t * outputs);
        memcpy(misses + 2 * t * outputs, e->misses, sizeof(double) * 2 * outputs);
    }
}
