#include "nn_linear.h"

#include <math.h>
#include <string.h>

#include "vector/kernels.h"

enum { BAND = 32 }; /* columns of a triangular inverse that are found together */

int nn_cholesky(double *a, int n)
{
    const nn_kernels *kernels = nn_width(0);
    for (int i = 0; i < n; i++) {
        double *row = a + i * n;
        kernels->eliminate(row + i, n - i, a + i, a + i, i, n);
        if (!(row[i] > 0.0)) return 0;
        double scale = 1.0 / sqrt(row[i]);
        for (int j = i; j < n; j++) row[j] *= scale;
    }
    return 1;
}

void nn_cholesky_solve(const double *u, int n, double *b)
{
    for (int i = 0; i < n; i++) {
        double x = b[i] /= u[i * n + i];
        for (int j = i + 1; j < n; j++) b[j] -= u[i * n + j] * x;
    }
    for (int i = n - 1; i >= 0; i--) {
        double x = b[i] /= u[i * n + i];
        for (int j = 0; j < i; j++) b[j] -= u[j * n + i] * x;
    }
}

void nn_cholesky_variances(const double *u, int n, double *diagonal, double *work)
{
    const nn_kernels *kernels = nn_width(0);
    memset(work, 0, sizeof *work * n * n);
    memset(diagonal, 0, sizeof *diagonal * n);
    for (int first = 0; first < n; first += BAND) {
        int columns = n - first < BAND ? n - first : BAND;
        for (int i = first; i < n; i++) { /* row i of the inverse of U' */
            double *row = work + i * n + first, scale = 1.0 / u[i * n + i];
            work[i * n + i] = 1.0;
            kernels->eliminate(row, columns, work + first * n + first, u + first * n + i, i - first, n);
            for (int j = 0; j < columns; j++) {
                row[j] *= scale;
                diagonal[first + j] += row[j] * row[j];
            }
        }
    }
}
