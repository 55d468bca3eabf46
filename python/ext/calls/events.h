/* Listeners and the log. */
#ifndef TRIPCOIL_EXT_EVENTS_H
#define TRIPCOIL_EXT_EVENTS_H

#include "ext/base/handles.h"

/* In the order of the fields of tripcoil._events.Listeners, a tuple of dicts. */
typedef enum { EVENT_STATE, EVENT_SUCCESS, EVENT_FAILURE, EVENT_REJECTED } EventKind;

static inline bool any_listens(PyObject *listeners, EventKind kind)
{
    return listeners && PyDict_GET_SIZE(PyTuple_GET_ITEM(listeners, kind));
}

static inline bool has_listeners(Breaker *breaker, EventKind kind)
{
    return any_listens(breaker->own_listeners, kind) ||
           any_listens(breaker->parents_listeners, kind) ||
           any_listens(breaker->module->hooks[HOOK_ALL_LISTENERS], kind);
}

/* These need that no exception is set, and fail only with an interrupt: see base/errors.h. */
int events_announce(Breaker *breaker, tc_result result);
int events_warn(Breaker *breaker, const char *warning);

/* These first tell of the call and then announce `result`, or the other way round for a rejection,
 * which is the order in which things happened. `error` may be NULL. */
int events_recorded(Breaker *breaker, const tc_permit *permit, tc_result result, PyObject *error);
int events_rejected(Breaker *breaker, tc_result result, PyObject *rejection);

#endif
