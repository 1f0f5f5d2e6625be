/* Learning on a static line. The inverse network stays as it was trained, since one that learns from results
   near the setpoint forgets the gain. A linear layer after it learns instead, by backpropagation: from the
   network's moves and the conditions, to the moves that the worn line needs. */
#ifndef WEAR_H
#define WEAR_H

#include "model.h"

/* The layer starts by changing nothing. */
void wear_start(const model *of);
/* `asked` is the network's answer for these conditions and the setpoints. */
const int16_t *wear_correct(const int16_t *asked, const int16_t *conditions);
/* Learns from the part that was last corrected. `effective` is the network's answer for the results that came.
   Returns whether the line has changed. */
bool wear_learn(const int16_t *effective, const int16_t *applied);

#endif
