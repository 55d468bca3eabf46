/* All that the core asks of the operating system. Each system implements it in a folder of its own,
 * and Linux and macOS share the one named posix.
 *
 * Paths are UTF-8 on Windows, and any bytes elsewhere. A function that can fail returns false or
 * NULL, and sets errno.
 */
#ifndef TRIPCOIL_OS_H
#define TRIPCOIL_OS_H

#include "os/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Clocks, in microseconds -------------------------------------------------------------- */

/* Monotonic, and the same in every process of the host. The coarse clock has the same zero, may
 * be cheaper to read, and lags by up to its tick. */
int64_t tc_os_time(bool coarse);
int64_t tc_os_coarse_tick(void);

/* Since 1970, for people to read. It may jump. */
int64_t tc_os_wall_time(void);

void tc_os_sleep(int64_t micros);

/* ---- The host and the process ------------------------------------------------------------- */

/* Fills `id` with bytes that differ after each reboot, or fails if the system does not tell. */
bool tc_os_boot(uint64_t id[4]);

bool tc_os_random(uint64_t *bits);

/* The process's one lock. It is held briefly, and never while waiting for another process. */
void tc_os_lock(void);
void tc_os_unlock(void);

/* From now on a fork waits for that lock, and `in_child` runs in each child before fork returns.
 * Only the first call has an effect. */
void tc_os_watch_forks(void (*in_child)(void));

/* ---- Files -------------------------------------------------------------------------------- */

typedef struct {
    uint64_t device, inode;
} tc_file_id;

static inline bool tc_same_file(tc_file_id a, tc_file_id b)
{
    return a.device == b.device && a.inode == b.inode;
}

typedef struct {
    intptr_t handle;
    tc_file_id id;
} tc_file;

/* What a new file is given. */
typedef struct {
    const void *start; /* its first bytes; the rest are zero */
    size_t start_size, size;
    unsigned mode; /* Windows gives it the access list of its folder instead */
    int64_t group; /* or -1 */
} tc_new_file;

/* Finds a group by its name or number. errno is ENOSYS where files have no group. */
bool tc_os_find_group(const char *name, int64_t *group);

/* Makes a file that appears at `path` whole and with its disk space, or leaves one that is there.
 * `*in_group` says whether it was giving the file its group that failed. */
bool tc_os_create(const char *path, const tc_new_file *contents, bool *in_group);

/* Puts a file with these bytes, whole, in the place of `old`, which is open at `path` and stays as
 * it is for all who have it open. The new one gets its mode and group, and if it may, its owner. */
bool tc_os_replace(const char *path, const tc_file *old, const void *bytes, size_t size);

/* Does not open the file, nor follow a link. */
bool tc_os_identify(const char *path, tc_file_id *id);

/* Never waits. errno is ELOOP for a symbolic link, EISDIR for a folder, ENODEV for anything else
 * that is not a regular file, and EAGAIN while another process has the file to itself. */
bool tc_os_open(tc_file *file, const char *path, bool writable);

/* False once the file has been closed behind the core's back, as daemons do with all of theirs. */
bool tc_os_is_open(const tc_file *file);
void tc_os_close(const tc_file *file);

/* Gives the file's size, and as many of its first `wanted` bytes as it has. */
bool tc_os_read_start(const tc_file *file, void *start, size_t wanted, uint64_t *size);

/* Gives disk space to any holes, since a write to a mapped hole on a full disk is fatal. */
bool tc_os_reserve(const tc_file *file);

void *tc_os_map(const tc_file *file, size_t size, bool writable);
void tc_os_unmap(void *base, size_t size);

/* Waits until these bytes of a mapping have been written to the disk, as far as that can be. */
void tc_os_flush(void *start, size_t size);

/* ---- Locks on files ----------------------------------------------------------------------- */

/* A lock on one byte, which guards no data. It lasts while its process lives, even stopped. */
typedef struct {
    tc_file file;
    void *mapping;
} tc_os_life_lock;

/* Called under tc_os_lock, so that no child inherits half of it. */
bool tc_os_life_lock_take(tc_os_life_lock *lock, const tc_file *file, uint64_t byte);

/* In a forked child, this lets go of the child's copy, and leaves the lock to the parent. */
void tc_os_life_lock_drop(const tc_os_life_lock *lock);

/* Whether any process, this one too, has locked one of these bytes. True when in doubt. */
bool tc_os_life_locked(const tc_file *file, uint64_t first, uint64_t count);

#endif
