/* The window of recent outcomes, and the rules that judge it.
 *
 * Every call that enters the window has a position: the number of such calls before it, ever. A
 * good call only adds one to a sharded counter, which moves the position on. A bad call (failed or
 * slow) also marks a cell: its bit in a ring for a count window, or its bucket's count for a time
 * window. The number of calls is a difference of positions and the bad ones are summed from tagged
 * cells, so there is no running total to drift.
 *
 * Handles may have different windows, and none disturbs another's. Every bad call is marked in the
 * ring, of which each handle reads as much as it wants. Each length of time window has a timeline
 * of its own, and a bad call is counted in all of them.
 *
 * Summing is too slow for every call. Each sum therefore leaves a hint: how many more
 * bad calls it would take to meet a rule. Until then, in that period and tick, calls skip the sum.
 *
 * Harmless races: a caller that dies before marking its cell, or that pauses through a whole
 * transition after checking its period, adds one good call to a window.
 */
#ifndef TRIPCOIL_WINDOW_H
#define TRIPCOIL_WINDOW_H

#include "circuit/circuit.h"
#include "store/ring.h"

enum { TC_BUCKETS = 10, TC_HEADROOM_MAX = 1 << 20 };

/* Where a call that is being recorded lands. */
typedef struct {
    uint64_t control;
    int64_t length; /* of a time window, or 0 */
    int64_t tick;
} tc_landing;

static inline tc_landing tc_landing_in(int64_t length, const tc_circuit *circuit, uint64_t control,
                                       double now)
{
    int64_t tick = length > 0 ? tc_tick(tc_call_time(circuit, now) * TC_BUCKETS, length) : 0;
    return (tc_landing){control, length, tick};
}

static inline tc_landing tc_window_landing(const tc_circuit *circuit, uint64_t control, double now)
{
    return tc_landing_in(circuit->window, circuit, control, now);
}

/* The hint is this key, then the low half of the trouble count at which it runs out. A matching
 * key also shows that the period's origin and the tick's bucket are in place. */
static inline uint32_t tc_window_key(const tc_landing *at)
{
    return (uint32_t)(tc_control_serial(at->control) * 0x9e3779b1U + (uint64_t)at->tick) << 1 | 1;
}

static inline uint64_t tc_window_trouble(const tc_shared *shared)
{
    return atomic_load(&shared->failed) + atomic_load(&shared->slow);
}

static inline bool tc_window_prepared(uint64_t hint, const tc_landing *at)
{
    return hint >> 32 == tc_window_key(at);
}

static inline bool tc_window_has_headroom(const tc_circuit *circuit, uint64_t hint)
{
    return (uint32_t)(hint - tc_window_trouble(circuit->shared) - 1) < TC_HEADROOM_MAX;
}

extern TC_THREAD_LOCAL unsigned tc_thread_shard;

/* A thread that collides with another moves to the next shard, until each has its own. */
static inline void tc_window_add_good(tc_shared *shared, bool brief)
{
    for (unsigned number = tc_thread_shard;; tc_thread_shard = ++number) {
        tc_shard *shard = &shared->shards[number % TC_SHARDS];
        tc_word *good = brief ? &shard->brief : &shard->good;
        uint64_t count = atomic_load(good);
        if (atomic_compare_exchange_strong(good, &count, count + 1))
            return;
    }
}

static inline double tc_window_rate(uint64_t bad, uint64_t calls)
{
    return bad == 0 || calls == 0 ? 0 : bad < calls ? (double)bad / (double)calls : 1;
}

/* The first statistics, with the calls from before any removal of the name. */
void tc_lifetime_counts(const tc_shared *shared, uint64_t counts[TC_LIFETIME_COUNTS]);

/* The calls in a count window. One that no rule reads is only shown, and has the default size. */
uint64_t tc_window_calls(const tc_settings *settings);

/* Sets the origin of a closed period, unless someone has. */
void tc_window_begin(tc_circuit *circuit, uint64_t control);

/* The position of a closed period's first call, whether or not that has come. */
uint64_t tc_window_origin(const tc_shared *shared, uint64_t control);

/* Must come before a call is added, unless the hint shows that it is done. */
void tc_window_prepare(tc_circuit *circuit, const tc_landing *at, double now);

void tc_window_add_bad(tc_circuit *circuit, const tc_landing *at, bool failed, bool slow,
                       double now);

/* The rate rule that any counts meet with at least `min_calls`, or TC_NO_RULE. */
tc_reason tc_window_rate_met(const tc_circuit *circuit, tc_counts counts, uint64_t min_calls);

/* Whether so many failures meet failure_count. */
bool tc_window_count_met(const tc_circuit *circuit, uint64_t failed);

/* Whether a run that is long enough is also recent enough. It ages in a window without a rate. */
bool tc_window_holds_run(const tc_circuit *circuit, const tc_landing *at);

/* Sums the window and renews the hint. Returns the rule that is met, or TC_NO_RULE. */
tc_reason tc_window_judge(tc_circuit *circuit, const tc_landing *at);

/* Sums the window without writing. Outside a closed period it is the last one's. */
tc_counts tc_window_read(const tc_circuit *circuit, uint64_t control, double now);

#endif
