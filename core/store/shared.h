/* The state of one breaker, which threads and processes share.
 *
 * All zeros is a valid new breaker, nothing holds a pointer, and any process may die or pause
 * between two writes. Every access is sequentially consistent, but for values/ordering.h: the
 * protocols rely on "write mine, then read yours". The file named beside a field encodes it.
 */
#ifndef TRIPCOIL_SHARED_H
#define TRIPCOIL_SHARED_H

#include "os/compiler.h"
#include "store/adaptive_state.h"
#include "values/buckets.h"

#include <stdalign.h>
#include <stdatomic.h>

_Static_assert(TC_WORDS_ARE_LOCK_FREE, "atomics that take a lock cannot be shared in a file");

typedef _Atomic uint64_t tc_word;
typedef _Atomic uint32_t tc_half;

enum {
    TC_LINE = 64, /* bytes in a cache line */
    TC_SHARDS = 8,
    TC_LIFETIME_COUNTS = TC_STAT_OPENED + 1,
    TC_TRANSITIONS_KEPT = 2 * TC_SHARDS,
    TC_OPENINGS_KEPT = 2,
    TC_CHANGES_KEPT = TC_HISTORY_MAX - TC_TRANSITIONS_KEPT - TC_OPENINGS_KEPT,
    TC_BLOCK = 16, /* calls in a cell of the ring */
    TC_RING_CELLS = 632,
    TC_TIMELINES = 3,
    TC_TIMELINE_BUCKETS = 16,
    TC_DEADLINE_CELLS = 32
};

/* circuit/history.c */
typedef struct {
    tc_word seal, event, window;
} tc_stored_entry;

typedef struct {
    tc_word since;
    tc_half state_cause; /* what opened the breaker, until it closes */
    tc_half attempts;    /* numbers the transitions, with gaps */
    tc_half written[3];  /* the places taken in each of the three rings */
    tc_half limit_noted;
    tc_stored_entry others[TC_OPENINGS_KEPT + TC_CHANGES_KEPT];
} tc_stored_history;

/* circuit/latency.c */
typedef struct {
    tc_word micros;
    tc_word span;
    tc_word calls[TC_LATENCY_BUCKETS];
    tc_word marks[TC_LATENCY_BUCKETS];
} tc_histogram;

/* A cache line that one thread has to itself, as far as there are lines. A healthy call writes
 * nowhere else. The transitions of the history fill the rest of the line. */
typedef struct {
    alignas(TC_LINE) tc_word good; /* successes that entered the window and were not slow */
    tc_word brief;                 /* more of those, which a fast loop did not time */
    tc_stored_entry transitions[2];
} tc_shard;

typedef struct {
    /* Read by every call, written by transitions. */
    alignas(TC_LINE) tc_word control; /* control.h */
    tc_word origin;                   /* the position at which the closed period began */
    tc_word serials;                  /* numbers the periods */
    tc_word down_order;               /* when it last left closed, among its store's breakers */
    tc_word closed_at;                /* when its ramp and its good service began, or 0 */
    tc_word role;                     /* of a pool's host: members/role.c */
    tc_word checked, lease;           /* members/checks.c */

    /* Read by every call, written by failed and slow ones that enter the window. */
    alignas(TC_LINE) tc_word bad;
    tc_word failed;
    tc_word slow;
    tc_word streak;
    tc_word run;        /* circuit/failures.c */
    tc_word last_error; /* a cause's id, or 0 */
    tc_word young_calls, young_doubt;

    tc_shard shards[TC_SHARDS];

    /* The rest of the lifetime counts, and all of them when the name was last removed. */
    tc_word other_successes, other_failures, other_slow, ignored, rejected, opened;
    tc_word forgotten[TC_LIFETIME_COUNTS];

    /* fleet/fleet.c */
    tc_word taken_calls, taken_failed, taken_slow, taken_rejected, taken_at, synced_at;
    tc_word fleet_open_until;

    tc_word tally, probes[TC_PROBES_MAX]; /* circuit/probes.c */

    /* Removing the name sets everything from here on to zero. */
    tc_word ramp_sum;
    tc_word retry_balance, retry_counted;
    tc_word shadow_failures, shadow_successes, shadow_micros;
    tc_adaptive adaptive;
    tc_stored_history history;
    tc_histogram latency;
} tc_shared;

/* One tenth of a time window. Each word carries the tag of its period and tick. */
typedef struct {
    tc_word first; /* the position of the bucket's first call */
    tc_word failed;
    tc_word slow;
} tc_bucket;

/* The time window of the handles that have one length of `window`: circuit/window.c. */
typedef struct {
    tc_word length;   /* in microseconds, or 0 while unused */
    tc_word last_use; /* higher in one that was used later */
    tc_bucket buckets[TC_TIMELINE_BUCKETS];
} tc_timeline;

/* What only `window` and `slow_call` need, so that a private breaker can do without. */
typedef struct {
    tc_timeline timelines[TC_TIMELINES];
    tc_word deadlines[TC_DEADLINE_CELLS], deadlines_left; /* circuit/in_flight.c */
} tc_timed_cells;

/* The history's places, numbered through the transitions, the openings and then the changes. */
static inline tc_stored_entry *tc_entry_place(tc_shared *shared, unsigned at)
{
    if (at < TC_TRANSITIONS_KEPT)
        return &shared->shards[at / 2].transitions[at % 2];
    return &shared->history.others[at - TC_TRANSITIONS_KEPT];
}

/* The first whole cache line of memory that was allocated with TC_LINE bytes to spare. */
static inline void *tc_line_in(void *memory)
{
    return (char *)memory + (TC_LINE - (uintptr_t)memory % TC_LINE);
}

/* Sets whole words to zero, in order. */
static inline void tc_clear(void *from, const void *to)
{
    for (tc_word *word = from; (const void *)word < to; word++)
        atomic_store(word, 0);
}

/* Spreads the bits of `x` evenly. Store files depend on the constants. */
static inline uint64_t tc_mix(uint64_t x)
{
    x = (x ^ (x >> 32)) * 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9U;
    return x ^ (x >> 32);
}

/* The low `bits` of `x` as a signed number: how far one wrapping counter is ahead of another. */
static inline int64_t tc_signed(uint64_t x, unsigned bits)
{
    return (int64_t)(x << (64 - bits)) >> (64 - bits);
}

#endif
