/* Many rows at a time, one to a lane, and the matrix products of Levenberg-Marquardt. */

enum { BLOCK = NN_BLOCK_VECTORS * LANES, TALL = REGISTERS / 4, DOUBLES = sizeof(vd) / sizeof(double) };

/* total[u] += the sum over i of factors[i * factor_step + u * unit_step] * (row i of `rows`, a block wide). */
INLINE void multiply(vf total[][NN_BLOCK_VECTORS], const int units, const float *factors, int factor_step,
                     int unit_step, const float *rows, int stride, int count)
{
    for (; count > 0; count--, factors += factor_step, rows += stride)
        UNROLL for (int u = 0; u < units; u++)
            UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++)
                total[u][v] += factors[u * unit_step] * vload(rows + v * LANES);
}

INLINE int block_units(const int units, const nn_mlp *net, const nn_mlp_layer *layer, int unit_step, int first,
                       float *work)
{
    vf total[TALL][NN_BLOCK_VECTORS];
    UNROLL for (int u = 0; u < units; u++)
        UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) total[u][v] = vsplat(net->weights[layer->biases + first + u]);
    multiply(total, units, net->weights + layer->weights + first * unit_step, layer->input_step, unit_step,
             work + layer->input * BLOCK, BLOCK, layer->fan_in);
    float *out = work + (layer->output + first) * BLOCK;
    UNROLL for (int u = 0; u < units; u++)
        UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) vstore(out + u * BLOCK + v * LANES, total[u][v]);
    return units;
}

INLINE void activate_all(int activation, float *sums, const float *end)
{
    for (; sums < end; sums += LANES) vstore(sums, activate(activation, vload(sums)));
}

static void block_layer(const nn_mlp *net, const nn_mlp_layer *layer, float *work)
{
    for (int j = 0, left; (left = layer->units - j) > 0;) {
        if (left >= TALL && !layer->narrow) j += block_units(TALL, net, layer, 1, j, work);
        else if (left >= 4) j += block_units(4, net, layer, layer->unit_step, j, work);
        else if (left >= 2) j += block_units(2, net, layer, layer->unit_step, j, work);
        else j += block_units(1, net, layer, layer->unit_step, j, work);
    }
    float *sums = work + layer->output * BLOCK, *end = sums + layer->units * BLOCK;
    if (layer->reshaped)
        for (float *sum = sums; sum < end; sum += LANES) vstore(sum, reshape(layer, vload(sum)));
    if (layer->activation == NN_GAUSSIAN) memcpy(sums + net->signal_count * BLOCK, sums, sizeof *sums * (end - sums));
    if (layer->activation == NN_SIGMOID) activate_all(NN_SIGMOID, sums, end);
    else if (layer->activation == NN_TANH) activate_all(NN_TANH, sums, end);
    else if (layer->activation != NN_LINEAR) activate_all(layer->activation, sums, end);
}

/* A square of LANES rows. */
INLINE void transpose(const float *from, int from_stride, float *to, int to_stride)
{
    vf row[LANES], next[LANES];
    UNROLL for (int r = 0; r < LANES; r++) row[r] = vload(from + r * from_stride);
    UNROLL for (int span = 1; span < LANES; span *= 2) {
        UNROLL for (int r = 0; r < LANES / 2; r++) {
            next[r] = vevens(row[2 * r], row[2 * r + 1], span);
            next[r + LANES / 2] = vodds(row[2 * r], row[2 * r + 1], span);
        }
        UNROLL for (int r = 0; r < LANES; r++) row[r] = next[r];
    }
    UNROLL for (int r = 0; r < LANES; r++) vstore(to + r * to_stride, row[r]);
}

static int block(const nn_mlp *net, const float *x, float *y, int scaled, float *work)
{
    const nn_mlp_layer *last = NN_LAST(net);
    int n = net->inputs, m = net->outputs;
    if (n == 1) memcpy(work, x, sizeof *x * BLOCK);
    for (int r = 0; n > 1 && r < BLOCK; r += LANES)
        for (int i = 0; i < n; i += LANES) transpose(x + r * n + i, n, work + i * BLOCK + r, BLOCK);
    vf all_squares = vsplat(0.0f);
    for (int i = 0; i < n; i++) {
        float offset = scaled ? (float)net->offset[i] : 0.0f, gain = scaled ? 1.0f / (float)net->scale[i] : 1.0f;
        vf squares = vsplat(0.0f);
        UNROLL for (int r = 0; r < BLOCK; r += LANES) {
            vf value = (vload(work + i * BLOCK + r) - offset) * gain;
            vstore(work + i * BLOCK + r, value);
            squares += value * value;
        }
        all_squares += squares;
    }
    if (net->radial) radial_block(net, work);
    for (const nn_mlp_layer *layer = net->layers + net->radial; layer <= last; layer++) {
        if (net->linear_path && layer == last && net->depth > 1)
            memcpy(work + (last->input + last[-1].units) * BLOCK, work, sizeof *work * n * BLOCK);
        block_layer(net, layer, work);
    }
    float *out = work + last->output * BLOCK;
    for (int j = 0; scaled && j < m; j++) {
        float offset = (float)net->offset[n + j], scale = (float)net->scale[n + j];
        UNROLL for (int r = j * BLOCK; r < (j + 1) * BLOCK; r += LANES) vstore(out + r, vload(out + r) * scale + offset);
    }
    if (m == 1) memcpy(y, out, sizeof *y * BLOCK);
    /* A row's last vector spills into the next row, so it goes first. */
    for (int r = 0; m > 1 && r < BLOCK; r += LANES)
        for (int j = padded(m) - LANES; j >= 0; j -= LANES) transpose(out + j * BLOCK + r, BLOCK, y + r * m + j, m);
    return vtotal(all_squares) < NN_HUGE_SQUARE;
}

