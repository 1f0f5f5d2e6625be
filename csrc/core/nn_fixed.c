#include "nn_fixed.h"

#include "nn_scalar.inc"

#include "nn_fixed.inc"

enum { DELTA_BITS = 24, MASTER_BITS = 16, LAYER_WORDS = 4 };

static int has_path(const nn_fixed *net, int layer) { return net->linear_path && layer == net->depth - 1; }

static int source_bits(const nn_fixed *net, int layer)
{
    return layer ? net->layers[layer - 1].output_bits : net->input_bits;
}

uint16_t nn_fixed_fan_in(const nn_fixed *net, int layer)
{
    if (layer == 0) return net->inputs;
    return (uint16_t)(net->layers[layer - 1].units + (has_path(net, layer) ? net->inputs : 0));
}

static int within(int value, int least, int most) { return value >= least && value <= most; }

static int well_formed(const nn_fixed_layer *layer)
{
    int unbounded = layer->activation == NN_LINEAR || layer->activation == NN_RELU;
    return within(layer->units, 1, NN_FIXED_MAX_UNITS) && within(layer->activation, NN_LINEAR, NN_SIGN) &&
           within(layer->product_bits, 0, 30) && within(layer->output_bits, unbounded ? 0 : 15, 15);
}

int nn_fixed_open(nn_fixed *net, const int16_t *words, size_t count)
{
    if (count < NN_FIXED_HEADER || words[0] != NN_FIXED_VERSION || !within(words[1], 1, NN_FIXED_MAX_UNITS) ||
        !within(words[2], 0, 15) || !within(words[3], 1, NN_FIXED_MAX_DEPTH) || !within(words[4], 0, words[3] > 1))
        return 0;
    size_t header = NN_FIXED_HEADER + LAYER_WORDS * (size_t)words[3];
    if (count < header) return 0;
    net->inputs = (uint16_t)words[1];
    net->input_bits = (uint8_t)words[2];
    net->depth = (uint8_t)words[3];
    net->linear_path = (uint8_t)words[4];
    net->layers = (const nn_fixed_layer *)(words + NN_FIXED_HEADER);
    net->weights = words + header;
    uint32_t weights = 0, signals = 0;
    for (int l = 0; l < net->depth; l++) {
        if (!well_formed(&net->layers[l])) return 0;
        net->outputs = (uint16_t)net->layers[l].units;
        weights += (nn_fixed_fan_in(net, l) + (uint32_t)1) * net->outputs;
        signals += net->outputs + (has_path(net, l) ? net->inputs : 0u);
    }
    if (count - header != weights || signals > UINT16_MAX) return 0;
    net->weight_count = weights;
    net->signal_count = (uint16_t)signals;
    for (uint32_t i = 0; i < weights; i++)
        if (net->weights[i] == INT16_MIN) return 0;
    return 1;
}

/* The activation's derivative, with 15 fraction bits. */
static int32_t steepness(int activation, int32_t s, int32_t y)
{
    const int32_t one = 32768, least = 64; /* a unit whose output has rounded to its limit can still return */
    switch (activation) {
    case NN_LINEAR: return one;
    case NN_SIGMOID: return vimax(least, y - ((y * y + 16384) >> 15));
    case NN_TANH: return vimax(least, one - ((y * y + 16384) >> 15));
    case NN_SYMMETRIC: return vimax(least, one / 2 - ((y * y + 32768) >> 16));
    case NN_RELU: return y > 0 ? one : 0;
    case NN_SATURATION: return s > -one && s < one ? one : 0;
    case NN_GAUSSIAN: return (int32_t)((-(int64_t)s * y + 8192) >> 14);
    default: return 0;
    }
}

/* Signals follow each other layer by layer, with a copy of the inputs before the last if it reads them. */
static const int16_t *forward(const nn_fixed *net, const int16_t *x, int16_t *out, int32_t *slopes)
{
    const int16_t *weights = net->weights, *in = x, *signals = out;
    for (int l = 0; l < net->depth; l++) {
        const nn_fixed_layer *layer = &net->layers[l];
        uint16_t fan_in = nn_fixed_fan_in(net, l), units = (uint16_t)layer->units;
        int guard = guard_bits(fan_in), shift = argument_shift(layer, guard), bits = source_bits(net, l);
        if (has_path(net, l))
            for (uint16_t i = 0; i < net->inputs; i++) *out++ = x[i];
        for (uint16_t j = 0; j < units; j++) {
            const int16_t *w = weights + j;
            int32_t sum = 0;
            uint16_t i = 0;
            for (; i + 1 < fan_in; i += 2, w += 2 * units)
                sum += ((int32_t)w[0] * in[i] + (int32_t)w[units] * in[i + 1]) >> guard;
            if (i < fan_in) sum += ((int32_t)*w * in[i]) >> guard, w += units;
            int32_t s = argument(sum + first_term(*w, bits, guard, shift), shift);
            out[j] = (int16_t)vimin(INT16_MAX, vimax(INT16_MIN, activate_fixed(layer->activation, s, s >> 31)));
            if (slopes) slopes[out - signals + j] = steepness(layer->activation, s, out[j]);
        }
        weights += (fan_in + (size_t)1) * units;
        in = out;
        out += units;
    }
    return in;
}

