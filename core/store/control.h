/* The control word: a breaker's state, period and deadline, changed together by one
 * compare-and-swap.
 *
 *     bits 0-4    the reason, which implies the state
 *     bits 5-12   the backoff step
 *     bits 13-63  a deadline in microseconds if the reason has one, else the period's serial number
 *
 * No permit that decides anything is given under a deadline, so the word itself names a permit's
 * period. Cells elsewhere carry part of the serial number as a tag, and so a transition empties the
 * window, the streak and the probes without touching them.
 */
#ifndef TRIPCOIL_CONTROL_H
#define TRIPCOIL_CONTROL_H

#include "store/shared.h"
#include "values/time.h"

enum { TC_STEP_SHIFT = 5, TC_STEP_MAX = 255, TC_PAYLOAD_SHIFT = 13, TC_PAYLOAD_BITS = 51 };

static inline tc_reason tc_control_reason(uint64_t control)
{
    return (tc_reason)(control % TC_REASONS);
}

_Static_assert(TC_REASONS == 1 << TC_STEP_SHIFT, "every number is a reason");

/* Whether calls are admitted as they come. A removed breaker has to be revived first. */
static inline bool tc_control_closed(uint64_t control)
{
    const uint32_t closed = ((2U << TC_REASON_FLEET_CLOSE) - 1) | 1U << TC_REASON_SPARE_CLOSED;
    return closed >> tc_control_reason(control) & 1;
}

static inline tc_state tc_control_state(uint64_t control)
{
    return tc_reason_state(tc_control_reason(control));
}

static inline unsigned tc_control_step(uint64_t control)
{
    return (control >> TC_STEP_SHIFT) & TC_STEP_MAX;
}

static inline uint64_t tc_control_serial(uint64_t control)
{
    return control >> TC_PAYLOAD_SHIFT;
}

static inline int64_t tc_control_remaining(uint64_t control, int64_t time)
{
    return tc_signed((control >> TC_PAYLOAD_SHIFT) - (uint64_t)time, TC_PAYLOAD_BITS);
}

static inline double tc_control_retry_after(uint64_t control, double now)
{
    int64_t remaining = tc_control_remaining(control, tc_time(now));
    return remaining > 0 ? tc_seconds(remaining) : 0;
}

/* Forced open or disabled on this host, which only a reset ends. */
static inline bool tc_control_manual(uint64_t control)
{
    tc_reason reason = tc_control_reason(control);
    return reason == TC_REASON_FORCE_OPEN || reason == TC_REASON_DISABLE ||
           reason >= TC_REASON_SPARE_FORCED_OPEN;
}

static inline bool tc_reason_has_deadline(tc_reason reason)
{
    return tc_reason_state(reason) == TC_OPEN || reason == TC_REASON_FLEET_FORCE_OPEN ||
           reason == TC_REASON_FLEET_DISABLE;
}

/* The reason that a state will give way to, if its deadline is over; else its own. */
static inline tc_reason tc_control_due(uint64_t control, double now)
{
    tc_reason reason = tc_control_reason(control);
    if (!tc_reason_has_deadline(reason) || tc_control_remaining(control, tc_time(now)) > 0)
        return reason;
    return reason == TC_REASON_FLEET_DISABLE ? TC_REASON_FLEET_CLOSE : TC_REASON_COOLDOWN;
}

/* A time as `closed_at` has it, where 0 is "never". */
static inline uint64_t tc_closed_at(double now)
{
    uint64_t time = (uint64_t)tc_time(now);
    return time ? time : UINT64_MAX;
}

/* The reason as a reader gives it, who makes no transition. */
static inline tc_reason tc_control_shown(uint64_t control, bool from_earlier_boot, double now)
{
    return from_earlier_boot && !tc_control_manual(control) ? TC_REASON_CREATED
                                                            : tc_control_due(control, now);
}

#endif
