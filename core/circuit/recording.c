/* What a call's outcome counts towards, and the transition that it may bring about. */
#include "circuit/recording.h"

#include "circuit/adaptive.h"
#include "circuit/failures.h"
#include "circuit/in_flight.h"
#include "circuit/latency.h"
#include "circuit/probes.h"
#include "circuit/timing.h"
#include "circuit/transitions.h"
#include "circuit/window.h"
#include "circuit/young_window.h"
#include "store/liveness.h"

/* A call that has ended. */
typedef struct {
    tc_circuit *circuit;
    const tc_permit *permit;
    bool failed, slow;
    double delay;   /* that the dependency asked for, if positive */
    tc_reason rule; /* that the self-tuning rule found to be met */
    double now;
} ending;

/* The streak is the low half of the period's serial number, then the failures in a row. */
static uint32_t lengthen_streak(tc_circuit *circuit, uint64_t control)
{
    uint64_t tag = tc_control_serial(control) << 32;
    uint64_t old = atomic_load(&circuit->shared->streak), new;
    do {
        if (!tc_in_period(circuit, control))
            return 0;
        new = (old ^ tag) >> 32 ? tag | 1 : old + ((uint32_t)old < UINT32_MAX);
    } while (!atomic_compare_exchange_weak(&circuit->shared->streak, &old, new));
    return (uint32_t) new;
}

static void end_streak(tc_circuit *circuit, uint64_t control)
{
    uint64_t old = atomic_load(&circuit->shared->streak);
    while (old && tc_in_period(circuit, control) &&
           !atomic_compare_exchange_weak(&circuit->shared->streak, &old, 0)) {
    }
}

/* For the delay that the call named, or else for the cool-down. */
static tc_result open_for(const ending *call, uint64_t control, tc_reason rule)
{
    tc_result result = 0;
    double seconds = rule == TC_REASON_RETRY_AFTER ? call->delay : -1;
    if (rule != TC_NO_RULE)
        tc_control_hold(call->circuit, control, rule, seconds, call->now, &result);
    return result;
}

static tc_reason judge_window(tc_circuit *circuit, const tc_landing *at, double now)
{
    tc_reason rule = tc_window_judge(circuit, at);
    if (rule != TC_REASON_FAILURE_RATE || !tc_young_doubts(circuit, at->control, now))
        return rule;
    tc_counts window = tc_window_read(circuit, at->control, now);
    return tc_window_rate_met(circuit, (tc_counts){window.calls, 0, window.slow}, 0);
}

static tc_reason judge_failure(const ending *call, const tc_landing *at)
{
    uint32_t streak = lengthen_streak(call->circuit, at->control);
    double threshold = call->circuit->settings.value[TC_FAILURE_THRESHOLD];
    if (call->delay > 0)
        return TC_REASON_RETRY_AFTER;
    return threshold != 0 && streak >= threshold && tc_window_holds_run(call->circuit, at)
               ? TC_REASON_FAILURE_THRESHOLD
               : call->rule;
}

static tc_result record_closed(const ending *call)
{
    tc_circuit *circuit = call->circuit;
    tc_landing at = tc_window_landing(circuit, call->permit->period, call->now);
    uint64_t hint = atomic_load(&circuit->hints.headroom);
    bool prepared = tc_window_prepared(hint, &at);
    if (!prepared && at.length)
        tc_young_review(circuit, at.control, call->now);
    if (!prepared)
        tc_window_prepare(circuit, &at, call->now);
    if (call->permit->flags & TC_PERMIT_NUMBERED)
        tc_young_ended(circuit, call->permit, call->failed ? TC_FAILURE : TC_SUCCESS);

    if (call->failed || call->slow)
        tc_window_add_bad(circuit, &at, call->failed, call->slow, call->now);
    else
        tc_window_add_good(circuit->shared, false);
    if (!call->failed)
        end_streak(circuit, at.control);
    if (!call->failed && call->slow)
        atomic_fetch_add(&circuit->shared->other_successes, 1);

    tc_reason rule = call->failed ? judge_failure(call, &at) : call->rule;
    if (rule == TC_NO_RULE && !(prepared && tc_window_has_headroom(circuit, hint)))
        rule = judge_window(circuit, &at, call->now);
    return open_for(call, at.control, rule);
}

static tc_result report_probe(const ending *call)
{
    const tc_permit *permit = call->permit;
    tc_result result = call->delay > 0 ? open_for(call, permit->period, TC_REASON_RETRY_AFTER) : 0;
    tc_probes_report(call->circuit, permit, call->failed || call->slow);
    if (tc_in_period(call->circuit, permit->period))
        tc_control_settle(call->circuit, call->now, &result);
    return result;
}

