#include "nn_hopfield.h"

#include <math.h>
#include <stddef.h>

/* A move by d lowers the energy by d * field + self * d * d / 2. */
static double best_place(double v, double field, double self, double low, double high, double slack)
{
    if (self < 0.0) return fabs(field) <= slack ? v : fmin(fmax(v - field / self, low), high);
    double tilt = field + self * ((low + high) / 2 - v);
    if (fabs(tilt) <= slack && (v == low || v == high)) return v;
    return tilt < 0.0 ? low : high;
}

int nn_hopfield_settle(const double *w, int n, const double *low, const double *high, const double *slack,
                       int sweeps, double *v, double *fields)
{
    for (int done = 0; done < sweeps; done++) {
        int moved = 0;
        for (int i = 0; i < n; i++) {
            const double *weights = w + (size_t)i * n;
            double place = best_place(v[i], fields[i], weights[i], low[i], high[i], slack[i]), change = place - v[i];
            if (change == 0.0) continue;
            for (int j = 0; j < n; j++) fields[j] += change * weights[j];
            v[i] = place;
            moved = 1;
        }
        if (!moved) return done;
    }
    return sweeps;
}
