#include "nn_delta.h"

#include "vector/kernels.h"

void nn_delta_learn(nn_mlp *net, const float *x, const float *y, const int64_t *order, size_t count, float rate,
                    float *work)
{
    for (size_t k = 0; k < count; k++) {
        const float *row = x + order[k] * net->inputs, *wanted = y + order[k] * net->outputs;
        const float *out = nn_mlp_forward(net, row, work);
        for (int j = 0; j < net->outputs; j++) {
            if (wanted[j] == out[j]) continue;
            float norm = 1.0f;
            for (int i = 0; i < net->inputs; i++) norm += row[i] * row[i];
            float push = rate * (wanted[j] - out[j]) / norm;
            for (int i = 0; i < net->inputs; i++) *nn_weight(net, 0, i, j) += push * row[i];
            *nn_weight(net, 0, net->inputs, j) += push;
        }
    }
}
