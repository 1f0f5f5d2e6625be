/* A floating-point multilayer perceptron on the host's vector unit.

   The caller owns all memory. `work` is net->work_count floats, best aligned to 64 bytes, and belongs to one
   thread at a time. Flat weights are, for each layer, a row of `units` values for each input and then a row
   of biases. With a linear path, the last layer's inputs are the layer before it and then the network's. */
#ifndef NN_MLP_H
#define NN_MLP_H

#include <stddef.h>
#include <stdint.h>

#include "nn_activation.h"
#include "nn_width.h"

typedef struct {
    int units, activation;
    float slope, centre; /* the activation is given slope * (sum - centre) */

    /* Set by nn_mlp_plan. */
    int fan_in, reshaped;       /* reshaped: the slope or centre changes the sum */
    int narrow;                 /* vectors run along the inputs, as there are too few units to fill one */
    int input_step, unit_step;  /* between padded weights */
    int weights, biases;        /* offsets into the padded weights */
    int input, output;          /* offsets into the signals */
} nn_mlp_layer;

typedef struct {
    int inputs, depth, linear_path;
    int radial; /* the first layer is that of vector/radial.inc, which nn_mlp_learn and _descent cannot take */
    nn_mlp_layer *layers;
    const nn_kernels *kernels;

    /* Set by nn_mlp_plan. */
    int outputs, weight_count, padded_count, signal_count, work_count;

    float *weights, *velocity; /* padded_count floats each, zeroed at first */
    /* Network units are (engineering units - offset) / scale: the inputs' values, then the outputs'. */
    const double *offset, *scale;
    int busy; /* set while a Python thread holds the network's lock; only python/row.c reads it */
} nn_mlp;

/* Lay the network out for its kernels, from the fields above those that it sets. */
void nn_mlp_plan(nn_mlp *net);
void nn_mlp_set_weights(nn_mlp *net, const double *flat);
void nn_mlp_get_weights(const nn_mlp *net, double *flat);

/* The next three take and give engineering units, one row after another. They return 0, and outputs that mean
   nothing, if an input is not finite or lies about 1e12 from zero in network units, where sums could overflow. */
int nn_mlp_predict_doubles(const nn_mlp *net, const double *x, double *y, size_t rows, float *work);
int nn_mlp_predict_floats(const nn_mlp *net, const float *x, float *y, size_t rows, float *work);

/* The outputs and their derivatives. For each row, by_inputs is outputs by inputs, and by_weights is outputs by
   weight_count. Either may be NULL. */
int nn_mlp_jacobians(const nn_mlp *net, const double *x, double *y, double *by_inputs, double *by_weights,
                     size_t rows, float *work);

/* The rest is in network units. The outputs of a forward pass lie in `work`. */
const float *nn_mlp_forward(const nn_mlp *net, const float *x, float *work);
void nn_mlp_forward_rows(const nn_mlp *net, const float *x, float *y, size_t rows, float *work);

/* One step of backpropagation with momentum on each of the rows that `order` names, or on the first `count`
   if it is NULL. Returns the sum of the squared errors before each step, or stops with NaN before a step
   whose error is so large that learning has diverged. */
double nn_mlp_learn(nn_mlp *net, const float *x, const float *y, const int64_t *order, size_t count,
                    float rate, float momentum, float *work);

/* J'e, added to `total`: J holds the outputs' derivatives by the weights, and e a value for each output. */
void nn_mlp_descent(const nn_mlp *net, const float *x, const float *e, size_t rows, float *total, float *work);

/* Levenberg-Marquardt's normal equations. With e the targets less the outputs, and both J
   and e times each output's `emphasis`, this adds [J e]'[J e] to the upper triangle of `normal`,
   a square of side weight_count + 1. `block` holds nn_mlp_block_count floats. */
size_t nn_mlp_block_count(const nn_mlp *net);
void nn_mlp_normal(const nn_mlp *net, const float *x, const float *y, size_t rows, const float *emphasis,
                   double *normal, float *block, float *work);

#endif
