#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "os/posix/posix.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

bool tc_os_boot(uint64_t id[4])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool whole = read(fd, id, 4 * sizeof *id) == 4 * sizeof *id;
    close(fd);
    return whole;
}

bool tc_posix_publish(const char *draft, const char *path)
{
    return link(draft, path) == 0;
}

int tc_posix_reopen(const tc_file *file, bool writable)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", (int)file->handle);
    return tc_posix_open(path, writable ? O_RDWR : O_RDONLY);
}

void *tc_posix_keep_open(const tc_file *file)
{
    return tc_os_map(file, 1, false);
}

bool tc_posix_fill_holes(int fd, off_t size, off_t missing)
{
    (void)missing;
    return fallocate(fd, 0, 0, size) == 0 || errno == EOPNOTSUPP;
}
