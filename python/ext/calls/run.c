#include "ext/calls/run.h"

#include "ext/base/errors.h"
#include "ext/calls/filters.h"
#include "ext/calls/permit.h"
#include "ext/calls/results.h"

static PyObject *enter_checked(PyObject *function, PyObject *const *args, size_t nargsf,
                               PyObject *kwnames)
{
    if (Py_EnterRecursiveCall(" in a guarded call"))
        return NULL;
    PyObject *result = PyObject_Vectorcall(function, args, nargsf, kwnames);
    Py_LeaveRecursiveCall();
    return result;
}

/* The interpreter checks the depth of the stack when it enters a Python function. Anything else
 * may be one more wrapper written in C. */
vectorcallfunc call_entry(PyObject *function)
{
    return PyFunction_Check(function) ? PyVectorcall_Function(function) : enter_checked;
}

/* Calls fallback(error, *args, **kwargs). Steals `error`. */
static Py_NO_INLINE PyObject *fall_back(const Target *target, PyObject *error,
                                        PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    PyObject *bound = PyMethod_New(target->fallback, error);
    PyObject *result = bound ? enter_checked(bound, args, nargsf, kwnames) : NULL;
    Py_XDECREF(bound);
    if (!result)
        error_chain(error);
    Py_DECREF(error);
    return result;
}

static Py_NO_INLINE PyObject *finish_raised(const Target *target, Call *call, PyObject *const *args,
                                            size_t nargsf, PyObject *kwnames)
{
    PyObject *error = error_take();
    tc_outcome outcome = outcome_of_error(target->breaker, error);
    if (call_finish(target->breaker, call, outcome, 0, error) < 0) {
        error_chain(error);
        Py_DECREF(error);
        return NULL;
    }
    if (target->fallback_on_failure && call_may_fall_back(call, outcome, error))
        return fall_back(target, error, args, nargsf, kwnames);
    return error_raise(error);
}

/* The call goes on in `result`, which this steals. */
static Py_NO_INLINE PyObject *follow(const Target *target, Call *call, PyObject *result,
                                     PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    PyObject *permit = (PyObject *)permit_new(target->breaker, call);
    PyObject *function = target->breaker->module->hooks[HOOK_FOLLOW];
    PyObject *followed = NULL;
    if (permit && target->fallback_on_failure) {
        PyObject *const first[] = {permit, result, target->fallback};
        PyObject *bound = Py_NewRef(function);
        for (size_t i = 0; bound && i < Py_ARRAY_LENGTH(first); i++)
            Py_SETREF(bound, PyMethod_New(bound, first[i]));
        followed = bound ? PyObject_Vectorcall(bound, args, nargsf, kwnames) : NULL;
        Py_XDECREF(bound);
    } else if (permit) {
        followed = PyObject_CallFunctionObjArgs(function, permit, result, NULL);
    }
    Py_XDECREF(permit);
    Py_DECREF(result);
    return followed;
}

PyObject *call_run(const Target *target, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Breaker *breaker = target->breaker;
    Call call;
    PyObject *rejection;
    int refused = call_admit(breaker, &call, target->function, 0, &rejection);
    if (UNLIKELY(refused)) {
        if (refused < 0)
            return NULL;
        return target->fallback ? fall_back(target, rejection, args, nargsf, kwnames)
                                : rejection_raise(rejection);
    }
    if (UNLIKELY(call.permit.flags & TC_PERMIT_PROBE) &&
        nested_allow(breaker, &call.permit, &call.shared) < 0) {
        call_abandon(breaker, &call);
        return NULL;
    }

    PyObject *result = target->enter(target->function, args, nargsf, kwnames);
    if (UNLIKELY(!result))
        return finish_raised(target, &call, args, nargsf, kwnames);
    int plain = result_is_plain(breaker->module, result);
    if (UNLIKELY(!plain))
        return follow(target, &call, result, args, nargsf, kwnames);
    int status;
    if (UNLIKELY(plain < 0))
        status = call_finish(breaker, &call, TC_IGNORED, 0, NULL);
    else if (UNLIKELY(breaker->objects.is_failure))
        status =
            call_finish(breaker, &call, outcome_of_result(breaker, &call.permit, result), 0, NULL);
    else
        status = call_succeed(breaker, &call);
    if (UNLIKELY(status < 0))
        Py_CLEAR(result);
    return result;
}
