#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "os/posix/posix.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CREATE_WAIT_MS = 1000 };

static tc_file_id id_of(const struct stat *status)
{
    return (tc_file_id){(uint64_t)status->st_dev, status->st_ino};
}

int tc_posix_open(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

bool tc_os_find_group(const char *name, int64_t *group)
{
    char buffer[65536], *end;
    struct group entry, *found = NULL;
    unsigned long long number = strtoull(name, &end, 10);
    getgrnam_r(name, &entry, buffer, sizeof buffer, &found);
    errno = EINVAL;
    *group = found ? found->gr_gid : (gid_t)number;
    return found || (end != name && *end == '\0' && number < (gid_t)-1);
}

/* Every byte is written, so that the disk has room for it before it is mapped. */
static bool fill(int fd, const tc_new_file *contents)
{
    static const char zeros[65536];
    for (size_t at = 0; at < contents->size;) {
        bool given = at < contents->start_size;
        size_t left = (given ? contents->start_size : contents->size) - at;
        ssize_t wrote = write(fd, given ? (const char *)contents->start + at : zeros,
                              left < sizeof zeros ? left : sizeof zeros);
        if (wrote < 0 && errno != EINTR)
            return false;
        at += wrote > 0 ? (size_t)wrote : 0;
    }
    return fsync(fd) == 0;
}

/* macOS's dirname is not thread-safe. */
static void find_folder(char folder[PATH_MAX], const char *path)
{
    const char *slash = strrchr(path, '/');
    snprintf(folder, PATH_MAX, "%.*s/", slash ? (int)(slash - path) : 1, slash ? path : ".");
}

/* Builds the file under another name, and puts it in place only when it is whole. It replaces one
 * that is there only if it is given that one's owner. Returns errno, or 0. */
static int build(const char *path, const tc_new_file *contents, const uid_t *owner, bool *in_group)
{
    char folder[PATH_MAX], draft[PATH_MAX + 32];
    find_folder(folder, path);
    snprintf(draft, sizeof draft, "%s.tripcoil-XXXXXX", folder);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return errno;
    tc_posix_write_in_place(fd);
    /* Only root may give a file away. */
    bool given_away = owner && fchown(fd, *owner, (gid_t)contents->group) == 0;
    *in_group =
        !given_away && contents->group >= 0 && fchown(fd, (uid_t)-1, (gid_t)contents->group) != 0;
    bool built =
        !*in_group && fchmod(fd, contents->mode) == 0 && fill(fd, contents) &&
        (owner ? rename(draft, path) == 0 : tc_posix_publish(draft, path) || errno == EEXIST);
    int cause = built ? 0 : errno;
    unlink(draft);
    close(fd);
    return cause;
}

bool tc_os_replace(const char *path, const tc_file *old, const void *bytes, size_t size)
{
    struct stat status;
    bool in_group;
    if (fstat((int)old->handle, &status) != 0)
        return false;
    tc_new_file contents = {bytes, size, size, status.st_mode & 0777, status.st_gid};
    errno = build(path, &contents, &status.st_uid, &in_group);
    return errno == 0;
}

/* Racers take turns by a lock on the folder, only so that their drafts do not fill a small disk.
 * The wait is short, since the holder may be stopped. */
bool tc_os_create(const char *path, const tc_new_file *contents, bool *in_group)
{
    char folder[PATH_MAX];
    find_folder(folder, path);
    int turn = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    tc_file_id id;
    for (int waited = 0; waited < CREATE_WAIT_MS && !tc_os_identify(path, &id); waited++) {
        if (turn < 0 || flock(turn, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        tc_os_sleep(1000);
    }
    *in_group = false;
    int cause = tc_os_identify(path, &id) ? 0 : build(path, contents, NULL, in_group);
    if (turn >= 0) {
        flock(turn, LOCK_UN); /* A child forked meanwhile shares the lock. */
        close(turn);
    }
    errno = cause;
    return cause == 0;
}

bool tc_os_identify(const char *path, tc_file_id *id)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return false;
    *id = id_of(&status);
    return true;
}

bool tc_os_open(tc_file *file, const char *path, bool writable)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int fd =
        tc_posix_open(path, (writable ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    struct stat status;
    if (fstat(fd, &status) == 0) {
        *file = (tc_file){fd, id_of(&status)};
        if (S_ISREG(status.st_mode))
            return true;
        errno = S_ISDIR(status.st_mode) ? EISDIR : ENODEV;
    }
    close(fd);
    return false;
}

/* The descriptor's number may by now belong to another file. */
bool tc_os_is_open(const tc_file *file)
{
    struct stat status;
    return fstat((int)file->handle, &status) == 0 && tc_same_file(id_of(&status), file->id);
}

void tc_os_close(const tc_file *file)
{
    if (tc_os_is_open(file))
        close((int)file->handle);
}

bool tc_os_read_start(const tc_file *file, void *start, size_t wanted, uint64_t *size)
{
    struct stat status;
    if (fstat((int)file->handle, &status) != 0)
        return false;
    *size = (uint64_t)status.st_size;
    return pread((int)file->handle, start, wanted, 0) >= 0;
}

bool tc_os_reserve(const tc_file *file)
{
    struct stat status;
    if (fstat((int)file->handle, &status) != 0)
        return false;
    off_t missing = (status.st_size / 512 - status.st_blocks) * 512;
    return missing <= 0 || tc_posix_fill_holes((int)file->handle, status.st_size, missing);
}

void *tc_os_map(const tc_file *file, size_t size, bool writable)
{
    int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
    void *base = mmap(NULL, size, protection, MAP_SHARED, (int)file->handle, 0);
    return base == MAP_FAILED ? NULL : base;
}

void tc_os_unmap(void *base, size_t size)
{
    munmap(base, size);
}

void tc_os_flush(void *start, size_t size)
{
    size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    msync((char *)start - into_page, into_page + size, MS_SYNC);
}
