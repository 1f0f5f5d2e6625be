#include "nn_hopfield.h"

#include <math.h>
#include <stddef.h>

/* A move by d lowers the energy by d * field + self * d * d / 2. */
static double best_place(double v, double field, double self, double low, double high)
{
    if (self < 0.0) return fmin(fmax(v - field / self, low), high);
    double tilt = field + self * ((low + high) / 2 - v);
    if (fabs(tilt) < 1e-12 && (v == low || v == high)) return v; /* rounding must not keep a tie flipping */
    return tilt < 0.0 ? low : high;
}

int nn_hopfield_settle(const double *w, int n, const double *low, const double *high, double rest, int sweeps,
                       double *v, double *fields)
{
    for (; sweeps > 0; sweeps--) {
        int moved = 0;
        for (int i = 0; i < n; i++) {
            const double *weights = w + (size_t)i * n;
            double place = best_place(v[i], fields[i], weights[i], low[i], high[i]);
            if (place == v[i]) continue;
            moved |= fabs(place - v[i]) > rest * (high[i] - low[i]);
            double change = place - v[i];
            for (int j = 0; j < n; j++) fields[j] += change * weights[j];
            v[i] = place;
        }
        if (!moved) return 1;
    }
    return 0;
}
