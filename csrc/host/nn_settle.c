#include "nn_settle.h"

#include <math.h>
#include <string.h>

/* The past and as many new rows. After those, every row that a step sees is the same. */
static int table_rows(const nn_process *m) { return 2 * m->memory + 1; }

int nn_settle_work(const nn_process *m) {
    return table_rows(m) * (m->inputs + m->moves * m->moves) + m->states * (1 + m->moves) + m->outputs * m->moves;
}

void nn_settle(nn_settling *s, const nn_estimator *e) {
    const nn_process *m = e->model;
    const int n = m->moves, directions = s->linear && s->linearised ? 0 : n, first_load = m->states - 2 * m->loads;
    const double *move_gains = e->mean + m->states + n, *offsets = move_gains + n;
    double *rows = s->work, *tangents = rows + table_rows(m) * m->inputs, *state = tangents + table_rows(m) * n * n;
    double *state_tangents = state + m->states, *unit_gains = state_tangents + m->states * n;
    nn_estimator_table(e, s->row, table_rows(m), rows);
    for (int t = m->memory; t < table_rows(m); t++)
        for (int j = 0; j < n; j++) tangents[(t * n + j) * n + j] = 1;
    memcpy(state, e->mean, sizeof(double) * m->states);
    memset(state + first_load, 0, sizeof(double) * 2 * m->loads);
    memset(state_tangents, 0, sizeof(double) * m->states * n);
    for (int now = m->memory, left = s->periods; left > 0; now++) {
        const int periods = now + 1 < table_rows(m) ? 1 : left;
        nn_process_hold(m, state, rows + now * m->inputs, periods, directions, state_tangents, tangents + now * n * n);
        left -= periods;
    }
    nn_process_output(m, state, s->results, directions, state_tangents, unit_gains);
    double sum = 0;
    for (int k = 0; k < m->outputs * n; k++) sum += s->gains[k] = s->sure[k] * unit_gains[k] * (1 + move_gains[k % n]);
    s->linearised = isfinite(sum);
    for (int o = 0; o < m->outputs; o++) s->results[o] += offsets[o];
    for (int i = 0; i < m->loads; i++)
        if (!s->cycles[i]) s->results[m->loaded[i]] += e->mean[first_load + 2 * i];
}
