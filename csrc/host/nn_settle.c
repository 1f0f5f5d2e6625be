#include "nn_settle.h"

#include <math.h>
#include <string.h>

/* The past and as many new rows. After those, every row that a step sees is the same. */
static int table_rows(const nn_process *m) { return 2 * m->memory + 1; }

int nn_settle_work(const nn_process *m) {
    return table_rows(m) * m->inputs + m->states + m->outputs * m->moves + nn_process_forecast_work(m, 1);
}

void nn_settle(nn_settling *s, const nn_estimator *e) {
    const nn_process *m = e->model;
    const int n = m->moves, first_load = m->states - 2 * m->loads;
    const int32_t last = s->periods - 1;
    const double *move_gains = e->mean + m->states + n, *offsets = move_gains + n, step[] = {0, 1};
    double *rows = s->work, *state = rows + table_rows(m) * m->inputs, *unit_gains = state + m->states;
    const nn_course course = {.steps = s->periods, .shown_from = last, .rows = rows + m->memory * m->inputs, .knots = 1,
                              .basis = step, .point_steps = &last, .work = unit_gains + m->outputs * n};
    nn_estimator_table(e, s->row, table_rows(m), rows);
    memcpy(state, e->mean, sizeof(double) * first_load); /* the loads' states stay at zero */
    nn_process_forecast(m, state, &course, s->results, unit_gains, s->linearised);
    double sum = 0;
    for (int k = 0; k < m->outputs * n; k++) sum += s->gains[k] = s->sure[k] * unit_gains[k] * (1 + move_gains[k % n]);
    s->linearised = isfinite(sum);
    for (int o = 0; o < m->outputs; o++) s->results[o] += offsets[o];
    for (int i = 0; i < m->loads; i++)
        if (!s->cycles[i]) s->results[m->loaded[i]] += e->mean[first_load + 2 * i];
}
