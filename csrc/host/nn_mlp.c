#include <math.h>
#include <string.h>

#include "vector/kernels.h"

enum { FEW_ROWS = 4 }; /* fewer are quicker one at a time than as a block */
static const float DIVERGED = 1e12f;

static int block_rows(const nn_mlp *net) { return NN_BLOCK_VECTORS * net->kernels->lanes; }

/* In `work`, after a block's signals and their sums: its inputs and then its outputs, by rows. */
static float *staged_inputs(const nn_mlp *net, float *work) { return work + 2 * net->signal_count * block_rows(net); }

static float *staged_outputs(const nn_mlp *net, float *work)
{
    return staged_inputs(net, work) + net->inputs * block_rows(net) + NN_MAX_LANES;
}

void nn_mlp_plan(nn_mlp *net)
{
    int lanes = net->kernels->lanes, input = 0, width = net->inputs, padded = 0;
    net->weight_count = 0;
    for (int l = 0; l < net->depth; l++) {
        nn_mlp_layer *layer = &net->layers[l];
        int units = nn_round_up(layer->units, lanes);
        layer->fan_in = width + (net->linear_path && l > 0 && l == net->depth - 1 ? net->inputs : 0);
        int fan_in = nn_round_up(layer->fan_in, lanes);
        layer->reshaped = layer->slope != 1.0f || layer->centre != 0.0f;
        layer->narrow = l > 0 && layer->units <= 4 && layer->units < lanes &&
                        (layer->fan_in > NN_FEW_INPUTS || layer->units == 1);
        layer->input_step = layer->narrow ? 1 : units;
        layer->unit_step = layer->narrow ? fan_in : 1;
        layer->weights = padded;
        layer->biases = padded + (layer->narrow ? layer->units * fan_in : layer->fan_in * units);
        layer->input = input;
        layer->output = input += fan_in;
        padded = layer->biases + units;
        width = layer->units;
        net->weight_count += (layer->fan_in + 1) * layer->units;
    }
    net->outputs = width;
    net->padded_count = padded;
    net->signal_count = input + nn_round_up(width, lanes) + NN_MAX_LANES;
    int row = 5 * net->signal_count + net->weight_count + NN_MAX_LANES;
    int block = (2 * net->signal_count + net->inputs + net->outputs) * block_rows(net) + 2 * NN_MAX_LANES;
    net->work_count = row > block ? row : block;
}

/* Input number fan_in is the bias. */
static float *weight(const nn_mlp *net, const nn_mlp_layer *layer, int input, int unit)
{
    if (input == layer->fan_in) return net->weights + layer->biases + unit;
    return net->weights + layer->weights + input * layer->input_step + unit * layer->unit_step;
}

void nn_mlp_set_weights(nn_mlp *net, const double *flat)
{
    for (const nn_mlp_layer *layer = net->layers; layer <= NN_LAST(net); layer++)
        for (int i = 0; i <= layer->fan_in; i++)
            for (int j = 0; j < layer->units; j++) *weight(net, layer, i, j) = (float)*flat++;
}

void nn_mlp_get_weights(const nn_mlp *net, double *flat)
{
    for (const nn_mlp_layer *layer = net->layers; layer <= NN_LAST(net); layer++)
        for (int i = 0; i <= layer->fan_in; i++)
            for (int j = 0; j < layer->units; j++) *flat++ = *weight(net, layer, i, j);
}

const float *nn_mlp_forward(const nn_mlp *net, const float *x, float *work)
{
    return net->kernels->forward(net, x, work);
}

static void to_network(const nn_mlp *net, const double *x, float *scaled)
{
    for (int i = 0; i < net->inputs; i++) scaled[i] = (float)((x[i] - net->offset[i]) / net->scale[i]);
}

static double from_network(const nn_mlp *net, const float *y, int output)
{
    return y[output] * net->scale[net->inputs + output] + net->offset[net->inputs + output];
}

int nn_mlp_predict(const nn_mlp *net, const double *x, double *y, float *work)
{
    return net->kernels->predict(net, x, y, 1, work);
}

int nn_mlp_predict_doubles(const nn_mlp *net, const double *x, double *y, size_t rows, float *work)
{
    int n = net->inputs, m = net->outputs, finite = 1;
    float *in = staged_inputs(net, work), *out = staged_outputs(net, work);
    while (rows >= FEW_ROWS) {
        int count = rows < (size_t)block_rows(net) ? (int)rows : block_rows(net);
        for (int r = 0; r < count; r++) to_network(net, x + r * n, in + r * n);
        memset(in + count * n, 0, sizeof *in * (block_rows(net) - count) * n);
        if (!net->kernels->block(net, in, out, 0, work)) break;
        for (int r = 0; r < count; r++)
            for (int j = 0; j < m; j++) y[r * m + j] = from_network(net, out + r * m, j);
        x += count * n, y += count * m, rows -= count;
    }
    for (; rows; rows--, x += n, y += m) finite &= nn_mlp_predict(net, x, y, work);
    return finite;
}

