#include "modbus.h"

#include "board.h"
#include "registers.h"

#define UNIT 1u
#define MAX_READ 125u
#define MAX_WRITE 123u
/* USB adapters leave gaps far beyond the standard's 3.5 characters, so a request ends where its length
   says. After bad bytes, everything is dropped until the line has been silent for this long. */
#define SILENCE_MS 50u
enum { READ_HOLDING = 3, READ_INPUT, WRITE_ONE = 6, WRITE_MANY = 16 };

static volatile uint8_t ring[256], ring_in, ring_out;
static uint8_t frame[256];
static uint16_t length;
static bool dropping;
static uint32_t heard_at;

void modbus_receive(uint8_t byte) {
    uint8_t at = ring_in, next = (uint8_t)(at + 1);
    if (next == ring_out) return;
    ring[at] = byte;
    ring_in = next;
}

/* Zero over a whole frame, its own CRC included. */
static uint16_t crc16(uint16_t size) {
    uint16_t crc = 0xFFFF;
    for (uint16_t n = 0; n < size; n++) {
        crc ^= frame[n];
        for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xA001u : crc >> 1;
    }
    return crc;
}

static void reply(uint16_t size) {
    uint16_t crc = crc16(size);
    for (uint16_t n = 0; n < size; n++) board_send(frame[n]);
    board_send((uint8_t)crc);
    board_send((uint8_t)(crc >> 8));
}

static bool complete(void) {
    if (length < 8) return false;
    if (frame[1] == WRITE_MANY) return length == 9u + frame[6];
    return frame[1] == READ_HOLDING || frame[1] == READ_INPUT || frame[1] == WRITE_ONE;
}

static uint8_t carry_out(uint16_t *reply_size) {
    uint16_t first = (uint16_t)((uint16_t)frame[2] << 8 | frame[3]);
    uint16_t count = (uint16_t)((uint16_t)frame[4] << 8 | frame[5]);
    *reply_size = 6;
    switch (frame[1]) {
    case READ_HOLDING:
    case READ_INPUT:
        if (!complete() || !count || count > MAX_READ) return ILLEGAL_VALUE;
        frame[2] = (uint8_t)(2 * count);
        *reply_size = 3 + 2 * count;
        return registers_read(first, (uint8_t)count, frame + 3);
    case WRITE_ONE:
        return complete() ? registers_write(first, 1, frame + 4) : ILLEGAL_VALUE;
    case WRITE_MANY:
        if (!complete() || !count || count > MAX_WRITE || frame[6] != 2 * count) return ILLEGAL_VALUE;
        return registers_write(first, (uint8_t)count, frame + 7);
    default:
        return ILLEGAL_FUNCTION;
    }
}

static void end_frame(void) {
    dropping = length < 4 || crc16(length);
    if (!dropping && frame[0] == UNIT && frame[1] < 0x80) {
        uint16_t size;
        uint8_t exception = carry_out(&size);
        if (exception) {
            frame[1] |= 0x80;
            frame[2] = exception;
        }
        reply(exception ? 3 : size);
    }
    length = 0;
}

void modbus_poll(void) {
    uint32_t now = board_milliseconds();
    /* Only the bytes that are here now: a flood must not keep the main loop from the deadline. */
    for (uint8_t end = ring_in; ring_out != end;) {
        uint8_t byte = ring[ring_out];
        ring_out = (uint8_t)(ring_out + 1);
        heard_at = now;
        if (dropping) continue;
        frame[length++] = byte;
        if (complete() || length == sizeof frame) {
            end_frame();
            return;
        }
    }
    if (now - heard_at >= SILENCE_MS) {
        if (length) end_frame();
        dropping = false;
    }
}
