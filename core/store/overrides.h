/* Overrides, as the items of their document. They are kept by name, apart from the slots, so they
 * outlast any breaker, and one write changes every member of a group. */
#ifndef TRIPCOIL_OVERRIDES_H
#define TRIPCOIL_OVERRIDES_H

#include "store/document.h"

/* Whether an override of `name` is for that breaker: it has the name, or is a member of it. */
bool tc_override_covers(const char *name, size_t length, const char *breaker, size_t its_length);

/* Reads the override at `*at`, which begins at 0, and moves on. False after the last. */
bool tc_overrides_next(const tc_document *document, size_t *at, tc_override *row);

/* Fills in the changes of the row's name and origin, which may be none. */
void tc_overrides_find(const tc_document *document, tc_override *row);

/* Replaces the override of the row's name and origin, or without changes drops it. */
bool tc_overrides_put(tc_document *document, const tc_override *row, tc_error *error);

/* Gives all the overrides of a breaker as one change. A host's win over the fleet's, and then a
 * member's over its group's. */
void tc_overrides_gather(const tc_document *document, const char *name, size_t length,
                         tc_settings *changes);

#endif
