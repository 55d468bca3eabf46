/* Timing a call.
 *
 * A timed call reads the precise clock at both ends, and writes to several shared words. In a loop
 * of calls that take microseconds that would be most of their cost, and processes would queue for
 * those words. So after a long run of such brief successes, only one call in TC_SAMPLE is timed,
 * counted in flight and shown to the self-tuning rule. The others read the coarse clock. If that
 * ticks during one, or it does not succeed, it is timed from the tick after all, and ends the run.
 * So no failure and no long call is missed.
 *
 * A call takes the run's length with it, and only its success puts that back. A call that begins
 * meanwhile finds no run, so a burst or a hang leaves at most one call uncounted.
 */
#ifndef TRIPCOIL_TIMING_H
#define TRIPCOIL_TIMING_H

#include "circuit/circuit.h"

enum { TC_SAMPLE = 127 }; /* prime, and so in step with no loop */

/* Sets the permit's `started`, and gives its flags. */
static inline uint32_t tc_timing_start(tc_circuit *circuit, tc_permit *permit, bool may_skip,
                                       double now)
{
    uint32_t run = permit->brief_run = atomic_load(&circuit->hints.brief_run);
    /* A call that began under other settings may have brought a run. */
    bool skips = may_skip && run > TC_SAMPLE && run % TC_SAMPLE != 0 && circuit->may_sample;
    if (run)
        TC_STORE_ESTIMATE(&circuit->hints.brief_run, 0);
    if (skips)
        TC_STORE_ESTIMATE(&circuit->hints.uncounted, 1);
    permit->started = tc_time_on(skips, now);
    return skips ? TC_PERMIT_TIMED | TC_PERMIT_COARSE : TC_PERMIT_TIMED;
}

/* For a success that was brief. */
static inline void tc_timing_extend_run(tc_circuit *circuit, const tc_permit *permit)
{
    TC_STORE_ESTIMATE(&circuit->hints.brief_run, permit->brief_run + 1);
}

/* Whether it is a call that was not timed, and the clock has not ticked since. If so, the caller
 * records it as a brief success. */
static inline bool tc_timing_skipped(tc_circuit *circuit, const tc_permit *permit, double now)
{
    if (tc_time_on(true, now) != permit->started)
        return false;
    TC_STORE_ESTIMATE(&circuit->hints.uncounted, 0);
    tc_timing_extend_run(circuit, permit);
    return true;
}

/* Sets the permit's `took`, unless its answer came earlier. A start from the coarse clock was up to
 * a tick early, which must not make a quick failure look slow. */
static inline void tc_timing_stop(tc_circuit *circuit, tc_permit *permit, double now)
{
    if ((permit->flags & (TC_PERMIT_TIMED | TC_PERMIT_ANSWERED)) != TC_PERMIT_TIMED)
        return;
    int64_t time = tc_time_on(permit->flags & TC_PERMIT_COARSE, now);
    permit->took = time > permit->started ? time - permit->started : 0;
    if (circuit->slow_call && permit->took > circuit->slow_call)
        permit->flags |= TC_PERMIT_SLOW;
}

#endif
