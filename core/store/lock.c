/* The word counts the times that it was taken, above the holder's ticket. So a waiter can tell a
 * busy lock, which keeps changing hands, from a stuck one. */
#include "store/lock.h"

#include "store/file.h"
#include "store/liveness.h"
#include "values/text.h"

#include <errno.h>

enum { /* microseconds */
       STUCK_AFTER = 1000000,
       LONGEST_WAIT = 10000000,
       FIRST_PAUSE = 20,
       LONGEST_PAUSE = 5000
};
#define TICKET_MASK ((UINT64_C(1) << TC_TICKET_BITS) - 1)

static bool refuse_busy(const tc_store *store, tc_error *error)
{
    tc_fail(error, TC_ERROR_SYSTEM,
            "store %s is locked by a process that may be stopped; try again when that has gone on "
            "or ended",
            store->quoted_path);
    error->number = EBUSY;
    return false;
}

bool tc_store_lock(tc_store *store, bool waits, tc_error *error)
{
    tc_os_lock();
    uint64_t ticket = tc_liveness_join(store);
    tc_os_unlock();
    errno = store->lock_error;
    if (!ticket)
        return tc_store_fail(store, "locked", error);

    tc_word *lock = &store->header->lock;
    uint64_t last = 0;
    int64_t waited = 0, unchanged_for = 0, pause = FIRST_PAUSE;
    for (;;) {
        uint64_t word = atomic_load(lock);
        if (!tc_alive(store, word & TICKET_MASK)) {
            if (atomic_compare_exchange_strong(lock, &word, ((word | TICKET_MASK) + 1) | ticket))
                return true;
            continue;
        }
        unchanged_for = word == last ? unchanged_for : 0;
        last = word;
        /* Remembered, or a worker with a thousand new names would wait a thousand times. */
        if (unchanged_for >= STUCK_AFTER)
            atomic_store(&store->stuck_lock, word);
        if (!waits || waited >= LONGEST_WAIT || word == atomic_load(&store->stuck_lock))
            return refuse_busy(store, error);
        tc_os_sleep(pause);
        waited += pause;
        unchanged_for += pause;
        pause = 2 * pause < LONGEST_PAUSE ? 2 * pause : LONGEST_PAUSE;
    }
}

void tc_store_unlock(tc_store *store)
{
    atomic_fetch_and(&store->header->lock, ~TICKET_MASK);
}
