/* One row at a time in floating point: forward, backward and the weight update.

   A layer's weights are a matrix whose padded rows run along the units or, if it is narrow, along the inputs.
   So `combine` does the forward pass of the one kind and the backward pass of the other, and `dots` the reverse.
   Padding weights are always zero. */

/* 1 in the first `count` lanes, and 0 in the rest. */
INLINE vf vfirst(int count)
{
    static const float edge[2 * NN_MAX_LANES] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return vload(edge + NN_MAX_LANES - (count < LANES ? count : LANES));
}

/* Add the sum of factors[i] * row i to `vectors` totals. Several chains hide the adder's latency. */
INLINE void combine(vf *total, const int vectors, const float *matrix, int stride, const float *factors, int rows)
{
    const int chains = vectors <= 2 ? 4 : vectors <= 4 ? 2 : 1;
    vf sum[8];
    UNROLL for (int k = 0; k < chains * vectors; k++) sum[k] = k < vectors ? total[k] : vsplat(0.0f);
    for (; rows >= chains; rows -= chains, factors += chains)
        UNROLL for (int c = 0; c < chains; c++, matrix += stride)
            UNROLL for (int v = 0; v < vectors; v++) sum[c * vectors + v] += factors[c] * vload(matrix + v * LANES);
    UNROLL for (int c = 0; c < chains - 1; c++)
        if (c < rows)
            UNROLL for (int v = 0; v < vectors; v++)
                sum[c * vectors + v] += factors[c] * vload(matrix + c * stride + v * LANES);
    if (chains == 4)
        UNROLL for (int k = 0; k < 2 * vectors; k++) sum[k] += sum[k + 2 * vectors];
    if (chains >= 2)
        UNROLL for (int k = 0; k < vectors; k++) sum[k] += sum[k + vectors];
    UNROLL for (int v = 0; v < vectors; v++) total[v] = sum[v];
}

/* `combine` for a matrix that outgrows the first cache. Calls take its bands in alternate directions, so each
   starts with what the last has left there. The bands' sums are added in one order, so results do not change. */
