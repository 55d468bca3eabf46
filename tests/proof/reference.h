/* A breaker with fixed rules, for one thread: lists and loops, and none of the core's code or
 * answers. It borrows only the public header's names. Times are microseconds. */
#ifndef TRIPCOIL_PROOF_REFERENCE_H
#define TRIPCOIL_PROOF_REFERENCE_H

#include "tripcoil.h"

enum { REF_CALLS = 24, REF_PROBES = 64, REF_LENGTHS = 3, REF_HISTORY = 1 << 16 };

/* All zeros but for `value` when it gets new settings. Any handles with slow_call have the same. */
typedef struct {
    double value[TC_SETTINGS]; /* the settings in force */
    long trusts;               /* the period, plus one, whose window it has found grown up */
    long recorded_in;          /* likewise, that of its last result */
    int64_t recorded_at;
} ref_handle;

typedef struct {
    bool running, probe, decides, timed, counted, answered, slow;
    bool shadowed; /* it was rejected, and runs uncounted */
    ref_handle *handle;
    long period, number;
    int place;         /* among the calls of a young window, or 0 */
    int widenings;     /* the breaker's, when it was admitted */
    double rejections; /* likewise */
    int64_t started, took;
} ref_call;

typedef struct {
    long call; /* a call's number, or 0 while free */
    int64_t since;
    bool reported;
} ref_slot;

typedef struct {
    int64_t ended;
    bool failed, slow;
    bool may_begin[REF_LENGTHS]; /* a time window of that length */
} ref_outcome;

typedef struct {
    bool grown, doubted;
    int begun, ended, failed, last_place;
    int64_t doubted_since;
} ref_youth;

typedef struct {
    int64_t now;
    tc_state state;
    tc_reason reason;
    long period;
    int64_t deadline;
    double jitter; /* by which the core's deadline may differ from this one */
    int reopenings, streak;

    ref_slot slots[REF_PROBES];
    int probes_reported, probes_failed, widenings;

    long calls_made, verdicts_put_off;
    int64_t shadow_failures, shadow_successes, shadow_micros;
    ref_call calls[REF_CALLS];

    ref_youth youth;
    double lengths[REF_LENGTHS]; /* of the time windows that have had a result */
    tc_counts handed_on;         /* the window that the maker of the last transition saw */
    double lifetime[TC_STAT_OPENED + 1];
    int recorded; /* in the last closed period */
    ref_outcome history[REF_HISTORY];
} ref_breaker;

tc_result ref_admit(ref_breaker *breaker, ref_handle *handle, ref_call *call, bool unrefusable);
tc_result ref_answered(ref_breaker *breaker, ref_call *call);

/* `delay` is the seconds that a failure's answer named, or 0. */
tc_result ref_record(ref_breaker *breaker, ref_call *call, tc_outcome outcome, double delay);

tc_result ref_trip(ref_breaker *breaker, const ref_handle *handle, double seconds);
tc_result ref_enter(ref_breaker *breaker, const ref_handle *by, tc_state state, tc_reason reason);
tc_result ref_read_state(ref_breaker *breaker, const ref_handle *handle);

/* Those up to TC_STAT_STALLED. */
tc_stats ref_stats(const ref_breaker *breaker, const ref_handle *handle);

#endif
