/* An Elman network: an MLP with one layer of tanh units, whose inputs are a row and then the context.
   After each row, context = alpha * context + (1 - alpha) * the hidden units. Values are in network units. */
#ifndef NN_ELMAN_H
#define NN_ELMAN_H

#include "nn_mlp.h"

typedef struct {
    const nn_mlp *cell;
    float alpha;
    float *signals; /* the cell's inputs: room for a row, then the context, which each call advances */
    float *work;    /* the cell's */
} nn_elman;

/* Unless NULL, `trace` gets the cell's inputs at each row. */
void nn_elman_run(const nn_elman *net, const float *x, size_t rows, float *y, float *trace);

/* Backpropagation through time. errors[rows][outputs] are the derivatives of a cost by the outputs of the run
   that left `trace`, and this adds those by the flat weights to `gradient`. `scratch` is units * (units + 2). */
void nn_elman_backward(const nn_elman *net, const float *trace, const float *errors, size_t rows, float *gradient,
                       float *scratch);

/* As nn_mlp_normal, with derivatives through all earlier rows. `scratch` is 2 * units * weight_count zeros. */
void nn_elman_normal(const nn_elman *net, const float *x, const float *y, size_t rows, const float *emphasis,
                     double *normal, float *block, float *scratch);

#endif
