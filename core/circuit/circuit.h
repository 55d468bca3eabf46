/* A circuit: where a breaker's state is, and one whole set of settings.
 *
 * All in this folder works on one. Apart from its hints it never changes, so an operation sees one
 * set of settings however long it pauses. A handle gets a new one when they change: see
 * breaker/handle.h.
 */
#ifndef TRIPCOIL_CIRCUIT_H
#define TRIPCOIL_CIRCUIT_H

#include "store/boot.h"
#include "store/control.h"
#include "store/store.h"

/* No closed period has this control word. */
#define TC_UNSETTLED UINT64_MAX

/* What a circuit has worked out, to spare later calls the work. Any value that a thread wrote will
 * do. */
typedef struct {
    tc_word settled;  /* a closed period whose ramp is over and whose window is no longer young */
    tc_word headroom; /* window.h */
    _Atomic int64_t stalls_checked;
    _Atomic int64_t next_search; /* liveness.h */
    _Atomic int64_t next_sweep;  /* in_flight.c */
    tc_half brief_run;           /* admission.c */
    tc_half uncounted;           /* the same */
} tc_hints;

typedef struct tc_circuit {
    tc_shared *shared;
    tc_store *store; /* NULL if the state is this process's own */
    tc_word *ring;
    tc_timed_cells *timed; /* may be NULL without `window` and slow_call */
    tc_word *own_flight;   /* without a store, the one cell of calls in flight */
    uint32_t slot;
    uint32_t ring_cells;

    /* These follow from the settings. */
    bool adaptive;
    bool counts_flight;
    bool times_calls;
    bool may_sample;
    bool has_budget;
    bool coarse_clock;
    bool read_only;
    int64_t slow_call, window; /* microseconds, or 0 */

    tc_hints hints;
    tc_settings settings;
    uint64_t overridden, left_out; /* a bit for each override, and for each that is not in force */
    struct tc_circuit *older;      /* the handle's */
} tc_circuit;

/* Private permit flags. */
enum {
    TC_PERMIT_NUMBERED = 1 << 3,     /* `number` is set */
    TC_PERMIT_ANSWERED = 1 << 4,     /* the call no longer waits, but goes on */
    TC_PERMIT_ASIDE = 1 << 5,        /* goes to the lifetime counts and decides nothing */
    TC_PERMIT_TIMED = 1 << 6,        /* `started` is set */
    TC_PERMIT_COARSE = 1 << 7,       /* from the coarse clock, in a fast loop */
    TC_PERMIT_SLOW = 1 << 9,         /* it was answered slowly */
    TC_PERMIT_HAS_CAUSE = 1 << 10,   /* `cause` is set */
    TC_PERMIT_OPEN_ENDED = 1 << 11,  /* with ANSWERED: see tc_open_ended */
    TC_PERMIT_LAST_RESORT = 1 << 12, /* a retry on an ejected host, which a success brings back */
    TC_PERMIT_SHADOW = 1 << 13,      /* with ASIDE: it was rejected, and runs all the same */
    TC_PERMIT_PRELIMINARY = 1 << 14  /* with that: `rejected` has yet to count it */
};

/* Whether it makes no transitions: a view's, or one under TRIPCOIL_DISABLED. */
static inline bool tc_is_frozen(const tc_circuit *circuit)
{
    return circuit->read_only || circuit->settings.all_disabled;
}

/* The time for windows and budgets, which may lag tc_time by one kernel tick. */
static inline int64_t tc_call_time(const tc_circuit *circuit, double now)
{
    return tc_time_on(circuit->coarse_clock, now);
}

static inline bool tc_in_period(const tc_circuit *circuit, uint64_t control)
{
    return atomic_load(&circuit->shared->control) == control;
}

/* For an open breaker. The fleet holds it open for a short time, again and again. */
static inline double tc_retry_after(const tc_circuit *circuit, uint64_t control, double now)
{
    double left = tc_control_retry_after(control, now);
    return tc_control_reason(control) == TC_REASON_FLEET_TRIP
               ? fmax(left, tc_control_retry_after(circuit->shared->fleet_open_until, now))
               : left;
}

static inline bool tc_settled(const tc_circuit *circuit, uint64_t control)
{
    return atomic_load(&circuit->hints.settled) == control;
}

/* Whether its deadlines and window date from before a reboot. Only a view sees that for long. */
static inline bool tc_from_earlier_boot(const tc_circuit *circuit)
{
    return circuit->store && tc_slot_from_earlier_boot(circuit->store, circuit->slot);
}

#endif
