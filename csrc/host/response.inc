/* One step of one response, with its derivatives. process.h describes the network. */

#define MAX_FEATURES (2 + 2 * NN_MAX_PATHS + NN_MAX_UNITS)
#define LONGEST_DELAY 1e6
enum { DRIVE, STIFFNESS, DAMPING, EFFECTS };

typedef struct {
    int delay, rate, gain, lead, valve, sensor, network, end; /* where each block of weights starts */
    int contexts, features, unit_size, states;
} layout;

static layout lay_out(const nn_response *r) {
    layout at;
    at.contexts = r->kind == NN_ELMAN_UNITS ? r->units : 0;
    at.features = 2 + r->watched + r->moves + at.contexts;
    at.unit_size = at.features + 1 + EFFECTS;
    at.states = NN_CORE_STATES + r->paths + at.contexts;
    at.delay = EFFECTS;
    at.rate = at.delay + r->paths;
    at.gain = at.rate + r->paths;
    at.lead = at.gain + r->paths;
    at.valve = at.lead + r->paths;
    at.sensor = at.valve + r->moves * r->valve_knots;
    at.network = at.sensor + r->sensor_knots;
    at.end = at.network + r->units * at.unit_size;
    return at;
}

/* A curve through zero, whose slope runs straight from knot to knot over [-1, 1] and is constant beyond.
 * Positive slopes make it rise everywhere. The number of knots is odd, or zero for no curve.
 * `by_slopes` may be NULL. */
