#include <string.h>

#include "vector/kernels.h"

#include "nn_scalar.inc"

#include "nn_fixed.inc"

void nn_packed_plan(nn_packed *packed)
{
    const nn_fixed *net = packed->net;
    int weights = 0, signals = 0;
    for (int l = 0; l < net->depth; l++) {
        nn_packed_layer *layer = &packed->layers[l];
        uint16_t fan_in = nn_fixed_fan_in(net, l);
        layer->units = net->layers[l].units;
        layer->activation = net->layers[l].activation;
        layer->pairs = (fan_in + 1) / 2;
        layer->stride = nn_round_up(layer->units, packed->kernels->lanes);
        layer->guard = guard_bits(fan_in);
        layer->shift = argument_shift(&net->layers[l], layer->guard);
        layer->weights = weights;
        layer->output = signals += nn_round_up(fan_in + 1, NN_MAX_LANES);
        weights += (layer->pairs + 1) * layer->stride;
    }
    packed->packed_count = weights;
    packed->signal_count = signals + nn_round_up(net->outputs, NN_MAX_LANES);
}

void nn_packed_refresh(nn_packed *packed)
{
    const nn_fixed *net = packed->net;
    const int16_t *weight = net->weights;
    for (int l = 0; l < net->depth; l++) {
        const nn_packed_layer *layer = &packed->layers[l];
        int32_t *first = packed->packed + layer->weights;
        int fan_in = nn_fixed_fan_in(net, l), bits = l ? net->layers[l - 1].output_bits : net->input_bits;
        for (int i = 0; i < fan_in; i += 2) {
            int32_t *row = first + (i / 2 + 1) * layer->stride;
            for (int j = 0; j < layer->units; j++) {
                int16_t pair[2] = {weight[j], 0};
                if (i + 1 < fan_in) pair[1] = weight[layer->units + j];
                memcpy(row + j, pair, sizeof pair);
            }
            weight += (i + 1 < fan_in ? 2 : 1) * layer->units;
        }
        for (int j = 0; j < layer->units; j++) first[j] = first_term(*weight++, bits, layer->guard, layer->shift);
    }
}

void nn_packed_predict(const nn_packed *packed, const int16_t *x, int16_t *y, size_t rows, int16_t *signals)
{
    for (; rows; rows--, x += packed->net->inputs, y += packed->net->outputs)
        memcpy(y, packed->kernels->forward_fixed(packed, x, signals), sizeof *y * packed->net->outputs);
}

double nn_packed_learn(nn_packed *packed, const nn_fixed_learner *learner, const int16_t *x, const int16_t *y,
                       const int64_t *order, size_t count, int16_t *signals)
{
    const nn_fixed *net = packed->net;
    double total = 0.0;
    for (size_t k = 0; k < count; k++) {
        size_t r = order ? (size_t)order[k] : k;
        total += (double)nn_fixed_learn(net, learner, x + r * net->inputs, y + r * net->outputs, signals);
    }
    nn_packed_refresh(packed);
    return total;
}
