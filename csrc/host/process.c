#include "process.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#define MAX_FEATURES (2 + 2 * NN_MAX_PATHS)
enum { DRIVE, STIFFNESS, DAMPING, EFFECTS };

/* Where each block of weights starts. */
typedef struct {
    int delay, rate, gain, lead, valve, sensor, network, end, features;
} layout;

static layout lay_out(const nn_response *r) {
    layout at;
    at.features = 2 + r->paths + r->moves;
    at.delay = EFFECTS;
    at.rate = at.delay + r->paths;
    at.gain = at.rate + r->paths;
    at.lead = at.gain + r->paths;
    at.valve = at.lead + r->paths;
    at.sensor = at.valve + r->moves * r->valve_knots;
    at.network = at.sensor + r->sensor_knots;
    at.end = at.network + r->units * (at.features + 1 + EFFECTS);
    return at;
}

/* A curve through zero, whose slope runs straight from knot to knot over [-1, 1] and is constant beyond.
 * Positive slopes make it rise everywhere. The number of knots is odd, or zero for no curve. */
static double curve(const double *slopes, int knots, double x, double *by_x, double *by_slopes) {
    *by_x = 1;
    if (!knots) return x;
    double width = 2.0 / (knots - 1), left = fabs(x), value = 0;
    int knot = knots / 2, way = x < 0 ? -1 : 1;
    memset(by_slopes, 0, knots * sizeof *by_slopes);
    for (; knot > 0 && knot < knots - 1 && left > width; knot += way, left -= width) {
        by_slopes[knot] += way * width / 2;
        by_slopes[knot + way] = way * width / 2;
    }
    int next = knot > 0 && knot < knots - 1 ? knot + way : knot;
    double share = next == knot ? 0 : left / width;
    by_slopes[knot] += way * left * (1 - share / 2);
    by_slopes[next] += way * left * share / 2;
    *by_x = slopes[knot] + share * (slopes[next] - slopes[knot]);
    for (int k = 0; k < knots; k++) value += by_slopes[k] * slopes[k];
    return value;
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

/* What one step saw, and the derivatives of the new slope, which carries every change to the level. */
typedef struct {
    int back[NN_MAX_PATHS];         /* the whole rows of each dead time */
    double share[NN_MAX_PATHS];     /* and the rest, which the row before supplies */
    double by_reading[NN_MAX_PATHS], by_delay[NN_MAX_PATHS]; /* of each path's input, past its curve */
    double by_valve[NN_MAX_PATHS][NN_MAX_KNOTS];
    double gap[NN_MAX_PATHS];   /* from the old lag to the input */
    double ahead[NN_MAX_PATHS]; /* from the new lag to the input */
    double feature[MAX_FEATURES], unit[NN_MAX_UNITS];
    double by_effect[EFFECTS], by_sum[NN_MAX_UNITS];
    double by_level, by_slope, by_lag[NN_MAX_PATHS], by_ahead[NN_MAX_PATHS];
} step;

/* Advance the lags. Returns their drive. `past` rows lie before `row`. */
static double follow_inputs(const nn_response *r, const layout *at, double *lag, const double *row, int inputs,
                            int past, step *s) {
    const double *w = r->weights;
    double drive = 0;
    for (int j = 0; j < r->paths; j++) {
        int back = s->back[j] = (int)w[at->delay + j], knots = j < r->moves ? r->valve_knots : 0;
        double newer = row[r->columns[j] - inputs * (back < past ? back : past)];
        double older = row[r->columns[j] - inputs * (back < past ? back + 1 : past)], slope;
        s->share[j] = w[at->delay + j] - back;
        double scaled = (newer + s->share[j] * (older - newer) - r->centres[j]) / r->scales[j];
        double input = curve(w + at->valve + j * knots, knots, scaled, &slope, s->by_valve[j]);
        s->by_reading[j] = slope / r->scales[j];
        s->by_delay[j] = s->by_reading[j] * (older - newer);
        s->gap[j] = input - lag[j];
        lag[j] += w[at->rate + j] * s->gap[j];
        s->ahead[j] = input - lag[j];
        drive += w[at->gain + j] * lag[j] + w[at->lead + j] * s->ahead[j];
    }
    return drive;
}

static void advance(const nn_response *r, const layout *at, double *state, const double *row, int inputs,
                    int past, step *s) {
    const double *w = r->weights;
    double *lag = state + NN_CORE_STATES, effect[EFFECTS] = {w[DRIVE], w[STIFFNESS], w[DAMPING]};
    int features = at->features, stride = features + 1 + EFFECTS;
    effect[DRIVE] += follow_inputs(r, at, lag, row, inputs, past, s) + state[NN_LOAD];

    s->feature[0] = state[NN_LEVEL];
    s->feature[1] = state[NN_SLOPE] * r->slope_scale;
    for (int j = 0; j < r->paths; j++) s->feature[2 + j] = lag[j];
    for (int j = 0; j < r->moves; j++) s->feature[2 + r->paths + j] = s->ahead[j];
    for (int u = 0; u < r->units; u++) {
        const double *unit = w + at->network + u * stride;
        double sum = unit[features];
        for (int f = 0; f < features; f++) sum += unit[f] * s->feature[f];
        s->unit[u] = 2 * logistic(2 * sum) - 1;
        for (int e = 0; e < EFFECTS; e++) effect[e] += unit[features + 1 + e] * s->unit[u];
    }

    double stiffness = 2 * logistic(effect[STIFFNESS]), damping = logistic(effect[DAMPING]);
    double leak = !r->integrating, pull = effect[DRIVE] - leak * state[NN_LEVEL];
    s->by_effect[DRIVE] = stiffness;
    s->by_effect[STIFFNESS] = pull * stiffness * (1 - stiffness / 2);
    s->by_effect[DAMPING] = -state[NN_SLOPE] * damping * (1 - damping);
    state[NN_SLOPE] += stiffness * pull - damping * state[NN_SLOPE];
    state[NN_LEVEL] += state[NN_SLOPE];

    double by_feature[MAX_FEATURES];
    memset(by_feature, 0, (2 + 2 * r->paths) * sizeof *by_feature);
    for (int u = 0; u < r->units; u++) {
        const double *unit = w + at->network + u * stride;
        double by_unit = 0;
        for (int e = 0; e < EFFECTS; e++) by_unit += unit[features + 1 + e] * s->by_effect[e];
        s->by_sum[u] = by_unit * (1 - s->unit[u] * s->unit[u]);
        for (int f = 0; f < features; f++) by_feature[f] += s->by_sum[u] * unit[f];
    }
    s->by_level = by_feature[0] - leak * stiffness;
    s->by_slope = by_feature[1] * r->slope_scale + 1 - damping;
    for (int j = 0; j < r->paths; j++) {
        s->by_lag[j] = stiffness * w[at->gain + j] + by_feature[2 + j];
        s->by_ahead[j] = stiffness * w[at->lead + j] + by_feature[2 + r->paths + j];
    }
}

static double read_sensor(const nn_response *r, const layout *at, double level, double *by_level,
                          double *by_slopes) {
    double value = curve(r->weights + at->sensor, r->sensor_knots, level, by_level, by_slopes);
    *by_level *= r->scale;
    return r->centre + r->scale * value;
}

void nn_process_step(const nn_process *model, double *state, const double *row, int directions,
                     double *d_state, const double *d_row) {
    int n = directions, d_stride = model->moves * n;
    for (int i = 0, first = 0; i < model->outputs; i++) {
        const nn_response *r = model->responses[i];
        layout at = lay_out(r);
        step s;
        advance(r, &at, state + first, row, model->inputs, INT_MAX, &s);
        if (n) {
            double *level = d_state + first * n, *slope = level + NN_SLOPE * n, *load = level + NN_LOAD * n;
            for (int d = 0; d < n; d++)
                slope[d] = s.by_level * level[d] + s.by_slope * slope[d] + s.by_effect[DRIVE] * load[d];
            for (int j = 0; j < r->paths; j++) {
                double *lag = level + (NN_CORE_STATES + j) * n, rate = r->weights[at.rate + j];
                const double *newer = d_row && j < r->moves ? d_row + j * n - s.back[j] * d_stride : NULL;
                double of_older = s.by_reading[j] * s.share[j], of_newer = s.by_reading[j] - of_older;
                for (int d = 0; d < n; d++) {
                    double input = newer ? of_newer * newer[d] + of_older * newer[d - d_stride] : 0;
                    lag[d] += rate * (input - lag[d]);
                    slope[d] += s.by_lag[j] * lag[d] + s.by_ahead[j] * (input - lag[d]);
                }
            }
            for (int d = 0; d < n; d++) level[d] += slope[d];
        }
        first += NN_CORE_STATES + r->paths;
    }
}

void nn_process_output(const nn_process *model, const double *state, double *y, int directions,
                       const double *d_state, double *d_y) {
    for (int i = 0, first = 0; i < model->outputs; i++) {
        const nn_response *r = model->responses[i];
        layout at = lay_out(r);
        double by_level, by_slopes[NN_MAX_KNOTS];
        y[i] = read_sensor(r, &at, state[first], &by_level, by_slopes);
        for (int d = 0; d < directions; d++) d_y[i * directions + d] = by_level * d_state[first * directions + d];
        first += NN_CORE_STATES + r->paths;
    }
}

/* Carry the derivatives by every weight and first state over one step. A weight acts on one lag at most,
 * so one row, `lags`, serves all the paths. */
static void carry(const nn_response *r, const layout *at, const double *lag, const step *s,
                  double *restrict level, double *restrict slope, double *restrict lags) {
    int width = at->end + NN_CORE_STATES + r->paths, stride = at->features + 1 + EFFECTS;
    for (int c = 0; c < width; c++) slope[c] = s->by_level * level[c] + s->by_slope * slope[c];
    for (int e = 0; e < EFFECTS; e++) slope[e] += s->by_effect[e];
    slope[at->end + NN_LOAD] += s->by_effect[DRIVE];
    for (int j = 0; j < r->paths; j++) {
        double rate = r->weights[at->rate + j];
        int knots = j < r->moves ? r->valve_knots : 0;
        for (int k = -3; k < knots; k++) {
            int c = k == -3 ? at->delay + j : k == -2 ? at->rate + j
                  : k == -1 ? at->end + NN_CORE_STATES + j : at->valve + j * knots + k;
            double input = k == -3 ? s->by_delay[j] : k < 0 ? 0 : s->by_valve[j][k];
            lags[c] += rate * (input - lags[c]) + (k == -2 ? s->gap[j] : 0);
            slope[c] += s->by_lag[j] * lags[c] + s->by_ahead[j] * (input - lags[c]);
        }
        slope[at->gain + j] += s->by_effect[DRIVE] * lag[j];
        slope[at->lead + j] += s->by_effect[DRIVE] * s->ahead[j];
    }
    for (int u = 0; u < r->units; u++) {
        double *unit = slope + at->network + u * stride;
        for (int f = 0; f < at->features; f++) unit[f] += s->by_sum[u] * s->feature[f];
        unit[at->features] += s->by_sum[u];
        for (int e = 0; e < EFFECTS; e++) unit[at->features + 1 + e] += s->by_effect[e] * s->unit[u];
    }
    for (int c = 0; c < width; c++) level[c] += slope[c];
}

/* Memories of the first state fade into subnormal numbers, which are slow. */
static void flush(double *values, int count) {
    for (int c = 0; c < count; c++)
        if (fabs(values[c]) < 1e-30) values[c] = 0;
}

void nn_response_run(const nn_response *r, double *state, const double *table, int inputs, int first, int rows,
                     double *y, double *trace, double *jacobian, double *work) {
    layout at = lay_out(r);
    int states = NN_CORE_STATES + r->paths, width = at.end + states;
    if (jacobian) {
        memset(work, 0, 3 * width * sizeof *work);
        work[at.end + NN_LEVEL] = work[width + at.end + NN_SLOPE] = 1;
        for (int j = 0; j < r->paths; j++) work[2 * width + at.end + NN_CORE_STATES + j] = 1;
    }
    for (int k = 0; k < rows; k++) {
        double by_level, by_slopes[NN_MAX_KNOTS];
        step s;
        y[k] = read_sensor(r, &at, state[NN_LEVEL], &by_level, by_slopes);
        if (trace) memcpy(trace + (size_t)k * states, state, states * sizeof *state);
        advance(r, &at, state, table + (size_t)(first + k) * inputs, inputs, first + k, &s);
        if (!jacobian) continue;
        double *out = jacobian + (size_t)k * width;
        for (int c = 0; c < width; c++) out[c] = by_level * work[c];
        for (int c = 0; c < r->sensor_knots; c++) out[at.sensor + c] = r->scale * by_slopes[c];
        carry(r, &at, state + NN_CORE_STATES, &s, work, work + width, work + 2 * width);
        if (k % 16 == 0) flush(work, 3 * width);
    }
}

static const double noise_rates[NN_NOISE_LAGS] = {1, 0.5, 0.25, 0.1, 0.04, 0.015, 0.005};

void nn_whiten(double *table, int rows, int width, const double *shares, double *restrict work) {
    memset(work, 0, NN_NOISE_LAGS * width * sizeof *work);
    for (int k = 0; k < rows; k++, table += width) {
        for (int c = 0; c < width; c++) {
            double value = table[c], expected = 0;
            for (int b = 0; b < NN_NOISE_LAGS; b++) {
                expected += shares[b] * work[b * width + c];
                work[b * width + c] += noise_rates[b] * (value - work[b * width + c]);
            }
            table[c] = value - expected;
        }
        if (k % 64 == 0) flush(work, NN_NOISE_LAGS * width);
    }
}

void nn_running_means(const double *signal, int rows, double *means) {
    double mean[NN_NOISE_LAGS] = {0};
    for (int k = 0; k < rows; k++)
        for (int b = 0; b < NN_NOISE_LAGS; b++) {
            *means++ = mean[b];
            mean[b] += noise_rates[b] * (signal[k] - mean[b]);
        }
}
