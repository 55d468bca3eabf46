/* Reading the files of formats 1 and 2. Nothing else knows of them. */
#ifndef TRIPCOIL_IMPORT_H
#define TRIPCOIL_IMPORT_H

#include "store/store.h"

/* Gives the store all that its open file holds, as an image of today's format in its own memory. */
bool tc_import_read(tc_store *store, unsigned format, uint64_t size, tc_error *error);

/* Puts a file of today's format in the place of the open one, unless another process has. The old
 * file is never written, and those who have it open keep it. */
bool tc_import_replace(tc_store *store, const char *path, tc_access access, unsigned format,
                       uint64_t size, tc_error *error);

#endif
