/* The path of a call: admit, run, record. Every front end goes through it.
 *
 * A healthy call through call_run allocates nothing, takes no lock and writes to no Python object.
 * The rarer branches are functions of their own, to keep that path short. */
#include "binding.h"

/* Skips the class's __init__, which is Python. The message is built when somebody reads it. */
static PyObject *rejection_new(Breaker *breaker, const tc_permit *permit, tc_result result)
{
    const Module *module = breaker->module;
    PyObject *retry_after =
        permit->retry_after < 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble(permit->retry_after);
    if (!retry_after)
        return NULL;
    PyObject *args =
        PyTuple_Pack(4, breaker->name, retry_after, module->states[tc_reason_state(permit->reason)],
                     module->reasons[permit->reason]);
    Py_DECREF(retry_after);
    if (!args)
        return NULL;
    ImportId class = result & TC_REJECTED_FULL ? PY_BULKHEAD_FULL_ERROR : PY_CIRCUIT_OPEN_ERROR;
    PyTypeObject *type = (PyTypeObject *)module->imports[class];
    PyObject *rejection = type->tp_new(type, args, NULL);
    Py_DECREF(args);
    return rejection;
}

/* Steals `rejection`. */
PyObject *rejection_raise(PyObject *rejection)
{
    PyErr_SetObject((PyObject *)Py_TYPE(rejection), rejection);
    Py_DECREF(rejection);
    return NULL;
}

int call_admitted(Breaker *breaker, Call *call, tc_result result, PyObject **rejection)
{
    events_announce(breaker, result);
    if (!(result & TC_REJECTED))
        return 0;
    call->shadowed = !tc_refused(result);
    bool heard = HAS_LISTENERS(breaker, EVENT_REJECTED);
    if (call->shadowed && !heard)
        return 0;
    *rejection = rejection_new(breaker, &call->permit, result);
    if (!*rejection)
        return -1;
    if (heard)
        events_call(breaker, EVENT_REJECTED, *rejection);
    if (call->shadowed)
        Py_CLEAR(*rejection);
    return !call->shadowed;
}

static inline Py_ALWAYS_INLINE int admit(Breaker *breaker, Call *call, PyObject **rejection)
{
    call->loan = NULL;
    call->shadowed = false;
    /* Relaxed: whoever can see a loan in its context has also seen the count go up. */
    if (UNLIKELY(atomic_load_explicit(&breaker->module->lent, memory_order_relaxed))) {
        int rides = loan_covers(breaker);
        if (rides) {
            call->permit = (tc_permit){0};
            return rides < 0 ? -1 : 0;
        }
    }
    double now = TC_NOW;
    if (UNLIKELY(breaker->objects.clock) && clock_read(breaker->objects.clock, &now) < 0)
        return -1;
    tc_result result = tc_admit(breaker->handle, &call->permit, now);
    return UNLIKELY(result) ? call_admitted(breaker, call, result, rejection) : 0;
}

int call_admit(Breaker *breaker, Call *call, PyObject **rejection)
{
    return admit(breaker, call, rejection);
}

void call_abandon(Breaker *breaker, Call *call)
{
    if (call->loan)
        loan_end(breaker, call);
    if (call->permit.flags)
        tc_record(breaker->handle, &call->permit, TC_IGNORED, TC_NOW);
}

static inline Py_ALWAYS_INLINE void record(Breaker *breaker, Call *call, tc_outcome outcome,
                                           double delay, PyObject *error)
{
    if (UNLIKELY(call->loan))
        loan_end(breaker, call);
    double now = TC_NOW;
    if (UNLIKELY(breaker->objects.clock) && call->permit.flags &&
        clock_read(breaker->objects.clock, &now) < 0) {
        PyErr_WriteUnraisable(breaker->objects.clock);
        outcome = TC_IGNORED;
    }
    tc_result result = delay > 0 && outcome == TC_FAILURE
                           ? tc_record_retry_after(breaker->handle, &call->permit, delay, now)
                           : tc_record(breaker->handle, &call->permit, outcome, now);
    if (UNLIKELY(result & TC_FAILED)) {
        if (HAS_LISTENERS(breaker, EVENT_FAILURE))
            events_call(breaker, EVENT_FAILURE, error);
    } else if (UNLIKELY(HAS_LISTENERS(breaker, EVENT_SUCCESS)) && (result & TC_SUCCEEDED)) {
        events_call(breaker, EVENT_SUCCESS, error);
    }
    if (UNLIKELY(result & (TC_CHANGED | TC_UNTRACKED)))
        events_announce(breaker, result);
}