static inline double curve(const double *slopes, int knots, double x, double *by_x, double *by_slopes) {
    *by_x = 1;
    if (!knots) return x;
    double width = 2.0 / (knots - 1), left = fabs(x), value = 0;
    int knot = knots / 2, way = x < 0 ? -1 : 1;
    if (by_slopes) memset(by_slopes, 0, knots * sizeof *by_slopes);
    for (; knot > 0 && knot < knots - 1 && left > width; knot += way, left -= width) {
        value += slopes[knot] + slopes[knot + way];
        if (by_slopes) by_slopes[knot] += by_slopes[knot + way] = way * width / 2;
    }
    int next = knot > 0 && knot < knots - 1 ? knot + way : knot;
    double share = next == knot ? 0 : left * (knots - 1) / 2;
    if (by_slopes) {
        by_slopes[knot] += way * left * (1 - share / 2);
        by_slopes[next] += way * left * share / 2;
    }
    *by_x = slopes[knot] + share * (slopes[next] - slopes[knot]);
    return way * (width * value + left * (slopes[knot] + *by_x)) / 2;
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

/* The derivatives of a new slope or context: by the old level, slope and contexts, and by the new lags. */
typedef struct {
    double level, slope, context[NN_MAX_UNITS], lag[NN_MAX_PATHS], ahead[NN_MAX_PATHS];
} influences;

typedef struct {
    int back;                    /* the whole rows of the dead time */
    double share;                /* and the rest, which the row before supplies */
    double per_unit;             /* of its input */
    double by_reading, by_delay; /* derivatives of the input, past its curve */
    double by_valve[NN_MAX_KNOTS];
} path_step;

/* What one step saw. `begin` fills in what stays the same from step to step. */
typedef struct {
    double stiffness, damping; /* the core's */
    path_step path[NN_MAX_PATHS];
    double input[NN_MAX_PATHS];                    /* past its dead time and curve */
    double gap[NN_MAX_PATHS], ahead[NN_MAX_PATHS]; /* to the input, from the old lag and from the new */
    double feature[MAX_FEATURES];
    double unit[NN_MAX_UNITS], by_bias[NN_MAX_UNITS], by_distance[NN_MAX_UNITS]; /* each unit's derivatives */
    double by_effect[EFFECTS], by_unit[NN_MAX_UNITS];                            /* the new slope's */
    influences on[1 + NN_MAX_UNITS];                                             /* the slope, then contexts */
} step;

static void set_rates(step *s, const double *effect) {
    s->stiffness = 2 * logistic(effect[STIFFNESS]), s->damping = logistic(effect[DAMPING]);
}

static void begin(const nn_response *r, const layout *at, step *s) {
    for (int j = 0; j < r->paths; j++) {
        path_step *p = s->path + j;
        double delay = r->weights[at->delay + j]; /* that of a diverged fit, even NaN, must be a safe index */
        delay = delay > 0 ? (delay < LONGEST_DELAY ? delay : LONGEST_DELAY) : 0;
        p->back = (int)delay, p->share = delay - p->back, p->per_unit = 1 / r->scales[j];
    }
    if (!r->units) set_rates(s, r->weights);
}

/* Take each input through its dead time and curve. `past` rows lie before `row`. If `alike` of those equal it,
 * a path that sees only them keeps the input of the step before. */
static void read_inputs(const nn_response *r, const layout *at, const double *row, int inputs, int past, int alike,
                        int by_valves, step *s) {
    for (int j = 0; j < r->paths; j++) {
        path_step *p = s->path + j;
        if (p->back + 1 < alike) continue;
        int column = r->columns[j], knots = column < r->moves ? r->valve_knots : 0;
        double newer = row[column - inputs * (p->back < past ? p->back : past)];
        double older = row[column - inputs * (p->back < past ? p->back + 1 : past)];
        double scaled = (newer + p->share * (older - newer) - r->centres[j]) * p->per_unit, slope;
        const double *slopes = r->weights + at->valve + column * knots;
        s->input[j] = curve(slopes, knots, scaled, &slope, by_valves ? p->by_valve : NULL);
        p->by_reading = slope * p->per_unit;
        p->by_delay = p->by_reading * (older - newer);
    }
}

/* Advance the lags, and return their drive. */
static inline double follow_inputs(const nn_response *r, const layout *at, double *restrict lag, step *restrict s) {
    const double *w = r->weights;
    double drive = 0;
    for (int j = 0; j < r->paths; j++) {
        s->gap[j] = s->input[j] - lag[j];
        lag[j] += w[at->rate + j] * s->gap[j];
        s->ahead[j] = s->input[j] - lag[j];
        drive += w[at->gain + j] * lag[j] + w[at->lead + j] * s->ahead[j];
    }
    return drive;
}

static void fire_units(const nn_response *r, const layout *at, const double *state, double *restrict effect, step *s) {
    double *feature = s->feature;
    *feature++ = state[NN_LEVEL];
    *feature++ = state[NN_SLOPE] * r->pace;
    for (int j = 0; j < r->watched; j++) *feature++ = state[NN_CORE_STATES + j];
    for (int j = 0; j < r->moves; j++) *feature++ = s->ahead[j];
    for (int u = 0; u < at->contexts; u++) *feature++ = state[NN_CORE_STATES + r->paths + u];
    for (int f = 0; r->bounds && f < at->features - at->contexts; f++) {
        const double value = s->feature[f], low = r->bounds[2 * f], high = r->bounds[2 * f + 1];
        s->feature[f] = value < low ? low : value > high ? high : value;
    }
    /* In three passes, so that no unit waits for the exponential of the one before. */
    const double *network = r->weights + at->network;
    const int radial = r->kind == NN_RADIAL_UNITS;
    for (int u = 0; u < r->units; u++) {
        const double *w = network + u * at->unit_size;
        double sum = 0;
        for (int f = 0; f < at->features; f++)
            sum += radial ? (s->feature[f] - w[f]) * (s->feature[f] - w[f]) : w[f] * s->feature[f];
        s->by_bias[u] = sum;
        s->by_distance[u] = radial ? -exp(w[at->features]) : 0;
        s->unit[u] = radial ? s->by_distance[u] * sum : -2 * (sum + w[at->features]);
    }
    for (int u = 0; u < r->units; u++) s->unit[u] = exp(s->unit[u]);
    for (int u = 0; u < r->units; u++) {
        if (radial) {
            s->by_bias[u] *= s->by_distance[u] *= s->unit[u];
        } else {
            s->unit[u] = 2 / (1 + s->unit[u]) - 1;
            s->by_bias[u] = 1 - s->unit[u] * s->unit[u];
        }
        for (int e = 0; e < EFFECTS; e++) effect[e] += network[(u + 1) * at->unit_size - EFFECTS + e] * s->unit[u];
    }
}

/* Add `factor` times a unit's derivative by each feature or, if `of_weights`, by each of its weights. */
static void add_unit(const nn_response *r, const layout *at, const step *s, int u, double factor,
                     int of_weights, double *sum) {
    const double *w = r->weights + at->network + u * at->unit_size, *other = of_weights ? s->feature : w;
    if (r->kind == NN_RADIAL_UNITS) {
        double outward = (of_weights ? -2 : 2) * factor * s->by_distance[u];
        for (int f = 0; f < at->features; f++) sum[f] += outward * (s->feature[f] - w[f]);
    } else {
        for (int f = 0; f < at->features; f++) sum[f] += factor * s->by_bias[u] * other[f];
    }
    if (of_weights) sum[at->features] += factor * s->by_bias[u];
}

/* The influences on what changes by factor[u] times each of units `first` to `end`. */
static void through_units(const nn_response *r, const layout *at, const step *s, int first, int end,
                          const double *factor, influences *on) {
    double by_feature[MAX_FEATURES], *next = by_feature + 2;
    by_feature[0] = by_feature[1] = 0;
    for (int f = 2; f < at->features; f++) by_feature[f] = 0;
    for (int u = first; u < end; u++) add_unit(r, at, s, u, factor[u - first], 0, by_feature);
    for (int f = 0; r->bounds && f < at->features - at->contexts; f++)
        if (s->feature[f] == r->bounds[2 * f] || s->feature[f] == r->bounds[2 * f + 1]) by_feature[f] = 0;
    on->level = by_feature[0];
    on->slope = by_feature[1] * r->pace;
    for (int j = 0; j < r->paths; j++) on->lag[j] = j < r->watched ? *next++ : 0;
    for (int j = 0; j < r->paths; j++) on->ahead[j] = j < r->moves ? *next++ : 0;
    for (int u = 0; u < at->contexts; u++) on->context[u] = *next++;
}

/* One period, under the inputs that were last read. */
static inline void advance(const nn_response *r, const layout *at, double *state, step *s) {
    const double *w = r->weights;
    double effect[EFFECTS] = {w[DRIVE] + state[NN_LOAD], w[STIFFNESS], w[DAMPING]};
    effect[DRIVE] += follow_inputs(r, at, state + NN_CORE_STATES, s);
    if (r->units) fire_units(r, at, state, effect, s), set_rates(s, effect);
    double stiffness = s->stiffness, damping = s->damping;
    double leak = !r->integrating, pull = effect[DRIVE] - leak * state[NN_LEVEL];
    double *context = state + NN_CORE_STATES + r->paths;
    s->by_effect[DRIVE] = stiffness;
    s->by_effect[STIFFNESS] = pull * stiffness * (1 - stiffness / 2);
    s->by_effect[DAMPING] = -state[NN_SLOPE] * damping * (1 - damping);
    state[NN_SLOPE] += stiffness * pull - damping * state[NN_SLOPE];
    state[NN_LEVEL] += state[NN_SLOPE];
    for (int u = 0; u < at->contexts; u++) context[u] += 1 / r->pace * (s->unit[u] - context[u]);
}

/* The influences in the step that was just taken. */
static void derive(const nn_response *r, const layout *at, step *s) {
    const double *w = r->weights;
    double stiffness = s->stiffness, damping = s->damping, leak = !r->integrating, forgets = 1 / r->pace;
    for (int u = 0; u < r->units; u++) {
        const double *shares = w + at->network + (u + 1) * at->unit_size - EFFECTS;
        s->by_unit[u] = 0;
        for (int e = 0; e < EFFECTS; e++) s->by_unit[u] += shares[e] * s->by_effect[e];
    }
    through_units(r, at, s, 0, r->units, s->by_unit, s->on);
    s->on->level -= leak * stiffness;
    s->on->slope += 1 - damping;
    for (int j = 0; j < r->paths; j++) {
        s->on->lag[j] += stiffness * w[at->gain + j];
        s->on->ahead[j] += stiffness * w[at->lead + j];
    }
    for (int u = 0; u < at->contexts; u++) {
        through_units(r, at, s, u, u + 1, &forgets, s->on + 1 + u);
        s->on[1 + u].context[u] += 1 - forgets;
    }
}

static double read_sensor(const nn_response *r, const layout *at, double level, double *by_level,
                          double *by_slopes) {
    double value = curve(r->weights + at->sensor, r->sensor_knots, level, by_level, by_slopes);
    *by_level *= r->scale;
    return r->centre + r->scale * value;
}
