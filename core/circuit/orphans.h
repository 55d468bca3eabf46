/* Calls that were waiting when their process was killed, as by a server's timeout for workers. */
#ifndef TRIPCOIL_ORPHANS_H
#define TRIPCOIL_ORPHANS_H

#include "circuit/circuit.h"

static inline bool tc_has_orphans(const tc_circuit *circuit)
{
    return circuit->store && atomic_load(&circuit->store->slots[circuit->slot].orphans.found);
}

/* For a closed breaker that has some: records them as failures if they show a hang. Gives the
 * transition that this makes, or 0. */
tc_result tc_orphans_judge(tc_circuit *circuit, uint64_t control, double now);

#endif
