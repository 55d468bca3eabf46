/* A second description of an open file, for a lock that lasts as long as its process. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "os/posix/posix.h"

#include <stdio.h>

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
