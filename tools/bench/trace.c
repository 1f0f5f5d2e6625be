/* Does each piece of work between calls to getsid, for sampler.c. Built twice, like loops.c.
   Usage: trace FIXED_FANN_FILE SIZE... */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "loops.c"

enum { MAX_SIZES = 8, SPACE = 1 << 16 };

#define TRACE(work) work, fputs(#work "\t", stdout), fflush(stdout), getsid(0), work, getsid(0)

static fann_type x[SPACE];

int main(int count, char **arguments)
{
    unsigned sizes[MAX_SIZES] = {0};
    int depth = count - 3;
    for (int l = 0; l <= depth; l++) sizes[l] = atoi(arguments[l + 2]);
#ifdef FIXED
    static int16_t words[SPACE] = {NN_FIXED_VERSION, 0, 13}, inputs[SPACE], signals[SPACE];
    static int32_t weights[SPACE];
    size_t length = NN_FIXED_HEADER;
    words[1] = sizes[0], words[3] = depth;
    for (int l = 1; l <= depth; l++) {
        ((nn_fixed_layer *)(words + NN_FIXED_HEADER))[l - 1] = (nn_fixed_layer){sizes[l], l < depth, 27, 15};
        length += 4 + (sizes[l - 1] + 1) * sizes[l];
    }
    nn_fixed net;
    nn_packed_layer layers[MAX_SIZES];
    nn_packed packed = {.net = &net, .kernels = nn_width(0), .layers = layers, .packed = weights};
    if (!nn_fixed_open(&net, words, length)) return 1;
    nn_packed_plan(&packed);
    struct fann *fann = fann_create_from_file(arguments[1]);
    TRACE(our_forward(&packed, inputs, signals, 1));
    TRACE(fann_forward(fann, x, 1));
#else
    static float weights[SPACE], velocity[SPACE], work[SPACE], y[SPACE] = {1};
    nn_mlp_layer layers[MAX_SIZES];
    nn_mlp net = {.inputs = sizes[0], .depth = depth, .layers = layers, .kernels = nn_width(0)};
    for (int l = 1; l <= depth; l++) layers[l - 1] = (nn_mlp_layer){.units = sizes[l], .activation = l < depth, .slope = 1};
    nn_mlp_plan(&net);
    net.weights = weights, net.velocity = velocity;
    struct fann *fann = fann_make(depth + 1, sizes, 0.002f, 0.5f);
    TRACE(our_forward(&net, x, work, 1));
    TRACE(fann_forward(fann, x, 1));
    TRACE(our_steps(&net, x, y, 0.002f, 0.5f, work, 1));
    TRACE(fann_steps(fann, x, y, 1));
#endif
    return 0;
}
