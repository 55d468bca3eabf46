/* What a sync agent needs of one host's breaker. Calls never come here. */
#include "breaker/handle.h"
#include "circuit/adaptive.h"
#include "circuit/probes.h"
#include "circuit/transitions.h"
#include "circuit/window.h"
#include "circuit/young_window.h"

/* Moves the cursor up to `total` and returns how far. Of two agents, the one that read the older
 * total may find the cursor already past it. */
static uint64_t take(tc_word *cursor, uint64_t total)
{
    uint64_t taken = atomic_load(cursor);
    while (taken < total && !atomic_compare_exchange_weak(cursor, &taken, total)) {
    }
    return taken < total ? total - taken : 0;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

tc_taken tc_fleet_take(tc_breaker *breaker, double max_age, double now)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    tc_counts counts = {0, 0, 0};
    if (circuit->read_only)
        return (tc_taken){counts, false};
    tc_shared *shared = circuit->shared;
    /* These outcomes are given out later, together with the calls that they overtook. */
    uint64_t period = atomic_load(&shared->control);
    if (tc_control_closed(period) && tc_young_misleads(circuit, period, now))
        return (tc_taken){counts, false};
    uint64_t taken_before = atomic_load(&shared->taken_calls);
    bool recent = tc_stamp_age(shared->taken_at, now) <= max_age;
    /* Bad calls first, so that each is given out no earlier than its place among the calls. */
    counts.failed = take(&shared->taken_failed, shared->failed);
    counts.slow = take(&shared->taken_slow, shared->slow);
    counts.calls = take(&shared->taken_calls, tc_window_position(shared));
    uint64_t never = 0;
    atomic_store(&shared->taken_at, tc_stamp(now));
    atomic_compare_exchange_strong(&shared->synced_at, &never, tc_stamp(now));

    uint64_t control = atomic_load(&shared->control);
    bool closed = tc_control_closed(control);
    bool afresh = closed && taken_before <= tc_window_origin(shared, control);
    if (afresh || !recent) {
        tc_counts window = closed ? tc_window_read(circuit, control, now) : (tc_counts){0, 0, 0};
        counts = (tc_counts){least(counts.calls, window.calls), least(counts.failed, window.failed),
                             least(counts.slow, window.slow)};
    }
    /* A self-tuning host sends few calls to a dependency that is down, so those that it rejects
     * stand in for them. */
    uint64_t rejected = least(take(&shared->taken_rejected, shared->rejected), TC_FLEET_RUN);
    if (circuit->adaptive && tc_adaptive_finds_down(circuit, now)) {
        counts.calls += rejected;
        counts.failed += rejected;
    }
    return (tc_taken){counts, afresh};
}

void tc_fleet_synced(tc_breaker *breaker, double now)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    if (!circuit->read_only)
        atomic_store(&circuit->shared->synced_at, tc_stamp(now));
}

double tc_cooldown(tc_breaker *breaker, unsigned step)
{
    return tc_control_fleet_cooldown(tc_circuit_of(breaker), step);
}

void tc_fleet_probes(tc_breaker *breaker, unsigned *running, unsigned *reported, unsigned *failed,
                     double now)
{
    tc_probes_read(tc_circuit_of(breaker), running, reported, failed, now);
}

static bool held_open(uint64_t control)
{
    tc_reason reason = tc_control_reason(control);
    return reason == TC_REASON_FLEET_TRIP || reason == TC_REASON_FLEET_FORCE_OPEN;
}

static bool obey(tc_circuit *circuit, uint64_t control, tc_order order, double seconds, double now,
                 tc_result *result)
{
    static const tc_reason holds[] = {[TC_ORDER_OPEN] = TC_REASON_FLEET_TRIP,
                                      [TC_ORDER_FORCE_OPEN] = TC_REASON_FLEET_FORCE_OPEN,
                                      [TC_ORDER_DISABLE] = TC_REASON_FLEET_DISABLE};
    if (order != TC_ORDER_CLOSE)
        return tc_control_manual(control) ||
               tc_control_hold(circuit, control, holds[order], seconds, now, result);
    bool held = held_open(control) || tc_control_reason(control) == TC_REASON_FLEET_DISABLE;
    return !held || tc_control_begin(circuit, control, TC_REASON_FLEET_CLOSE, now, result);
}

tc_result tc_fleet_order(tc_breaker *breaker, tc_order order, double seconds, double lasts,
                         double now)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    if (order == TC_ORDER_OPEN && !circuit->read_only)
        atomic_store(&circuit->shared->fleet_open_until,
                     (uint64_t)(tc_time(now) + tc_micros(fmin(lasts, TC_SECONDS_MAX)))
                         << TC_PAYLOAD_SHIFT);
    tc_result result = 0;
    while (!obey(circuit, circuit->shared->control, order, seconds, now, &result)) {
    }
    return result;
}

tc_result tc_fleet_probe(tc_breaker *breaker, unsigned reported, unsigned failed)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    tc_result result = 0;
    for (;;) {
        uint64_t control = atomic_load(&circuit->shared->control);
        if (!held_open(control) ||
            tc_control_resume_probing(circuit, control, reported, failed, &result))
            return result;
    }
}
