/* Which slot has which name, and which name gives way when the store is full. */
#ifndef TRIPCOIL_DIRECTORY_H
#define TRIPCOIL_DIRECTORY_H

#include "store/holds.h"

/* What made a name, which decides whether its slot may be reused. Store files keep the numbers. */
typedef enum {
    TC_KIND_PLAIN,
    TC_KIND_KEY,   /* of a group */
    TC_KIND_HOST,  /* of a pool */
    TC_KIND_UNSURE /* imported from a format that did not say, and named like a member */
} tc_kind;

/* The same for a file's whole life, imports included. */
uint64_t tc_name_hash(const tc_store *store, const char *name, size_t length);

/* Holds the slot of the hold's name, if the store lists it. Never waits. */
bool tc_directory_find(tc_hold *hold, tc_error *error);

/* Holds the name's slot for a worker, making the name if there is none. Only that takes the store's
 * lock. */
bool tc_directory_claim(tc_hold *hold, const tc_settings *settings, bool waits, tc_error *error);

void tc_directory_let_go(tc_hold *hold);

/* In a forked child, holds again what the parent held. A hold that cannot be kept loses its slot.
 */
void tc_directory_after_fork(tc_store *store);

/* For an import: gives a free slot that name, and returns it, or TC_NONE. */
uint32_t tc_directory_add(tc_store *store, const char *name, size_t length, tc_kind kind, bool left,
                          uint64_t use);

/* Writes the name that a slot lists and returns its length, or 0. */
size_t tc_directory_name(const tc_store *store, uint32_t slot, char out[TC_NAME_MAX]);

/* Sorts names by their bytes, drops those that repeat, and returns how many are left. */
size_t tc_names_sort(tc_name *names, size_t count);

/* Whether the slot still has the name. Only a view's can lose it. */
bool tc_directory_current(const tc_store *store, uint32_t slot, const char *name, size_t length);

/* Whether it is a member that no living process has in a group or a pool. */
bool tc_directory_unserved(tc_store *store, uint32_t slot);

/* Whether it is a member that will get no more calls. */
bool tc_directory_departed(tc_store *store, uint32_t slot);

/* Whether it is a host that its pool no longer lists. */
bool tc_directory_left(const tc_store *store, uint32_t slot);
void tc_directory_set_left(tc_store *store, uint32_t slot, bool left);

/* Whether it is a pool's host, or may be one. */
bool tc_directory_is_host(const tc_store *store, uint32_t slot);

#endif
