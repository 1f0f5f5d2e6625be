/* Derivatives and the weight update for one row in floating point. */

/* 1 in the first `count` lanes, and 0 in the rest. */
INLINE vf vfirst(int count)
{
    static const float edge[2 * NN_MAX_LANES] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return vload(edge + NN_MAX_LANES - (count < LANES ? count : LANES));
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

INLINE int update_units(const int vectors, float *restrict weights, float *restrict velocity, int stride,
                        const float *deltas, const float *restrict in, int rows, float momentum)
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
    *NN_DIRECTION(net, work) = 1.0f; /* the forward pass starts where the last update ended */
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
