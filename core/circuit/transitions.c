/* Every transition.
 *
 *     closed     -> open       a rule is met, or by hand
 *     open       -> half-open  the deadline is over
 *     half-open  -> open       more probes failed than are tolerated; the next backoff step
 *     half-open  -> closed     `probes` have reported without that
 *     either     -> closed     a pool's checker, or a retry with no other host left, finds it well
 *     any        -> forced open, disabled, closed: by hand, or by the fleet until a deadline
 *
 * A transition is one compare-and-swap, so of all who attempt it exactly one makes and announces
 * it. What the winner writes afterwards is a count, a hint, or work that others also do.
 */
#include "circuit/transitions.h"

#include "circuit/adaptive.h"
#include "circuit/history.h"
#include "circuit/probes.h"
#include "circuit/ramp.h"
#include "circuit/window.h"

static double backoff(const tc_circuit *circuit, unsigned step)
{
    const double *value = circuit->settings.value;
    double seconds = value[TC_COOLDOWN];
    for (unsigned i = 0; i < step && i < TC_STEP_MAX && seconds < value[TC_COOLDOWN_MAX]; i++)
        seconds *= value[TC_COOLDOWN_FACTOR];
    return seconds < value[TC_COOLDOWN_MAX] ? seconds : value[TC_COOLDOWN_MAX];
}

/* From -1 to 1. The clock keeps forked workers from drawing the same numbers. */
static double spread(void)
{
    static tc_word draws;
    uint64_t bits = tc_mix(tc_mix(atomic_fetch_add(&draws, 1)) + (uint64_t)tc_time(TC_NOW));
    return (double)(bits >> 11) / (double)(UINT64_C(1) << 52) - 1;
}

static double with_jitter(const tc_circuit *circuit, unsigned step)
{
    double jitter = circuit->settings.value[TC_JITTER];
    return backoff(circuit, step) * (jitter > 0 ? 1 + jitter * spread() : 1);
}

double tc_control_fleet_cooldown(tc_circuit *circuit, unsigned step)
{
    return circuit->adaptive ? tc_adaptive_fleet_cooldown(circuit, step)
                             : with_jitter(circuit, step);
}

/* An adaptive breaker times its own openings. */
static double cooldown_for(tc_circuit *circuit, tc_reason reason, unsigned step, int64_t time)
{
    if (!circuit->adaptive)
        return with_jitter(circuit, step);
    bool imposed = reason == TC_REASON_TRIP || reason == TC_REASON_OUTLIER;
    return imposed ? backoff(circuit, step) : tc_adaptive_cooldown(circuit, time);
}

static unsigned next_step(uint64_t control)
{
    unsigned step = tc_control_step(control);
    return step < TC_STEP_MAX ? step + 1 : step;
}

/* A pool's host keeps its step when it recovers, and works each one off by staying closed for as
 * long as that step would eject it. Any other closed breaker is at step 0. */
static unsigned step_after_closed(const tc_circuit *circuit, uint64_t control, int64_t time)
{
    unsigned step = tc_control_step(control);
    double healthy = tc_seconds((int64_t)((uint64_t)time - circuit->shared->closed_at));
    for (; step > 0; step--) {
        healthy -= backoff(circuit, step);
        if (healthy < 0)
            break;
    }
    return step;
}

static bool rejects_all(tc_state state)
{
    return state == TC_OPEN || state == TC_FORCED_OPEN;
}

static uint64_t next_down_order(const tc_circuit *circuit)
{
    static tc_word private_orders;
    tc_word *orders = circuit->store ? &circuit->store->header->down_orders : &private_orders;
    return atomic_fetch_add(orders, 1);
}

tc_half *tc_host_changes(const tc_store *store)
{
    static tc_half private_changes;
    return store ? &store->header->host_changes : &private_changes;
}

static uint64_t next_serial(tc_circuit *circuit)
{
    return atomic_fetch_add(&circuit->shared->serials, 1) + 1;
}

static bool change(tc_circuit *circuit, uint64_t from, tc_reason reason, unsigned step,
                   uint64_t payload, double now, tc_result *result)
{
    tc_shared *shared = circuit->shared;
    uint64_t to = reason | (uint64_t)step << TC_STEP_SHIFT | payload << TC_PAYLOAD_SHIFT;
    tc_state old = tc_control_state(from), new = tc_reason_state(reason);
    bool changes = new != old;
    tc_draft draft = changes ? tc_history_draft(circuit, from, reason, now) : (tc_draft){0};
    if (!atomic_compare_exchange_strong(&shared->control, &from, to))
        return false;

    if (changes)
        tc_history_commit(circuit, &draft, from, now);
    if (new == TC_CLOSED && (changes || reason == TC_REASON_RESET))
        atomic_store(&circuit->shared->run, 0);
    if (new == TC_CLOSED)
        tc_window_begin(circuit, to);
    else if (old == TC_CLOSED || old == TC_DISABLED)
        atomic_store(&shared->down_order, next_down_order(circuit));
    if (atomic_load(&circuit->shared->role))
        atomic_fetch_add(tc_host_changes(circuit->store), 1);
    if (rejects_all(new) && !rejects_all(old))
        atomic_fetch_add(&shared->opened, 1);
    if (changes)
        *result |= TC_CHANGED | (tc_result)old << TC_OLD_SHIFT | reason << TC_REASON_SHIFT;
    return true;
}

