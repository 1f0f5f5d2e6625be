/* The forward pass for one row in floating point.

   A layer's weights are a matrix whose padded rows run along the units or, if it is narrow, along the inputs.
   `combine` does the forward pass of the first kind. `dots` does that of the second, and the backward pass of
   the first. Padding weights are always zero. */

/* Add the sum of factors[i] * row i to `vectors` totals. Several chains hide the adder's latency. */
INLINE void combine(vf *total, const int vectors, const float *matrix, int stride, const float *factors, int rows)
{
    const int chains = vectors == 1 ? 6 : vectors == 2 ? 4 : vectors <= 4 ? 2 : 1;
    vf sum[8];
    UNROLL for (int k = 0; k < chains * vectors; k++) sum[k] = k < vectors ? total[k] : vsplat(0.0f);
    for (; rows >= chains; rows -= chains, factors += chains)
        UNROLL for (int c = 0; c < chains; c++, matrix += stride)
            UNROLL for (int v = 0; v < vectors; v++) sum[c * vectors + v] += factors[c] * vload(matrix + v * LANES);
    UNROLL for (int c = 0; c < chains - 1; c++)
        if (c < rows)
            UNROLL for (int v = 0; v < vectors; v++)
                sum[c * vectors + v] += factors[c] * vload(matrix + c * stride + v * LANES);
    if (chains == 6) sum[0] += sum[4], sum[1] += sum[5];
    if (chains >= 4)
        UNROLL for (int k = 0; k < 2 * vectors; k++) sum[k] += sum[k + 2 * vectors];
    if (chains >= 2)
        UNROLL for (int k = 0; k < vectors; k++) sum[k] += sum[k + vectors];
    UNROLL for (int v = 0; v < vectors; v++) total[v] = sum[v];
}

/* `combine` for a matrix that outgrows the first cache. Calls take its bands in alternate directions, so each
   starts with what the last has left there. The bands' sums are added in one order, so results do not change. */
INLINE void combine_bands(vf *total, const float *matrix, int stride, const float *factors, int rows, int reversed)
{
    enum { BANDS = 3 };
    vf sums[BANDS][8];
    for (int k = 0; k < BANDS; k++) {
        int band = reversed ? BANDS - 1 - k : k, first = band * rows / BANDS;
        vf sum[8];
        UNROLL for (int v = 0; v < 8; v++) sum[v] = vsplat(0.0f);
        combine(sum, 8, matrix + first * stride, stride, factors + first, (band + 1) * rows / BANDS - first);
        UNROLL for (int v = 0; v < 8; v++) sums[band][v] = sum[v];
    }
    UNROLL for (int band = 0; band < BANDS; band++)
        UNROLL for (int v = 0; v < 8; v++) total[v] += sums[band][v];
}

/* Lane r is the dot product of row r with x, for up to `group` rows; later lanes repeat them. */
INLINE vf dots(const int group, const float *matrix, int stride, const float *x, int rows)
{
    vf sum[LANES];
    const float *row[LANES];
    UNROLL for (int r = 0; r < group; r++) {
        row[r] = matrix + (r < rows ? r : 0) * stride;
        sum[r] = vload(row[r]) * vload(x);
    }
    for (int i = LANES; i < stride; i += LANES)
        UNROLL for (int r = 0; r < group; r++) sum[r] += vload(row[r] + i) * vload(x + i);
    UNROLL for (int level = 0; level < 4; level++) {
        const int span = 1 << level;
        UNROLL for (int r = 0; r < LANES / 2; r++)
            if (2 * r * span < group && span < LANES) sum[r] = vfold(sum[2 * r], sum[2 * r + (span < group)], span);
    }
    return sum[0];
}

/* One unit with few inputs is quicker outside the vector unit. */
INLINE float lone_sum(float bias, const float *weights, const float *in, int count)
{
    float a = bias, b = 0.0f, c = 0.0f, d = 0.0f;
    for (; count >= 4; count -= 4, weights += 4, in += 4)
        a += weights[0] * in[0], b += weights[1] * in[1], c += weights[2] * in[2], d += weights[3] * in[3];
    if (count > 0) b += weights[0] * in[0];
    if (count > 1) c += weights[1] * in[1];
    if (count > 2) d += weights[2] * in[2];
    return (a + b) + (c + d);
}

INLINE vf reshape(const nn_mlp_layer *layer, vf sum)
{
    return layer->reshaped ? (sum - layer->centre) * layer->slope : sum;
}

APART void finish_any(const nn_mlp_layer *layer, float *sums, int count, float *out)
{
    for (int j = 0; j < count; j += LANES) {
        vf sum = reshape(layer, vload(sums + j));
        vstore(sums + j, sum);
        vstore(out + j, activate(layer->activation, sum));
    }
}

