/* Nothing says when a process died. So one round of deaths proves nothing: a deploy may have killed
 * healthy calls an hour ago. Its calls are only suspects, and any success clears them. If more
 * calls die long after the first were found, with no success in between, the dependency hangs, and
 * all of them are failures. Time in which nobody had the store open is no such wait.
 */
#include "circuit/orphans.h"

#include "circuit/in_flight.h"
#include "circuit/recording.h"
#include "circuit/window.h"
#include "store/causes.h"
#include "store/liveness.h"

static const double LATE = 10;        /* times the usual latency */
static const double LATE_SECONDS = 5; /* longer than the workers of one deploy take to be found */
enum { MOST = 1000 };                 /* failures at once, which one caller has to record */

static int64_t hopeless_wait(const tc_circuit *circuit)
{
    double usual = tc_learned_read(&circuit->shared->adaptive).expected;
    int64_t wait = circuit->slow_call ? circuit->slow_call : tc_micros(LATE * usual);
    return wait > tc_micros(LATE_SECONDS) ? wait : tc_micros(LATE_SECONDS);
}

static tc_result record_failures(tc_circuit *circuit, uint64_t control, uint64_t count,
                                 int64_t started, double now)
{
    static const char text[] = "worker killed";
    uint32_t cause = tc_causes_put(circuit->store, text, sizeof text - 1);
    tc_result result = 0;
    for (uint64_t i = 0; i < count && i < MOST; i++) {
        tc_permit permit = {.flags = TC_PERMIT_LIVE | TC_PERMIT_TIMED | TC_PERMIT_HAS_CAUSE,
                            .period = control,
                            .started = started,
                            .forks = tc_forks,
                            .cause = cause};
        result |= tc_circuit_record(circuit, &permit, TC_FAILURE, 0, now);
    }
    return result & ~(tc_result)TC_FAILED;
}

tc_result tc_orphans_judge(tc_circuit *circuit, uint64_t control, double now)
{
    tc_orphans *orphans = &circuit->store->slots[circuit->slot].orphans;
    uint64_t calls = tc_flight_waiting_in(circuit, control, atomic_exchange(&orphans->found, 0));
    if (!calls)
        return 0;
    uint64_t counts[TC_LIFETIME_COUNTS];
    tc_lifetime_counts(circuit->shared, counts);
    uint64_t starts = atomic_load(&circuit->store->header->starts);
    uint64_t silence = tc_mix(tc_mix(tc_mix(control) + starts) + counts[TC_STAT_SUCCESSES]) | 1;
    uint64_t found_at = atomic_load(&orphans->found_at);
    /* In this order, so that nobody takes an old time for that of the new silence. */
    if (atomic_load(&orphans->silence) != silence) {
        atomic_store(&orphans->since, found_at);
        atomic_store(&orphans->awaited, calls + tc_flight_waiting_of_dead(circuit, control));
        atomic_store(&orphans->suspects, 0);
        atomic_store(&orphans->silence, silence);
    }
    atomic_fetch_add(&orphans->suspects, calls);
    /* Those that were dead already belong to the first round, however late they are replaced. */
    uint64_t awaited = atomic_load(&orphans->awaited);
    while (!atomic_compare_exchange_weak(&orphans->awaited, &awaited,
                                         awaited > calls ? awaited - calls : 0)) {
    }
    int64_t wait = hopeless_wait(circuit);
    if (calls <= awaited || (int64_t)(found_at - atomic_load(&orphans->since)) <= wait)
        return 0;
    return record_failures(circuit, control, atomic_exchange(&orphans->suspects, 0),
                           tc_time(now) - wait - 1, now);
}
