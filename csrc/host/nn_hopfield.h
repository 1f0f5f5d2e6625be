/* A Hopfield network's descent. Its energy is -v'Wv / 2 - bias'v, for a symmetric W of side n. */
#ifndef NN_HOPFIELD_H
#define NN_HOPFIELD_H

/* Each unit in turn goes to the place between its limits where the energy is least, so the energy never rises.
   A unit that does not inhibit itself always ends at a limit. `fields` holds Wv + bias, and is kept so; a field
   within the unit's `slack` is taken for rounding. Returns how many sweeps moved a unit, at most `sweeps`. */
int nn_hopfield_settle(const double *w, int n, const double *low, const double *high, const double *slack,
                       int sweeps, double *v, double *fields);

#endif