static int run_blocks(const nn_mlp *net, const float *x, float *y, size_t rows, int scaled, float *work)
{
    int n = net->inputs, m = net->outputs, finite = 1;
    float *in = staged_inputs(net, work), *out = staged_outputs(net, work);
    while (rows) {
        int count = rows < (size_t)block_rows(net) ? (int)rows : block_rows(net);
        int near_end = rows < (size_t)count + NN_MAX_LANES; /* where an overrun would leave the arrays */
        if (near_end) {
            memcpy(in, x, sizeof *x * count * n);
            memset(in + count * n, 0, sizeof *in * (block_rows(net) - count) * n);
        }
        finite &= net->kernels->block(net, near_end ? in : x, near_end ? out : y, scaled, work);
        if (near_end) memcpy(y, out, sizeof *y * count * m);
        x += count * n, y += count * m, rows -= count;
    }
    return finite;
}

void nn_mlp_forward_rows(const nn_mlp *net, const float *x, float *y, size_t rows, float *work)
{
    run_blocks(net, x, y, rows, 0, work);
}

int nn_mlp_predict_floats(const nn_mlp *net, const float *x, float *y, size_t rows, float *work)
{
    if (rows >= FEW_ROWS) return run_blocks(net, x, y, rows, 1, work);
    int finite = 1;
    for (; rows; rows--, x += net->inputs, y += net->outputs) finite &= net->kernels->predict(net, x, y, 0, work);
    return finite;
}

int nn_mlp_jacobian(const nn_mlp *net, const double *x, double *y, double *by_inputs, double *by_weights,
                    float *work)
{
    int finite = nn_mlp_predict(net, x, y, work);
    float *scaled = NN_SPARE(net, work), *inputs = scaled + net->signal_count;
    float *weights = inputs + net->signal_count;
    for (int j = 0; j < net->outputs; j++) {
        double scale = net->scale[net->inputs + j];
        net->kernels->derive(net, scaled, j, 1.0f, by_inputs ? inputs : NULL, by_weights ? weights : NULL, work);
        if (by_inputs)
            for (int i = 0; i < net->inputs; i++) *by_inputs++ = inputs[i] * scale / net->scale[i];
        if (by_weights)
            for (int i = 0; i < net->weight_count; i++) *by_weights++ = weights[i] * scale;
    }
    return finite;
}

int nn_mlp_jacobians(const nn_mlp *net, const double *x, double *y, double *by_inputs, double *by_weights,
                     size_t rows, float *work)
{
    size_t n = net->inputs, m = net->outputs, p = net->weight_count;
    int finite = 1;
    for (size_t r = 0; r < rows; r++)
        finite &= nn_mlp_jacobian(net, x + r * n, y + r * m, by_inputs ? by_inputs + r * m * n : NULL,
                                  by_weights ? by_weights + r * m * p : NULL, work);
    return finite;
}

double nn_mlp_learn(nn_mlp *net, const float *x, const float *y, const int64_t *order, size_t count,
                    float rate, float momentum, float *work)
{
    double total = 0.0;
    for (size_t k = 0; k < count; k++) {
        size_t r = order ? (size_t)order[k] : k;
        float square =
            net->kernels->learn(net, x + r * net->inputs, y + r * net->outputs, rate, momentum, DIVERGED, work);
        if (!(square < DIVERGED)) return NAN;
        total += square;
    }
    return total;
}

void nn_mlp_descent(const nn_mlp *net, const float *x, const float *e, size_t rows, float *total, float *work)
{
    int n = net->inputs, m = net->outputs, block = block_rows(net);
    float *in = staged_inputs(net, work), *out = staged_outputs(net, work);
    while (rows) {
        int count = rows < (size_t)block ? (int)rows : block;
        memcpy(in, x, sizeof *x * count * n);
        memset(in + count * n, 0, sizeof *in * (block - count) * n);
        net->kernels->block(net, in, out, 0, work);
        for (int j = 0; j < m; j++)
            for (int r = 0; r < block; r++) out[j * block + r] = r < count ? e[r * m + j] : 0.0f;
        net->kernels->descend(net, out, total, work);
        x += count * n, e += count * m, rows -= count;
    }
}

static int normal_stride(const nn_mlp *net)
{
    return nn_round_up(net->weight_count + 1, NN_MAX_LANES) + NN_BLOCK_VECTORS * NN_MAX_LANES;
}

size_t nn_mlp_block_count(const nn_mlp *net) { return (size_t)NN_NORMAL_ROWS * normal_stride(net); }

void nn_mlp_normal(const nn_mlp *net, const float *x, const float *y, size_t rows, const float *emphasis,
                   double *normal, float *block, float *work)
{
    int stride = normal_stride(net), p = net->weight_count, filled = 0;
    for (; rows; rows--, x += net->inputs, y += net->outputs) {
        const float *out = nn_mlp_forward(net, x, work);
        for (int j = 0; j < net->outputs; j++) {
            float *row = block + filled * stride;
            net->kernels->derive(net, x, j, emphasis[j], NULL, row, work);
            row[p] = emphasis[j] * (y[j] - out[j]);
            if (++filled == NN_NORMAL_ROWS || (rows == 1 && j == net->outputs - 1)) {
                net->kernels->gram(block, filled, stride, normal, p + 1);
                filled = 0;
            }
        }
    }
}
