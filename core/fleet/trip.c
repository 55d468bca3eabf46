/* When the hosts' counts trip a fleet. An agent adds up what Redis holds, and asks here. */
#include "breaker/handle.h"
#include "circuit/adaptive.h"
#include "circuit/window.h"

static tc_counts plus(tc_counts a, tc_counts b)
{
    return (tc_counts){a.calls + b.calls, a.failed + b.failed, a.slow + b.slow};
}

/* Adaptive hosts each deal with partial trouble, and share only an outage that is total. */
static tc_reason rule_met(const tc_circuit *circuit, tc_counts counts, uint64_t min_calls)
{
    if (!circuit->adaptive)
        return tc_window_rate_met(circuit, counts, min_calls);
    bool total = counts.calls > 0 && counts.calls >= min_calls && counts.failed >= counts.calls;
    return total ? TC_REASON_FAILURE_RUN : TC_NO_RULE;
}

static bool reaches_rate(const tc_circuit *circuit, tc_counts counts)
{
    return rule_met(circuit, counts, 0) != TC_NO_RULE;
}

/* Whether the other hosts have made calls, and reach half a rate. */
static bool shared_by_others(const tc_circuit *circuit, tc_counts total, tc_counts host)
{
    tc_counts doubled = {total.calls - host.calls, 2 * (total.failed - host.failed),
                         2 * (total.slow - host.slow)};
    return reaches_rate(circuit, doubled);
}

/* A host that meets failure_count alone opens by itself. It takes the fleet with it only if the
 * others have half as many failures, or one stray failure elsewhere would do. */
static bool meets_count(const tc_circuit *circuit, tc_counts total, const tc_counts *hosts,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (tc_window_count_met(circuit, hosts[i].failed) &&
            !tc_window_count_met(circuit, 2 * (total.failed - hosts[i].failed)))
            return false;
    }
    return tc_window_count_met(circuit, total.failed);
}

tc_reason tc_fleet_judge(const tc_breaker *breaker, const tc_counts *hosts, size_t count)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    tc_counts total = {0, 0, 0};
    for (size_t i = 0; i < count; i++)
        total = plus(total, hosts[i]);
    if (meets_count(circuit, total, hosts, count))
        return TC_REASON_FAILURE_COUNT;
    for (size_t i = 0; i < count; i++) {
        if (!shared_by_others(circuit, total, hosts[i]))
            return TC_NO_RULE;
    }
    uint64_t min_calls = (uint64_t)circuit->settings.value[TC_MIN_CALLS];
    return rule_met(circuit, total, circuit->adaptive ? TC_FLEET_RUN : min_calls);
}

/* No sum reaches a rate unless some host's part of it does, and a part is that host's newest calls.
 * Any failure may be the one that meets failure_count. */
bool tc_fleet_may_trip(const tc_breaker *breaker, const tc_counts *newest_first, size_t count)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    tc_counts part = {0, 0, 0};
    for (size_t i = 0; i < count; i++) {
        part = plus(part, newest_first[i]);
        if (reaches_rate(circuit, part) ||
            (part.failed && circuit->settings.value[TC_FAILURE_COUNT] != 0))
            return true;
    }
    return false;
}
