#include "store/liveness.h"

#include <errno.h>

enum { HIGH_BITS = TC_TICKET_BITS - TC_SHORT_TICKET_BITS, SEARCH_SHARE = 20, PAUSE_MAX = 50000 };

uint32_t tc_forks;

/* The low bits go on top, so that all tickets which share them form one range. */
static uint64_t byte_of(uint64_t ticket)
{
    uint64_t high = (ticket >> TC_SHORT_TICKET_BITS) & ((UINT64_C(1) << HIGH_BITS) - 1);
    return (uint64_t)(uint16_t)ticket << HIGH_BITS | high;
}

uint64_t tc_liveness_join(tc_store *store)
{
    uint64_t ticket = tc_ticket(store);
    if (ticket)
        return ticket;
    /* Each boot has tickets of its own, as a power cut may have saved rows but not the counter. */
    do
        ticket = (atomic_fetch_add(&store->header->tickets, 1) + store->boot) %
                 (UINT64_C(1) << TC_TICKET_BITS);
    while ((uint16_t)ticket == 0);
    if (!tc_os_life_lock_take(&store->life_lock, &store->file, byte_of(ticket))) {
        atomic_store(&store->lock_error, errno);
        return 0;
    }
    atomic_store(&store->ticket, ticket);
    return ticket;
}

void tc_liveness_leave(tc_store *store)
{
    if (atomic_exchange(&store->ticket, 0))
        tc_os_life_lock_drop(&store->life_lock);
}

bool tc_alive(const tc_store *store, uint64_t ticket)
{
    return ticket != 0 && (ticket == tc_ticket(store) ||
                           (store && tc_os_life_locked(&store->file, byte_of(ticket), 1)));
}

bool tc_maybe_alive(const tc_store *store, uint16_t short_ticket)
{
    return short_ticket == 0 || short_ticket == (uint16_t)tc_ticket(store) ||
           (store &&
            tc_os_life_locked(&store->file, byte_of(short_ticket), UINT64_C(1) << HIGH_BITS));
}

bool tc_anyone_alive(const tc_store *store)
{
    return tc_os_life_locked(&store->file, 0, UINT64_C(1) << TC_TICKET_BITS);
}

bool tc_search_begin(const tc_store *store, const _Atomic int64_t *next, int64_t *began)
{
    *began = store ? tc_os_time(false) : 0;
    return *began >= atomic_load(next);
}

void tc_search_end(const tc_store *store, _Atomic int64_t *next, int64_t began)
{
    if (!store)
        return;
    /* Capped, since a search that was descheduled seems to have taken long. */
    int64_t ended = tc_os_time(false), pause = (ended - began + 1) * SEARCH_SHARE;
    atomic_store(next, ended + (pause < PAUSE_MAX ? pause : PAUSE_MAX));
}
