/* A QEMU plugin for aarch64 programs that bracket each piece of work with calls to getsid. It counts the work's
   instructions, and saves a window of consecutive ones after each gap. At the second call it prints that count, and
   how many instructions it has saved in all. Usage: -plugin sampler.so,out=PATH,window=COUNT,gap=COUNT */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Version 1 of the plugins' interface, whose header Debian does not ship. */
int qemu_plugin_version = 1;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t id, void *block));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*call)(unsigned cpu, void *data), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*call)(uint64_t, unsigned, int64_t, int64_t));
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
const void *qemu_plugin_insn_data(const void *instruction);

enum { GETSID = 156 };

typedef struct {
    size_t length;
    uint32_t code[];
} block;

static FILE *file;
static int at_work;
static uint64_t window, gap, due, count, saved;

static void run(unsigned cpu, void *data)
{
    const block *ran = data;
    (void)cpu;
    if (!at_work) return;
    count += ran->length;
    size_t skipped = due < ran->length ? due : ran->length;
    due -= skipped;
    for (size_t i = skipped; i < ran->length && !due; i++) {
        fwrite(ran->code + i, sizeof *ran->code, 1, file);
        if (++saved % window == 0) due = gap;
    }
}

static void translate(uint64_t id, void *translated)
{
    size_t length = qemu_plugin_tb_n_insns(translated);
    block *copy = malloc(sizeof *copy + length * sizeof *copy->code);
    (void)id;
    copy->length = length;
    for (size_t i = 0; i < length; i++)
        memcpy(copy->code + i, qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translated, i)), sizeof *copy->code);
    qemu_plugin_register_vcpu_tb_exec_cb(translated, run, 0, copy);
}

static void after_call(uint64_t id, unsigned cpu, int64_t number, int64_t result)
{
    (void)id, (void)cpu, (void)result;
    if (number != GETSID || (at_work = !at_work)) return;
    printf("%" PRIu64 " %" PRIu64 "\n", count, saved);
    fflush(NULL);
    count = 0;
}

int qemu_plugin_install(uint64_t id, const void *about, int arguments, char **argument)
{
    (void)about;
    if (arguments != 3 || !(file = fopen(strchr(argument[0], '=') + 1, "wb"))) return 1;
    window = strtoull(strchr(argument[1], '=') + 1, NULL, 10);
    gap = strtoull(strchr(argument[2], '=') + 1, NULL, 10);
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, after_call);
    return 0;
}
