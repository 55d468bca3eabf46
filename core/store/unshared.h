/* Notes of the breakers that found no room in a store, and that workers keep to themselves. They
 * are how `status` knows. A note lasts while its process does, and only the first few find a place.
 */
#ifndef TRIPCOIL_UNSHARED_H
#define TRIPCOIL_UNSHARED_H

#include "store/store.h"

/* Returns the note's place, or TC_NONE. Never waits. */
uint32_t tc_unshared_add(tc_store *store, const char *name, size_t length);

/* Takes TC_NONE, and leaves alone a note that was made before a fork. */
void tc_unshared_remove(tc_store *store, uint32_t place);

#endif
