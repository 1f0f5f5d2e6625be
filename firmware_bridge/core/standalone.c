#include "standalone.h"

#include <string.h>

#include "bridge.h"
#include "model.h"
#include "nn_inverse.h"
#include "wear.h"

standalone_counts standalone;

static struct {
    model model;
    uint32_t stepped_at;
    uint16_t count, bad_steps;
    bool unbroken;                /* the last step chose the moves that stand, and none was missed since */
    int16_t inputs[MAX_CHANNELS]; /* the network's, at the last step */
    union {
        int32_t state[MODEL_MEMORY / 4];
        int16_t signals[MODEL_MEMORY / 2]; /* they follow the state */
    } memory;
} own;

bool standalone_accepts(const image *candidate) {
    model unused;
    return model_open(&unused, candidate);
}

void standalone_start(void) {
    memset(&own, 0, sizeof own);
    memset(&standalone, 0, sizeof standalone);
    if (!model_open(&own.model, &bridge.image)) return;
    const model_header *header = own.model.header;
    own.stepped_at = board_milliseconds();
    if (header->trigger != NO_CHANNEL) own.count = bridge.values[header->trigger];
    if (!header->dynamic) wear_start(&own.model);
}

/* Returns whether all these tags have good readings. */
static bool read_tags(uint8_t first, uint8_t count, int16_t *words) {
    bool good = true;
    for (uint8_t n = first; n < first + count; n++) {
        const model_tag *tag = &own.model.tags[n];
        good &= tag->low <= bridge.values[n] && bridge.values[n] <= tag->high;
        *words++ = (int16_t)convert(&tag->to_word, bridge.values[n], INT16_MIN, INT16_MAX);
    }
    return good;
}

static void apply(uint8_t n, int32_t word) {
    const model_move *move = &own.model.moves[n];
    int32_t now = bridge.values[n], least = now > move->max_step ? now - move->max_step : 0;
    int32_t counts = convert(&move->to_counts, word, least, now + move->max_step);
    bridge_drive(n, counts < UINT16_MAX ? (uint16_t)counts : UINT16_MAX);
}

static const int16_t *forward(void) {
    return nn_fixed_forward(&own.model.network, own.inputs, own.memory.signals + 2 * own.model.state_size);
}

/* Given the results that came, the network tells which moves the trained line would have needed for them. The
   correction is how far the real moves lay from those. So the results' noise is in the target of learning, where
   it averages out. In an input it would flatten the gain. */
static void learn(void) {
    const int16_t *trained = forward();
    int16_t needed[MAX_MOVES];
    for (uint8_t n = 0; n < own.model.header->moves; n++) {
        int32_t least = trained[n] - INT16_MAX, most = trained[n] + INT16_MAX;
        needed[n] = (int16_t)(convert(&own.model.tags[n].to_word, bridge.values[n], least, most) - trained[n]);
    }
    standalone.changes += wear_learn(needed);
}

/* The results are of the last part, and the conditions of the next. Returns whether all were good. */
static bool step_part(void) {
    const model_header *header = own.model.header;
    uint8_t conditions_at = header->moves + header->results;
    int16_t *aims = own.inputs + header->conditions;
    bool measured = read_tags(header->moves, header->results, aims);
    if (measured && own.unbroken && header->learning) learn();
    /* The setpoints follow the conditions, as on the network's inputs. */
    own.unbroken = read_tags(conditions_at, header->conditions + header->results, own.inputs);
    if (!own.unbroken) return false;
    const int16_t *asked = forward(), *corrections = wear_correct(asked, own.inputs);
    for (uint8_t n = 0; n < header->moves; n++) apply(n, asked[n] + corrections[n]);
    return measured;
}

static bool step_period(void) {
    const model_header *header = own.model.header;
    int16_t moves[MAX_MOVES], *applied = own.inputs + header->results;
    uint8_t conditions_at = header->moves + header->results;
    if (!read_tags(header->moves, header->results, own.inputs) ||
        !read_tags(conditions_at, header->conditions + header->results, applied + header->moves))
        return own.unbroken = false;
    if (!own.unbroken) {
        read_tags(0, header->moves, applied);
        nn_inverse_start(own.model.law, own.memory.state, own.inputs);
    }
    nn_inverse_step(own.model.law, own.memory.state, own.inputs, forward(), moves);
    for (uint8_t n = 0; n < header->moves; n++) apply(n, moves[n]);
    /* Kept as words, so that changes of less than a count add up. */
    memcpy(applied, moves, header->moves * sizeof *moves);
    return own.unbroken = true;
}

static bool step_is_due(void) {
    const model_header *header = own.model.header;
    if (header->trigger != NO_CHANNEL) {
        uint16_t advance = bridge.values[header->trigger] - own.count;
        own.count = bridge.values[header->trigger];
        own.unbroken &= advance <= 1;
        return advance;
    }
    uint32_t periods = (board_milliseconds() - own.stepped_at) / header->period_ms;
    own.stepped_at += periods * header->period_ms;
    own.unbroken &= periods <= 1;
    return periods;
}

void standalone_poll(void) {
    const model_header *header = own.model.header;
    bool due = step_is_due();
    own.unbroken &= bridge.state == DRIVEN;
    if (bridge.state == TRIPPED) return;
    if (header->enable != NO_CHANNEL && bridge.values[header->enable] != 1) {
        bridge_stop(WAITING);
    } else if (due) {
        standalone.steps++;
        bool good = header->dynamic ? step_period() : step_part();
        own.bad_steps = good ? 0 : own.bad_steps + (own.bad_steps < header->bad_steps);
        if (!good && own.bad_steps == header->bad_steps) bridge_stop(WAITING);
        bridge_guard();
        /* A result that a master wrote serves once, so a silent master is not taken for a steady process. */
        for (uint8_t n = header->moves; n < header->moves + header->results; n++)
            if (bridge.image.channels[n].kind == REGISTER) bridge.values[n] = NO_READING;
    }
}
