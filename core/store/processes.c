#include "store/processes.h"

#include "store/file.h"
#include "values/text.h"
#include "values/time.h"

#include <errno.h>

bool tc_row_alive(tc_store *store, uint32_t row)
{
    tc_word *at = &store->header->rows[row];
    uint64_t owner = atomic_load(at);
    if (tc_alive(store, owner & ~TC_CLEARING))
        return !(owner & TC_CLEARING);
    if (owner && !store->read_only)
        atomic_compare_exchange_strong(at, &owner, 0);
    return false;
}

bool tc_row_lately_alive(tc_store *store, uint32_t row)
{
    enum { LATELY = 2000 }; /* microseconds */
    int64_t time = tc_os_time(false);
    if (time - atomic_load(&store->seen_alive[row]) < LATELY)
        return tc_row_owned(store, row);
    bool alive = tc_row_alive(store, row);
    if (alive)
        atomic_store(&store->seen_alive[row], time);
    return alive;
}

/* Hands the calls that were waiting in a dead process's cell to the slot's next caller. */
static void leave_orphans(tc_slot *slot, uint64_t cell)
{
    uint64_t top = cell >> TC_WAITING_SHIFT << TC_WAITING_SHIFT;
    uint64_t waiting = top % (UINT64_C(1) << TC_TAG_SHIFT), old = atomic_load(&slot->orphans.found);
    if (waiting)
        atomic_store(&slot->orphans.found_at, (uint64_t)tc_time(TC_NOW));
    while (waiting &&
           !atomic_compare_exchange_weak(&slot->orphans.found, &old,
                                         (old ^ top) >> TC_TAG_SHIFT ? top : old + waiting)) {
    }
}

static bool take_row(tc_store *store, uint32_t row, uint64_t ticket)
{
    uint64_t nobody = 0;
    if (tc_row_alive(store, row) ||
        !atomic_compare_exchange_strong(&store->header->rows[row], &nobody, ticket | TC_CLEARING))
        return false;
    /* Only what is not zero is written, so that the pages of an unused row stay clean. */
    for (uint32_t slot = 0; slot < store->slot_count; slot++) {
        if (atomic_load(tc_hold_byte(store, row, slot)))
            atomic_store(tc_hold_byte(store, row, slot), 0);
        if (atomic_load(tc_flight_cell(store, row, slot)))
            leave_orphans(&store->slots[slot],
                          atomic_exchange(tc_flight_cell(store, row, slot), 0));
    }
    uint32_t used = atomic_load(&store->header->rows_used);
    while (used <= row &&
           !atomic_compare_exchange_weak(&store->header->rows_used, &used, row + 1)) {
    }
    atomic_store(&store->header->rows[row], ticket);
    return true;
}

/* It takes the lowest row that it can, which keeps the sums over rows short. */
bool tc_process_join(tc_store *store, tc_error *error)
{
    if (store->row != TC_NONE)
        return true;
    uint64_t ticket = tc_liveness_join(store);
    if (!ticket) {
        errno = store->lock_error;
        return tc_store_fail(store, "locked", error);
    }
    for (uint32_t row = 0; row < TC_PROCESSES_MAX; row++) {
        if (take_row(store, row, ticket)) {
            store->row = row;
            return true;
        }
    }
    return tc_fail(error, TC_ERROR_FULL, "store %s is full: %d processes use it already",
                   store->quoted_path, TC_PROCESSES_MAX);
}

void tc_process_leave(tc_store *store, bool in_child)
{
    uint32_t row = atomic_exchange(&store->row, TC_NONE);
    uint64_t ticket = tc_ticket(store);
    if (row != TC_NONE && !in_child)
        atomic_compare_exchange_strong(&store->header->rows[row], &ticket, 0);
    tc_liveness_leave(store);
}
