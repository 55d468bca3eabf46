/* What can be read of a breaker. */
#include "breaker/stats.h"

#include "circuit/adaptive.h"
#include "circuit/failures.h"
#include "circuit/history.h"
#include "circuit/in_flight.h"
#include "circuit/latency.h"
#include "circuit/transitions.h"
#include "store/directory.h"

#include <stdio.h>

static const struct {
    const char *name;
    tc_value_type type;
} table[TC_STATS] = {
    [TC_STAT_SUCCESSES] = {"successes", TC_VALUE_INTEGER},
    [TC_STAT_FAILURES] = {"failures", TC_VALUE_INTEGER},
    [TC_STAT_SLOW] = {"slow", TC_VALUE_INTEGER},
    [TC_STAT_IGNORED] = {"ignored", TC_VALUE_INTEGER},
    [TC_STAT_REJECTED] = {"rejected", TC_VALUE_INTEGER},
    [TC_STAT_OPENED] = {"opened", TC_VALUE_INTEGER},
    [TC_STAT_SHADOW_FAILURES] = {"shadow_failures", TC_VALUE_INTEGER},
    [TC_STAT_SHADOW_SUCCESSES] = {"shadow_successes", TC_VALUE_INTEGER},
    [TC_STAT_SHADOW_FAILURE_SECONDS] = {"shadow_failure_seconds", TC_VALUE_NUMBER},
    [TC_STAT_CALLS_IN_WINDOW] = {"calls_in_window", TC_VALUE_INTEGER},
    [TC_STAT_FAILURE_RATE] = {"failure_rate", TC_VALUE_NUMBER},
    [TC_STAT_SLOW_RATE] = {"slow_rate", TC_VALUE_NUMBER},
    [TC_STAT_RETRY_AFTER] = {"retry_after", TC_VALUE_NUMBER},
    [TC_STAT_IN_FLIGHT] = {"in_flight", TC_VALUE_INTEGER},
    [TC_STAT_STALLED] = {"stalled", TC_VALUE_INTEGER},
    [TC_STAT_SYNC_AGE] = {"sync_age", TC_VALUE_NUMBER},
    [TC_STAT_LIMIT] = {"limit", TC_VALUE_INTEGER},
    [TC_STAT_LIMIT_REASON] = {"limit_reason", TC_VALUE_TEXT},
    [TC_STAT_USUAL_LATENCY] = {"usual_latency", TC_VALUE_NUMBER},
    [TC_STAT_USUAL_FAILURE_RATE] = {"usual_failure_rate", TC_VALUE_NUMBER},
    [TC_STAT_LAST_ERROR] = {"last_error", TC_VALUE_TEXT},
    [TC_STAT_STATE_AGE] = {"state_age", TC_VALUE_NUMBER},
    [TC_STAT_CONSECUTIVE_FAILURES] = {"consecutive_failures", TC_VALUE_INTEGER},
    [TC_STAT_LATENCY_P50] = {"latency_p50", TC_VALUE_NUMBER},
    [TC_STAT_LATENCY_P99] = {"latency_p99", TC_VALUE_NUMBER},
    [TC_STAT_OVERRIDDEN] = {"overridden", TC_VALUE_INTEGER},
    [TC_STAT_IGNORED_OVERRIDES] = {"ignored_overrides", TC_VALUE_INTEGER},
    [TC_STAT_UNSHARED] = {"unshared", TC_VALUE_INTEGER},
};

const char *tc_stat_name(tc_stat stat)
{
    return table[stat].name;
}

tc_value tc_stat_get(const tc_stats *stats, tc_stat stat)
{
    double number = stats->value[stat];
    if (stat == TC_STAT_LIMIT_REASON && !isnan(number))
        return (tc_value){TC_VALUE_TEXT, number, tc_limit_reason_name((tc_limit_reason)number)};
    if (stat == TC_STAT_LAST_ERROR && !isnan(number))
        return (tc_value){TC_VALUE_TEXT, number, stats->last_error};
    return (tc_value){isnan(number) ? TC_VALUE_OFF : table[stat].type, number, NULL};
}

void tc_tell_time(tc_breaker *breaker, double now)
{
    if (breaker->first.settings.value[TC_CLOCK] != 0)
        tc_history_start(tc_circuit_of(breaker), now);
}

tc_result tc_read_state(tc_breaker *breaker, tc_state *state, double now)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    tc_result result = 0;
    uint64_t control = tc_control_settle(circuit, now, &result);
    tc_tell_time(breaker, now);
    *state = tc_control_state(control);
    if (circuit->read_only)
        *state =
            tc_handle_outdated(breaker)
                ? TC_CLOSED
                : tc_reason_state(tc_control_shown(control, tc_from_earlier_boot(circuit), now));
    return result;
}

/* Bounded so that a damaged file cannot overflow a binding's integers. */
static double count(uint64_t value)
{
    return (double)(value & (UINT64_MAX >> 2));
}

static double count_or_off(uint64_t bits)
{
    return bits ? (double)tc_count_bits(bits) : NAN;
}

