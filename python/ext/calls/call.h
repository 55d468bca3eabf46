/* Admitting and recording a call. Every front end goes through here.
 *
 * A healthy call allocates nothing, takes no lock and writes to no Python object. Its two steps are
 * inline, and the rarer branches are functions of their own, to keep that path short. */
#ifndef TRIPCOIL_EXT_CALL_H
#define TRIPCOIL_EXT_CALL_H

#include "ext/calls/events.h"
#include "ext/calls/nested.h"

/* One call from admit to record. Like its permit, it may be moved but not copied. */
typedef struct {
    tc_permit permit;
    PyObject *shared; /* while nested calls may ride on it */
    bool shadowed;    /* it runs although it was rejected */
} Call;

/* Returns 0 for an admission, 1 for a rejection, which is not yet raised, or -1. */
int call_admitted(Breaker *breaker, Call *call, tc_result result, PyObject **rejection);

/* Gives up a call without running any Python code. */
void call_abandon(Breaker *breaker, Call *call);

bool call_may_fall_back(const Call *call, tc_outcome outcome, PyObject *error);

/* Steals `rejection`. */
PyObject *rejection_raise(PyObject *rejection);

/* Goes on with an admission to which the core did not simply say yes. */
int call_resolve(Breaker *breaker, Call *call, PyObject *function, tc_result result,
                 PyObject **rejection);

/* A late call has ended, perhaps in sight of its caller, but another thread has yet to record it:
 * see _follow/futures.py. Records those of a tuple of breakers. Fails only with an interrupt. */
int call_record_late(Module *module, PyObject *breakers);

/* Names the cause by a str, which may be NULL with an exception set. Leaves none set. */
void call_blame(const Breaker *breaker, Call *call, PyObject *cause);

/* Records the breaker's late calls, and returns what nested_rides does. */
int call_detour(Breaker *breaker);

/* Returns what call_admitted does. `function` is what will be called, or NULL. `how` is as for
 * tc_admit. */
static inline Py_ALWAYS_INLINE int call_admit(Breaker *breaker, Call *call, PyObject *function,
                                              unsigned how, PyObject **rejection)
{
    call->shared = NULL;
    call->shadowed = false;
    /* Relaxed: whoever can see a probe in its context, or a late call's end, sees the count too. */
    if (UNLIKELY(atomic_load_explicit(&breaker->module->detours, memory_order_relaxed))) {
        int rides = call_detour(breaker);
        if (rides) {
            call->permit = (tc_permit){0};
            return rides < 0 ? -1 : 0;
        }
    }
    double now = TC_NOW;
    if (UNLIKELY(breaker->objects.clock) && clock_read(breaker->objects.clock, &now) < 0)
        return -1;
    tc_result result = tc_admit(breaker->handle, &call->permit, how | TC_HAS_NO_SITE_YET, 0, now);
    return UNLIKELY(result) ? call_resolve(breaker, call, function, result, rejection) : 0;
}

/* Records the call and tells the listeners. `delay` is a Retry-After in seconds, or 0, and `error`
 * may be NULL. Fails only with an interrupt, which may be one that a filter has left set. */
int call_finish(Breaker *breaker, Call *call, tc_outcome outcome, double delay, PyObject *error);

/* The same for a success that no filter was asked about. */
static inline Py_ALWAYS_INLINE int call_succeed(Breaker *breaker, Call *call)
{
    if (UNLIKELY(call->shared || breaker->objects.clock))
        return call_finish(breaker, call, TC_SUCCESS, 0, NULL);
    tc_result result = tc_record(breaker->handle, &call->permit, TC_SUCCESS, TC_NOW);
    if (UNLIKELY(result != TC_SUCCEEDED || has_listeners(breaker, EVENT_SUCCESS)))
        return events_recorded(breaker, &call->permit, result, NULL);
    return 0;
}

#endif
