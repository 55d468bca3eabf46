/* The table of turns: which of a pool's hosts serve now, and in what order.
 *
 * It follows from the hosts' states, and is kept so that a pick never looks at an ejected host. It
 * is worked out again after any host's transition, and when an ejected host is due for a probe.
 *
 * One thread at a time writes it, while `stamp` is odd. Others may be reading it then: whatever
 * they read is in range, and they check the stamp before they act. Nobody waits for that thread,
 * but works out a table of its own. */
#ifndef TRIPCOIL_TURNS_H
#define TRIPCOIL_TURNS_H

#include "members/pool.h"

/* Fills in a table that no other thread writes. */
void tc_turns_work_out(const tc_pool *pool, tc_turns *turns, double now);

/* Brings the pool's table up to date, and returns its stamp: an odd one if it cannot be used. */
uint64_t tc_turns_ready(tc_pool *pool, double now);

static inline void tc_turns_expire(tc_turns *turns)
{
    atomic_store(&turns->expires, INT64_MIN);
}

/* Takes the next turn, and returns its host. Some host must be serving. */
size_t tc_turns_next(tc_pool *pool, const tc_turns *turns);

#endif
