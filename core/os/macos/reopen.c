/* A second description of an open file, for a lock that lasts as long as its process. */
#include "os/posix/posix.h"

#include <sys/param.h>

/* Opening /dev/fd/N would share the description. The path may by now name another file. */
int tc_posix_reopen(const tc_file *file, bool writable)
{
    char path[MAXPATHLEN];
    tc_file again;
    if (fcntl((int)file->handle, F_GETPATH, path) == -1 || !tc_os_open(&again, path, writable))
        return -1;
    if (tc_same_file(again.id, file->id))
        return (int)again.handle;
    tc_os_close(&again);
    return -1;
}

/* A mapping here refers to the file, and not to the description. */
void *tc_posix_keep_open(const tc_file *file)
{
    (void)file;
    return NULL;
}
