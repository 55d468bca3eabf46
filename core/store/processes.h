/* The processes that use a store. Each has a row: its ticket in the header, a byte for each slot
 * that says whether it holds it (holds.h), and a cell for each that counts its calls in flight.
 *
 * Only its owner writes a row, and nothing is added up in the file. So one write, to the ticket,
 * drops all that a dead process had. The row is cleared by the next process that takes it.
 */
#ifndef TRIPCOIL_PROCESSES_H
#define TRIPCOIL_PROCESSES_H

#include "store/liveness.h"

/* On a ticket, while its row still has what the last owner left. */
#define TC_CLEARING (UINT64_C(1) << 63)

static inline uint32_t tc_rows_used(const tc_store *store)
{
    uint32_t used = atomic_load(&store->header->rows_used);
    return used < TC_PROCESSES_MAX ? used : TC_PROCESSES_MAX;
}

/* Whether the row has an owner, though that may have died unnoticed. */
static inline bool tc_row_owned(const tc_store *store, uint32_t row)
{
    uint64_t owner = atomic_load(&store->header->rows[row]);
    return owner != 0 && !(owner & TC_CLEARING);
}

/* Asks the kernel, and frees the row of an owner that has died, unless the store is a view. */
bool tc_row_alive(tc_store *store, uint32_t row);

/* The same for a look at many slots, which asks about a living owner once in a few milliseconds. */
bool tc_row_lately_alive(tc_store *store, uint32_t row);

/* Gets this process a ticket and a row, unless it has them. Needs tc_os_lock. */
bool tc_process_join(tc_store *store, tc_error *error);

/* Gives both up; or in a forked child, forgets the parent's. */
void tc_process_leave(tc_store *store, bool in_child);

#endif
