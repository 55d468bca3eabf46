#include "reference.h"

#include "require.h"

#include <string.h>

static int64_t micros(double seconds)
{
    return llround(seconds * 1e6);
}

static int64_t rounded_down(int64_t time, int64_t unit)
{
    return (time - (time % unit + unit) % unit) / unit;
}

static bool rejects_all(tc_state state)
{
    return state == TC_OPEN || state == TC_FORCED_OPEN;
}

/* ---- Windows ------------------------------------------------------------------------------ */

static int64_t tenth_at(int64_t time, double window)
{
    return rounded_down(time * 10, micros(window));
}

/* Its place among the lengths, or the first that is free. */
static int place_of_length(const ref_breaker *breaker, double window)
{
    int at = 0;
    while (breaker->lengths[at] != window && breaker->lengths[at] != 0)
        REQUIRE(++at < REF_LENGTHS);
    return at;
}

/* A time window begins with a bad call, or with any that a handle of its length recorded. */
static tc_counts count_window(const ref_breaker *breaker, const ref_handle *handle)
{
    double window = handle->value[TC_WINDOW], size = handle->value[TC_WINDOW_CALLS];
    int length = window ? place_of_length(breaker, window) : 0;
    tc_counts counts = {0, 0, 0}, since_beginning = counts;
    for (int i = breaker->recorded - 1; i >= 0; i--) {
        const ref_outcome *call = &breaker->history[i];
        if (window ? tenth_at(call->ended, window) <= tenth_at(breaker->now, window) - 10
                   : (double)counts.calls == (size ? size : 100))
            break;
        counts.calls++;
        counts.failed += call->failed;
        counts.slow += call->slow;
        if (!window || call->may_begin[length])
            since_beginning = counts;
    }
    return since_beginning;
}

static tc_counts shown_window(const ref_breaker *breaker, const ref_handle *handle)
{
    if (breaker->state == TC_DISABLED)
        return (tc_counts){0, 0, 0};
    bool frozen = breaker->state == TC_OPEN || breaker->state == TC_HALF_OPEN;
    return frozen && handle->value[TC_WINDOW] ? breaker->handed_on : count_window(breaker, handle);
}

static void enter_windows(ref_breaker *breaker, const ref_call *call, bool failed)
{
    double window = call->handle->value[TC_WINDOW];
    ref_outcome outcome = {breaker->now, failed, call->slow, {false}};
    if (window)
        breaker->lengths[place_of_length(breaker, window)] = window;
    for (int i = 0; i < REF_LENGTHS && breaker->lengths[i]; i++)
        outcome.may_begin[i] = failed || call->slow || breaker->lengths[i] == window;
    REQUIRE(breaker->recorded < REF_HISTORY);
    breaker->history[breaker->recorded++] = outcome;
    breaker->streak = failed ? breaker->streak + 1 : 0;
}

static double share(uint64_t part, uint64_t calls)
{
    return calls ? (double)part / (double)calls : 0;
}

/* ---- A young window ----------------------------------------------------------------------- */

/* It has grown up after 100 results, if they are far from the rate or few others are awaited. */
static void number_call(ref_breaker *breaker, ref_call *call)
{
    ref_youth *youth = &breaker->youth;
    double rate = call->handle->value[TC_FAILURE_RATE];
    if (rate == 0 || call->handle->trusts == breaker->period + 1)
        return;
    youth->grown |= youth->ended >= 100 && (2 * youth->failed < rate * youth->ended ||
                                            8 * (youth->begun - youth->ended) <= youth->ended);
    if (youth->grown)
        call->handle->trusts = breaker->period + 1;
    else
        call->place = ++youth->begun;
}

static bool is_awaited(const ref_breaker *breaker, const ref_call *call)
{
    return call->place && call->period == breaker->period && !breaker->youth.grown &&
           breaker->youth.ended < breaker->youth.begun;
}

