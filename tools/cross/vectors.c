/* Runs one set of vectors on every kernel that this processor has, and prints the results for comparison.
   Each line is: kernel, case, quantity, values. Every array has its exact size, for the sanitizers' sake. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nn_float.h"
#include "nn_linear.h"
#include "nn_mlp.h"
#include "nn_packed.h"

enum { ROWS = 125, PASSES = 8, MAX_DEPTH = 4 }; /* 1,000 training steps */

typedef struct {
    int inputs, linear_path, depth, units[MAX_DEPTH], activation[MAX_DEPTH];
    int extreme; /* fixed point only: full-scale words, and the largest rate */
} design;

static const design DESIGNS[] = {
    {6, 0, 3, {12, 12, 1}, {NN_SIGMOID, NN_SIGMOID, NN_SIGMOID}, 0},
    {16, 0, 3, {32, 32, 2}, {NN_TANH, NN_SYMMETRIC, NN_LINEAR}, 0},
    {3, 1, 3, {67, 129, 4}, {NN_SIGMOID, NN_SIGMOID, NN_LINEAR}, 0},
    {7, 1, 4, {17, 3, 5, 1}, {NN_GAUSSIAN, NN_RELU, NN_SATURATION, NN_LINEAR}, 0},
    {33, 0, 1, {19}, {NN_LINEAR}, 0},
    {1, 0, 3, {9, 9, 3}, {NN_STEP, NN_SIGN, NN_TANH}, 0},
    {5, 1, 4, {40, 9, 8, 3}, {NN_LINEAR, NN_GAUSSIAN, NN_RELU, NN_LINEAR}, 1},
    {126, 0, 2, {14, 1}, {NN_SIGMOID, NN_LINEAR}, 1},
};

static uint32_t seed;
static void *blocks[32];
static int block_count;
static char label[40];

/* From -largest to largest. */
static int16_t draw(int largest)
{
    seed = seed * 1664525u + 1013904223u;
    return (int16_t)((int)((seed >> 8) % (2u * largest + 1)) - largest);
}

static void *zeros(size_t count, size_t size) { return blocks[block_count++] = calloc(count, size); }

static void release(void)
{
    while (block_count) free(blocks[--block_count]);
}

#define PRINT(quantity, format, values, count)                                 \
    do {                                                                       \
        printf("%s %s", label, quantity);                                      \
        for (int k = 0; k < (int)(count); k++) printf(" " format, (values)[k]); \
        printf("\n");                                                          \
    } while (0)

static void check_fixed(const design *d, const nn_kernels *kernels, int weight_count)
{
    int count = NN_FIXED_HEADER + 4 * d->depth + weight_count, n = d->inputs, m = d->units[d->depth - 1];
    int16_t *words = zeros(count, sizeof *words), *word = words;
    *word++ = NN_FIXED_VERSION, *word++ = n, *word++ = 13, *word++ = d->depth, *word++ = d->linear_path;
    for (int l = 0; l < d->depth; l++) {
        int unbounded = d->activation[l] == NN_LINEAR || d->activation[l] == NN_RELU;
        *word++ = d->units[l], *word++ = d->activation[l];
        *word++ = d->extreme ? 30 * (l % 2) : 27, *word++ = unbounded ? 13 : 15;
    }
    for (int i = 0; i < weight_count; i++) word[i] = d->extreme ? draw(1) * 32767 : draw(2500);
    int16_t *x = zeros(ROWS * n, sizeof *x), *y = zeros(ROWS * m, sizeof *y), *out = zeros(ROWS * m, sizeof *out);
    for (int i = 0; i < ROWS * n; i++) x[i] = d->extreme ? (draw(9) < 0 ? INT16_MIN : INT16_MAX) : draw(8192);
    for (int i = 0; i < ROWS * m; i++) y[i] = d->extreme ? draw(32767) : x[i / m * n] / 2 + 4096;

    nn_fixed net;
    if (!nn_fixed_open(&net, words, count)) abort();
    nn_packed packed = {&net, kernels, zeros(d->depth, sizeof(nn_packed_layer)), 0, 0, NULL};
    nn_packed_plan(&packed);
    packed.packed = zeros(packed.packed_count, sizeof(int32_t));
    nn_packed_refresh(&packed);
    int16_t *signals = zeros(packed.signal_count, sizeof *signals), *plain = zeros(net.signal_count, sizeof *plain);
    nn_fixed_learner learner = {word, zeros(weight_count, 2), zeros(weight_count, 4), zeros(net.signal_count, 4),
                                d->extreme ? INT32_MAX : NN_FIXED_ONE / 200, d->extreme ? 65535 : 32768};
    for (int trained = 0; trained < 2; trained++) {
        nn_packed_predict(&packed, x, out, ROWS, signals);
        for (int r = 0; r < ROWS; r++)
            if (memcmp(nn_fixed_forward(&net, x + r * n, plain), out + r * m, m * sizeof *out)) abort();
        PRINT(trained ? "fixed-trained" : "fixed-forward", "%d", out, ROWS * m);
        for (int pass = 0; !trained && pass < PASSES; pass++) nn_packed_learn(&packed, &learner, x, y, NULL, ROWS, plain);
    }
    PRINT("fixed-weights", "%d", word, weight_count);
    PRINT("fixed-residues", "%d", learner.residues, weight_count);
}

