#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "os/posix/posix.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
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

/* For Btrfs; the others refuse or ignore it. musl lacks these names, and its ioctl takes an int. */
void tc_posix_write_in_place(int fd)
{
    enum { NO_COPY_ON_WRITE = 0x00800000 };
    int flags[2] = {0}; /* The kernel uses an int, though the request names a long. */
    if (syscall(SYS_ioctl, fd, _IOR('f', 1, long), flags) != 0)
        return;
    flags[0] |= NO_COPY_ON_WRITE;
    syscall(SYS_ioctl, fd, _IOW('f', 2, long), flags);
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