/* A time window that has aged to nothing is young again. A handle sees that once in each tenth. */
static void review_youth(ref_breaker *breaker, ref_handle *handle)
{
    ref_youth *youth = &breaker->youth;
    double window = handle->value[TC_WINDOW];
    if (!window || (handle->recorded_in == breaker->period + 1 &&
                    tenth_at(handle->recorded_at, window) == tenth_at(breaker->now, window)))
        return;
    handle->recorded_in = breaker->period + 1;
    handle->recorded_at = breaker->now;
    if ((youth->grown || youth->ended) && count_window(breaker, handle).calls == 0)
        *youth = (ref_youth){.begun = youth->grown ? 0 : youth->begun - youth->ended};
    if (!youth->grown)
        handle->trusts = 0;
}

/* Eight or more overtaken calls count as successes, for slow_call or else ten seconds. */
static bool puts_verdict_off(ref_breaker *breaker, const double *value)
{
    ref_youth *youth = &breaker->youth;
    int calls = youth->last_place < youth->begun ? youth->last_place : youth->begun;
    if (youth->grown || calls - youth->ended < 8 ||
        share(youth->failed, calls) >= value[TC_FAILURE_RATE])
        return false;
    int64_t time = rounded_down(breaker->now, 2000) * 2000;
    youth->doubted_since = youth->doubted ? youth->doubted_since : time;
    youth->doubted = true;
    bool waits =
        time - youth->doubted_since < micros(value[TC_SLOW_CALL] ? value[TC_SLOW_CALL] : 10);
    breaker->verdicts_put_off += waits;
    return waits;
}

/* ---- Transitions -------------------------------------------------------------------------- */

tc_result ref_enter(ref_breaker *breaker, const ref_handle *by, tc_state state, tc_reason reason)
{
    tc_state old = breaker->state;
    if (state != old)
        breaker->handed_on = shown_window(breaker, by);
    breaker->state = state;
    breaker->reason = reason;
    breaker->period++;
    breaker->streak = breaker->probes_reported = breaker->probes_failed = breaker->widenings = 0;
    memset(breaker->slots, 0, sizeof breaker->slots);
    breaker->youth = (ref_youth){0};
    breaker->jitter = 0;
    if (state != TC_OPEN && state != TC_HALF_OPEN)
        breaker->reopenings = 0;
    if (state == TC_CLOSED)
        breaker->recorded = 0;
    if (rejects_all(state) && !rejects_all(old))
        breaker->lifetime[TC_STAT_OPENED]++;
    return state == old ? 0 : TC_CHANGED | old << TC_OLD_SHIFT | reason << TC_REASON_SHIFT;
}

static tc_result open_for(ref_breaker *breaker, const ref_handle *by, tc_reason reason,
                          double seconds)
{
    breaker->deadline = breaker->now + micros(seconds);
    return ref_enter(breaker, by, TC_OPEN, reason);
}

static tc_result cool_down(ref_breaker *breaker, const ref_handle *by, tc_reason reason)
{
    const double *value = by->value;
    double seconds = value[TC_COOLDOWN] * pow(value[TC_COOLDOWN_FACTOR], breaker->reopenings);
    tc_result result = open_for(breaker, by, reason, fmin(seconds, value[TC_COOLDOWN_MAX]));
    breaker->jitter = value[TC_JITTER];
    return result;
}

tc_result ref_trip(ref_breaker *breaker, const ref_handle *handle, double seconds)
{
    if (breaker->state == TC_FORCED_OPEN || breaker->state == TC_DISABLED)
        return 0;
    return seconds < 0 ? cool_down(breaker, handle, TC_REASON_TRIP)
                       : open_for(breaker, handle, TC_REASON_TRIP, seconds);
}

