/* What a slot has beside its breaker's state: the name, and the settings that workers gave it.
 *
 * Workers may disagree, as during a deploy. So a slot keeps a few variants of the settings, and
 * each worker's hold says which it has. No call reads any of this.
 */
#ifndef TRIPCOIL_SLOT_H
#define TRIPCOIL_SLOT_H

#include "store/holds.h"

/* A name that is being replaced reads as any bytes. Returns the length. */
size_t tc_name_read(const tc_stored_name *stored, char out[TC_NAME_MAX]);
void tc_name_write(tc_stored_name *stored, const char *name, size_t length);
bool tc_name_is(const tc_stored_name *stored, const char *name, size_t length);

/* Keeps the settings that were named as one of the slot's variants. Needs the store's lock. */
void tc_slot_save(tc_store *store, uint32_t slot, unsigned variant, const tc_settings *settings);

/* Says that the hold's worker has these settings, which become the newest. They are only left out
 * of the list if they are new, and the lock is not to be had or every variant is in use. */
void tc_slot_sign(tc_hold *hold, const tc_settings *settings, bool waits);

/* Lists the variants that living workers have, the most common first and then the newest. If there
 * is no worker, gives the newest. Returns how many, which is 0 only in a damaged slot. */
size_t tc_slot_variants(tc_store *store, uint32_t slot, tc_variant out[TC_VARIANTS_MAX]);

/* The newest variant, unless no worker has it and some have another. False in a damaged slot. */
bool tc_slot_settings(tc_store *store, uint32_t slot, tc_settings *settings);

#endif
