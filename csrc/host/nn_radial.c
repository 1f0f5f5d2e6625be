#include "nn_radial.h"

#include <math.h>
#include <stdlib.h>

#include "vector/kernels.h"

/* A row that excites no unit this much gets an idle one, or failing that one that is in use. */
static const float WANTS_IDLE = 0.6f, WANTS_ANY = 0.1f;
static const float FAINT = 0.01f; /* a unit that is excited less learns nothing, so an idle one's weights stay 0 */

/* After a forward pass. */
static int nearest(const nn_mlp *net, int first, const float *work)
{
    const float *squares = NN_SUMS(net, work) + net->layers->output;
    int best = first;
    float least = squares[first];
    for (int j = first + 1; j < net->layers->units; j++)
        if (squares[j] < least) least = squares[j], best = j;
    return best;
}

int nn_radial_nearest(const nn_mlp *net, const double *x, size_t rows, int64_t *units, float *squares, float *work)
{
    float *scaled = NN_SPARE(net, work);
    int unit = 0;
    for (size_t r = 0; r < rows; r++) {
        for (int i = 0; i < net->inputs; i++) scaled[i] = (float)((*x++ - net->offset[i]) / net->scale[i]);
        nn_mlp_forward(net, scaled, work);
        unit = nearest(net, 0, work);
        float square = NN_SUMS(net, work)[net->layers->output + unit];
        if (!(square < INFINITY)) return -1;
        if (units) units[r] = unit, squares[r] = square;
    }
    return unit;
}

void nn_radial_compete(nn_mlp *net, const float *x, const int64_t *order, size_t count, float rate, int columns,
                       const float *pull, int reach, float *work)
{
    int rows = net->layers->units / columns;
    float *shares = NN_DELTAS(net, work);
    for (size_t k = 0; k < count; k++) {
        const float *sample = x + order[k] * net->inputs;
        nn_mlp_forward(net, sample, work);
        int winner = nearest(net, 0, work), row = winner / columns, column = winner % columns;
        int top = row < reach ? 0 : row - reach + 1, bottom = row + reach < rows ? row + reach : rows;
        int first = top * columns, end = bottom * columns;
        for (int r = top; r < bottom; r++)
            for (int c = 0; c < columns; c++) {
                int across = abs(c - column);
                shares[r * columns + c] = across < reach ? rate * pull[abs(r - row)] * pull[across] : 0.0f;
            }
        for (int i = 0; i < net->inputs; i++) {
            float *centres = nn_weight(net, 0, i, 0), value = sample[i];
            for (int j = first; j < end; j++) centres[j] += shares[j] * (value - centres[j]);
        }
    }
}

/* Move the unit with the smallest output weights onto x, if that is worth what it forgets. */
static void recruit(nn_mlp *net, const float *x, int first, int idle_only)
{
    int spare = first;
    float least = INFINITY;
    for (int j = first; j < net->layers->units && least > 0.0f; j++) {
        float size = 0.0f;
        for (int o = 0; o < net->outputs; o++) size += fabsf(*nn_weight(net, 1, j, o));
        if (size < least) least = size, spare = j;
    }
    if (idle_only && least > 0.0f) return;
    for (int i = 0; i < net->inputs; i++) *nn_weight(net, 0, i, spare) = x[i];
    for (int o = 0; o < net->outputs; o++) *nn_weight(net, 1, spare, o) = 0.0f;
}

void nn_radial_learn(nn_mlp *net, const float *x, const float *y, size_t rows, int first, float rate, float *work)
{
    const float *units = work + net->layers->output;
    for (; rows; rows--, x += net->inputs, y += net->outputs) {
        const float *out = nn_mlp_forward(net, x, work);
        float strongest = units[nearest(net, first, work)], norm = 0.0f;
        if (strongest < WANTS_IDLE) {
            recruit(net, x, first, strongest >= WANTS_ANY);
            nn_mlp_forward(net, x, work);
        }
        for (int j = first; j < net->layers->units; j++) norm += units[j] * units[j];
        for (int o = 0; o < net->outputs; o++) {
            float push = rate * (y[o] - out[o]) / fmaxf(norm, 1.0f);
            for (int j = first; j < net->layers->units; j++)
                if (units[j] > FAINT) *nn_weight(net, 1, j, o) += push * units[j];
        }
    }
}
