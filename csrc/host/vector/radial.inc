/* A first layer of Gaussian units. A unit's weights are its centre, its bias is one over its width, and its
   sum is the squared distance from the input. The layer's own activation must be linear. */

static void radial_forward(const nn_mlp *net, const float *x, float *work)
{
    const nn_mlp_layer *layer = net->layers;
    for (int j = 0; j < layer->units; j += LANES) {
        const float *centres = net->weights + layer->weights + j;
        vf square = vsplat(0.0f), sharpness = vload(net->weights + layer->biases + j);
        for (int i = 0; i < net->inputs; i++, centres += layer->input_step) {
            vf gap = x[i] - vload(centres);
            square += gap * gap;
        }
        vstore(NN_SUMS(net, work) + layer->output + j, square);
        vstore(work + layer->output + j, decay(sharpness * sharpness * square));
    }
}

static void radial_block(const nn_mlp *net, float *work)
{
    enum { ROWS = NN_BLOCK_VECTORS * LANES };
    const nn_mlp_layer *layer = net->layers;
    for (int j = 0; j < layer->units; j++) {
        float sharpness = net->weights[layer->biases + j];
        vf square[NN_BLOCK_VECTORS];
        UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) square[v] = vsplat(0.0f);
        for (int i = 0; i < net->inputs; i++)
            UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) {
                vf gap = vload(work + i * ROWS + v * LANES) - net->weights[layer->weights + i * layer->input_step + j];
                square[v] += gap * gap;
            }
        UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++)
            vstore(work + (layer->output + j) * ROWS + v * LANES, decay(sharpness * sharpness * square[v]));
    }
}

/* This layer's part of `derive`, once the deltas hold the derivatives by its outputs. */
static void radial_derive(const nn_mlp *net, const float *x, float *by_inputs, float *by_weights, float *work)
{
    const nn_mlp_layer *layer = net->layers;
    for (int i = 0; i <= net->inputs; i++) {
        vf total = vsplat(0.0f);
        for (int j = 0, at = layer->output; j < layer->units; j += LANES, at += LANES) {
            vf sharpness = vload(net->weights + layer->biases + j);
            vf slope = 2.0f * sharpness * vload(work + at) * vload(NN_DELTAS(net, work) + at);
            if (i == net->inputs) slope *= -vload(NN_SUMS(net, work) + at);
            else slope *= sharpness * (x[i] - vload(net->weights + layer->weights + i * layer->input_step + j));
            if (by_weights) vstore(by_weights + i * layer->units + j, slope);
            total -= slope;
        }
        if (by_inputs && i < net->inputs) by_inputs[i] = vtotal(total);
    }
}
