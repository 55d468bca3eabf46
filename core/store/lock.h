/* A store's one lock, for all that no call does: making a name, saving settings, and replacing
 * overrides or a list of hosts. Readers never take it.
 *
 * It is a word with the holder's ticket, so it is free once the kernel says that the holder has
 * died. Whatever is done under it takes effect by its last write, and so a holder that dies leaves
 * nothing to repair. One that is stopped keeps the lock, and others give up after a second.
 */
#ifndef TRIPCOIL_LOCK_H
#define TRIPCOIL_LOCK_H

#include "store/store.h"

/* Must not be called under tc_os_lock. With `waits` false it gives up at once. */
bool tc_store_lock(tc_store *store, bool waits, tc_error *error);
void tc_store_unlock(tc_store *store);

#endif