tc_result ref_read_state(ref_breaker *breaker, const ref_handle *handle)
{
    if (breaker->state == TC_OPEN && breaker->now >= breaker->deadline)
        return ref_enter(breaker, handle, TC_HALF_OPEN, TC_REASON_COOLDOWN);
    if (breaker->probes_failed > handle->value[TC_PROBE_TOLERANCE]) {
        breaker->reopenings++;
        return cool_down(breaker, handle, TC_REASON_PROBE_FAILED);
    }
    if (breaker->probes_reported >= handle->value[TC_PROBES])
        return ref_enter(breaker, handle, TC_CLOSED, TC_REASON_RECOVERED);
    return 0;
}

/* ---- Admit -------------------------------------------------------------------------------- */

static bool counts_calls(const double *value)
{
    return value[TC_MAX_CONCURRENT] > 0 || value[TC_SLOW_CALL] > 0;
}

static int count_in_flight(const ref_breaker *breaker)
{
    int count = 0;
    for (const ref_call *call = breaker->calls; call < breaker->calls + REF_CALLS; call++)
        count += call->running && call->counted;
    return count;
}

/* Stalls are timed in whole fifteenths of slow_call. */
static int count_stalled(const ref_breaker *breaker, double slow_call, bool of_any_period)
{
    int64_t step = rounded_down(micros(slow_call) + 14, 15);
    int count = 0;
    for (const ref_call *call = breaker->calls; call < breaker->calls + REF_CALLS; call++)
        count += call->running && call->timed && !call->answered &&
                 (of_any_period || call->period == breaker->period) &&
                 rounded_down(breaker->now, step) - rounded_down(call->started, step) > 15;
    return count;
}

static ref_slot *offered_slot(ref_breaker *breaker, const double *value)
{
    int offered = breaker->widenings ? 1 << breaker->widenings : (int)value[TC_PROBES];
    for (ref_slot *slot = breaker->slots; slot < breaker->slots + offered; slot++) {
        bool silent = breaker->now - slot->since >= micros(value[TC_PROBE_TIMEOUT]);
        if (!slot->call || (slot->reported ? breaker->widenings > 0 : silent))
            return slot;
    }
    return NULL;
}

static tc_result reject(ref_breaker *breaker, ref_handle *handle, ref_call *call, tc_result why)
{
    breaker->lifetime[TC_STAT_REJECTED]++;
    if (handle->value[TC_SHADOW] == 0)
        return why;
    *call = (ref_call){.shadowed = true, .timed = true, .handle = handle, .started = breaker->now};
    return why | TC_SHADOWED;
}

tc_result ref_admit(ref_breaker *breaker, ref_handle *handle, ref_call *call, bool unrefusable)
{
    const double *value = handle->value;
    tc_result result = ref_read_state(breaker, handle);
    if (breaker->state == TC_CLOSED && value[TC_STALL_THRESHOLD] > 0 &&
        count_stalled(breaker, value[TC_SLOW_CALL], false) >= value[TC_STALL_THRESHOLD])
        result = cool_down(breaker, handle, TC_REASON_STALL_THRESHOLD);

    bool closed = breaker->state == TC_CLOSED;
    bool refusable = !unrefusable && breaker->state != TC_DISABLED;
    ref_slot *slot =
        refusable && breaker->state == TC_HALF_OPEN ? offered_slot(breaker, value) : NULL;
    if (refusable && !closed && !slot)
        return result | reject(breaker, handle, call, TC_REJECTED_OPEN);
    if (slot)
        *slot = (ref_slot){0};
    if (refusable && value[TC_MAX_CONCURRENT] > 0 &&
        count_in_flight(breaker) >= value[TC_MAX_CONCURRENT])
        return result | reject(breaker, handle, call, TC_REJECTED_FULL);

    *call = (ref_call){.running = true,
                       .probe = slot != NULL,
                       .decides = closed || slot,
                       .timed = value[TC_SLOW_CALL] > 0,
                       .counted = counts_calls(value),
                       .handle = handle,
                       .period = breaker->period,
                       .widenings = breaker->widenings,
                       .rejections = breaker->lifetime[TC_STAT_REJECTED],
                       .number = ++breaker->calls_made,
                       .started = breaker->now};
    if (closed)
        number_call(breaker, call);
    if (slot)
        *slot = (ref_slot){call->number, breaker->now, false};
    return slot ? result | TC_PROBE : result;
}

