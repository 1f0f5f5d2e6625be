/* A Modbus server on libmodbus, so that the driver meets an implementation other than pymodbus.
 * Usage: modbus_server tcp PORT | modbus_server rtu DEVICE
 * Each table has 300 cells. Inputs mirror the holding registers and coils. */
#include <modbus/modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CELLS = 300 };
static modbus_mapping_t *map;

static int serve(modbus_t *context) {
    uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
    int length = modbus_receive(context, request);
    memcpy(map->tab_input_registers, map->tab_registers, CELLS * sizeof(uint16_t));
    memcpy(map->tab_input_bits, map->tab_bits, CELLS);
    return length > 0 ? modbus_reply(context, request, length, map) : length;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    map = modbus_mapping_new(CELLS, CELLS, CELLS, CELLS);
    if (!strcmp(argv[1], "rtu")) {
        modbus_t *context = modbus_new_rtu(argv[2], 19200, 'N', 8, 1);
        modbus_set_slave(context, 1);
        if (modbus_connect(context)) return 1;
        puts("ready");
        fflush(stdout);
        while (access(argv[2], F_OK) == 0) serve(context);
        return 0;
    }
    modbus_t *context = modbus_new_tcp("127.0.0.1", atoi(argv[2]));
    int listener = modbus_tcp_listen(context, 8);
    if (listener < 0) return 1;
    puts("ready");
    fflush(stdout);
    fd_set open;
    FD_ZERO(&open);
    FD_SET(listener, &open);
    for (;;) {
        fd_set waiting = open;
        select(FD_SETSIZE, &waiting, NULL, NULL, NULL);
        for (int fd = 0; fd < FD_SETSIZE; fd++) {
            if (!FD_ISSET(fd, &waiting)) continue;
            if (fd == listener) {
                int client = accept(listener, NULL, NULL);
                if (client >= 0) FD_SET(client, &open);
            } else if (modbus_set_socket(context, fd) == 0 && serve(context) < 0) {
                close(fd);
                FD_CLR(fd, &open);
            }
        }
    }
}