static void start_ramp(tc_circuit *circuit, uint64_t from, bool ramps, double now)
{
    uint64_t old = atomic_load(&circuit->shared->closed_at), time = ramps ? tc_closed_at(now) : 0;
    if (tc_in_period(circuit, from) &&
        atomic_compare_exchange_strong(&circuit->shared->closed_at, &old, time))
        atomic_store(&circuit->shared->ramp_sum, 0);
}

bool tc_control_begin(tc_circuit *circuit, uint64_t from, tc_reason reason, double now,
                      tc_result *result)
{
    if (tc_is_frozen(circuit))
        return true;
    tc_adaptive_prepare(circuit, from, reason, now);
    unsigned step = reason == TC_REASON_COOLDOWN ? tc_control_step(from) : 0;
    if (reason == TC_REASON_RECOVERED && circuit->settings.scope == TC_FOR_POOL)
        step = next_step(from);
    /* Before the transition, so that nobody sees it closed with an earlier closing's time. One that
     * was disabled has been admitting every call, and has nothing to ramp. */
    bool recovers = reason == TC_REASON_RECOVERED || reason == TC_REASON_FLEET_CLOSE;
    if (tc_reason_state(reason) == TC_CLOSED)
        start_ramp(circuit, from, recovers && tc_control_state(from) != TC_DISABLED, now);
    return change(circuit, from, reason, step, next_serial(circuit), now, result);
}

bool tc_control_resume_probing(tc_circuit *circuit, uint64_t from, unsigned reported,
                               unsigned failed, tc_result *result)
{
    if (tc_is_frozen(circuit))
        return true;
    uint64_t serial = next_serial(circuit);
    tc_probes_carry_over(circuit, from, serial, reported, failed);
    return change(circuit, from, TC_REASON_COOLDOWN, tc_control_step(from), serial, TC_NOW, result);
}

bool tc_control_hold(tc_circuit *circuit, uint64_t from, tc_reason reason, double seconds,
                     double now, tc_result *result)
{
    if (tc_is_frozen(circuit))
        return true;
    int64_t time = tc_time(now);
    unsigned step = tc_control_step(from);
    if (tc_control_closed(from))
        step = step_after_closed(circuit, from, time);
    else if (reason == TC_REASON_PROBE_FAILED ||
             (reason == TC_REASON_RETRY_AFTER && tc_control_state(from) != TC_OPEN))
        step = next_step(from);
    tc_adaptive_prepare(circuit, from, reason, now);
    if (seconds < 0)
        seconds = cooldown_for(circuit, reason, step, time);
    int64_t deadline = time + tc_duration(seconds < TC_SECONDS_MAX ? seconds : TC_SECONDS_MAX);
    return change(circuit, from, reason, step, (uint64_t)deadline, now, result);
}

uint64_t tc_control_settle(tc_circuit *circuit, double now, tc_result *result)
{
    for (;;) {
        uint64_t control = atomic_load(&circuit->shared->control);
        if (*result & TC_CHANGED)
            return control;
        tc_reason reason = tc_control_reason(control);
        bool probing = tc_reason_state(reason) == TC_HALF_OPEN;
        tc_reason due =
            probing ? tc_probes_verdict(circuit, control) : tc_control_due(control, now);
        if (due == (probing ? TC_REASON_COOLDOWN : reason) || tc_is_frozen(circuit))
            return control;
        if (due == TC_REASON_PROBE_FAILED)
            tc_control_hold(circuit, control, due, -1, now, result);
        else
            tc_control_begin(circuit, control, due, now, result);
    }
}

tc_result tc_control_impose(tc_circuit *circuit, tc_reason reason)
{
    tc_result result = 0;
    while (!tc_control_begin(circuit, circuit->shared->control, reason, TC_NOW, &result)) {
    }
    return result;
}

void tc_control_shift(tc_circuit *circuit, int64_t shift)
{
    tc_shared *shared = circuit->shared;
    if (atomic_load(&shared->closed_at) & ~TC_RAMP_DUE)
        atomic_fetch_add(&shared->closed_at, (uint64_t)shift);
    atomic_fetch_add(&circuit->shared->history.since, (uint64_t)shift << TC_PAYLOAD_SHIFT);
    if (atomic_load(&circuit->shared->checked))
        atomic_fetch_add(&circuit->shared->checked, (uint64_t)shift << 1);
    /* Its pool has worked out when the next probe is due. */
    if (atomic_load(&circuit->shared->role))
        atomic_fetch_add(tc_host_changes(circuit->store), 1);
    tc_clear(&circuit->shared->adaptive, &circuit->shared->adaptive + 1);
    for (tc_result unchanged = 0;;) {
        uint64_t control = atomic_load(&shared->control);
        tc_reason reason = tc_control_reason(control);
        bool timed = tc_control_closed(control) ? circuit->window != 0
                                                : tc_reason_state(reason) == TC_HALF_OPEN;
        if (tc_reason_has_deadline(reason)) {
            uint64_t moved = control + ((uint64_t)shift << TC_PAYLOAD_SHIFT);
            if (atomic_compare_exchange_strong(&shared->control, &control, moved))
                return;
        } else if (!timed || change(circuit, control, reason, tc_control_step(control),
                                    next_serial(circuit), TC_NOW, &unchanged)) {
            return;
        }
    }
}

bool tc_control_revive(tc_circuit *circuit)
{
    uint64_t control = atomic_load(&circuit->shared->control);
    tc_result unchanged = 0;
    return tc_control_reason(control) == TC_REASON_REMOVED &&
           tc_control_begin(circuit, control, TC_REASON_CREATED, TC_NOW, &unchanged);
}
