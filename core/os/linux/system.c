#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "os/posix/posix.h"

#include <errno.h>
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

bool tc_posix_fill_holes(int fd, off_t size, off_t missing)
{
    (void)missing;
    return fallocate(fd, 0, 0, size) == 0 || errno == EOPNOTSUPP;
}
