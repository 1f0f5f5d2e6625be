#include "noise.h"

#include <math.h>
#include <string.h>

void nn_running_means(const double *signal, int rows, const double *rates, double *means) {
    double mean[NN_NOISE_MEANS] = {0};
    for (int k = 0; k < rows; k++)
        for (int m = 0; m < NN_NOISE_MEANS; m++) {
            *means++ = mean[m];
            mean[m] += rates[m] * (signal[k] - mean[m]);
        }
}

void nn_whiten(double *restrict table, int rows, int width, const double *restrict rates,
               const double *restrict shares, double *restrict work) {
    memset(work, 0, NN_NOISE_MEANS * width * sizeof *work);
    for (int k = 0; k < rows; k++, table += width) {
        for (int c = 0; c < width; c++) {
            double value = table[c], expected = 0;
            for (int m = 0; m < NN_NOISE_MEANS; m++) {
                double *mean = work + m * width + c;
                expected += shares[m] * *mean;
                *mean += rates[m] * (value - *mean);
            }
            table[c] = value - expected;
        }
        if (k % 64 == 0) nn_flush_tiny(work, NN_NOISE_MEANS * width);
    }
}

void nn_flush_tiny(double *values, int count) {
    for (int c = 0; c < count; c++) values[c] = fabs(values[c]) < 1e-30 ? 0 : values[c];
}