const int16_t *nn_fixed_forward(const nn_fixed *net, const int16_t *x, int16_t *signals)
{
    return forward(net, x, signals, NULL);
}

static int32_t saturate(int64_t value, int32_t limit)
{
    return value > limit ? limit : value < -limit ? -limit : (int32_t)value;
}

/* value / 2^shift, rounded and saturated. The shift may be as low as -31. */
static int32_t rescale(int64_t value, int shift)
{
    if (shift > 0) return saturate(((value >> (shift - 1)) + 1) >> 1, INT32_MAX);
    return saturate(saturate(value, INT32_MAX) * ((int64_t)1 << -shift), INT32_MAX);
}

/* Move the weights of one input, which start at `at`. `steps` are the deltas times the rate. */
static void update(const nn_fixed_learner *learner, size_t at, const int32_t *steps, uint16_t units,
                   int32_t input, int shift)
{
    const int32_t unit = (int32_t)1 << MASTER_BITS;
    for (uint16_t j = 0; j < units; j++, at++) {
        int64_t kept = ((int64_t)learner->velocity[at] * learner->momentum + NN_FIXED_ONE / 2) >> 16;
        int32_t change = saturate(kept + rescale((int64_t)steps[j] * input, shift), INT32_MAX);
        int32_t master = learner->weights[at] * unit + learner->residues[at];
        master = saturate((int64_t)master + change, INT16_MAX * unit);
        learner->velocity[at] = change;
        learner->weights[at] = (int16_t)((master + unit / 2) >> MASTER_BITS);
        learner->residues[at] = (int16_t)(master - learner->weights[at] * unit);
    }
}

uint64_t nn_fixed_learn(const nn_fixed *net, const nn_fixed_learner *learner, const int16_t *x,
                        const int16_t *y, int16_t *signals)
{
    /* Each unit's entry in `deltas` holds its activation's slope until its delta replaces it. */
    const int16_t *out = forward(net, x, signals, learner->deltas);
    int32_t *deltas = learner->deltas + (out - signals);
    uint64_t squares = 0;
    for (uint16_t j = 0; j < net->outputs; j++) {
        int64_t error = (int32_t)y[j] - out[j];
        squares += (uint64_t)(error * error);
        deltas[j] = rescale(error * deltas[j], net->layers[net->depth - 1].output_bits + 15 - DELTA_BITS);
    }
    size_t at = net->weight_count;
    for (int l = net->depth - 1; l >= 0; l--) {
        uint16_t fan_in = nn_fixed_fan_in(net, l), units = (uint16_t)net->layers[l].units;
        uint16_t hidden = l ? (uint16_t)net->layers[l - 1].units : 0;
        int product_bits = net->layers[l].product_bits, bits = source_bits(net, l);
        const int16_t *in = l ? out - fan_in : x;
        int32_t *earlier = l ? deltas - fan_in : NULL;
        at -= (fan_in + (size_t)1) * units;
        for (uint16_t i = 0; i < hidden; i++) {
            int64_t sum = 0;
            for (uint16_t j = 0; j < units; j++) sum += (int64_t)net->weights[at + (size_t)i * units + j] * deltas[j];
            earlier[i] = rescale((int64_t)rescale(sum, product_bits - bits) * earlier[i], 15);
        }
        for (uint16_t j = 0; j < units; j++) deltas[j] = rescale((int64_t)deltas[j] * learner->rate, 16);
        for (uint16_t i = 0; i <= fan_in; i++) {
            int own_bits = i >= hidden && i < fan_in ? net->input_bits : bits;
            update(learner, at + (size_t)i * units, deltas, units, i < fan_in ? in[i] : (int32_t)1 << bits,
                   DELTA_BITS - MASTER_BITS + 2 * own_bits - product_bits);
        }
        out = in;
        deltas = earlier;
    }
    return squares;
}
