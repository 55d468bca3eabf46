#include "os/posix/posix.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysctl.h>
#include <unistd.h>

/* kern.boottime would not do, as it moves when the clock is set. */
bool tc_os_boot(uint64_t id[4])
{
    char uuid[64] = "";
    size_t size = sizeof uuid;
    if (sysctlbyname("kern.bootsessionuuid", uuid, &size, NULL, 0) != 0)
        return false;
    memcpy(id, uuid, 4 * sizeof *id);
    return uuid[0] != '\0';
}

/* APFS has no way to ask. */
void tc_posix_write_in_place(int fd)
{
    (void)fd;
}

/* After a link, F_GETPATH could give the draft's name. */
bool tc_posix_publish(const char *draft, const char *path)
{
    return renamex_np(draft, path, RENAME_EXCL) == 0;
}

bool tc_posix_fill_holes(int fd, off_t size, off_t missing)
{
    (void)size;
    fstore_t wanted = {
        .fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = missing};
    return fcntl(fd, F_PREALLOCATE, &wanted) != -1 || errno != ENOSPC;
}
