/* One histogram counts the calls of the breaker's whole life. Percentiles must forget, so time is
 * cut into spans, and the first call of a span marks where each count stood. Recent calls are those
 * since the mark of the span before.
 *
 *     mark  the low 32 bits of the count when the span before began, then when the latest began
 *
 * The brief calls that a fast loop did not time belong to the first bucket. A reader that meets the
 * marking halfway sees up to one span too much in some buckets.
 */
#include "circuit/latency.h"

enum { SPAN = 30000000 }; /* microseconds */

static uint64_t brief_calls(const tc_shared *shared)
{
    uint64_t calls = 0;
    for (int i = 0; i < TC_SHARDS; i++)
        calls += atomic_load(&shared->shards[i].brief);
    return calls;
}

static uint64_t calls_in(const tc_shared *shared, unsigned bucket)
{
    return atomic_load(&shared->latency.calls[bucket]) + (bucket ? 0 : brief_calls(shared));
}

/* Never 0, which a histogram has before its first call. */
static uint64_t span_at(int64_t time)
{
    return (uint64_t)tc_tick(time, SPAN) + (UINT64_C(1) << 62);
}

/* A caller that read the clock just before the latest span began joins it. */
static void mark_span(tc_shared *shared, uint64_t span)
{
    tc_histogram *histogram = &shared->latency;
    uint64_t latest = atomic_load(&histogram->span), passed = span - latest;
    if (passed == 0 || passed == UINT64_MAX ||
        !atomic_compare_exchange_strong(&histogram->span, &latest, span) || latest == 0)
        return;
    for (unsigned i = 0; i < TC_LATENCY_BUCKETS; i++) {
        uint64_t calls = (uint32_t)calls_in(shared, i);
        uint64_t before = passed == 1 ? atomic_load(&histogram->marks[i]) : calls;
        atomic_store(&histogram->marks[i], before << 32 | calls);
    }
}

void tc_latency_add(const tc_circuit *circuit, int64_t took, int64_t time)
{
    tc_histogram *histogram = &circuit->shared->latency;
    mark_span(circuit->shared, span_at(time));
    atomic_fetch_add(&histogram->calls[tc_bucket_of(took)], 1);
    if (took)
        atomic_fetch_add(&histogram->micros, (uint64_t)took);
}

/* The brief calls are part of the window's position, which must never fall. */
void tc_latency_forget(tc_shared *shared)
{
    tc_clear(&shared->latency, &shared->latency + 1);
    atomic_store(&shared->latency.calls[0], 0 - brief_calls(shared));
}

bool tc_latency_durations(const tc_circuit *circuit, tc_durations *durations)
{
    *durations = (tc_durations){{0}, 0};
    if (!circuit->times_calls)
        return false;
    for (unsigned i = 0, shown = 0; i < TC_LATENCY_BUCKETS; i++) {
        shown += tc_bucket_ends[i] > tc_duration_bounds[shown].micros;
        durations->calls[shown] += (double)calls_in(circuit->shared, i);
    }
    durations->seconds = (double)atomic_load(&circuit->shared->latency.micros) / 1e6;
    return true;
}

/* The value that is within a fifth of every duration in the bucket of that rank. */
static double percentile(const uint64_t calls[TC_LATENCY_BUCKETS], uint64_t total, unsigned percent)
{
    if (total == 0)
        return NAN;
    unsigned bucket = 0;
    for (uint64_t seen = calls[0]; seen * 100 < total * percent; seen += calls[bucket])
        bucket++;
    if (bucket == 0 || bucket == TC_LATENCY_BUCKETS - 1)
        return tc_seconds(tc_bucket_ends[bucket ? bucket - 1 : 0]);
    double low = tc_seconds(tc_bucket_ends[bucket - 1]), high = tc_seconds(tc_bucket_ends[bucket]);
    return 2 * low * high / (low + high);
}

void tc_latency_read(const tc_circuit *circuit, tc_stats *stats, double now)
{
    const tc_histogram *histogram = &circuit->shared->latency;
    uint64_t calls[TC_LATENCY_BUCKETS], total = 0;
    uint64_t passed = span_at(tc_time(now)) - atomic_load(&histogram->span);
    bool recent = circuit->times_calls && passed + 1 <= 2 && !tc_from_earlier_boot(circuit);
    for (unsigned i = 0; recent && i < TC_LATENCY_BUCKETS; i++) {
        uint64_t mark = atomic_load(&histogram->marks[i]) >> (passed == 1 ? 0 : 32);
        total += calls[i] = (uint32_t)(calls_in(circuit->shared, i) - mark);
    }
    stats->value[TC_STAT_LATENCY_P50] = percentile(calls, total, 50);
    stats->value[TC_STAT_LATENCY_P99] = percentile(calls, total, 99);
}
