#include "nn_elman.h"

#include <math.h>
#include <string.h>

#include "vector/kernels.h"

static void add(float *restrict to, float factor, const float *restrict from, int count)
{
    for (int i = 0; i < count; i++) to[i] += factor * from[i];
}

/* The outputs for a row. The hidden units stay in `work` for `remember`. */
static const float *respond(const nn_elman *net, const float *row)
{
    memcpy(net->signals, row, sizeof *row * (net->cell->inputs - net->cell->layers->units));
    return nn_mlp_forward(net->cell, net->signals, net->work);
}

static void remember(const nn_elman *net)
{
    int units = net->cell->layers->units;
    float *context = net->signals + net->cell->inputs - units, alpha = net->alpha;
    const float *hidden = net->work + net->cell->layers->output;
    for (int j = 0; j < units; j++) context[j] = alpha * context[j] + (1.0f - alpha) * hidden[j];
}

void nn_elman_run(const nn_elman *net, const float *x, size_t rows, float *y, float *trace)
{
    size_t width = net->cell->inputs, n = width - net->cell->layers->units, m = net->cell->outputs;
    for (size_t r = 0; r < rows; r++) {
        memcpy(y + r * m, respond(net, x + r * n), sizeof *y * m);
        if (trace) memcpy(trace + r * width, net->signals, sizeof *trace * width);
        remember(net);
    }
}

void nn_elman_backward(const nn_elman *net, const float *trace, const float *errors, size_t rows, float *gradient,
                       float *scratch)
{
    const nn_mlp *cell = net->cell;
    int width = cell->inputs, units = cell->layers->units, m = cell->outputs;
    float *by_context = scratch, *by_sums = scratch + units, *second = gradient + (width + 1) * units;
    const float *hidden = net->work + cell->layers->output;
    memset(by_context, 0, sizeof *by_context * units);
    float *feedback = scratch + 2 * units; /* the context's weights, transposed */
    for (int j = 0; j < units; j++)
        for (int k = 0; k < units; k++) feedback[j * units + k] = *nn_weight(cell, 0, width - units + k, j);
    while (rows--) {
        const float *signals = trace + rows * width, *error = errors + rows * m;
        nn_mlp_forward(cell, signals, net->work);
        add(second + units * m, 1.0f, error, m);
        for (int j = 0; j < units; j++) {
            float total = (1.0f - net->alpha) * by_context[j];
            for (int o = 0; o < m; o++) total += *nn_weight(cell, 1, j, o) * error[o];
            by_sums[j] = fabsf(total) < 1e-20f ? 0.0f : total * (1.0f - hidden[j] * hidden[j]); /* no denormals */
            by_context[j] *= net->alpha;
            add(second + j * m, hidden[j], error, m);
        }
        for (int i = 0; i <= width; i++) add(gradient + i * units, i < width ? signals[i] : 1.0f, by_sums, units);
        for (int j = 0; j < units; j++) add(by_context, by_sums[j], feedback + j * units, units);
    }
}

void nn_elman_normal(const nn_elman *net, const float *x, const float *y, size_t rows, const float *emphasis,
                     double *normal, float *block, float *scratch)
{
    const nn_mlp *cell = net->cell;
    int width = cell->inputs, units = cell->layers->units, m = cell->outputs, p = cell->weight_count;
    int first = (width + 1) * units;
    float *d_context = scratch, *d_hidden = scratch + units * first; /* each unit by the first layer's weights */
    const float *hidden = net->work + cell->layers->output;
    for (float *row = block; rows; rows--, x += width - units, y += m) {
        const float *out = respond(net, x);
        memset(d_hidden, 0, sizeof *d_hidden * units * first);
        for (int j = 0; j < units; j++) {
            float *d = d_hidden + j * first, slope = 1.0f - hidden[j] * hidden[j];
            for (int i = 0; i <= width; i++) d[i * units + j] = slope * (i < width ? net->signals[i] : 1.0f);
            for (int k = 0; k < units; k++)
                add(d, slope * *nn_weight(cell, 0, width - units + k, j), d_context + k * first, first);
        }
        for (int o = 0; o < m; o++) {
            memset(row, 0, sizeof *row * p);
            for (int j = 0; j < units; j++)
                add(row, emphasis[o] * *nn_weight(cell, 1, j, o), d_hidden + j * first, first);
            for (int j = 0; j <= units; j++) row[first + j * m + o] = emphasis[o] * (j < units ? hidden[j] : 1.0f);
            row = nn_normal_add(cell, block, row, emphasis[o] * (y[o] - out[o]), rows == 1 && o == m - 1, normal);
        }
        float alpha = net->alpha;
        for (int i = 0; i < units * first; i++) d_context[i] = alpha * d_context[i] + (1.0f - alpha) * d_hidden[i];
        remember(net);
    }
}