void call_record(Breaker *breaker, Call *call, tc_outcome outcome, double delay, PyObject *error)
{
    record(breaker, call, outcome, delay, error);
}

/* A fallback never swallows a cancellation or an interrupt, even one that counts as a failure. */
bool call_may_fall_back(const Call *call, tc_outcome outcome, PyObject *error)
{
    return outcome == TC_FAILURE && !call->shadowed &&
           PyErr_GivenExceptionMatches(error, PyExc_Exception);
}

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
    if (!result) {
        /* As if it had been raised in an except clause. */
        PyObject *raised = error_take();
        PyObject *context = PyException_GetContext(raised);
        if (!context && raised != error)
            PyException_SetContext(raised, Py_NewRef(error));
        Py_XDECREF(context);
        error_raise(raised);
    }
    Py_DECREF(error);
    return result;
}

static Py_NO_INLINE PyObject *finish_raised(const Target *target, Call *call, PyObject *const *args,
                                            size_t nargsf, PyObject *kwnames)
{
    PyObject *error = error_take();
    tc_outcome outcome = outcome_of_error(target->breaker, error);
    call_record(target->breaker, call, outcome, 0, error);
    if (target->fallback_on_failure && call_may_fall_back(call, outcome, error))
        return fall_back(target, error, args, nargsf, kwnames);
    return error_raise(error);
}

/* The function returned a coroutine, so the call goes on in one that awaits it. Steals it. */
static Py_NO_INLINE PyObject *follow(const Target *target, Call *call, PyObject *coroutine,
                                     PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Breaker *breaker = target->breaker;
    if (call->loan)
        loan_end(breaker, call);
    Permit *permit = permit_new(breaker, call);
    PyObject *fallback = target->fallback_on_failure ? target->fallback : Py_None;
    PyObject *head = permit ? PyTuple_Pack(3, permit, coroutine, fallback) : NULL;
    PyObject *bound = head ? PyMethod_New(breaker->module->imports[PY_FOLLOW], head) : NULL;
    PyObject *result = bound ? PyObject_Vectorcall(bound, args, nargsf, kwnames) : NULL;
    Py_XDECREF(bound);
    Py_XDECREF(head);
    Py_XDECREF(permit);
    Py_DECREF(coroutine);
    return result;
}

PyObject *call_run(const Target *target, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Breaker *breaker = target->breaker;
    Call call;
    PyObject *rejection;
    int refused = admit(breaker, &call, &rejection);
    if (UNLIKELY(refused)) {
        if (refused < 0)
            return NULL;
        return target->fallback ? fall_back(target, rejection, args, nargsf, kwnames)
                                : rejection_raise(rejection);
    }
    if (UNLIKELY(call.permit.flags & TC_PERMIT_PROBE) && loan_begin(breaker, &call) < 0) {
        call_abandon(breaker, &call);
        return NULL;
    }

    PyObject *result = target->enter(target->function, args, nargsf, kwnames);
    if (UNLIKELY(!result))
        return finish_raised(target, &call, args, nargsf, kwnames);
    if (UNLIKELY(PyCoro_CheckExact(result)))
        return follow(target, &call, result, args, nargsf, kwnames);
    tc_outcome outcome =
        UNLIKELY(breaker->objects.is_failure) ? outcome_of_result(breaker, result) : TC_SUCCESS;
    record(breaker, &call, outcome, 0, NULL);
    return result;
}