/* A call that began before the opening decides nothing, but the dependency's own word on when to
 * come back still holds. What the fleet holds open is the fleet's to time. */
static tc_result extend_opening(const ending *call)
{
    tc_result result = 0;
    for (;;) {
        uint64_t control = atomic_load(&call->circuit->shared->control);
        tc_state state = tc_control_state(control);
        bool too_short = state == TC_HALF_OPEN ||
                         (state == TC_OPEN && tc_control_reason(control) != TC_REASON_FLEET_TRIP &&
                          tc_control_retry_after(control, call->now) < call->delay);
        if (!too_short || tc_control_hold(call->circuit, control, TC_REASON_RETRY_AFTER,
                                          call->delay, call->now, &result))
            return result;
    }
}

/* As good as a probe, unless someone else has said how long the host is to stay out. */
static tc_result end_ejection(const ending *call)
{
    tc_result result = 0;
    tc_reason reason = tc_control_reason(call->permit->period);
    if (reason != TC_REASON_TRIP && reason != TC_REASON_RETRY_AFTER &&
        reason != TC_REASON_FLEET_TRIP && reason != TC_REASON_CHECK_FAILED)
        tc_control_begin(call->circuit, call->permit->period, TC_REASON_RECOVERED, call->now,
                         &result);
    return result;
}

static tc_result record_aside(const ending *call)
{
    tc_shared *shared = call->circuit->shared;
    uint32_t flags = call->permit->flags;
    atomic_fetch_add(call->failed ? &shared->other_failures : &shared->other_successes, 1);
    if (call->slow)
        atomic_fetch_add(&shared->other_slow, 1);
    if (flags & TC_PERMIT_PROBE)
        return report_probe(call);
    return (flags & TC_PERMIT_LAST_RESORT) && !call->failed && !call->slow ? end_ejection(call) : 0;
}

/* In a store, a probe that began before a fork is the parent's to report. */
static bool is_parents_probe(const tc_circuit *circuit, const tc_permit *permit)
{
    return (permit->flags & TC_PERMIT_PROBE) && circuit->store && permit->forks != tc_forks;
}

/* Whether the call speaks of the present period. */
static bool is_current(const tc_circuit *circuit, const tc_permit *permit)
{
    return !(permit->flags & TC_PERMIT_ASIDE) && tc_in_period(circuit, permit->period);
}

/* The settings may have changed since the call began, and an untimed one tells the rule nothing. */
static bool is_for_adaptive(const tc_circuit *circuit, const tc_permit *permit)
{
    return circuit->adaptive && (permit->flags & TC_PERMIT_TIMED);
}

tc_result tc_circuit_answered(tc_circuit *circuit, tc_permit *permit, double now)
{
    if (!(permit->flags & TC_PERMIT_LIVE) || is_parents_probe(circuit, permit))
        return 0;
    tc_timing_stop(circuit, permit, now);
    tc_flight_leave(permit, false);
    if (!(permit->flags & TC_PERMIT_ANSWERED) && is_for_adaptive(circuit, permit) &&
        is_current(circuit, permit))
        tc_adaptive_answered(circuit, permit);
    permit->flags |= TC_PERMIT_ANSWERED;
    if (!(permit->flags & TC_PERMIT_PROBE))
        return 0;
    tc_result result = report_probe(
        &(ending){circuit, permit, false, permit->flags & TC_PERMIT_SLOW, 0, TC_NO_RULE, now});
    permit->flags ^= TC_PERMIT_PROBE | TC_PERMIT_ASIDE;
    return result;
}

static tc_result count_as_nothing(tc_circuit *circuit, tc_permit *permit)
{
    if (permit->flags & TC_PERMIT_PROBE)
        tc_probes_return(circuit, permit);
    if (permit->flags & TC_PERMIT_NUMBERED)
        tc_young_ended(circuit, permit, TC_IGNORED);
    atomic_fetch_add(&circuit->shared->ignored, 1);
    permit->took = -1;
    return 0;
}

/* A call that would have been rejected only tells the operator what became of it. */
static tc_result count_in_shadow(tc_circuit *circuit, tc_permit *permit, tc_outcome outcome)
{
    tc_shared *shared = circuit->shared;
    if (outcome != TC_IGNORED && (permit->flags & TC_PERMIT_PRELIMINARY))
        atomic_fetch_add(&shared->rejected, 1);
    if (outcome != TC_IGNORED)
        atomic_fetch_add(
            outcome == TC_FAILURE ? &shared->shadow_failures : &shared->shadow_successes, 1);
    if (outcome == TC_FAILURE && permit->took > 0)
        atomic_fetch_add(&shared->shadow_micros, (uint64_t)permit->took);
    permit->took = -1;
    return 0;
}

