/* The forward pass in fixed point. Each lane holds one unit, and takes its inputs two at a time. */

INLINE vi viload(const void *from)
{
    vi v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vi both_inputs(const int16_t *in)
{
    int32_t pair;
    memcpy(&pair, in, sizeof pair);
    return visplat(pair);
}

INLINE int forward_fixed_units(const int vectors, const nn_packed_layer *layer, const int32_t *weights,
                               const int16_t *in, int16_t *out)
{
    const int chains = vectors <= 2 ? 2 : 1, stride = layer->stride;
    const vi guard = visplat(layer->guard);
    vi sum[2][8];
    UNROLL for (int v = 0; v < vectors; v++) sum[0][v] = viload(weights + v * LANES), sum[1][v] = visplat(0);
    const int16_t *end = in + 2 * layer->pairs;
    for (weights += stride; end - in >= 2 * chains;)
        UNROLL for (int c = 0; c < chains; c++, in += 2, weights += stride)
            UNROLL for (int v = 0; v < vectors; v++)
                sum[c][v] += vshift(vpairs(viload(weights + v * LANES), both_inputs(in)), guard);
    UNROLL for (int v = 0; chains == 2 && v < vectors; v++) {
        if (in < end) sum[0][v] += vshift(vpairs(viload(weights + v * LANES), both_inputs(in)), guard);
        sum[0][v] += sum[1][v];
    }
    if (layer->activation == NN_SIGMOID && layer->shift >= 0) {
        UNROLL for (int v = 0; v < vectors; v++)
            vstore16(out + v * LANES, activate_fixed(NN_SIGMOID, vshift(sum[0][v], visplat(layer->shift))));
    } else if (layer->activation == NN_LINEAR && layer->shift >= 0) {
        UNROLL for (int v = 0; v < vectors; v++) vstore16(out + v * LANES, vshift(sum[0][v], visplat(layer->shift)));
    } else {
        vi arguments[8];
        UNROLL for (int v = 0; v < vectors; v++) arguments[v] = argument(sum[0][v], layer->shift);
        for (int v = 0; v < vectors; v++) vstore16(out + v * LANES, activate_fixed(layer->activation, arguments[v]));
    }
    return vectors * LANES;
}

static const int16_t *forward_fixed(const nn_packed *packed, const int16_t *x, int16_t *signals)
{
    const nn_fixed *net = packed->net;
    const int16_t *in = x;
    if (net->inputs % 2) in = memcpy(signals, x, sizeof *x * net->inputs); /* the last pair would overrun x */
    for (const nn_packed_layer *layer = packed->layers, *last = layer + net->depth - 1; layer <= last; layer++) {
        const int32_t *weights = packed->packed + layer->weights;
        int16_t *out = signals + layer->output;
        if (net->linear_path && layer == last)
            memcpy(signals + layer[-1].output + layer[-1].units, x, sizeof *x * net->inputs);
        for (int j = 0, left; (left = layer->units - j) > 0;) {
            if (left <= LANES) j += forward_fixed_units(1, layer, weights + j, in, out + j);
            else if (left <= 3 * LANES) j += forward_fixed_units(2, layer, weights + j, in, out + j);
            else if (left <= 7 * LANES) j += forward_fixed_units(4, layer, weights + j, in, out + j);
            else j += forward_fixed_units(8, layer, weights + j, in, out + j);
        }
        in = out;
    }
    return in;
}
