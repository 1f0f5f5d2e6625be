#include "device.h"

#include "bridge.h"
#include "standalone.h"

/* With no host to latch a trip, storage does: this tag, the channel, and 16 bits of its reading. */
#define TRIP_TAG 0x54u

static bool trip_is_kept;

static void recall_trip(void) {
    uint32_t note = image_note();
    uint8_t input = (uint8_t)(note >> 16);
    trip_is_kept = bridge.image.model_size && note >> 24 == TRIP_TAG && input < bridge.image.header.channel_count;
    if (!trip_is_kept) return;
    bridge_blame(TRIPPED, input);
    bridge.tripped_reading = (uint16_t)note;
}

/* It is forgotten only once control has resumed, so that resets in vain do not wear the storage out. */
static void keep_trip(void) {
    if (bridge.state != (trip_is_kept ? DRIVEN : TRIPPED)) return;
    trip_is_kept = !trip_is_kept;
    uint32_t note = (uint32_t)(TRIP_TAG << 8 | bridge.tripped_channel) << 16 | bridge.tripped_reading;
    image_keep_note(trip_is_kept ? note : NO_NOTE);
}

static bool model_suits(const image *candidate) { return STANDALONE && standalone_accepts(candidate); }

void device_start(void) {
    bridge_start(model_suits);
    if (!STANDALONE) return;
    standalone_start();
    recall_trip();
}

bool device_commit(uint16_t size) {
    bool committed = image_commit(size, model_suits);
    if (committed) device_start();
    else if (STANDALONE) board_map_slot(bridge.image.slot); /* the staged model may have taken its place */
    return committed;
}

void device_poll(void) {
    board_feed_watchdog();
    bridge_sample();
    if (STANDALONE && bridge.image.model_size) standalone_poll();
    bridge_guard();
    bridge_refresh();
    if (STANDALONE && bridge.image.model_size) keep_trip(); /* storage is slow, so the pins come first */
}