/* Replace a vector of a layer's outputs with the derivatives by their sums, given those by the outputs. */
INLINE void to_deltas(const nn_mlp *net, const nn_mlp_layer *layer, float *outputs, vf by_outputs)
{
    vf factor = steepness(layer->activation, vload(outputs), outputs + net->signal_count * BLOCK);
    vstore(outputs, by_outputs * factor * layer->slope);
}

static void descend(const nn_mlp *net, const float *e, float *total, float *work)
{
    const nn_mlp_layer *layer = NN_LAST(net);
    float ones[BLOCK];
    for (int r = 0; r < BLOCK; r++) ones[r] = 1.0f;
    for (int k = 0; k < net->outputs * BLOCK; k += LANES)
        to_deltas(net, layer, work + layer->output * BLOCK + k, vload(e + k));
    for (total += net->weight_count;; layer--) {
        const float *deltas = work + layer->output * BLOCK;
        float *in = work + layer->input * BLOCK;
        int units = layer->units, fan_in = layer->fan_in;
        total -= (fan_in + 1) * units;
        for (int i = 0; i <= fan_in; i++)
            for (int j = 0; j < units; j += LANES) {
                float sums[LANES];
                vstore(sums, dots(LANES, deltas + j * BLOCK, BLOCK, i < fan_in ? in + i * BLOCK : ones, units - j));
                for (int k = 0; k < LANES && j + k < units; k++) total[i * units + j + k] += sums[k];
            }
        if (layer == net->layers) return;
        for (int i = 0; i < layer[-1].units; i++) {
            vf pull[1][NN_BLOCK_VECTORS];
            UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) pull[0][v] = vsplat(0.0f);
            multiply(pull, 1, net->weights + layer->weights + i * layer->input_step, layer->unit_step, 0, deltas, BLOCK,
                     units);
            UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++)
                to_deltas(net, layer - 1, in + i * BLOCK + v * LANES, pull[0][v]);
        }
    }
}

static void gram(const float *j, int rows, int stride, double *sum, int n)
{
    for (int top = 0; top < n; top += TALL)
        for (int left = top & -LANES; left < n; left += BLOCK) {
            vf total[TALL][NN_BLOCK_VECTORS];
            float tile[TALL][BLOCK];
            UNROLL for (int u = 0; u < TALL; u++)
                UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) total[u][v] = vsplat(0.0f);
            multiply(total, TALL, j + top, stride, 1, j + left, stride, rows);
            UNROLL for (int u = 0; u < TALL; u++)
                UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) vstore(tile[u] + v * LANES, total[u][v]);
            for (int u = 0; u < TALL && top + u < n; u++)
                for (int c = 0, columns = n - left < BLOCK ? n - left : BLOCK; c < columns; c++)
                    sum[(top + u) * n + left + c] += tile[u][c];
        }
}

/* Reads whole vectors of each row, and so a little of the next one, but writes only `columns` values. */
INLINE void eliminate_tile(double *row, int columns, const double *rows, const double *factors,
                           int count, int n)
{
    const vd zero = {0};
    vd total[NN_PANEL * NN_BLOCK_VECTORS], value;
    UNROLL for (int k = 0; k < NN_PANEL * NN_BLOCK_VECTORS; k++) total[k] = zero;
    for (; count > 0; count--, rows += n, factors += n)
        UNROLL for (int v = 0; v < NN_BLOCK_VECTORS; v++) {
            memcpy(&value, rows + v * DOUBLES, sizeof value);
            UNROLL for (int r = 0; r < NN_PANEL; r++) total[r * NN_BLOCK_VECTORS + v] += factors[r] * value;
        }
    double tile[NN_PANEL][NN_BLOCK_VECTORS * DOUBLES];
    UNROLL for (int k = 0; k < NN_PANEL * NN_BLOCK_VECTORS; k++) {
        value = total[k];
        memcpy(tile[k / NN_BLOCK_VECTORS] + k % NN_BLOCK_VECTORS * DOUBLES, &value, sizeof value);
    }
    for (int r = 0; r < NN_PANEL; r++)
        for (int c = 0; c < columns; c++) row[r * n + c] -= tile[r][c];
}

static void eliminate(double *row, int height, int columns, const double *rows, const double *factors, int count,
                      int n)
{
    const int wide = NN_BLOCK_VECTORS * DOUBLES;
    int c = 0;
    for (; height == NN_PANEL && n >= wide && c < columns; c += wide) /* a smaller matrix could be overrun */
        eliminate_tile(row + c, columns - c < wide ? columns - c : wide, rows + c, factors, count, n);
    for (int r = 0; c == 0 && r < height; r++)
        for (int k = 0; k < count; k++) {
            double factor = factors[k * n + r];
            for (int j = 0; j < columns; j++) row[r * n + j] -= factor * rows[k * n + j];
        }
}
