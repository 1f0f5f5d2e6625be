/* A floating-point forward pass for exported models. It reads the weights as they are saved. */
#ifndef NN_FLOAT_H
#define NN_FLOAT_H

#include <stdint.h>

#include "nn_activation.h"

/* One layer. `weights` has a row of `units` values for each input, then a row of biases. */
void nn_float_layer(const float *weights, uint16_t fan_in, uint16_t units, uint8_t activation,
                    const float *in, float *out);

#endif
