/* Which processes hold which slots. A slot is never reused while a living process holds it, so a
 * handle cannot meet another name's state, however long it pauses.
 *
 * A process's row has a byte for each slot, with the bits of all its handles on that slot.
 */
#ifndef TRIPCOIL_HOLDS_H
#define TRIPCOIL_HOLDS_H

#include "store/store.h"

enum {
    TC_HELD = 1 << 0,
    TC_SERVED = 1 << 1, /* by a worker, which opened it with settings and still lists it */
    TC_VARIANT = 1 << 4 /* and the bits above: those settings are that variant of the slot's */
};

/* One handle's hold. A view's only names its slot. */
typedef struct tc_hold {
    tc_store *store;
    const char *name;
    size_t length;
    uint32_t slot; /* or TC_NONE */
    uint8_t bits;
    struct tc_hold *next;
} tc_hold;

/* These three need tc_os_lock. Taking a hold keeps the slot only once the caller has gone on to
 * swap the slot's entry: see directory.c. */
void tc_hold_take(tc_hold *hold, uint32_t slot);
void tc_hold_drop(tc_hold *hold);
void tc_hold_change(tc_hold *hold, unsigned clear, unsigned set);

/* Counts, up to `enough`, the living processes that have any of these bits on the slot. */
unsigned tc_holders(tc_store *store, uint32_t slot, unsigned bits, unsigned enough);

#endif