/* ---- Record ------------------------------------------------------------------------------- */

static void stop_timing(const ref_breaker *breaker, ref_call *call)
{
    int64_t slow_call = micros(call->handle->value[TC_SLOW_CALL]);
    call->took = call->answered ? call->took : breaker->now - call->started;
    call->slow |=
        call->timed && !call->answered && slow_call && breaker->now - call->started > slow_call;
    call->answered = true;
}

static void end_in_shadow(ref_breaker *breaker, ref_call *call, tc_outcome outcome)
{
    stop_timing(breaker, call);
    bool failed = outcome == TC_FAILURE || (outcome == TC_CANCELLED && call->slow);
    breaker->shadow_failures += failed;
    breaker->shadow_successes += outcome == TC_SUCCESS;
    breaker->shadow_micros += failed ? call->took : 0;
    call->shadowed = false;
}

static void leave_slot(ref_breaker *breaker, const ref_call *call, bool reported)
{
    for (ref_slot *slot = breaker->slots; slot < breaker->slots + REF_PROBES; slot++) {
        if (slot->call == call->number && !slot->reported)
            *slot = (ref_slot){reported ? call->number : 0, slot->since, reported};
    }
}

static tc_result report_probe(ref_breaker *breaker, const ref_call *call, bool failed)
{
    if (call->period != breaker->period)
        return 0;
    leave_slot(breaker, call, true);
    breaker->probes_reported++;
    breaker->probes_failed += failed || call->slow;
    return ref_read_state(breaker, call->handle);
}

/* A probe is done with at its answer. */
tc_result ref_answered(ref_breaker *breaker, ref_call *call)
{
    if (!call->running && !call->shadowed)
        return 0;
    stop_timing(breaker, call);
    if (!call->probe)
        return 0;
    call->probe = call->decides = false;
    return report_probe(breaker, call, false);
}

static tc_result apply_rules(ref_breaker *breaker, const ref_handle *handle)
{
    const double *value = handle->value;
    tc_counts window = count_window(breaker, handle);
    bool ages = value[TC_WINDOW] > 0 && value[TC_MIN_CALLS] == 0;
    double run = ages ? fmin(breaker->streak, (double)window.failed) : breaker->streak;
    if (value[TC_FAILURE_THRESHOLD] > 0 && run >= value[TC_FAILURE_THRESHOLD])
        return cool_down(breaker, handle, TC_REASON_FAILURE_THRESHOLD);
    if (value[TC_FAILURE_COUNT] > 0 && (double)window.failed >= value[TC_FAILURE_COUNT])
        return cool_down(breaker, handle, TC_REASON_FAILURE_COUNT);
    if ((double)window.calls < value[TC_MIN_CALLS])
        return 0;
    if (value[TC_FAILURE_RATE] > 0 &&
        share(window.failed, window.calls) >= value[TC_FAILURE_RATE] &&
        !puts_verdict_off(breaker, value))
        return cool_down(breaker, handle, TC_REASON_FAILURE_RATE);
    if (value[TC_SLOW_RATE] > 0 && share(window.slow, window.calls) >= value[TC_SLOW_RATE])
        return cool_down(breaker, handle, TC_REASON_SLOW_RATE);
    return 0;
}

/* A late call's delay only lengthens an opening, or brings it back. */
static tc_result obey_delay(ref_breaker *breaker, const ref_call *call, double delay)
{
    delay = fmin(delay, call->handle->value[TC_COOLDOWN_MAX]);
    bool longer =
        breaker->state == TC_OPEN && (double)(breaker->deadline - breaker->now) / 1e6 < delay;
    if (call->period != breaker->period && breaker->state != TC_HALF_OPEN && !longer)
        return 0;
    breaker->reopenings += breaker->state == TC_HALF_OPEN;
    return open_for(breaker, call->handle, TC_REASON_RETRY_AFTER, delay);
}

