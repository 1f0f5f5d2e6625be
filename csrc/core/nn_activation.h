/* What a unit does to its weighted sum s. The numbers are stored in model files: never change them. */
#ifndef NN_ACTIVATION_H
#define NN_ACTIVATION_H

enum nn_activation {
    NN_LINEAR = 0,
    NN_SIGMOID = 1,    /* 1 / (1 + e^-s) */
    NN_TANH = 2,
    NN_SYMMETRIC = 3,  /* (1 - e^-s) / (1 + e^-s) */
    NN_RELU = 4,
    NN_SATURATION = 5, /* s, held within -1 and 1 */
    NN_GAUSSIAN = 6,   /* e^-(s * s) */
    NN_STEP = 7,       /* 1 from s = 0 up, else 0 */
    NN_SIGN = 8        /* 1 from s = 0 up, else -1 */
};

#endif