/* One who watches a store is told of the overrides that any worker leaves out. */
static uint64_t overrides_left_out(const tc_breaker *breaker, const tc_circuit *circuit)
{
    uint64_t any = circuit->left_out, left_out;
    tc_variant variants[TC_VARIANTS_MAX];
    tc_settings changes, in_force;
    tc_error unreported;
    if (!breaker->watches || !circuit->overridden ||
        !tc_breaker_overrides(breaker, &changes, &unreported))
        return any;
    any = 0;
    for (size_t i = tc_breaker_variants(breaker, variants); i-- > 0; any |= left_out)
        tc_settings_resolve(&in_force, &variants[i].settings, &changes, &left_out, &unreported);
    return any;
}

void tc_read_stats(tc_breaker *breaker, tc_stats *stats, double now)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    const tc_shared *shared = circuit->shared;
    double *value = stats->value;
    uint64_t control = atomic_load(&shared->control);
    bool rebooted = tc_from_earlier_boot(circuit);
    stats->reason = tc_control_shown(control, rebooted, now);
    stats->state = tc_reason_state(stats->reason);

    uint64_t counts[TC_LIFETIME_COUNTS];
    tc_lifetime_counts(shared, counts);
    for (int i = 0; i < TC_LIFETIME_COUNTS; i++) {
        uint64_t forgotten = atomic_load(&shared->forgotten[i]);
        value[i] = counts[i] > forgotten ? count(counts[i] - forgotten) : 0;
    }
    value[TC_STAT_SHADOW_FAILURES] = count(atomic_load(&shared->shadow_failures));
    value[TC_STAT_SHADOW_SUCCESSES] = count(atomic_load(&shared->shadow_successes));
    value[TC_STAT_SHADOW_FAILURE_SECONDS] = count(atomic_load(&shared->shadow_micros)) / 1e6;

    tc_counts window = tc_history_window(circuit, control, now);
    value[TC_STAT_CALLS_IN_WINDOW] = (double)window.calls;
    value[TC_STAT_FAILURE_RATE] = tc_window_rate(window.failed, window.calls);
    value[TC_STAT_SLOW_RATE] = tc_window_rate(window.slow, window.calls);

    value[TC_STAT_RETRY_AFTER] =
        stats->state == TC_OPEN ? tc_retry_after(circuit, control, now) : NAN;
    value[TC_STAT_SYNC_AGE] = rebooted ? NAN : tc_stamp_age(shared->synced_at, now);
    value[TC_STAT_OVERRIDDEN] = count_or_off(circuit->overridden);
    value[TC_STAT_IGNORED_OVERRIDES] = count_or_off(overrides_left_out(breaker, circuit));
    value[TC_STAT_UNSHARED] = count_or_off(breaker->hold.store && !circuit->store);
    tc_flight_read(circuit, stats, now);
    tc_adaptive_read(circuit, stats);
    tc_failures_read(circuit, stats);
    tc_latency_read(circuit, stats, now);
    value[TC_STAT_STATE_AGE] = tc_history_state_age(circuit, control, stats->state, now);
    if (tc_handle_outdated(breaker)) {
        *stats = (tc_stats){.state = TC_CLOSED};
        for (tc_stat stat = TC_STAT_RETRY_AFTER; stat < TC_STATS; stat++)
            value[stat] = stat == TC_STAT_IN_FLIGHT || stat == TC_STAT_STALLED ? 0 : NAN;
    }
}

void tc_read_history(const tc_breaker *breaker, tc_history *history)
{
    tc_history_read(tc_circuit_of(breaker), history);
    if (tc_handle_outdated(breaker))
        history->count = 0;
}

size_t tc_explain(const tc_breaker *breaker, tc_result rejection, char out[TC_EXPLANATION_MAX])
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    if (!circuit->adaptive)
        return 0;
    tc_stats stats = {.state = rejection & TC_LIMITED ? TC_CLOSED : TC_OPEN};
    tc_adaptive_read(circuit, &stats);
    const double *value = stats.value;
    char limit[64] = "", latency[24] = "unknown", rate[24] = "unknown";
    if (!isnan(value[TC_STAT_LIMIT]))
        snprintf(limit, sizeof limit, "limit %.0f while the dependency is %s, ",
                 value[TC_STAT_LIMIT], tc_limit_reason_name(value[TC_STAT_LIMIT_REASON] != 0));
    if (!isnan(value[TC_STAT_USUAL_LATENCY]))
        snprintf(latency, sizeof latency, "%.3g s", value[TC_STAT_USUAL_LATENCY]);
    if (!isnan(value[TC_STAT_USUAL_FAILURE_RATE]))
        snprintf(rate, sizeof rate, "%.1f%%", 100 * value[TC_STAT_USUAL_FAILURE_RATE]);
    return (size_t)snprintf(out, TC_EXPLANATION_MAX, "%susual latency %s, usual failure rate %s",
                            limit, latency, rate);
}

const char *tc_breaker_name(const tc_breaker *breaker, size_t *length)
{
    if (length)
        *length = breaker->hold.length;
    return breaker->name;
}

bool tc_breaker_removed(const tc_breaker *breaker)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    return tc_control_reason(atomic_load(&circuit->shared->control)) == TC_REASON_REMOVED ||
           (circuit->read_only && tc_handle_outdated(breaker));
}

bool tc_breaker_unserved(const tc_breaker *breaker)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    return circuit->store && tc_directory_unserved(circuit->store, circuit->slot);
}

bool tc_breaker_retired(const tc_breaker *breaker)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    if (!circuit->store)
        return atomic_load(&breaker->left_pool);
    return tc_breaker_removed(breaker) || tc_directory_departed(circuit->store, circuit->slot);
}