static tc_result decide(ref_breaker *breaker, const ref_call *call, bool failed, double delay)
{
    ref_youth *youth = &breaker->youth;
    bool enters = !call->probe && call->period == breaker->period;
    if (enters) {
        review_youth(breaker, call->handle);
        if (is_awaited(breaker, call)) {
            youth->ended++;
            youth->failed += failed;
            youth->last_place = call->place > youth->last_place ? call->place : youth->last_place;
        }
        enter_windows(breaker, call, failed);
    }
    if (delay > 0)
        return obey_delay(breaker, call, delay);
    if (call->probe)
        return report_probe(breaker, call, failed);
    return enters ? apply_rules(breaker, call->handle) : 0;
}

static tc_outcome widen(ref_breaker *breaker, const ref_call *call)
{
    if (!call->probe || call->period != breaker->period ||
        call->rejections == breaker->lifetime[TC_STAT_REJECTED])
        return TC_IGNORED;
    if (1 << call->widenings == REF_PROBES)
        return TC_FAILURE;
    breaker->widenings += call->widenings == breaker->widenings;
    return TC_IGNORED;
}

tc_result ref_record(ref_breaker *breaker, ref_call *call, tc_outcome outcome, double delay)
{
    if (call->shadowed)
        end_in_shadow(breaker, call, outcome);
    if (!call->running)
        return 0;
    stop_timing(breaker, call);
    call->running = false;
    if (outcome == TC_NESTED)
        outcome = widen(breaker, call);
    if (outcome == TC_IGNORED || (outcome == TC_CANCELLED && !call->slow)) {
        leave_slot(breaker, call, false);
        breaker->youth.begun -= is_awaited(breaker, call);
        breaker->lifetime[TC_STAT_IGNORED]++;
        return 0;
    }
    bool failed = outcome != TC_SUCCESS;
    breaker->lifetime[failed ? TC_STAT_FAILURES : TC_STAT_SUCCESSES]++;
    breaker->lifetime[TC_STAT_SLOW] += call->slow;
    return (failed ? TC_FAILED : TC_SUCCEEDED) |
           (call->decides ? decide(breaker, call, failed, delay) : 0);
}

tc_stats ref_stats(const ref_breaker *breaker, const ref_handle *handle)
{
    bool due = breaker->state == TC_OPEN && breaker->now >= breaker->deadline;
    tc_stats stats = {.state = due ? TC_HALF_OPEN : breaker->state,
                      .reason = due ? TC_REASON_COOLDOWN : breaker->reason};
    double *value = stats.value, slow_call = handle->value[TC_SLOW_CALL];
    memcpy(value, breaker->lifetime, sizeof breaker->lifetime);
    value[TC_STAT_SHADOW_FAILURES] = (double)breaker->shadow_failures;
    value[TC_STAT_SHADOW_SUCCESSES] = (double)breaker->shadow_successes;
    value[TC_STAT_SHADOW_FAILURE_SECONDS] = (double)breaker->shadow_micros / 1e6;
    tc_counts window = shown_window(breaker, handle);
    value[TC_STAT_CALLS_IN_WINDOW] = (double)window.calls;
    value[TC_STAT_FAILURE_RATE] = share(window.failed, window.calls);
    value[TC_STAT_SLOW_RATE] = share(window.slow, window.calls);
    value[TC_STAT_RETRY_AFTER] =
        stats.state == TC_OPEN ? (double)(breaker->deadline - breaker->now) / 1e6 : NAN;
    value[TC_STAT_IN_FLIGHT] = counts_calls(handle->value) ? (double)count_in_flight(breaker) : NAN;
    value[TC_STAT_STALLED] = slow_call > 0 ? (double)count_stalled(breaker, slow_call, true) : NAN;
    return stats;
}
