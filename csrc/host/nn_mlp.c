#include <math.h>
#include <string.h>

#include "vector/kernels.h"

enum { FEW_ROWS = 4 }; /* fewer are quicker one at a time than as a block */
static const float DIVERGED = 1e12f; /* a row's squared error */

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

void nn_mlp_set_weights(nn_mlp *net, const double *flat)
{
    for (int l = 0; l < net->depth; l++)
        for (int i = 0; i <= net->layers[l].fan_in; i++)
            for (int j = 0; j < net->layers[l].units; j++) *nn_weight(net, l, i, j) = (float)*flat++;
}

void nn_mlp_get_weights(const nn_mlp *net, double *flat)
{
    for (int l = 0; l < net->depth; l++)
        for (int i = 0; i <= net->layers[l].fan_in; i++)
            for (int j = 0; j < net->layers[l].units; j++) *flat++ = *nn_weight(net, l, i, j);
}

const float *nn_mlp_forward(const nn_mlp *net, const float *x, float *work)
{
    return net->kernels->forward(net, x, work);
}

/* How many of the rows that are left go into the next block. */
static int next_block(const nn_mlp *net, size_t rows)
{
    return rows < (size_t)block_rows(net) ? (int)rows : block_rows(net);
}

/* Copy `count` rows into `work`, where a block may overrun them, and fill the block up with zeros. */
static float *stage(const nn_mlp *net, const float *x, int count, float *work)
{
    float *in = staged_inputs(net, work);
    memset(in, 0, sizeof *in * block_rows(net) * net->inputs);
    return memcpy(in, x, sizeof *x * count * net->inputs);
}

int nn_mlp_predict_doubles(const nn_mlp *net, const double *x, double *y, size_t rows, float *work)
{
    int n = net->inputs, m = net->outputs, accepted = 1;
    const double *offset = net->offset, *scale = net->scale;
    float *in = staged_inputs(net, work), *out = staged_outputs(net, work);
    while (rows >= FEW_ROWS) {
        int count = next_block(net, rows);
        for (int r = 0; r < count; r++)
            for (int i = 0; i < n; i++) in[r * n + i] = (float)((*x++ - offset[i]) / scale[i]);
        memset(in + count * n, 0, sizeof *in * (block_rows(net) - count) * n);
        accepted &= net->kernels->block(net, in, out, 0, work);
        for (int r = 0; r < count; r++)
            for (int j = 0; j < m; j++) *y++ = out[r * m + j] * scale[n + j] + offset[n + j];
        rows -= count;
    }
    for (; rows; rows--, x += n, y += m) accepted &= net->kernels->predict(net, x, y, 1, work);
    return accepted;
}

static int run_blocks(const nn_mlp *net, const float *x, float *y, size_t rows, int scaled, float *work)
{
    int n = net->inputs, m = net->outputs, accepted = 1;
    while (rows) {
        int count = next_block(net, rows);
        if (rows >= (size_t)count + NN_MAX_LANES) { /* a block's overrun stays within the arrays */
            accepted &= net->kernels->block(net, x, y, scaled, work);
        } else {
            accepted &= net->kernels->block(net, stage(net, x, count, work), staged_outputs(net, work), scaled, work);
            memcpy(y, staged_outputs(net, work), sizeof *y * count * m);
        }
        x += count * n, y += count * m, rows -= count;
    }
    return accepted;
}

void nn_mlp_forward_rows(const nn_mlp *net, const float *x, float *y, size_t rows, float *work)
{
    run_blocks(net, x, y, rows, 0, work);
}

int nn_mlp_predict_floats(const nn_mlp *net, const float *x, float *y, size_t rows, float *work)
{
    if (rows >= FEW_ROWS) return run_blocks(net, x, y, rows, 1, work);
    int accepted = 1;
    for (; rows; rows--, x += net->inputs, y += net->outputs) accepted &= net->kernels->predict(net, x, y, 0, work);
    return accepted;
}

int nn_mlp_jacobians(const nn_mlp *net, const double *x, double *y, double *by_inputs, double *by_weights,
                     size_t rows, float *work)
{
    float *scaled = NN_SPARE(net, work), *inputs = scaled + net->signal_count, *weights = inputs + net->signal_count;
    int accepted = 1;
    for (; rows; rows--, x += net->inputs, y += net->outputs) {
        accepted &= net->kernels->predict(net, x, y, 1, work);
        for (int j = 0; j < net->outputs; j++) {
            double scale = net->scale[net->inputs + j];
            net->kernels->derive(net, scaled, j, 1.0f, by_inputs ? inputs : NULL, by_weights ? weights : NULL, work);
            if (by_inputs)
                for (int i = 0; i < net->inputs; i++) *by_inputs++ = inputs[i] * scale / net->scale[i];
            if (by_weights)
                for (int i = 0; i < net->weight_count; i++) *by_weights++ = weights[i] * scale;
        }
    }
    return accepted;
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
    float *out = staged_outputs(net, work);
    while (rows) {
        int count = next_block(net, rows);
        net->kernels->block(net, stage(net, x, count, work), out, 0, work);
        for (int j = 0; j < m; j++)
            for (int r = 0; r < block; r++) out[j * block + r] = r < count ? e[r * m + j] : 0.0f;
        net->kernels->descend(net, out, total, work);
        x += count * n, e += count * m, rows -= count;
    }
}

size_t nn_mlp_block_count(const nn_mlp *net) { return (size_t)NN_NORMAL_ROWS * nn_normal_stride(net); }

void nn_mlp_normal(const nn_mlp *net, const float *x, const float *y, size_t rows, const float *emphasis,
                   double *normal, float *block, float *work)
{
    for (float *row = block; rows; rows--, x += net->inputs, y += net->outputs) {
        const float *out = nn_mlp_forward(net, x, work);
        for (int j = 0; j < net->outputs; j++) {
            int last = rows == 1 && j == net->outputs - 1;
            net->kernels->derive(net, x, j, emphasis[j], NULL, row, work);
            row = nn_normal_add(net, block, row, emphasis[j] * (y[j] - out[j]), last, normal);
        }
    }
}
