#include "ext/calls/call.h"

#include "ext/base/errors.h"

/* Skips the class's __init__, which is Python. The message is built when somebody reads it. */
static PyObject *rejection_new(Breaker *breaker, const tc_permit *permit, tc_result result)
{
    const Module *module = breaker->module;
    PyObject *retry_after =
        permit->retry_after < 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble(permit->retry_after);
    if (!retry_after)
        return NULL;
    PyObject *state = module->states[tc_reason_state(permit->reason)];
    PyObject *reason = module->reasons[permit->reason];
    tc_cause text;
    bool has_cause = tc_state_cause(breaker->handle, permit->reason, text);
    /* tripcoil._errors looks for these words. */
    PyObject *cause = has_cause ? PyUnicode_FromFormat("caused by %s", text) : NULL, *args;
    char known[TC_EXPLANATION_MAX];
    if (has_cause && !cause)
        args = NULL;
    else if (tc_explain(breaker->handle, result, known))
        args = Py_BuildValue(cause ? "OOOOsO" : "OOOOs", breaker->name, retry_after, state, reason,
                             known, cause);
    else
        args = PyTuple_Pack(cause ? 5 : 4, breaker->name, retry_after, state, reason, cause);
    Py_XDECREF(cause);
    Py_DECREF(retry_after);
    if (!args)
        return NULL;
    Hook class = result & TC_REJECTED_FULL ? HOOK_BULKHEAD_FULL_ERROR : HOOK_CIRCUIT_OPEN_ERROR;
    PyTypeObject *type = (PyTypeObject *)module->hooks[class];
    PyObject *rejection = type->tp_new(type, args, NULL);
    Py_DECREF(args);
    return rejection;
}

PyObject *rejection_raise(PyObject *rejection)
{
    PyErr_SetObject((PyObject *)Py_TYPE(rejection), rejection);
    Py_DECREF(rejection);
    return NULL;
}

int call_admitted(Breaker *breaker, Call *call, tc_result result, PyObject **rejection)
{
    call->shadowed = (result & TC_REJECTED) && !tc_refused(result);
    if (!(result & TC_REJECTED) || (call->shadowed && !has_listeners(breaker, EVENT_REJECTED))) {
        if (events_announce(breaker, result) == 0)
            return 0;
        call_abandon(breaker, call);
        return -1;
    }
    *rejection = rejection_new(breaker, &call->permit, result);
    int status =
        !*rejection || events_rejected(breaker, result, *rejection) < 0 ? -1 : !call->shadowed;
    if (status != 1)
        Py_CLEAR(*rejection);
    if (status < 0)
        call_abandon(breaker, call);
    return status;
}

int call_record_late(Module *module, PyObject *breakers)
{
    if (!atomic_load(&module->late_calls))
        return 0;
    PyObject *record = module->hooks[HOOK_RECORD_LATE], *interrupt = NULL;
    PyObject *result = PyObject_CallOneArg(record, breakers);
    if (!result)
        error_report(record, &interrupt);
    Py_XDECREF(result);
    return interrupt_raise(interrupt);
}

int call_detour(Breaker *breaker)
{
    PyObject *breakers = PyTuple_Pack(1, breaker);
    int status = breakers ? call_record_late(breaker->module, breakers) : -1;
    Py_XDECREF(breakers);
    return status < 0 ? -1 : nested_rides(breaker);
}

void call_blame(const Breaker *breaker, Call *call, PyObject *cause)
{
    Py_ssize_t length;
    const char *text = cause ? PyUnicode_AsUTF8AndSize(cause, &length) : NULL;
    if (text)
        tc_name_cause(breaker->handle, &call->permit, text, (size_t)length);
    else
        PyErr_Clear();
}

int call_resolve(Breaker *breaker, Call *call, PyObject *function, tc_result result,
                 PyObject **rejection)
{
    if (result == TC_WANTS_SITE) {
        PyObject *number = PyObject_CallOneArg(breaker->module->hooks[HOOK_SITE_OF],
                                               function ? function : Py_None);
        if (!number)
            return -1;
        uint64_t site = PyLong_AsUnsignedLongLongMask(number);
        Py_DECREF(number);
        double now;
        if (clock_read(breaker->objects.clock, &now) < 0)
            return -1;
        result = tc_admit(breaker->handle, &call->permit, 0, site, now);
    }
    return call_admitted(breaker, call, result, rejection);
}

static bool ended_by_nested_call(Breaker *breaker, const Call *call, PyObject *error,
                                 PyObject **interrupt)
{
    if (!error || !tc_may_be_nested(breaker->handle, &call->permit))
        return false;
    PyObject *ask = breaker->module->hooks[HOOK_STEMS_FROM_REJECTION];
    PyObject *answer = PyObject_CallFunctionObjArgs(ask, error, breaker->name, NULL);
    if (!answer)
        error_report(ask, interrupt);
    bool nested = answer == Py_True;
    Py_XDECREF(answer);
    return nested;
}

int call_finish(Breaker *breaker, Call *call, tc_outcome outcome, double delay, PyObject *error)
{
    PyObject *interrupt = PyErr_Occurred() ? error_take() : NULL;
    if (call->shared)
        nested_end(breaker, &call->shared);
    if (ended_by_nested_call(breaker, call, error, &interrupt))
        outcome = TC_NESTED;
    if (error && outcome != TC_SUCCESS && outcome != TC_IGNORED) {
        PyObject *class_name = PyType_GetName(Py_TYPE(error));
        call_blame(breaker, call, class_name);
        Py_XDECREF(class_name);
    }
    double now = TC_NOW;
    if (call->permit.flags && clock_read(breaker->objects.clock, &now) < 0) {
        error_report(breaker->objects.clock, &interrupt);
        outcome = TC_IGNORED;
    }
    tc_result result = delay > 0 && outcome == TC_FAILURE
                           ? tc_record_retry_after(breaker->handle, &call->permit, delay, now)
                           : tc_record(breaker->handle, &call->permit, outcome, now);
    if (events_recorded(breaker, &call->permit, result, error) < 0)
        error_report((PyObject *)breaker, &interrupt);
    return interrupt_raise(interrupt);
}

void call_abandon(Breaker *breaker, Call *call)
{
    if (call->shared)
        nested_end(breaker, &call->shared);
    if (call->permit.flags)
        tc_record(breaker->handle, &call->permit, TC_IGNORED, TC_NOW);
}

/* A fallback never swallows a cancellation or an interrupt, even one that counts as a failure. */
bool call_may_fall_back(const Call *call, tc_outcome outcome, PyObject *error)
{
    return outcome == TC_FAILURE && !call->shadowed &&
           PyErr_GivenExceptionMatches(error, PyExc_Exception);
}
