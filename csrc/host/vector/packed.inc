/* The forward pass in fixed point. Each lane holds one unit, and takes its inputs two at a time. */

INLINE vi viload(const void *from)
{
    vi v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void add_pair(vi *sum, const int vectors, const int32_t *weights, const int16_t *in, vi guard)
{
    int32_t pair;
    memcpy(&pair, in, sizeof pair);
    UNROLL for (int v = 0; v < vectors; v++) sum[v] += vshift(vpairs(viload(weights + v * LANES), visplat(pair)), guard);
}

APART void finish_fixed(const nn_packed_layer *layer, const int32_t *sums, int count, int16_t *out)
{
    for (int j = 0; j < count; j += LANES) {
        vi s = argument(viload(sums + j), layer->shift);
        vstore16(out + j, activate_fixed(layer->activation, s, s >> 31));
    }
}

INLINE int forward_fixed_units(const int vectors, const nn_packed_layer *layer, const int32_t *weights,
                               const int16_t *in, int16_t *out)
{
    const int chains = vectors == 1 ? 4 : vectors == 2 ? 2 : 1, stride = layer->stride;
    const vi guard = visplat(layer->guard);
    vi sum[8];
    UNROLL for (int k = 0; k < chains * vectors; k++) sum[k] = k < vectors ? viload(weights + k * LANES) : visplat(0);
    int left = layer->pairs;
    for (weights += stride; left >= chains; left -= chains)
        UNROLL for (int c = 0; c < chains; c++, in += 2, weights += stride)
            add_pair(sum + c * vectors, vectors, weights, in, guard);
    UNROLL for (int c = 0; c < chains - 1; c++)
        if (c < left) add_pair(sum + c * vectors, vectors, weights + c * stride, in + 2 * c, guard);
    if (chains == 4)
        UNROLL for (int k = 0; k < 2 * vectors; k++) sum[k] += sum[k + 2 * vectors];
    if (chains >= 2)
        UNROLL for (int k = 0; k < vectors; k++) sum[k] += sum[k + vectors];
    if (layer->activation == NN_SIGMOID && layer->shift >= 0) {
        UNROLL for (int v = 0; v < vectors; v++) {
            vi s = vshift(sum[v], visplat(layer->shift));
            vstore16(out + v * LANES, activate_fixed(NN_SIGMOID, s, sum[v] >> 31));
        }
    } else if (layer->activation == NN_LINEAR && layer->shift >= 0) {
        UNROLL for (int v = 0; v < vectors; v++) vstore16(out + v * LANES, vshift(sum[v], visplat(layer->shift)));
    } else {
        int32_t sums[8 * LANES];
        UNROLL for (int v = 0; v < vectors; v++) {
            vi total = sum[v];
            memcpy(sums + v * LANES, &total, sizeof total);
        }
        finish_fixed(layer, sums, vectors * LANES, out);
    }
    return vectors * LANES;
}

APART void forward_fixed_wide(const nn_packed_layer *layer, const int32_t *weights, const int16_t *in, int16_t *out)
{
    for (int j = 0, left; (left = layer->units - j) > 0;) {
        if (left <= LANES) j += forward_fixed_units(1, layer, weights + j, in, out + j);
        else if (left <= 2 * LANES) j += forward_fixed_units(2, layer, weights + j, in, out + j);
        else if (left <= 3 * LANES) j += forward_fixed_units(3, layer, weights + j, in, out + j);
        else if (left <= 7 * LANES) j += forward_fixed_units(4, layer, weights + j, in, out + j);
        else j += forward_fixed_units(8, layer, weights + j, in, out + j);
    }
}

/* A lone linear unit with few inputs is quicker outside the vector unit. */
INLINE int16_t lone_unit(const nn_packed_layer *layer, const int32_t *weights, const int16_t *in)
{
    int32_t sum = *weights;
    for (int i = 0; i < 2 * layer->pairs; i += 2) {
        int16_t pair[2];
        memcpy(pair, weights += layer->stride, sizeof pair);
        sum += (pair[0] * in[i] + pair[1] * in[i + 1]) >> layer->guard;
    }
    sum >>= layer->shift;
    return (int16_t)(sum > INT16_MAX ? INT16_MAX : sum < INT16_MIN ? INT16_MIN : sum);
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
        int plain = layer->activation == NN_LINEAR && layer->shift >= 0;
        if (plain && layer->units == 1 && 2 * layer->pairs <= NN_FEW_INPUTS) *out = lone_unit(layer, weights, in);
        else if (layer->units <= LANES) forward_fixed_units(1, layer, weights, in, out);
        else if (layer->units <= 2 * LANES) forward_fixed_units(2, layer, weights, in, out);
        else forward_fixed_wide(layer, weights, in, out);
        in = out;
    }
    return in;
}