INLINE void combine_bands(vf *total, const float *matrix, int stride, const float *factors, int rows, int upward)
{
    vf sums[NN_BANDS][8];
    for (int k = 0; k < NN_BANDS; k++) {
        int band = upward ? NN_BANDS - 1 - k : k, first = band * rows / NN_BANDS;
        vf sum[8];
        UNROLL for (int v = 0; v < 8; v++) sum[v] = vsplat(0.0f);
        combine(sum, 8, matrix + first * stride, stride, factors + first, (band + 1) * rows / NN_BANDS - first);
        UNROLL for (int v = 0; v < 8; v++) sums[band][v] = sum[v];
    }
    UNROLL for (int band = 0; band < NN_BANDS; band++)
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
        combine_bands(total, weights, layer->input_step, in, layer->fan_in, *NN_TURN(net, work) > 0.0f);
    else
        combine(total, vectors, weights, layer->input_step, in, layer->fan_in);
    finish(layer, total, vectors, work + layer->output + first, NN_SUMS(net, work) + layer->output + first);
    return vectors * LANES;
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
    *NN_TURN(net, work) = *NN_TURN(net, work) > 0.0f ? 0.0f : 1.0f;
    if (net->radial) radial_forward(net, x, work), in = work + net->layers->output;
    for (const nn_mlp_layer *layer = net->layers + net->radial, *last = NN_LAST(net); layer <= last; layer++) {
        if (net->linear_path && layer == last && net->depth > 1) join_linear_path(net, x, work);
        if (LANES >= 4 && layer->narrow) {
            const float *weights = net->weights + layer->weights;
            vf total = vload(net->weights + layer->biases);
            if (layer->fan_in <= 16) total = (vf){lone_sum(net->weights[layer->biases], weights, in, layer->fan_in)};
            else if (layer->units <= 2) total += dots(LANES < 2 ? 1 : 2, weights, layer->unit_step, in, layer->units);
            else total += dots(LANES < 4 ? 1 : 4, weights, layer->unit_step, in, layer->units);
            finish(layer, &total, 1, work + layer->output, NN_SUMS(net, work) + layer->output);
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
    int n = net->inputs, finite = 1;
    if (doubles)
        for (int i = 0; i < n; i++) scaled[i] = (float)((((const double *)x)[i] - offset[i]) / scale[i]);
    else
        for (int i = 0; i < n; i++) scaled[i] = (float)((((const float *)x)[i] - offset[i]) / scale[i]);
    const float *out = forward(net, scaled, work);
    for (int i = 0; i < n; i++) finite &= scaled[i] - scaled[i] == 0.0f;
    double poison = finite ? 0.0 : NAN;
    if (doubles)
        for (int j = 0; j < net->outputs; j++) ((double *)y)[j] = out[j] * scale[n + j] + offset[n + j] + poison;
    else
        for (int j = 0; j < net->outputs; j++) ((float *)y)[j] = (float)(out[j] * scale[n + j] + offset[n + j] + poison);
    return finite;
}

/* The activation's derivative, from its output or, where that is ambiguous, its input. */
INLINE vf steepness(int activation, vf y, const float *sum)
{
    switch (activation) {
    case NN_LINEAR: return vsplat(1.0f);
    case NN_SIGMOID: return y - y * y;
    case NN_TANH: return 1.0f - y * y;
    case NN_SYMMETRIC: return 0.5f - 0.5f * y * y;
    case NN_RELU: return 1.0f - vstep(-y);
    case NN_SATURATION: return 1.0f - vstep(y * y - 1.0f);
    case NN_GAUSSIAN: return -2.0f * vload(sum) * y;
    default: return vsplat(0.0f);
    }
}

/* Store the derivatives by a vector of units' sums, given those by their outputs. */
INLINE void set_deltas(const nn_mlp *net, const nn_mlp_layer *layer, int first, vf by_outputs, float *work)
{
    int at = layer->output + first;
    vf factor = steepness(layer->activation, vload(work + at), NN_SUMS(net, work) + at);
    vstore(NN_DELTAS(net, work) + at, by_outputs * (factor * (layer->slope * vfirst(layer->units - first))));
}

/* The derivatives by a vector of a layer's inputs. */
INLINE vf pull_back(const nn_mlp *net, const nn_mlp_layer *layer, int first, const float *work)
{
    const float *weights = net->weights + layer->weights + first * layer->input_step;
    const float *deltas = NN_DELTAS(net, work) + layer->output;
    vf total = vsplat(0.0f);
    if (layer->narrow) {
        for (int j = 0; j < layer->units; j++) total += deltas[j] * vload(weights + j * layer->unit_step);
        return total;
    }
    return dots(LANES, weights, layer->input_step, deltas, layer->fan_in - first);
}

static void backward(const nn_mlp *net, float *work)
{
    for (const nn_mlp_layer *layer = NN_LAST(net); layer > net->layers; layer--)
        for (int i = 0; i < layer[-1].units; i += LANES)
            set_deltas(net, layer - 1, i, pull_back(net, layer, i, work), work);
}

INLINE void nudge(float *weights, float *velocity, vf push, float momentum)
{
    vf change = momentum * vload(velocity) + push;
    vstore(velocity, change);
    vstore(weights, vload(weights) + change);
}

INLINE int update_units(const int vectors, float *weights, float *velocity, int stride, const float *deltas,
                        const float *in, int rows, float momentum)
{
    vf delta[8];
    UNROLL for (int v = 0; v < vectors; v++) delta[v] = vload(deltas + v * LANES);
    for (int i = 0; i < rows; i++, weights += stride, velocity += stride) {
        float x = in[i];
        UNROLL for (int v = 0; v < vectors; v++)
            nudge(weights + v * LANES, velocity + v * LANES, x * delta[v], momentum);
    }
    return vectors * LANES;
}

/* Move the weights of `count` inputs, and with the last of them the biases. The deltas carry the rate. */
INLINE void update(nn_mlp *net, const nn_mlp_layer *layer, int first, int count, const float *in, float momentum,
                   const float *work)
{
    const float *deltas = NN_DELTAS(net, work) + layer->output;
    int units = layer->units, stride = layer->input_step, start = layer->weights + first * stride;
    float *weights = net->weights + start, *velocity = net->velocity + start;
    in += first;
    if (layer->narrow) {
        for (int i = 0; i < count; i += LANES) {
            vf x = vload(in + i) * vfirst(count - i);
            for (int j = 0, at = i, step = layer->unit_step; j < units; j++, at += step)
                nudge(weights + at, velocity + at, deltas[j] * x, momentum);
        }
    } else {
        for (int j = 0, left; (left = units - j) > 0;) {
            float *w = weights + j, *v = velocity + j;
            if (left <= LANES) j += update_units(1, w, v, stride, deltas + j, in, count, momentum);
            else if (left <= 3 * LANES) j += update_units(2, w, v, stride, deltas + j, in, count, momentum);
            else if (left <= 7 * LANES) j += update_units(4, w, v, stride, deltas + j, in, count, momentum);
            else j += update_units(8, w, v, stride, deltas + j, in, count, momentum);
        }
    }
    if (first + count == layer->fan_in)
        for (int j = 0, at = layer->biases; j < units; j += LANES, at += LANES)
            nudge(net->weights + at, net->velocity + at, vload(deltas + j), momentum);
}

static float learn(nn_mlp *net, const float *x, const float *y, float rate, float momentum, float limit,
                   float *work)
{
    const nn_mlp_layer *last = NN_LAST(net);
    float *targets = NN_SPARE(net, work), square = 0.0f;
    vstore(targets + (net->outputs & -LANES), vsplat(0.0f));
    for (int j = 0; j < net->outputs; j++) targets[j] = y[j];
    *NN_TURN(net, work) = 1.0f; /* the forward pass starts where the last update ended */
    const float *out = forward(net, x, work);
    for (int j = 0; j < net->outputs; j++) square += (y[j] - out[j]) * (y[j] - out[j]);
    if (!(square < limit)) return square;
    for (int j = 0; j < net->outputs; j += LANES)
        set_deltas(net, last, j, rate * (vload(targets + j) - vload(out + j)), work);
    /* Each band of weights is updated while the backward pass has it in the cache, and last band first. */
    for (const nn_mlp_layer *layer = last; layer > net->layers; layer--)
        for (int end = layer->fan_in, first; end > 0; end = first) {
            first = (end - 1) & -NN_MAX_LANES;
            for (int i = first; i < end && i < layer[-1].units; i += LANES)
                set_deltas(net, layer - 1, i, pull_back(net, layer, i, work), work);
            update(net, layer, first, end - first, work + layer->input, momentum, work);
        }
    update(net, net->layers, 0, net->inputs, x, momentum, work);
    return square;
}

static void derive(const nn_mlp *net, const float *x, int output, float gain, float *by_inputs,
                   float *by_weights, float *work)
{
    const nn_mlp_layer *last = NN_LAST(net);
    for (int j = 0; j < net->outputs; j += LANES) {
        vf chosen = output < j ? vsplat(0.0f) : vfirst(output + 1 - j) - vfirst(output - j);
        set_deltas(net, last, j, gain * chosen, work);
    }
    backward(net, work);
    if (net->radial) radial_derive(net, x, by_inputs, by_weights, work);
    if (by_inputs) {
        for (int i = 0; !net->radial && i < net->inputs; i += LANES)
            vstore(by_inputs + i, pull_back(net, net->layers, i, work));
        if (net->linear_path && net->depth > 1) {
            const float *path = net->weights + last->weights + last[-1].units * last->input_step;
            float delta = NN_DELTAS(net, work)[last->output + output];
            for (int i = 0; i < net->inputs; i++)
                by_inputs[i] += delta * path[i * last->input_step + output * last->unit_step];
        }
    }
    if (!by_weights) return;
    by_weights += net->radial * (net->inputs + 1) * net->layers->units;
    for (const nn_mlp_layer *layer = net->layers + net->radial; layer <= last; layer++) {
        const float *in = layer == net->layers ? x : work + layer->input;
        const float *deltas = NN_DELTAS(net, work) + layer->output;
        for (int i = 0, fan_in = layer->fan_in, units = layer->units; i <= fan_in; i++, by_weights += units) {
            float signal = i < fan_in ? in[i] : 1.0f;
            for (int j = 0; j < units; j += LANES) vstore(by_weights + j, signal * vload(deltas + j));
        }
    }
}
