/* Noticing a reboot, after which the times in a store's file mean nothing.
 *
 * A boot is known by one word: the wall-clock time at which the monotonic clock began, above the
 * system's id for the boot. The time moves when the clock is set, so it serves only where a
 * container hides the id. A container may also have its own id, so a store that is in use keeps
 * its boot.
 */
#ifndef TRIPCOIL_BOOT_H
#define TRIPCOIL_BOOT_H

#include "store/store.h"

/* Sets the store's `boot`, and unless it is a view, its file's. Comes before it draws a ticket. */
void tc_boot_find(tc_store *store);

/* Whether the slot's deadlines and window date from before a reboot. */
bool tc_slot_from_earlier_boot(const tc_store *store, uint32_t slot);

#endif
