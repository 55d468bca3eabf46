#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "os/posix/posix.h"

#include <errno.h>
#include <unistd.h>

static struct flock range(uint64_t first, uint64_t count)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = (off_t)first, .l_len = (off_t)count};
}

/* Locks through a description of this process's own, which closing some other descriptor of the
 * file cannot undo. A read lock shows life as well as a write lock does. */
static bool lock_privately(tc_os_life_lock *lock, const tc_file *file, struct flock byte,
                           bool writable)
{
    int fd = tc_posix_reopen(file, writable);
    if (fd < 0)
        return false;
    byte.l_type = writable ? F_WRLCK : F_RDLCK;
    if (fcntl(fd, F_OFD_SETLK, &byte) != 0) {
        close(fd);
        return false;
    }
    lock->file.handle = fd;
    lock->mapping = tc_posix_keep_open(&lock->file);
    return true;
}

/* A worker that may not even read the file takes a process lock on the descriptor that it
 * inherited. Closing another descriptor would drop that lock, but such a worker can open none. */
bool tc_os_life_lock_take(tc_os_life_lock *lock, const tc_file *file, uint64_t byte)
{
    *lock = (tc_os_life_lock){{-1, file->id}, NULL};
    if (!tc_os_is_open(file)) {
        errno = EBADF;
        return false;
    }
    struct flock wanted = range(byte, 1);
    if (lock_privately(lock, file, wanted, true))
        return true;
    /* If another has the byte, no weaker lock will do: several who waited could then all get it. */
    return errno != EAGAIN && (lock_privately(lock, file, wanted, false) ||
                               fcntl((int)file->handle, F_SETLK, &wanted) == 0);
}

void tc_os_life_lock_drop(const tc_os_life_lock *lock)
{
    if (lock->mapping)
        tc_os_unmap(lock->mapping, 1);
    tc_os_close(&lock->file);
}

/* Unlike F_GETLK, this also sees the locks of the process that asks. */
bool tc_os_life_locked(const tc_file *file, uint64_t first, uint64_t count)
{
    struct flock found = range(first, count);
    return fcntl((int)file->handle, F_OFD_GETLK, &found) != 0 || found.l_type != F_UNLCK ||
           !tc_os_is_open(file);
}