INLINE void finish(const nn_mlp_layer *layer, const vf *total, const int vectors, float *out, float *sums)
{
    if (layer->activation == NN_SIGMOID && !layer->reshaped) {
        UNROLL for (int v = 0; v < vectors; v++) vstore(out + v * LANES, activate(NN_SIGMOID, total[v]));
    } else if (layer->activation == NN_LINEAR && !layer->reshaped) {
        UNROLL for (int v = 0; v < vectors; v++) vstore(out + v * LANES, total[v]);
    } else {
        UNROLL for (int v = 0; v < vectors; v++) vstore(sums + v * LANES, total[v]);
        finish_any(layer, sums, vectors * LANES, out);
    }
}

INLINE int forward_units(const int vectors, const nn_mlp *net, const nn_mlp_layer *layer, int first,
                         const float *in, float *work)
{
    vf total[8];
    UNROLL for (int v = 0; v < vectors; v++) total[v] = vload(net->weights + layer->biases + first + v * LANES);
    const float *weights = net->weights + layer->weights + first;
    if (vectors == 8 && layer->fan_in >= 64)
        combine_bands(total, weights, layer->input_step, in, layer->fan_in, *NN_DIRECTION(net, work) > 0.0f);
    else
        combine(total, vectors, weights, layer->input_step, in, layer->fan_in);
    finish(layer, total, vectors, work + layer->output + first, NN_SUMS(net, work) + layer->output + first);
    return vectors * LANES;
}

INLINE void forward_narrow(const nn_mlp *net, const nn_mlp_layer *layer, const float *in, float *work)
{
    const float *weights = net->weights + layer->weights, *biases = net->weights + layer->biases;
    float *out = work + layer->output;
    vf total = vload(biases);
    if (layer->fan_in <= NN_FEW_INPUTS) {
        float sum = lone_sum(*biases, weights, in, layer->fan_in);
        if (layer->activation == NN_LINEAR && !layer->reshaped) {
            vstore(out, total); /* its padding */
            *out = sum;
            return;
        }
        total = (vf){sum};
    } else if (layer->units <= 2) {
        total += dots(LANES < 2 ? 1 : 2, weights, layer->unit_step, in, layer->units);
    } else {
        total += dots(LANES < 4 ? 1 : 4, weights, layer->unit_step, in, layer->units);
    }
    finish(layer, &total, 1, out, NN_SUMS(net, work) + layer->output);
}

APART void forward_wide(const nn_mlp *net, const nn_mlp_layer *layer, const float *in, float *work)
{
    for (int j = 0, left; (left = layer->units - j) > 0;) {
        if (left <= LANES) j += forward_units(1, net, layer, j, in, work);
        else if (left <= 2 * LANES) j += forward_units(2, net, layer, j, in, work);
        else if (left <= 3 * LANES) j += forward_units(3, net, layer, j, in, work);
        else if (left <= 7 * LANES) j += forward_units(4, net, layer, j, in, work);
        else j += forward_units(8, net, layer, j, in, work);
    }
}

APART void join_linear_path(const nn_mlp *net, const float *x, float *work)
{
    const nn_mlp_layer *last = NN_LAST(net);
    float *path = work + last->input + last[-1].units;
    vstore(path + net->inputs, vsplat(0.0f));
    memcpy(path, x, sizeof *x * net->inputs);
}

static const float *forward(const nn_mlp *net, const float *x, float *work)
{
    const float *in = x;
    *NN_DIRECTION(net, work) = *NN_DIRECTION(net, work) > 0.0f ? 0.0f : 1.0f;
    if (net->radial) radial_forward(net, x, work), in = work + net->layers->output;
    for (const nn_mlp_layer *layer = net->layers + net->radial, *last = NN_LAST(net); layer <= last; layer++) {
        if (net->linear_path && layer == last && net->depth > 1) join_linear_path(net, x, work);
        if (LANES >= 4 && layer->narrow) {
            forward_narrow(net, layer, in, work);
        } else if (layer->units <= LANES) {
            forward_units(1, net, layer, 0, in, work);
        } else if (layer->units <= 2 * LANES) {
            forward_units(2, net, layer, 0, in, work);
        } else {
            forward_wide(net, layer, in, work);
        }
        in = work + layer->output;
    }
    return in;
}

static int predict(const nn_mlp *net, const void *x, void *y, int doubles, float *work)
{
    float *scaled = NN_SPARE(net, work);
    const double *offset = net->offset, *scale = net->scale;
    int n = net->inputs, accepted = 1;
    if (doubles)
        for (int i = 0; i < n; i++) scaled[i] = (float)((((const double *)x)[i] - offset[i]) / scale[i]);
    else
        for (int i = 0; i < n; i++) scaled[i] = (float)((((const float *)x)[i] - offset[i]) / scale[i]);
    const float *out = forward(net, scaled, work);
    for (int i = 0; i < n; i++) accepted &= scaled[i] * scaled[i] < NN_HUGE_SQUARE;
    for (int j = 0; accepted && j < net->outputs; j++) { /* y may be x, whose fault must stay in view */
        double value = out[j] * scale[n + j] + offset[n + j];
        if (doubles) ((double *)y)[j] = value;
        else ((float *)y)[j] = (float)value;
    }
    return accepted;
}
