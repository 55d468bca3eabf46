/* A store's file: making it, checking it, and finding its parts. */
#ifndef TRIPCOIL_FILE_H
#define TRIPCOIL_FILE_H

#include "store/store.h"

/* Fills in the error from errno, as "store PATH cannot be `verb`: ...", and returns false. */
bool tc_store_fail(const tc_store *store, const char *verb, tc_error *error);

/* Refuses a view. */
bool tc_store_writable(const tc_store *store, tc_error *error);

/* Refuses a file that does not have the size of its format. */
bool tc_file_has_size(const tc_store *store, uint64_t size, uint64_t expected, tc_error *error);

/* The slots of a store with that capacity, the spare ones included. The same in formats 2 and 3. */
uint32_t tc_slots_for(uint32_t capacity);

/* Opens the file, making it if `access` allows, checks its header, and gives its format and size.
 * The size of an earlier format is left for the importer to check. */
bool tc_file_open(tc_store *store, const char *path, tc_access access, const tc_settings *settings,
                  const char *unix_group, unsigned *format, uint64_t *size, tc_error *error);

/* Whether the file that the store has open is still the one that it opened. */
bool tc_file_recheck(const tc_store *store, tc_error *error);

bool tc_file_map(tc_store *store, tc_error *error);

/* In place of a mapping, gives the store the bytes of a new file in its own memory. */
bool tc_file_blank(tc_store *store, tc_error *error);

/* Undoes either, if it was done. */
void tc_file_unmap(tc_store *store);

#endif
