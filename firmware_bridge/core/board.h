/* All that the core needs of a board. A port is one file that defines these. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stdint.h>

#define FULL_SCALE 20000u /* counts for 100% of an analogue input or of a duty */
#define ANALOG_TOP 1023u

typedef struct {
    uint32_t digital_pins, analog_pins, pwm_pins; /* bit n is set if pin n can serve */
    uint16_t slot_size;                           /* storage holds two slots */
    const uint8_t *storage;                       /* where it is mapped; only standalone control needs that */
} board_facts;

extern const board_facts board;

/* Starts the clock, the watchdog, and the line at 115200 8N1. Each byte goes to modbus_receive. */
void board_start(void);
uint32_t board_milliseconds(void);
void board_feed_watchdog(void);
/* Sleeps until the next interrupt, which comes within about a millisecond. */
void board_sleep(void);
void board_send(uint8_t byte);

uint16_t board_read_analog(uint8_t pin);
bool board_read_pin(uint8_t pin);
/* Makes the pin an output. A duty between 0 and FULL_SCALE needs a PWM pin. */
void board_drive_pin(uint8_t pin, uint16_t duty);
void board_release_pin(uint8_t pin);

uint8_t board_read_storage(uint16_t offset);
/* Spoils the slot's first word before any other, and lets each of its words be written once. */
void board_erase_slot(uint16_t offset);
void board_write_storage(uint16_t offset, uint32_t word);

#endif