static void check_marquardt(const nn_mlp *net, const float *x, const float *y, float *work)
{
    int side = net->weight_count + 1;
    float *emphasis = zeros(net->outputs, sizeof *emphasis);
    double *normal = zeros(side * side, sizeof *normal), *values = zeros(side, sizeof *values);
    for (int j = 0; j < net->outputs; j++) emphasis[j] = 1.0f;
    nn_mlp_normal(net, x, y, ROWS, emphasis, normal, zeros(nn_mlp_block_count(net), sizeof(float)), work);
    for (int i = 0; i < side; i++) normal[i * side + i] += ROWS, values[i] = 1.0;
    if (!nn_cholesky(normal, side)) abort();
    nn_cholesky_solve(normal, side, values);
    PRINT("float-solution", "%.9g", values, side);
    nn_cholesky_variances(normal, side, values, zeros(side * side, sizeof(double)));
    PRINT("float-variances", "%.9g", values, side);
    float *descent = zeros(side - 1, sizeof *descent);
    nn_mlp_descent(net, x, y, 2, descent, work);
    PRINT("float-descent", "%.9g", descent, side - 1);
}

static void check_float(const design *d, nn_mlp *net)
{
    int n = net->inputs, m = net->outputs, p = net->weight_count;
    double *flat = zeros(p, sizeof *flat), *offset = zeros(n + m, sizeof *offset), *scale = zeros(n + m, sizeof *scale);
    double *wide_x = zeros(ROWS * n, sizeof *wide_x), *wide_out = zeros(ROWS * m, sizeof *wide_out);
    float *x = zeros(ROWS * n, sizeof *x), *y = zeros(ROWS * m, sizeof *y), *out = zeros(ROWS * m, sizeof *out);
    float *work = zeros(net->work_count, sizeof *work), *saved = zeros(p, sizeof *saved);
    memset(work, 0xff, net->work_count * sizeof *work); /* NaN, since scratch space may hold anything */
    for (int i = 0; i < p; i++) flat[i] = saved[i] = draw(2500) / 8192.0f;
    for (int i = 0; i < n + m; i++) scale[i] = 1.0;
    for (int i = 0; i < ROWS * n; i++) wide_x[i] = x[i] = draw(8192) / 8192.0f;
    for (int i = 0; i < ROWS * m; i++) y[i] = x[i / m * n] / 4 + 0.5f;
    net->weights = zeros(net->padded_count, sizeof(float)), net->velocity = zeros(net->padded_count, sizeof(float));
    net->offset = offset, net->scale = scale;
    nn_mlp_set_weights(net, flat);

    double *by_inputs = zeros(m * n, sizeof(double)), *by_weights = zeros(m * p, sizeof(double));
    nn_mlp_jacobians(net, wide_x, wide_out, by_inputs, by_weights, 1, work);
    PRINT("float-by-inputs", "%.9g", by_inputs, m * n);
    PRINT("float-by-weights", "%.9g", by_weights, p);
    nn_float_layer(saved, n, d->units[0], d->activation[0], x, work);
    PRINT("float-exported", "%.9g", work, d->units[0]);
    nn_mlp_predict_floats(net, x, out, ROWS, work);
    PRINT("float-forward", "%.9g", out, ROWS * m);
    if (p < 700) check_marquardt(net, x, y, work);
    memset(work, 0xff, net->work_count * sizeof *work);
    for (int pass = 0; pass < PASSES; pass++) nn_mlp_learn(net, x, y, NULL, ROWS, 0.005f, 0.5f, work);
    nn_mlp_predict_doubles(net, wide_x, wide_out, ROWS, work);
    PRINT("float-trained", "%.9g", wide_out, ROWS * m);
    nn_mlp_get_weights(net, flat);
    PRINT("float-weights", "%.9g", flat, p);
}

int main(void)
{
    for (int rank = 0; nn_width(rank); rank++)
        for (unsigned number = 0; number < sizeof DESIGNS / sizeof *DESIGNS; number++) {
            const design *d = &DESIGNS[number];
            nn_mlp_layer layers[MAX_DEPTH];
            nn_mlp net = {.inputs = d->inputs, .depth = d->depth, .linear_path = d->linear_path, .layers = layers};
            for (int l = 0; l < d->depth; l++)
                layers[l] = (nn_mlp_layer){.units = d->units[l], .activation = d->activation[l], .slope = 1.0f};
            net.kernels = nn_width(rank);
            nn_mlp_plan(&net);
            snprintf(label, sizeof label, "%s %u", nn_width_name(net.kernels), number);
            seed = number;
            check_fixed(d, net.kernels, net.weight_count);
            release();
            if (!d->extreme) check_float(d, &net);
            release();
        }
    return 0;
}
