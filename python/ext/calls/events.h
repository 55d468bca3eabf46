/* Listeners and the log. */
#ifndef TRIPCOIL_EXT_EVENTS_H
#define TRIPCOIL_EXT_EVENTS_H

#include "ext/base/handles.h"

static inline bool has_listeners(const Breaker *breaker, EventKind kind)
{
    PyObject *const *dicts = breaker->listeners[kind];
    return PyDict_GET_SIZE(dicts[0]) | PyDict_GET_SIZE(dicts[1]) | PyDict_GET_SIZE(dicts[2]);
}

/* These need that no exception is set, and fail only with an interrupt: see base/errors.h. */
int events_announce(Breaker *breaker, tc_result result);
int events_warn(Breaker *breaker, const char *warning);

/* These first tell of the call and then announce `result`, or the other way round for a rejection,
 * which is the order in which things happened. `error` may be NULL. */
int events_recorded(Breaker *breaker, const tc_permit *permit, tc_result result, PyObject *error);
int events_rejected(Breaker *breaker, tc_result result, PyObject *rejection);

#endif
