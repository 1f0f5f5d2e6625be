#include "nn_float.h"

#include "nn_scalar.inc"

#include "nn_activation.inc"

void nn_float_layer(const float *weights, uint16_t fan_in, uint16_t units, uint8_t activation,
                    const float *in, float *out)
{
    for (uint16_t j = 0; j < units; j++) out[j] = 0.0f;
    for (uint16_t i = 0; i < fan_in; i++)
        for (uint16_t j = 0; j < units; j++) out[j] += *weights++ * in[i];
    for (uint16_t j = 0; j < units; j++) out[j] = activate(activation, out[j] + weights[j]);
}
