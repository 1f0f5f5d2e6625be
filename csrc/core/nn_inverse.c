#include "nn_inverse.h"

#define ONE INT32_C(4096) /* a whole word, in a memory */

enum { VERSION, CONTROLLED, MOVES, DISTURBANCES, REFILL };

/* The state is the periods left to refill, what each move still owes from rounding, and the memories. */
static size_t remembered(const int32_t *params) {
    return (size_t)(params[CONTROLLED] + params[MOVES] + params[DISTURBANCES]);
}
static size_t features(const int32_t *params) {
    return (size_t)params[CONTROLLED] + NN_INVERSE_STAGES * remembered(params);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static int within(const int32_t *values, size_t count, int32_t low, int32_t high) {
    while (count--)
        if (values[count] < low || values[count] > high) return 0;
    return 1;
}

size_t nn_inverse_state_size(const int32_t *params, size_t count, size_t inputs, size_t outputs) {
    if (count < NN_INVERSE_HEADER || params[VERSION] != NN_INVERSE_VERSION) return 0;
    if (!within(params + CONTROLLED, 3, 0, NN_INVERSE_MAX_TAGS)) return 0;
    if (remembered(params) > NN_INVERSE_MAX_TAGS) return 0;
    const size_t moves = (size_t)params[MOVES], fixed = NN_INVERSE_HEADER + NN_INVERSE_STAGES + 3 * moves;
    if (inputs != remembered(params) + (size_t)params[CONTROLLED]) return 0;
    if (outputs != (uint32_t)moves * features(params) || count != (uint32_t)fixed + outputs) return 0;
    const int32_t *rates = params + NN_INVERSE_HEADER, *limits = rates + NN_INVERSE_STAGES;
    if (!within(rates, NN_INVERSE_STAGES, 1, 65536L) || !within(params + fixed, outputs, 0, 60)) return 0;
    for (size_t j = 0; j < moves; j++, limits += 3)
        if (!within(limits, 2, -32768L, 32767) || limits[0] > limits[1] || limits[2] < 0) return 0;
    return 1 + moves + NN_INVERSE_STAGES * remembered(params);
}

void nn_inverse_start(const int32_t *params, int32_t *state, const int16_t *tags) {
    *state++ = params[REFILL];
    for (int32_t j = 0; j < params[MOVES]; j++) *state++ = 0;
    for (size_t i = 0; i < NN_INVERSE_STAGES * remembered(params); i++)
        state[i] = tags[i / NN_INVERSE_STAGES] * ONE;
}

/* How far memory i lags what it follows: its tag, or the stage before it. */
static int32_t change(const int32_t *memories, const int16_t *tags, size_t i) {
    const int32_t followed = i % NN_INVERSE_STAGES ? memories[i - 1] : tags[i / NN_INVERSE_STAGES] * ONE;
    return followed - memories[i];
}

void nn_inverse_step(const int32_t *params, int32_t *state, const int16_t *tags, const int16_t *gains,
                     int16_t *moves) {
    const size_t controlled = (size_t)params[CONTROLLED], count = features(params);
    const int32_t *rates = params + NN_INVERSE_HEADER, *limits = rates + NN_INVERSE_STAGES;
    const int32_t *shifts = limits + 3 * params[MOVES];
    const int16_t *applied = tags + controlled, *setpoints = tags + remembered(params);
    int32_t *owed = state + 1, *memories = owed + params[MOVES];

    for (int32_t j = 0; j < params[MOVES]; j++, limits += 3, gains += count, shifts += count) {
        int64_t sum = owed[j];
        for (size_t i = 0; i < count && state[0] <= 0; i++) {
            const int64_t feature = i < controlled ? ((int32_t)setpoints[i] - tags[i]) * ONE
                                                   : change(memories, tags, i - controlled);
            sum += feature * gains[i] * 256 >> shifts[i];
        }
        owed[j] = (int32_t)(sum % ONE);
        moves[j] = (int16_t)clamp(applied[j] + clamp(sum / ONE, -limits[2], limits[2]), limits[0], limits[1]);
    }
    for (size_t i = count - controlled; i-- > 0;) { /* last first, so that each stage follows an old value */
        const int64_t lag = change(memories, tags, i);
        memories[i] += (int32_t)((lag * rates[i % NN_INVERSE_STAGES] + 32768L) >> 16);
    }
    if (state[0] > 0) state[0]--;
}
