/* A success writes nothing here. Instead the run notes how many successes there had been, and is
 * over once there are more:
 *
 *     run  the low 32 bits of the lifetime successes, then 32 of failures
 */
#include "circuit/failures.h"

#include "circuit/window.h"
#include "store/causes.h"

static uint64_t run_tag(const tc_shared *shared)
{
    return (tc_window_good(shared) + atomic_load(&shared->other_successes)) << 32;
}

void tc_failures_add(tc_circuit *circuit, uint32_t cause)
{
    tc_shared *shared = circuit->shared;
    if (atomic_load(&shared->last_error) != cause)
        atomic_store(&shared->last_error, cause);
    uint64_t old = atomic_load(&shared->run), new;
    do {
        uint64_t tag = run_tag(circuit->shared);
        new = (old ^ tag) >> 32 ? tag | 1 : old + ((uint32_t)old < UINT32_MAX);
    } while (!atomic_compare_exchange_weak(&shared->run, &old, new));
}

uint32_t tc_failures_in_a_row(const tc_circuit *circuit)
{
    uint64_t run = atomic_load(&circuit->shared->run);
    return (run ^ run_tag(circuit->shared)) >> 32 ? 0 : (uint32_t)run;
}

void tc_failures_read(const tc_circuit *circuit, tc_stats *stats)
{
    uint32_t cause = (uint32_t)atomic_load(&circuit->shared->last_error);
    bool known = tc_causes_get(circuit->store, cause, stats->last_error);
    stats->value[TC_STAT_LAST_ERROR] = known ? 1 : NAN;
    stats->value[TC_STAT_CONSECUTIVE_FAILURES] = tc_failures_in_a_row(circuit);
}
