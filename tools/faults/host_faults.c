/* Preloaded into one process, to shift its wall clock and fail its database writes.
 * The file that $HOST_FAULTS names holds two int64: seconds to add, and the errno of each write. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    int64_t clock_shift, write_error;
} faults;

static const faults none;
static const volatile faults *now = &none;

__attribute__((constructor)) static void attach(void) {
    now = mmap(NULL, sizeof(faults), PROT_READ, MAP_SHARED, open(getenv("HOST_FAULTS"), O_RDONLY), 0);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += now->clock_shift;
    return result;
}

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset) {
    if (!now->write_error) return syscall(SYS_pwrite64, file, data, size, offset);
    errno = now->write_error;
    return -1;
}
