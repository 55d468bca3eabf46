/* One call makes at most one transition, which is all that a result can announce. */
#include "circuit/admission.h"

#include "circuit/adaptive.h"
#include "circuit/history.h"
#include "circuit/in_flight.h"
#include "circuit/orphans.h"
#include "circuit/probes.h"
#include "circuit/ramp.h"
#include "circuit/retry_budget.h"
#include "circuit/timing.h"
#include "circuit/transitions.h"
#include "circuit/young_window.h"
#include "store/liveness.h"

/* A call that asks to be admitted. */
typedef struct {
    tc_circuit *circuit;
    tc_permit *permit;
    unsigned how;
    double now;
    uint64_t control;
} request;

static tc_result refuse(const request *call, tc_result why)
{
    tc_permit *permit = call->permit;
    bool open = why == TC_REJECTED_OPEN && tc_control_state(call->control) == TC_OPEN;
    permit->flags = 0;
    permit->reason = tc_control_reason(call->control);
    permit->retry_after = open ? tc_retry_after(call->circuit, call->control, call->now) : -1;
    return why;
}

static tc_result grant(const request *call, uint32_t flags)
{
    tc_circuit *circuit = call->circuit;
    tc_permit *permit = call->permit;
    bool has_bulkhead =
        !(call->how & TC_UNREFUSABLE) &&
        (tc_control_closed(call->control) || tc_control_state(call->control) != TC_DISABLED);
    uint32_t limit = has_bulkhead ? (uint32_t)circuit->settings.value[TC_MAX_CONCURRENT] : 0;
    permit->flags |= TC_PERMIT_LIVE | flags;
    permit->period = call->control;
    if (circuit->counts_flight && !tc_flight_enter(circuit, permit, limit)) {
        if (flags & TC_PERMIT_PROBE)
            tc_probes_return(circuit, permit);
        return refuse(call, TC_REJECTED_FULL);
    }
    if ((flags & TC_PERMIT_PROBE) && circuit->adaptive)
        tc_adaptive_probe_sent(circuit, permit);
    return flags & TC_PERMIT_PROBE ? TC_PROBE : 0;
}

/* For a closed breaker whose rules have let the call through. */
static tc_result grant_closed(const request *call)
{
    tc_circuit *circuit = call->circuit;
    if (circuit->has_budget)
        tc_budget_age(circuit, call->now);
    if (tc_settled(circuit, call->control))
        return grant(call, 0);
    tc_history_start(circuit, call->now);
    double left = tc_ramp_left(circuit, call->control, call->now), retry_after;
    if (left > 0 && !(call->how & (TC_PICKED | TC_UNREFUSABLE)) &&
        !tc_ramp_admits(circuit, left, &retry_after)) {
        tc_result rejection = refuse(call, TC_REJECTED_OPEN | TC_RAMPING);
        call->permit->retry_after = retry_after;
        return rejection;
    }
    tc_result result = grant(call, 0);
    if (!(result & TC_REJECTED) && !tc_young_admitted(circuit, call->permit) && left == 0)
        atomic_store(&circuit->hints.settled, call->control);
    return result;
}

/* For a call that the state would reject. */
static tc_result refuse_or_set_aside(const request *call)
{
    bool forced = tc_control_state(call->control) == TC_FORCED_OPEN;
    if (call->how & TC_UNREFUSABLE)
        return grant(call, TC_PERMIT_ASIDE);
    if (forced || !(call->how & (TC_OVER_THE_CAP | TC_LAST_RESORT)))
        return refuse(call, TC_REJECTED_OPEN);
    return TC_OVER_CAP |
           grant(call, TC_PERMIT_ASIDE | (call->how & TC_LAST_RESORT ? TC_PERMIT_LAST_RESORT : 0));
}

/* The rule that a closed breaker meets before a call, or TC_NO_RULE. Sets `*limited` if it stays
 * closed, but has no room for this call. */
static tc_reason judge_waiting(const request *call, bool *limited)
{
    tc_circuit *circuit = call->circuit;
    if (circuit->adaptive)
        return tc_adaptive_admit(circuit, call->permit, call->control, limited);
    return circuit->slow_call && tc_flight_stalled(circuit, call->control, call->permit->started)
               ? TC_REASON_STALL_THRESHOLD
               : TC_NO_RULE;
}

static tc_result note_limit(const request *call, bool refuses)
{
    tc_entry_kind kind;
    if (!tc_history_note_limit(call->circuit, call->control, refuses, call->permit->started, &kind))
        return 0;
    return kind == TC_ENTRY_LIMIT_SET ? TC_LIMIT_SET : TC_LIMIT_LIFTED;
}

