/* Which processes are alive, so that what a dead one held can be given to others.
 *
 * A process is known by a ticket. In a store it draws one that was never used and locks that byte
 * of the file; the kernel drops the lock when it dies, whatever its pid namespace, and keeps it
 * while it is stopped. A private breaker, whose `store` is NULL here, has a ticket that counts the
 * forks that led to this process, so that the parent's calls are dead in the child's copy.
 */
#ifndef TRIPCOIL_LIVENESS_H
#define TRIPCOIL_LIVENESS_H

#include "store/store.h"

enum { TC_TICKET_BITS = 46, TC_SHORT_TICKET_BITS = 16 };

/* Changes only in a new child, which has one thread. */
extern uint32_t tc_forks;

/* This process's ticket, or 0 if it could not lock the file. */
static inline uint64_t tc_ticket(const tc_store *store)
{
    return store ? atomic_load(&store->ticket) : tc_forks + 1;
}

/* Draws this process's ticket unless it has one, or returns 0. Needs tc_os_lock. */
uint64_t tc_liveness_join(tc_store *store);

/* Forgets the ticket: when the store closes, and in a forked child, whose parent keeps it. */
void tc_liveness_leave(tc_store *store);

/* These answer true when in doubt. Each costs a system call. */
bool tc_alive(const tc_store *store, uint64_t ticket);
bool tc_maybe_alive(const tc_store *store, uint16_t short_ticket);
bool tc_anyone_alive(const tc_store *store);

/* Brackets a search that a call makes, for the dead or for room. It is refused if searches would
 * take over a twentieth of the time, so that a flood of rejections stays cheap. `next` is when the
 * next may begin. */
bool tc_search_begin(const tc_store *store, const _Atomic int64_t *next, int64_t *began);
void tc_search_end(const tc_store *store, _Atomic int64_t *next, int64_t began);

#endif
