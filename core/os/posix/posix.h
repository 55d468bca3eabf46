/* Between what Linux and macOS share, in this folder, and what each adds in its own. */
#ifndef TRIPCOIL_POSIX_H
#define TRIPCOIL_POSIX_H

#include "os/os.h"

#include <fcntl.h>

/* Open-file-description locks are in every macOS that we support, but not in older SDKs' headers.
 */
#if defined(__APPLE__) && !defined(F_OFD_SETLK)
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif

/* Opens close-on-exec, and never as a standard stream that happens to be closed: whatever the
 * process then printed would overwrite the store. */
int tc_posix_open(const char *path, int flags);

/* ---- From each system --------------------------------------------------------------------- */

/* Asks that an empty file be overwritten in place. A file system that copies on each write needs
 * room for it, and on a full disk kills the process that wrote through a mapping. */
void tc_posix_write_in_place(int fd);

/* Gives the draft that name, or fails with EEXIST. It may keep its own name too. */
bool tc_posix_publish(const char *draft, const char *path);

/* Opens the same file, with a description of its own. Returns the descriptor, or -1. */
int tc_posix_reopen(const tc_file *file, bool writable);

/* Returns a mapping of one byte that keeps the file's description open, even if the process closes
 * all its descriptors. NULL if there can be none. */
void *tc_posix_keep_open(const tc_file *file);

/* Gives disk space to the `missing` bytes of a file of that size. True where holes cannot be filled
 * in advance. */
bool tc_posix_fill_holes(int fd, off_t size, off_t missing);

#endif
