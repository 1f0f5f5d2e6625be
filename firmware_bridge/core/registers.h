/* The register map (docs/formats.md). */
#ifndef REGISTERS_H
#define REGISTERS_H

#include <stdint.h>

/* Modbus exception codes. */
enum { ACCEPTED, ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE, DEVICE_FAILURE, DEVICE_BUSY = 6 };

/* `bytes` holds `count` registers as they travel, high byte first. */
uint8_t registers_read(uint16_t first, uint8_t count, uint8_t *bytes);
uint8_t registers_write(uint16_t first, uint8_t count, const uint8_t *bytes);

#endif
