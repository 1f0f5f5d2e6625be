/* Learning on a static line. The inverse network stays as it was trained, since one that learns from results
   near the setpoint forgets the gain. A linear layer after it learns instead, by backpropagation: from the
   network's moves and the conditions, to what the worn line needs added to those moves. */
#ifndef WEAR_H
#define WEAR_H

#include "model.h"

void wear_start(const model *of);
/* What to add to `asked`, the network's answer for these conditions and the setpoints. At first, nothing. */
const int16_t *wear_correct(const int16_t *asked, const int16_t *conditions);
/* Learns what the last correction should have been. Returns whether the line has changed. */
bool wear_learn(const int16_t *needed);

#endif
