/* A multilayer perceptron in integers alone. Every processor gives the same results, bit for bit.

   A network is one array of 16-bit words, which may lie in flash if it does not learn:
       NN_FIXED_VERSION, inputs, the inputs' fraction bits, depth, linear_path (0 or 1);
       an nn_fixed_layer for each layer;
       for each layer, a row of `units` weights for each input, and then a row of biases.
   With a linear path, the last layer's inputs are the layer before it and then the network's.

   A word with b fraction bits stands for word / 2^b. A weight has its layer's product_bits less the bits of
   the input that it multiplies; a bias has as many as the layer's first weight.

   The overflow budget holds for any inputs and any network that nn_fixed_open accepts:
       signal     16 bits, saturated
       weight     16 bits, never -32768
       two products added   below 2 * 32767 * 32768 < 2^31
       sum        each pair is first shifted right by 1 + ceil(log2(pairs + 1)), so it stays below 2^30,
                  and the half that rounds it is at most 2^29
       delta      32 bits with 24 after the point, saturated; its sums are below 2^(15 + 31 + 12), in 64 bits
       master weight, velocity   32 bits, saturated: the weight and 16 bits more, so small steps add up
   Results are rounded to the nearest, halves upward; only guard bits are dropped unrounded. */
#ifndef NN_FIXED_H
#define NN_FIXED_H

#include <stddef.h>
#include <stdint.h>

#include "nn_activation.h"

#define NN_FIXED_VERSION 1
#define NN_FIXED_HEADER 5 /* words before the first layer */
#define NN_FIXED_MAX_UNITS 4096
#define NN_FIXED_MAX_DEPTH 64
#define NN_FIXED_ONE 65536 /* a rate or momentum of 1.0 */

typedef struct {
    int16_t units, activation;
    int16_t product_bits; /* 0 to 30 */
    int16_t output_bits;  /* 0 to 15; always 15 unless the activation is linear or ReLU */
} nn_fixed_layer;

typedef struct {
    uint16_t inputs, outputs, signal_count;
    uint8_t input_bits, depth, linear_path;
    uint32_t weight_count;
    const nn_fixed_layer *layers;
    const int16_t *weights;
} nn_fixed;

/* Point `net` into `words`. Returns 0 unless they are exactly one well-formed network. */
int nn_fixed_open(nn_fixed *net, const int16_t *words, size_t count);

uint16_t nn_fixed_fan_in(const nn_fixed *net, int layer);

/* `signals` holds signal_count words. Returns the outputs, which lie in it. */
const int16_t *nn_fixed_forward(const nn_fixed *net, const int16_t *x, int16_t *signals);

/* What learning needs. The caller owns the memory. */
typedef struct {
    int16_t *weights;  /* the same address as net->weights, which must be in RAM */
    int16_t *residues; /* weight_count of these and the next, zeroed at first */
    int32_t *velocity;
    int32_t *deltas;   /* signal_count */
    int32_t rate;      /* in units of 1 / NN_FIXED_ONE, as is the momentum, which must be below one */
    int32_t momentum;
} nn_fixed_learner;

/* One step of backpropagation with momentum toward the outputs y. Returns the sum of the squared errors
   before it, in the outputs' words. Step and sign units pass no error back. */
uint64_t nn_fixed_learn(const nn_fixed *net, const nn_fixed_learner *learner, const int16_t *x,
                        const int16_t *y, int16_t *signals);

#endif
