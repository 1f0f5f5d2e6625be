/* An Arduino Uno on simavr, paced to real time. Usage: uno_bench FIRMWARE.elf SERIAL_FD
   Each line of standard input is "COMMAND A B", and gets a line with two numbers. */
#define _GNU_SOURCE
#include <avr_adc.h>
#include <avr_eeprom.h>
#include <avr_ioport.h>
#include <avr_uart.h>
#include <poll.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CYCLES_PER_MS = 16000, A0 = 14, EECR = 0x3F, EEPE = 2, SUPPLY_MV = 5000 };

static avr_t *avr;
static int serial, line_full, powered = 1;
static unsigned long long writes, cut_at, turn, longest_turn;
static uint8_t eeprom_at_cut[1024];

static avr_irq_t *pin_irq(int pin) {
    int port = pin < 8 ? 'D' : pin < A0 ? 'B' : 'C';
    return avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(port), pin < 8 ? pin : pin < A0 ? pin - 8 : pin - A0);
}

static avr_irq_t *uart_irq(int which) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), which); }

static void on_byte(avr_irq_t *irq, uint32_t value, void *param) {
    if (write(serial, &(uint8_t){value}, 1) < 0) exit(1);
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *full) { line_full = full != NULL; }

static void copy_eeprom(uint32_t direction) {
    avr_ioctl(avr, direction, &(avr_eeprom_desc_t){eeprom_at_cut, 0, sizeof eeprom_at_cut});
}

static void on_eeprom(avr_t *chip, avr_io_addr_t address, uint8_t value, void *param) {
    if (value & EEPE && ++writes == cut_at) {
        copy_eeprom(AVR_IOCTL_EEPROM_GET);
        powered = 0;
    }
}

static void on_sleep(avr_t *chip, avr_cycle_count_t cycles) {
    if (turn > longest_turn) longest_turn = turn;
    turn = 0;
}

static void obey(const char *command, int a, int b) {
    unsigned long long answer = 0;
    if (!strcmp(command, "analog")) {
        avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, a - A0), (b * SUPPLY_MV + 1022) / 1023);
    } else if (!strcmp(command, "digital")) {
        avr_raise_irq(pin_irq(a), b);
    } else if (!strcmp(command, "peek")) {
        answer = avr->data[a] | avr->data[a + 1] << 8;
    } else if (!strcmp(command, "cut")) {
        cut_at = writes + a;
    } else if (!strcmp(command, "restart")) {
        answer = !powered;
        if (!powered) copy_eeprom(AVR_IOCTL_EEPROM_SET);
        powered = 1, cut_at = 0, line_full = 0;
        avr_reset(avr);
    } else if (!strcmp(command, "hang")) {
        avr->pc = avr->flashend - 1;
        memcpy(avr->flash + avr->pc, "\xFF\xCF", 2); /* a jump to itself */
        avr->state = cpu_Running;
    } else if (!strcmp(command, "turn")) {
        answer = longest_turn;
        longest_turn = 0;
    }
    dprintf(STDOUT_FILENO, "%llu %llu\n", answer, (unsigned long long)avr->cycle);
}

static double wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void quiet(avr_t *chip, const int level, const char *format, va_list arguments) {}

int main(int argc, char **argv) {
    static elf_firmware_t firmware;
    avr_global_logger_set(quiet);
    if (argc != 3 || elf_read_firmware(argv[1], &firmware)) return 2;
    serial = atoi(argv[2]);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->frequency = 1000 * CYCLES_PER_MS;
    avr->vcc = avr->avcc = avr->aref = SUPPLY_MV;
    avr->sleep = on_sleep;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &(uint32_t){0});
    avr_irq_register_notify(uart_irq(UART_IRQ_OUTPUT), on_byte, NULL);
    avr_irq_register_notify(uart_irq(UART_IRQ_OUT_XON), on_flow, NULL);
    avr_irq_register_notify(uart_irq(UART_IRQ_OUT_XOFF), on_flow, &line_full);
    avr_register_io_write(avr, EECR, on_eeprom, NULL);

    for (;;) {
        double due = wall_ms() + 1;
        for (avr_cycle_count_t end = avr->cycle + CYCLES_PER_MS; avr->cycle < end; turn++)
            if (avr_run(avr) == cpu_Crashed) return 1;
        double spare = due - wall_ms();
        if (spare > 0.1) usleep((spare - 0.1) * 1000);
        struct pollfd commands = {STDIN_FILENO, POLLIN, 0}, line = {serial, POLLIN, 0};
        for (uint8_t byte; !line_full && poll(&line, 1, 0) > 0 && read(serial, &byte, 1) == 1;)
            avr_raise_irq(uart_irq(UART_IRQ_INPUT), byte);
        if (poll(&commands, 1, 0) > 0) {
            char command[16];
            int a, b;
            if (scanf("%15s %d %d", command, &a, &b) != 3) return 0;
            obey(command, a, b);
        }
    }
}
