/* A model of what unmeasured loads and drift add to a reading: each error is predicted from running means of
 * the errors before it, over ever longer times. */
#ifndef NN_NOISE_H
#define NN_NOISE_H

#define NN_NOISE_MEANS 7

/* means[rows][NN_NOISE_MEANS] of one signal, each from the rows before its own. `rates` has one per mean. */
void nn_running_means(const double *signal, int rows, const double *rates, double *means);

/* From each column of table[rows][width], take its running means times `shares`.
 * `work` holds NN_NOISE_MEANS rows. */
void nn_whiten(double *table, int rows, int width, const double *rates, const double *shares, double *work);

/* Zero what has faded so far that it would soon be a subnormal number. Those are very slow. */
void nn_flush_tiny(double *values, int count);

#endif
