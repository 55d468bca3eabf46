#include "store/holds.h"

#include "store/processes.h"

_Static_assert(TC_VARIANT << (TC_VARIANTS_MAX - 1) <= UINT8_MAX, "the bits fit in a byte");

/* Calls that were never recorded go with the process's last hold. */
static void publish(tc_store *store, uint32_t slot)
{
    if (store->row == TC_NONE)
        return;
    uint8_t bits = 0;
    for (const tc_hold *hold = store->own_holds[slot]; hold; hold = hold->next)
        bits |= hold->bits;
    if (!bits)
        atomic_store(tc_flight_cell(store, store->row, slot), 0);
    atomic_store(tc_hold_byte(store, store->row, slot), bits);
}

void tc_hold_take(tc_hold *hold, uint32_t slot)
{
    tc_hold **first = &hold->store->own_holds[slot];
    hold->slot = slot;
    hold->next = *first;
    *first = hold;
    publish(hold->store, slot);
}

void tc_hold_drop(tc_hold *hold)
{
    if (hold->slot == TC_NONE)
        return;
    tc_hold **link = &hold->store->own_holds[hold->slot];
    while (*link != hold)
        link = &(*link)->next;
    *link = hold->next;
    publish(hold->store, hold->slot);
    hold->slot = TC_NONE;
}

void tc_hold_change(tc_hold *hold, unsigned clear, unsigned set)
{
    hold->bits = (uint8_t)((hold->bits & ~clear) | set);
    if (hold->slot != TC_NONE)
        publish(hold->store, hold->slot);
}

unsigned tc_holders(tc_store *store, uint32_t slot, unsigned bits, unsigned enough)
{
    unsigned count = 0;
    for (uint32_t row = 0, rows = tc_rows_used(store); row < rows && count < enough; row++)
        count +=
            (atomic_load(tc_hold_byte(store, row, slot)) & bits) && tc_row_lately_alive(store, row);
    return count;
}