static tc_result count_outcome(tc_circuit *circuit, tc_permit *permit, bool failed, double delay,
                               double now)
{
    double longest = circuit->settings.value[TC_COOLDOWN_MAX];
    ending call = {circuit,
                   permit,
                   failed,
                   permit->flags & TC_PERMIT_SLOW,
                   delay > longest ? longest : delay,
                   TC_NO_RULE,
                   now};
    bool current = is_current(circuit, permit);
    if (failed)
        tc_failures_add(circuit, permit->flags & TC_PERMIT_HAS_CAUSE ? permit->cause : 0);
    if (current && is_for_adaptive(circuit, permit))
        call.rule = tc_adaptive_record(circuit, permit, failed, now);
    tc_result result =
        current && !(permit->flags & TC_PERMIT_PROBE) ? record_closed(&call) : record_aside(&call);
    if (delay > 0 && !result && !(permit->flags & TC_PERMIT_ASIDE))
        result = extend_opening(&call);
    /* The answer to a stream may be older than the histogram's last span. */
    if (permit->took >= 0)
        tc_latency_add(circuit, permit->took,
                       permit->flags & TC_PERMIT_ANSWERED ? tc_time(now)
                                                          : permit->started + permit->took);
    if (permit->took >= 0 && permit->took <= tc_bucket_ends[0] && !failed && circuit->may_sample &&
        tc_clock_is_real() && (!circuit->adaptive || tc_adaptive_is_calm(circuit)))
        tc_timing_extend_run(circuit, permit);
    return result | (failed ? TC_FAILED : TC_SUCCEEDED);
}

static tc_result count_call(tc_circuit *circuit, tc_permit *permit, tc_outcome outcome,
                            double delay, double now)
{
    if (is_parents_probe(circuit, permit))
        return 0;
    if (permit->flags & TC_PERMIT_SHADOW)
        return count_in_shadow(circuit, permit, outcome);
    if (outcome == TC_IGNORED)
        return count_as_nothing(circuit, permit);
    return count_outcome(circuit, permit, outcome == TC_FAILURE, delay, now);
}

/* Out of line, as in admission.c. */
TC_NOINLINE static tc_result record_by_rules(tc_circuit *circuit, tc_permit *permit,
                                             tc_outcome outcome, double delay, double now)
{
    if (!(permit->flags & TC_PERMIT_LIVE))
        return 0;
    if (outcome == TC_NESTED)
        outcome = tc_probes_widen(circuit, permit);
    if (outcome != TC_IGNORED)
        tc_timing_stop(circuit, permit, now);
    if (permit->flags & TC_PERMIT_COARSE)
        TC_STORE_ESTIMATE(&circuit->hints.uncounted, 0);
    tc_flight_leave(permit, true);
    if (outcome == TC_IGNORED && !(permit->flags & (TC_PERMIT_ANSWERED | TC_PERMIT_PROBE)) &&
        is_for_adaptive(circuit, permit) && is_current(circuit, permit))
        tc_adaptive_ignored(circuit, permit);
    if (outcome == TC_CANCELLED) {
        bool late = is_for_adaptive(circuit, permit) && tc_adaptive_left_late(circuit, permit);
        outcome = late || (permit->flags & TC_PERMIT_SLOW) ? TC_FAILURE : TC_IGNORED;
    }
    tc_result result = count_call(circuit, permit, outcome, delay, now);
    permit->slow = permit->flags & TC_PERMIT_SLOW;
    permit->flags = 0;
    return result;
}

/* A success that can meet no rule only has to be counted: see tc_circuit_admit. */
tc_result tc_circuit_record(tc_circuit *circuit, tc_permit *permit, tc_outcome outcome,
                            double delay, double now)
{
    tc_shared *shared = circuit->shared;
    uint64_t hint = atomic_load(&circuit->hints.headroom);
    bool skipped = permit->flags == (TC_PERMIT_LIVE | TC_PERMIT_TIMED | TC_PERMIT_COARSE);
    if (outcome != TC_SUCCESS || (permit->flags != TC_PERMIT_LIVE && !skipped) || circuit->window ||
        !tc_in_period(circuit, permit->period) || atomic_load(&shared->streak) ||
        !tc_window_prepared(hint, &(tc_landing){permit->period, 0, 0}) ||
        !tc_window_has_headroom(circuit, hint) ||
        (skipped && !tc_timing_skipped(circuit, permit, now)))
        return record_by_rules(circuit, permit, outcome, delay, now);
    permit->flags = 0;
    tc_window_add_good(shared, skipped);
    return TC_SUCCEEDED;
}
