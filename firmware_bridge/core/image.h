/* The board image (docs/formats.md), kept in two slots so that a power cut leaves one whole. */
#ifndef IMAGE_H
#define IMAGE_H

#include "board.h"

#define IMAGE_FORMAT 2u /* the newest */
#define MAX_CHANNELS 32u
#define NO_READING 0xFFFFu

enum { ANALOG, DIGITAL_IN, COUNTER, REGISTER, DIGITAL_OUT, PWM, RELAY, KINDS };
#define IS_OUTPUT(kind) ((kind) >= DIGITAL_OUT)

/* These two lie in the image as they lie in a little-endian memory. */
typedef struct {
    uint8_t kind, pin;
    uint16_t low, high; /* an input trips outside them; an output is clamped to them */
    uint16_t rest;      /* an input's first value; an output's safe value */
} channel;

typedef struct {
    uint32_t magic;
    uint16_t format, size;
    uint32_t deadline_ms, relay_period_ms, channel_count;
} image_header;

typedef struct {
    image_header header;
    channel channels[MAX_CHANNELS];
    uint16_t slot, model_offset, model_size; /* the model's offset is within the slot */
} image;

/* Whether this firmware can run an image's model. */
typedef bool model_check(const image *candidate);

/* Loads whichever slot is whole. With neither, the image is all zeros. */
void image_load(image *loaded, model_check *model_suits);
uint8_t image_byte(uint16_t offset);

/* The spare slot takes a new image word by word, in order. Offset 0 starts afresh. */
bool image_stage(uint16_t offset, uint32_t word);
uint8_t image_staged_byte(uint16_t offset);
/* Makes the staged image the one that loads, unless it is not whole or does not suit this board. */
bool image_commit(uint16_t size, model_check *model_suits);

/* Between flashes, the spare slot's first word can keep a note. Its top byte must not be the magic's. */
#define NO_NOTE 0xFFFFFFFFul
uint32_t image_note(void);
void image_keep_note(uint32_t note);

#endif