static tc_result decide(request *call, uint64_t site)
{
    tc_circuit *circuit = call->circuit;
    tc_result result = 0;
    for (;; call->control = atomic_load(&circuit->shared->control)) {
        if (!tc_control_closed(call->control)) {
            /* A rejection would otherwise read the clock again for its retry_after. */
            call->now =
                tc_seconds(circuit->times_calls ? call->permit->started : tc_time(call->now));
            tc_control_revive(circuit);
            if (circuit->adaptive && !result && tc_adaptive_is_stale(circuit, call->now))
                tc_control_begin(circuit, call->control, TC_REASON_RECOVERED, call->now, &result);
            call->control = tc_control_settle(circuit, call->now, &result);
        }
        if (tc_control_closed(call->control)) {
            if (!result && tc_has_orphans(circuit)) {
                result = tc_orphans_judge(circuit, call->control, call->now);
                continue;
            }
            bool limited = false;
            tc_reason rule = result ? TC_NO_RULE : judge_waiting(call, &limited);
            if (circuit->adaptive && !result && rule == TC_NO_RULE)
                result = note_limit(call, limited);
            if (limited && !(call->how & (TC_UNREFUSABLE | TC_LAST_RESORT)))
                return result | refuse(call, TC_REJECTED_FULL | TC_LIMITED);
            if (rule == TC_NO_RULE)
                return result | grant_closed(call);
            tc_control_hold(circuit, call->control, rule, -1, call->now, &result);
            continue;
        }
        tc_state state = tc_control_state(call->control);
        if (state == TC_DISABLED)
            return result | grant(call, TC_PERMIT_ASIDE);
        if (state == TC_HALF_OPEN && !(call->how & (TC_UNREFUSABLE | TC_NO_PROBE)) &&
            tc_probes_claim(circuit, call->control, call->permit, site, call->now))
            return result | grant(call, TC_PERMIT_PROBE);
        if (state != TC_CLOSED && tc_in_period(circuit, call->control))
            return result | refuse_or_set_aside(call);
    }
}

tc_result tc_reject(tc_circuit *circuit, tc_permit *permit, unsigned how, tc_result result,
                    double now)
{
    bool runs = circuit->settings.value[TC_SHADOW] != 0;
    bool counts_later = runs && (how & TC_PRELIMINARY);
    if (circuit->read_only)
        return runs ? result | TC_SHADOWED : result;
    if (!counts_later)
        atomic_fetch_add(&circuit->shared->rejected, 1);
    if (!runs)
        return result;
    permit->flags = TC_PERMIT_LIVE | TC_PERMIT_ASIDE | TC_PERMIT_TIMED | TC_PERMIT_SHADOW |
                    (counts_later ? TC_PERMIT_PRELIMINARY : 0);
    permit->started = tc_time(now);
    permit->took = -1;
    return result | TC_SHADOWED;
}

/* Out of line, so that a call that needs none of it saves no registers. */
TC_NOINLINE static tc_result admit_by_rules(tc_circuit *circuit, tc_permit *permit, unsigned how,
                                            uint64_t site, double now)
{
    request call = {circuit, permit, how, now, permit->period};
    if ((how & TC_HAS_NO_SITE_YET) && !circuit->read_only &&
        tc_probes_widened(circuit, call.control)) {
        permit->flags = 0;
        return TC_WANTS_SITE;
    }
    tc_result result = circuit->read_only ? refuse(&call, TC_REJECTED_OPEN) : decide(&call, site);
    return (result & TC_REJECTED) && !(how & TC_PICKED)
               ? tc_reject(circuit, permit, how, result, now)
               : result;
}

/* A healthy call that nothing has to count returns early, and so does its record. Without that it
 * would cost more than an empty Python decorator does. */
tc_result tc_circuit_admit(tc_circuit *circuit, tc_permit *permit, unsigned how, uint64_t site,
                           double now)
{
    permit->period = atomic_load(&circuit->shared->control);
    permit->forks = tc_forks;
    permit->took = -1;
    bool calm = tc_settled(circuit, permit->period) && !circuit->has_budget;
    permit->flags = circuit->times_calls ? tc_timing_start(circuit, permit, calm, now) : 0;
    if (!calm || (circuit->counts_flight && !(permit->flags & TC_PERMIT_COARSE)))
        return admit_by_rules(circuit, permit, how, site, now);
    permit->flags |= TC_PERMIT_LIVE;
    return 0;
}
