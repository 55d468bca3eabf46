/* Which of a pool's hosts are ejected. Each process works that out from their breakers'
 * states, so no shared word spans two of them, and every process that shares them agrees. */
#include "circuit/transitions.h"
#include "circuit/window.h"
#include "members/pool.h"

/* Among hosts that are otherwise perfect, a single failure is many deviations out. */
#define OUTLIER_GAP 0.05

/* The outlier rule reads every host's window, so it runs once in this many picks for each host. */
enum { SWEEP_ROUNDS = 8 };

/* A place in the queue for ejection is this mark, unless an operator forced the host open, then the
 * order in which it left closed, then its index. */
#define BY_ITSELF (UINT64_C(1) << 62)
enum { INDEX_BITS = 10 };
_Static_assert(TC_HOSTS_MAX <= 1 << INDEX_BITS, "places in the queue must differ");

uint64_t tc_queue_place(const tc_pool *pool, size_t host, uint64_t control)
{
    uint64_t order = atomic_load(&tc_host_circuit(pool, host)->shared->down_order);
    uint64_t place = (order << INDEX_BITS | host) % BY_ITSELF;
    return tc_control_state(control) == TC_FORCED_OPEN ? place : place | BY_ITSELF;
}

/* The value that sorting would put at `rank`. qsort may allocate. */
static uint64_t select_rank(uint64_t *values, size_t count, size_t rank)
{
    for (size_t from = 0, to = count, round = 0;; round++) {
        size_t chosen = from + (size_t)(tc_mix(round + 1) % (to - from)), lower = from;
        uint64_t pivot = values[chosen];
        values[chosen] = values[--to];
        for (size_t i = from; i < to; i++) {
            uint64_t value = values[i];
            values[i] = values[lower];
            values[lower] = value;
            lower += value < pivot;
        }
        if (rank == lower)
            return pivot;
        if (rank < lower) {
            to = lower;
        } else {
            from = lower;
            rank--;
        }
    }
}

/* A host that was forced open is ejected whatever the cap, but counts towards it. */
uint64_t tc_last_ejected(const tc_pool *pool, const tc_turns *turns, bool backups)
{
    uint64_t places[TC_HOSTS_MAX];
    size_t down = 0, cap = pool->cap[backups];
    for (size_t i = 0; i < pool->count; i++) {
        uint64_t control = atomic_load(&turns->rows[i].control);
        if (pool->hosts[i].backup == backups && !tc_is_up(control))
            places[down++] = tc_queue_place(pool, i, control);
    }
    if (down <= cap)
        return UINT64_MAX;
    uint64_t last = cap ? select_rank(places, down, cap - 1) : 0;
    return last < BY_ITSELF ? BY_ITSELF - 1 : last;
}

static bool has_room_for(const tc_pool *pool, size_t host)
{
    bool backup = pool->hosts[host].backup;
    size_t down = 0;
    for (size_t i = 0; i < pool->count; i++)
        down += pool->hosts[i].backup == backup && !tc_is_up(tc_host_control(pool, i));
    return down < pool->cap[backup];
}

/* Opens the host with the lowest success rate, if that is far below the mean. */
static tc_result eject_outlier(tc_pool *pool, size_t *worst, double now)
{
    const double *value = pool->settings.value;
    double hosts = 0, sum = 0, squares = 0, lowest = 1;
    uint64_t worst_control = 0;
    for (size_t i = 0; i < pool->count; i++) {
        tc_circuit *host = tc_host_circuit(pool, i);
        uint64_t control = atomic_load(&host->shared->control);
        if (!tc_control_closed(control))
            continue;
        tc_counts window = tc_window_read(host, control, now);
        if ((double)window.calls < value[TC_OUTLIER_MIN_CALLS])
            continue;
        double rate = 1 - (double)window.failed / (double)window.calls;
        hosts++;
        sum += rate;
        squares += rate * rate;
        if (rate < lowest) {
            lowest = rate;
            *worst = i;
            worst_control = control;
        }
    }
    tc_result result = 0;
    if (hosts < value[TC_OUTLIER_MIN_HOSTS])
        return result;
    double mean = sum / hosts, variance = squares / hosts - mean * mean, gap = mean - lowest;
    double deviations = value[TC_OUTLIER_STDEV];
    if (gap >= OUTLIER_GAP && gap * gap > deviations * deviations * variance &&
        has_room_for(pool, *worst)) {
        tc_circuit *host = tc_host_circuit(pool, *worst);
        tc_control_hold(host, worst_control, TC_REASON_OUTLIER, -1, now, &result);
    }
    return result;
}

tc_result tc_pool_sweep(tc_pool *pool, size_t *host, double now)
{
    size_t period = pool->count * SWEEP_ROUNDS;
    bool due = atomic_fetch_add(&pool->picks, 1) + 1 >= period &&
               atomic_exchange(&pool->picks, 0) >= period;
    return due ? eject_outlier(pool, host, now) : 0;
}
