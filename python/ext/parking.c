/* The references that a block's permit holds to its breaker and its type, without the GIL.
 *
 * Threads that change those two counts for every permit take turns at two cache lines. So a freed
 * permit parks its references in its thread's lane of the breaker, which then owns them. The next
 * permit takes over the one to the breaker. Those to the type are given up in batches, since the
 * interpreter adds to that count per thread, but offers no such way to take from it. */
#include "binding.h"

#ifdef Py_GIL_DISABLED

enum { LANES = 16, BREAKER_REFERENCE = 1, TYPE_REFERENCE = 2, BATCH = 128 * TYPE_REFERENCE };

struct Lane {
    char apart[124];    /* from other threads' cache lines */
    atomic_uint parked; /* a sum of references */
};

static void give_up(Breaker *breaker, unsigned references)
{
    for (unsigned i = 0; i < references / TYPE_REFERENCE; i++)
        Py_DECREF(breaker->module->types[TYPE_PERMIT]);
    if (references & BREAKER_REFERENCE)
        Py_DECREF(breaker);
}

/* Out of memory, the breaker just has no lanes. */
void parking_open(Breaker *breaker)
{
    breaker->lanes = PyMem_Calloc(LANES, sizeof(Lane));
    breaker->maker = PyThreadState_Get()->id;
}

/* The thread that made an object has a cheaper count of its own, and needs no lane. */
int parking_lane(const Breaker *breaker, const PyThreadState *thread)
{
    return breaker->lanes && thread->id != breaker->maker ? (int)(thread->id % LANES) : NO_LANE;
}

void parking_take(Breaker *breaker, int lane)
{
    unsigned old = atomic_fetch_and(&breaker->lanes[lane].parked, ~(unsigned)BREAKER_REFERENCE);
    if (!(old & BREAKER_REFERENCE))
        Py_INCREF(breaker);
}

void parking_leave(Breaker *breaker, int lane)
{
    unsigned spare = BREAKER_REFERENCE + TYPE_REFERENCE;
    if (breaker->lanes) {
        atomic_uint *parked = &breaker->lanes[lane].parked;
        unsigned old = atomic_load_explicit(parked, memory_order_relaxed);
        unsigned kept = (old < BATCH ? old + TYPE_REFERENCE : 0) | BREAKER_REFERENCE;
        if (atomic_compare_exchange_strong(parked, &old, kept))
            spare = old + spare - kept;
    }
    give_up(breaker, spare);
}

int parking_traverse(Breaker *breaker, visitproc visit, void *arg)
{
    for (int i = 0; breaker->lanes && i < LANES; i++) {
        unsigned parked = breaker->lanes[i].parked;
        for (unsigned j = 0; j < parked / TYPE_REFERENCE; j++)
            Py_VISIT(breaker->module->types[TYPE_PERMIT]);
        if (parked & BREAKER_REFERENCE)
            Py_VISIT(breaker);
    }
    return 0;
}

void parking_close(Breaker *breaker)
{
    Lane *lanes = breaker->lanes;
    breaker->lanes = NULL;
    for (int i = 0; lanes && i < LANES; i++)
        give_up(breaker, lanes[i].parked);
    PyMem_Free(lanes);
}

#endif
