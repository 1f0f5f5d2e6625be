#include "nn_kalman.h"

#include <math.h>

/* Results have independent noise, so taking them one at a time is exact and inverts no matrix. */
static int take_result(const nn_kalman *filter, const double *restrict slope, double error, double noise) {
    const size_t n = filter->weights;
    double *restrict covariance = filter->covariance, *restrict gain = filter->work;
    double variance = noise;

    for (size_t j = 0; j < n; j++) gain[j] = 0;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) gain[j] += slope[i] * covariance[i * n + j];
    for (size_t i = 0; i < n; i++) {
        variance += slope[i] * gain[i];
        error -= slope[i] * filter->step[i];
    }
    if (!(variance > 0) || !isfinite(variance) || !isfinite(error)) return 0;

    /* Each factor carries half of the division, which keeps the covariance symmetric to the bit. */
    const double spread = sqrt(variance);
    for (size_t i = 0; i < n; i++) gain[i] /= spread;
    for (size_t i = 0; i < n; i++) {
        filter->step[i] += gain[i] * (error / spread);
        for (size_t j = 0; j < n; j++) covariance[i * n + j] -= gain[i] * gain[j];
    }
    return 1;
}

int nn_kalman_update(const nn_kalman *filter, size_t samples, const double *slopes, const double *errors,
                     const double *noise, const double *added) {
    const size_t n = filter->weights;
    for (size_t sample = 0; sample < samples; sample++) {
        for (size_t i = 0; i < n; i++) filter->covariance[i * n + i] += added[sample * n + i];
        for (size_t k = sample * filter->results; k < (sample + 1) * filter->results; k++)
            if (!take_result(filter, slopes + k * n, errors[k], noise[k])) return 0;
    }
    return 1;
}
