/* What each instruction set provides. The loops are written once, in the .inc files beside this one. */
#ifndef NN_KERNELS_H
#define NN_KERNELS_H

#include "nn_mlp.h"
#include "nn_packed.h"

#if defined(__GNUC__) && defined(__x86_64__)
#define NN_X86
#elif defined(__GNUC__) && defined(__aarch64__)
#define NN_NEON
#endif

enum {
    NN_MAX_LANES = 16,
    NN_FEW_INPUTS = 16,   /* up to this many, a layer of one unit is summed outside the vector unit */
    NN_PANEL = 4,         /* rows that are eliminated together */
    NN_BLOCK_VECTORS = 3, /* a block of a batch is this many vectors of rows */
    NN_NORMAL_ROWS = 96   /* rows of J multiplied in single precision before their sum is widened */
};

#define NN_HUGE_SQUARE 1e24f /* of inputs in network units: larger ones could overflow a sum, and are refused */

/* For one row, `work` holds three arrays of signal_count floats: the units' outputs, their sums, and the
   derivatives by those sums. Room for the inputs and outputs follows. */
#define NN_SUMS(net, work) ((work) + (net)->signal_count)
#define NN_DELTAS(net, work) ((work) + 2 * (net)->signal_count)
#define NN_SPARE(net, work) ((work) + 3 * (net)->signal_count)
#define NN_DIRECTION(net, work) ((work) + (net)->signal_count - 1) /* of combine_bands; any value will do */
#define NN_LAST(net) (&(net)->layers[(net)->depth - 1])

struct nn_kernels {
    const char *name;
    int lanes;
    const float *(*forward)(const nn_mlp *net, const float *x, float *work);
    /* One row of floats or of doubles, in engineering units. Leaves the scaled inputs in NN_SPARE. */
    int (*predict)(const nn_mlp *net, const void *x, void *y, int doubles, float *work);
    /* One step of backpropagation; returns the squared error, and changes nothing if that is not below limit. */
    float (*learn)(nn_mlp *net, const float *x, const float *y, float rate, float momentum, float limit,
                   float *work);
    /* After a forward pass: `gain` times one output's derivatives. by_weights may be overrun by a vector. */
    void (*derive)(const nn_mlp *net, const float *x, int output, float gain, float *by_inputs,
                   float *by_weights, float *work);
    /* One block of rows. Both x and y may be overrun by a vector. Returns 0 if an input is refused. */
    int (*block)(const nn_mlp *net, const float *x, float *y, int scaled, float *work);
    /* After `block`, whose signals it spends: add J'e to `total`. e holds a block's values for each output. */
    void (*descend)(const nn_mlp *net, const float *e, float *total, float *work);
    /* Add J'J to the upper triangle of an n by n matrix. J's rows are padded to whole blocks of vectors. */
    void (*gram)(const float *j, int rows, int stride, double *sum, int n);
    /* row[r * n + c] -= the sum of factors[k * n + r] * rows[k * n + c] over k < count, for r < height and
       c < columns. All lie in n by n matrices. A height of NN_PANEL is the quickest. */
    void (*eliminate)(double *row, int height, int columns, const double *rows, const double *factors, int count,
                      int n);
    const int16_t *(*forward_fixed)(const nn_packed *packed, const int16_t *x, int16_t *signals);
};

extern const nn_kernels nn_scalar, nn_sse2, nn_avx2, nn_avx512, nn_neon;

static inline int nn_round_up(int n, int multiple) { return (n + multiple - 1) / multiple * multiple; }

/* Where a weight lies among the padded ones. Input number fan_in is the bias. */
static inline float *nn_weight(const nn_mlp *net, int layer, int input, int unit)
{
    const nn_mlp_layer *at = net->layers + layer;
    if (input == at->fan_in) return net->weights + at->biases + unit;
    return net->weights + at->weights + input * at->input_step + unit * at->unit_step;
}

/* The distance between rows of [J e] in the `block` of nn_mlp_normal. */
static inline int nn_normal_stride(const nn_mlp *net)
{
    return nn_round_up(net->weight_count + 1, NN_MAX_LANES) + NN_BLOCK_VECTORS * NN_MAX_LANES;
}

/* End `row` of such a block with its error. A full block, or the last, goes into `normal`. Returns the next row. */
static inline float *nn_normal_add(const nn_mlp *net, float *block, float *row, float error, int last, double *normal)
{
    int stride = nn_normal_stride(net);
    row[net->weight_count] = error;
    row += stride;
    if (row < block + NN_NORMAL_ROWS * stride && !last) return row;
    net->kernels->gram(block, (int)(row - block) / stride, stride, normal, net->weight_count + 1);
    return block;
}

#endif
