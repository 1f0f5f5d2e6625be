/* The timed loops of the kernel's benchmark. Each forward pass waits for the one before, as in a control loop.
   Built twice, as FANN's two arithmetics share their names: with FIXED and without. */
#ifdef FIXED
#include <fixedfann.h>
#else
#include <floatfann.h>
#endif

#include <string.h>

#include "vector/kernels.h"

enum { ROWS = 64 };

void fann_forward(struct fann *net, fann_type *x, long count)
{
    while (count--) x[0] = fann_run(net, x)[0];
}

#ifdef FIXED
void our_forward(const nn_packed *net, int16_t *x, int16_t *signals, long count)
{
    while (count--) { /* 32 bits are written, as for FANN: a load of a pair would wait for half of one */
        int32_t pair = (uint16_t)net->kernels->forward_fixed(net, x, signals)[0];
        memcpy(x, &pair, sizeof pair);
    }
}
#else
void our_forward(const nn_mlp *net, float *x, float *work, long count)
{
    while (count--) x[0] = net->kernels->forward(net, x, work)[0];
}

struct fann *fann_make(unsigned count, const unsigned *sizes, float rate, float momentum)
{
    struct fann *net = fann_create_standard_array(count, sizes);
    fann_set_activation_function_hidden(net, FANN_SIGMOID);
    fann_set_activation_function_output(net, FANN_LINEAR);
    fann_set_train_error_function(net, FANN_ERRORFUNC_LINEAR);
    fann_set_learning_rate(net, rate);
    fann_set_learning_momentum(net, momentum);
    return net;
}

void fann_steps(struct fann *net, float *x, float *y, long count)
{
    while (count--) fann_train(net, x + count % ROWS * net->num_input, y + count % ROWS * net->num_output);
}

void our_steps(nn_mlp *net, float *x, float *y, float rate, float momentum, float *work, long count)
{
    while (count--)
        net->kernels->learn(net, x + count % ROWS * net->inputs, y + count % ROWS * net->outputs, rate, momentum,
                            1e12f, work);
}
#endif
