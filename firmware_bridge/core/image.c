#include "image.h"

#include <string.h>

#define MAGIC 0x49424E4Eul /* "NNBI" */
#define WORD 4u
#define MAX_MILLISECONDS 86400000ul

static uint16_t spare, staged_size;
/* A slot counts only once its magic is there, so the magic is written last. */
static uint32_t staged_magic;

static uint16_t other_slot(uint16_t slot) { return slot ? 0 : board.slot_size; }

static void fetch(void *into, uint16_t offset, uint16_t size) {
    for (uint8_t *byte = into; size--;) *byte++ = board_read_storage(offset++);
}

static uint32_t crc32_add(uint32_t crc, uint8_t byte) {
    crc ^= byte;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320ul : crc >> 1;
    return crc;
}

static bool checksum_holds(uint16_t slot, uint16_t size) {
    uint32_t crc = 0xFFFFFFFFul, stored;
    for (uint16_t at = 0; at < size - WORD; at++)
        crc = crc32_add(crc, at < WORD ? (uint8_t)(MAGIC >> 8 * at) : board_read_storage(slot + at));
    fetch(&stored, slot + size - WORD, WORD);
    return stored == ~crc;
}

static bool channels_suit(const image *candidate) {
    uint64_t taken = 0;
    for (uint8_t n = 0; n < candidate->header.channel_count; n++) {
        const channel *c = &candidate->channels[n];
        if (c->kind == REGISTER) continue;
        uint64_t able = c->kind == ANALOG ? board.analog_pins : c->kind == PWM ? board.pwm_pins : board.digital_pins;
        if (c->kind >= KINDS || c->pin >= MAX_PINS || !((able & ~taken) >> c->pin & 1)) return false;
        taken |= (uint64_t)1 << c->pin;
        uint16_t top = c->kind == DIGITAL_OUT ? 1 : FULL_SCALE;
        if (IS_OUTPUT(c->kind) && (c->low > c->rest || c->rest > c->high || c->high > top)) return false;
    }
    return true;
}

/* Reads a slot and checks everything but its magic. */
static bool read_slot(image *into, uint16_t slot, model_check *model_suits) {
    image_header *header = &into->header;
    fetch(header, slot, sizeof *header);
    if (!header->format || header->format > IMAGE_FORMAT || header->channel_count > MAX_CHANNELS) return false;
    if (header->deadline_ms - 1 >= MAX_MILLISECONDS || header->relay_period_ms - 1 >= MAX_MILLISECONDS) return false;
    uint16_t table_size = (uint16_t)header->channel_count * sizeof(channel);
    uint16_t least = sizeof *header + table_size + WORD;
    if (header->size < least || header->size > board.slot_size || header->size % WORD) return false;
    if (!checksum_holds(slot, header->size)) return false;
    fetch(into->channels, slot + sizeof *header, table_size);
    into->slot = slot;
    into->model_offset = sizeof *header + table_size;
    into->model_size = header->size - least;
    return channels_suit(into) && (!into->model_size || model_suits(into));
}

static bool load_slot(image *into, uint16_t slot, model_check *model_suits) {
    return read_slot(into, slot, model_suits) && into->header.magic == MAGIC;
}

void image_load(image *loaded, model_check *model_suits) {
    if (!load_slot(loaded, 0, model_suits) && !load_slot(loaded, board.slot_size, model_suits))
        memset(loaded, 0, sizeof *loaded);
    spare = other_slot(loaded->slot);
    staged_size = 0;
}

uint8_t image_byte(uint16_t offset) { return board_read_storage(other_slot(spare) + offset); }

bool image_stage(uint16_t offset, uint32_t word) {
    if (offset == 0) {
        board_erase_slot(spare);
        staged_magic = word;
    } else if (offset == staged_size && offset < board.slot_size) {
        board_write_storage(spare + offset, word);
    } else {
        return false;
    }
    staged_size = offset + WORD;
    return true;
}

uint8_t image_staged_byte(uint16_t offset) {
    return offset < WORD ? (uint8_t)(staged_magic >> 8 * offset) : board_read_storage(spare + offset);
}

bool image_commit(uint16_t size, model_check *model_suits) {
    image staged;
    if (size != staged_size || staged_magic != MAGIC) return false;
    if (!read_slot(&staged, spare, model_suits) || staged.header.size != size) return false;
    board_write_storage(spare, MAGIC);
    if (!load_slot(&staged, spare, model_suits)) return false;
    /* Kept, the old image would come back with its old wiring if this one were ever damaged. */
    board_erase_slot(other_slot(spare));
    return true;
}

uint32_t image_note(void) {
    uint32_t note;
    fetch(&note, spare, WORD);
    return note;
}

void image_keep_note(uint32_t note) {
    staged_size = 0;
    board_erase_slot(spare);
    if (note != NO_NOTE) board_write_storage(spare, note);
}
