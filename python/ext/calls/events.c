/* Telling listeners and the log what happened. An Exception that they raise is only reported. */
#include "ext/calls/events.h"

#include "ext/base/errors.h"

/* Takes the result of a call that nobody waits for. */
static void discard(PyObject *result, PyObject *culprit, PyObject **interrupt)
{
    if (!result)
        error_report(culprit, interrupt);
    Py_XDECREF(result);
}

static void notify(PyObject *audience, EventKind kind, PyObject *event, PyObject **interrupt)
{
    if (!any_listens(audience, kind))
        return;
    /* A copy, because a listener may subscribe or unsubscribe. */
    PyObject *listeners = PyDict_Values(PyTuple_GET_ITEM(audience, kind));
    for (Py_ssize_t i = 0; listeners && i < PyList_GET_SIZE(listeners); i++) {
        PyObject *listener = PyList_GET_ITEM(listeners, i);
        discard(PyObject_CallOneArg(listener, event), listener, interrupt);
    }
    discard(listeners, NULL, interrupt);
}

static void publish(Breaker *breaker, EventKind kind, PyObject *event, PyObject **interrupt)
{
    notify(breaker->own_listeners, kind, event, interrupt);
    notify(breaker->parents_listeners, kind, event, interrupt);
    notify(breaker->module->hooks[HOOK_ALL_LISTENERS], kind, event, interrupt);
}

static void warn(Breaker *breaker, const char *warning, PyObject **interrupt)
{
    PyObject *log = breaker->module->hooks[HOOK_LOG_WARNING];
    discard(PyObject_CallFunction(log, "Os", breaker->name, warning), log, interrupt);
}

static void announce_transition(Breaker *breaker, tc_state old, tc_reason reason,
                                PyObject **interrupt)
{
    const Module *module = breaker->module;
    tc_cause cause;
    bool has_cause = tc_state_cause(breaker->handle, reason, cause);
    PyObject *event = PyObject_CallFunction(
        module->hooks[HOOK_STATE_EVENT], "OOOOz", breaker, module->states[old],
        module->states[tc_reason_state(reason)], module->reasons[reason], has_cause ? cause : NULL);
    if (event) {
        PyObject *log = module->hooks[HOOK_LOG_TRANSITION];
        discard(PyObject_CallOneArg(log, event), log, interrupt);
        publish(breaker, EVENT_STATE, event, interrupt);
    }
    discard(event, (PyObject *)breaker, interrupt);
}

static void announce(Breaker *breaker, tc_result result, PyObject **interrupt)
{
    tc_error warning;
    if ((result & TC_WARNING) && tc_breaker_warning(breaker->handle, &warning))
        warn(breaker, warning.message, interrupt);
    if (result & TC_CHANGED)
        announce_transition(breaker, tc_old_state(result), tc_new_reason(result), interrupt);
}

/* `permit` was just recorded, or is NULL. */
static void deliver(Breaker *breaker, EventKind kind, const tc_permit *permit, PyObject *error,
                    PyObject **interrupt)
{
    if (!has_listeners(breaker, kind))
        return;
    PyObject *class = breaker->module->hooks[HOOK_CALL_EVENT];
    double seconds;
    bool slow;
    error = error ? error : Py_None;
    PyObject *event = permit && tc_call_duration(breaker->handle, permit, &seconds, &slow)
                          ? PyObject_CallFunction(class, "OOdO", breaker, error, seconds,
                                                  slow ? Py_True : Py_False)
                          : PyObject_CallFunctionObjArgs(class, breaker, error, NULL);
    if (event)
        publish(breaker, kind, event, interrupt);
    discard(event, (PyObject *)breaker, interrupt);
}

int events_warn(Breaker *breaker, const char *warning)
{
    PyObject *interrupt = NULL;
    warn(breaker, warning, &interrupt);
    return interrupt_raise(interrupt);
}

int events_announce(Breaker *breaker, tc_result result)
{
    PyObject *interrupt = NULL;
    announce(breaker, result, &interrupt);
    return interrupt_raise(interrupt);
}

int events_recorded(Breaker *breaker, const tc_permit *permit, tc_result result, PyObject *error)
{
    PyObject *interrupt = NULL;
    if (result & (TC_FAILED | TC_SUCCEEDED))
        deliver(breaker, result & TC_FAILED ? EVENT_FAILURE : EVENT_SUCCESS, permit, error,
                &interrupt);
    announce(breaker, result, &interrupt);
    return interrupt_raise(interrupt);
}

int events_rejected(Breaker *breaker, tc_result result, PyObject *rejection)
{
    PyObject *interrupt = NULL;
    announce(breaker, result, &interrupt);
    deliver(breaker, EVENT_REJECTED, NULL, rejection, &interrupt);
    return interrupt_raise(interrupt);
}
