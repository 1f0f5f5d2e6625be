/* A Modbus RTU server, unit 1, with functions 3, 4, 6 and 16. */
#ifndef MODBUS_H
#define MODBUS_H

#include <stdint.h>

/* May be called from an interrupt. */
void modbus_receive(uint8_t byte);
/* Answers at most one request. */
void modbus_poll(void);

#endif
