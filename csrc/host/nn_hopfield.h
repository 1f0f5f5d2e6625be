/* A Hopfield network's descent. Its energy is -v'Wv / 2 - bias'v, for a symmetric W of side n. */
#ifndef NN_HOPFIELD_H
#define NN_HOPFIELD_H

/* Each unit in turn goes to the place between its limits where the energy is least, so the energy never rises.
   A unit that does not inhibit itself always ends at a limit. `fields` holds Wv + bias, and is kept so.
   Returns 1 once a sweep moves no unit by more than `rest` of its range, or 0 after `sweeps` sweeps. */
int nn_hopfield_settle(const double *w, int n, const double *low, const double *high, double rest, int sweeps,
                       double *v, double *fields);

#endif
