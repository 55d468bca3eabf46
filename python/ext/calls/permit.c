/* Permit: an admitted call as an object, for acquire(), `with` blocks and the Python wrappers. */
#include "ext/calls/permit.h"

#include "ext/base/awaitable.h"
#include "ext/base/errors.h"
#include "ext/base/object.h"
#include "ext/calls/filters.h"
#include "ext/calls/results.h"

/* Most permits are freed before the next is made, so keeping one saves the allocator's time. */
static Permit *allocate(Module *module)
{
    PyObject *spare = module->spare_permit;
    if (!spare)
        return PyObject_GC_New(Permit, module->types[TYPE_PERMIT]);
    module->spare_permit = NULL;
    return (Permit *)PyObject_Init(spare, module->types[TYPE_PERMIT]);
}

static void release(Permit *self)
{
    Breaker *breaker = self->breaker;
#ifdef Py_GIL_DISABLED
    object_free(self);
#else
    if (breaker->module->spare_permit) {
        object_free(self);
    } else {
        breaker->module->spare_permit = self;
        Py_DECREF(Py_TYPE(self)); /* the module has its own reference */
    }
#endif
    Py_DECREF(breaker);
}

Permit *permit_empty(Breaker *breaker)
{
    Permit *self = allocate(breaker->module);
    if (!self)
        return NULL;
    self->breaker = (Breaker *)Py_NewRef(breaker);
    self->exit = NULL;
    self->lookup = NULL;
    self->call.permit.flags = 0;
    self->call.shadowed = self->tracking = self->decided = self->settled = false;
    self->delay = 0;
    self->call.shared = self->error = NULL;
    PyObject_GC_Track(self);
    return self;
}

Permit *permit_new(Breaker *breaker, Call *call)
{
    Permit *self = permit_empty(breaker);
    if (self)
        self->call = *call;
    else
        call_abandon(breaker, call);
    return self;
}

static inline int admit(Permit *self)
{
    PyObject *rejection;
    int refused = call_admit(self->breaker, &self->call, NULL, 0, &rejection);
    if (UNLIKELY(refused > 0))
        rejection_raise(rejection);
    return refused ? -1 : 0;
}

Permit *permit_acquire(Breaker *breaker)
{
    Permit *self = permit_empty(breaker);
    if (self && UNLIKELY(admit(self) < 0))
        Py_CLEAR(self);
    return self;
}

int permit_open(Permit *self)
{
    if (UNLIKELY(admit(self) < 0))
        return -1;
    self->tracking = true;
    if (UNLIKELY(self->call.permit.flags & TC_PERMIT_PROBE))
        return nested_allow(self->breaker, &self->call.permit, &self->call.shared);
    return 0;
}

Permit *permit_begin(Breaker *breaker)
{
    Permit *self = permit_empty(breaker);
    if (self && UNLIKELY(permit_open(self) < 0))
        Py_CLEAR(self);
    return self;
}

/* Records the verdict, or `outcome` if there is none. Of all the threads and listeners that may
 * report this permit, only the first gets that far. Returns whether a fallback may replace
 * `error`, or -1. */
static int settle(Permit *self, tc_outcome outcome, PyObject *error)
{
    bool first;
    Py_BEGIN_CRITICAL_SECTION(self);
    first = !self->settled;
    if (!self->decided)
        self->verdict = outcome;
    self->decided = self->settled = true;
    Py_END_CRITICAL_SECTION();
    if (!first)
        return PyErr_Occurred() ? -1 : 0;
    int status = call_finish(self->breaker, &self->call, self->verdict, self->delay,
                             self->error ? self->error : error);
    Py_CLEAR(self->error);
    return status < 0 ? -1 : error && call_may_fall_back(&self->call, self->verdict, error);
}

int permit_complete(Permit *self)
{
    if (UNLIKELY(self->decided))
        return settle(self, TC_SUCCESS, NULL);
    self->decided = self->settled = true;
    return call_succeed(self->breaker, &self->call);
}

static PyObject *decide(Permit *self, tc_outcome verdict, double delay, PyObject *error)
{
    bool due = false;
    Py_BEGIN_CRITICAL_SECTION(self);
    if (!self->decided) {
        self->decided = true;
        self->verdict = verdict;
        self->delay = delay;
        self->error = Py_XNewRef(error);
        due = !self->tracking;
    }
    Py_END_CRITICAL_SECTION();
    if (due)
        settle(self, verdict, NULL);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Filters are the user's code, and are not asked about a call that has its verdict. */
static tc_outcome judge(Permit *self, PyObject *error, tc_outcome (*rule)(Breaker *, PyObject *))
{
    bool decided;
    Py_BEGIN_CRITICAL_SECTION(self);
    decided = self->decided;
    Py_END_CRITICAL_SECTION();
    return decided ? TC_IGNORED : rule(self->breaker, error);
}

int permit_finish(Permit *self, PyObject *error)
{
    if (error == Py_None)
        return settle(self, TC_SUCCESS, NULL);
    return settle(self, judge(self, error, outcome_of_error), error);
}

static PyObject *checked_error(PyObject *error)
{
    if (error == Py_None || PyExceptionInstance_Check(error))
        return error;
    return PyErr_Format(PyExc_TypeError, "expected an exception or None, not %.120R", error);
}

PyObject *exit_error(PyObject *const *args, Py_ssize_t count)
{
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments, not %zd", count);
    return checked_error(args[1]);
}

static PyObject *permit_succeed(Permit *self, PyObject *Py_UNUSED(unused))
{
    return decide(self, TC_SUCCESS, 0, NULL);
}

static PyObject *permit_fail(Permit *self, PyObject *Py_UNUSED(unused))
{
    return decide(self, TC_FAILURE, 0, NULL);
}

static PyObject *permit_ignore(Permit *self, PyObject *Py_UNUSED(unused))
{
    return decide(self, TC_IGNORED, 0, NULL);
}

static PyObject *permit_cancel(Permit *self, PyObject *Py_UNUSED(unused))
{
    return decide(self, TC_CANCELLED, 0, NULL);
}

static PyObject *permit_record(Permit *self, PyObject *error)
{
    if (!checked_error(error))
        return NULL;
    if (error == Py_None)
        return decide(self, TC_SUCCESS, 0, NULL);
    return decide(self, judge(self, error, outcome_of_error), 0, error);
}

static PyObject *permit_outage(Permit *self, PyObject *error)
{
    if (!PyExceptionInstance_Check(error))
        return PyErr_Format(PyExc_TypeError, "expected an exception, not %.120R", error);
    return decide(self, judge(self, error, outcome_of_outage), 0, error);
}

static void blame(Permit *self, PyObject *cause)
{
    Py_BEGIN_CRITICAL_SECTION(self);
    if (!self->decided)
        call_blame(self->breaker, &self->call, cause);
    Py_END_CRITICAL_SECTION();
}

static PyObject *permit_fail_with(Permit *self, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"error", "retry_after", "cause", NULL};
    PyObject *error = Py_None, *cause = NULL;
    double delay = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OdU:_fail", names, &error, &delay, &cause) ||
        !checked_error(error))
        return NULL;
    if (cause)
        blame(self, cause);
    return decide(self, TC_FAILURE, delay, error == Py_None ? NULL : error);
}

static PyObject *permit_blame(Permit *self, PyObject *cause)
{
    if (!PyUnicode_Check(cause))
        return PyErr_Format(PyExc_TypeError, "a cause must be a str, not %.120R", cause);
    blame(self, cause);
    Py_RETURN_NONE;
}

static PyObject *permit_answered(Permit *self, PyObject *Py_UNUSED(unused))
{
    double now;
    if (clock_read(self->breaker->objects.clock, &now) < 0) {
        PyObject *interrupt = NULL;
        error_report(self->breaker->objects.clock, &interrupt);
        return interrupt_raise(interrupt) < 0 ? NULL : Py_NewRef(Py_None);
    }
    tc_result result = 0;
    Py_BEGIN_CRITICAL_SECTION(self);
    if (!self->settled)
        result = tc_answered(self->breaker->handle, &self->call.permit, now);
    Py_END_CRITICAL_SECTION();
    return events_announce(self->breaker, result) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *permit_open_ended(Permit *self, PyObject *Py_UNUSED(unused))
{
    Py_BEGIN_CRITICAL_SECTION(self);
    if (!self->settled)
        tc_open_ended(&self->call.permit);
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}

static PyObject *permit_lend(Permit *self, PyObject *Py_UNUSED(unused))
{
    int status;
    Py_BEGIN_CRITICAL_SECTION(self);
    status =
        self->settled ? 0 : nested_allow(self->breaker, &self->call.permit, &self->call.shared);
    Py_END_CRITICAL_SECTION();
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *permit_unlend(Permit *self, PyObject *Py_UNUSED(unused))
{
    Py_BEGIN_CRITICAL_SECTION(self);
    if (!self->settled && self->call.shared)
        nested_end(self->breaker, &self->call.shared);
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}

static PyObject *permit_leave(Permit *self, PyObject *Py_UNUSED(unused))
{
    int status;
    Py_BEGIN_CRITICAL_SECTION(self);
    status = self->settled ? 0 : nested_leave(self->breaker, self->call.shared);
    Py_END_CRITICAL_SECTION();
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* The caller pairs each True with one False. */
static PyObject *permit_late(Permit *self, PyObject *late)
{
    size_t step = late == Py_True ? 1 : (size_t)-1;
    atomic_fetch_add(&self->breaker->module->late_calls, step);
    atomic_fetch_add(&self->breaker->module->detours, step);
    Py_RETURN_NONE;
}

/* For the wrappers, whose permits the user's code never sees. */
static PyObject *permit_returned(Permit *self, PyObject *result)
{
    int status =
        UNLIKELY(self->breaker->objects.is_failure)
            ? settle(self, outcome_of_result(self->breaker, &self->call.permit, result), NULL)
            : permit_complete(self);
    return status < 0 ? NULL : Py_NewRef(result);
}

static PyObject *permit_deliver(Permit *self, PyObject *result)
{
    Module *module = self->breaker->module;
    int plain = result_is_plain(module, result);
    if (UNLIKELY(plain <= 0))
        return plain ? NULL
                     : PyObject_CallFunctionObjArgs(module->hooks[HOOK_FOLLOW], self, result, NULL);
    return permit_returned(self, result);
}

static PyObject *permit_returned_if_plain(Permit *self, PyObject *result)
{
    int plain = result_is_plain(self->breaker->module, result);
    if (plain <= 0)
        return plain ? NULL : Py_NewRef(Py_False);
    PyObject *returned = permit_returned(self, result);
    Py_XDECREF(returned);
    return returned ? Py_NewRef(Py_True) : NULL;
}

static PyObject *permit_raised(Permit *self, PyObject *error)
{
    int status = checked_error(error) ? permit_finish(self, error) : -1;
    return status < 0 ? NULL : PyBool_FromLong(status);
}

static PyObject *permit_enter(Permit *self, PyObject *Py_UNUSED(unused))
{
    int status = -1;
    Py_BEGIN_CRITICAL_SECTION(self);
    if (self->tracking) {
        PyErr_SetString(PyExc_RuntimeError, "a permit is good for one block: acquire another");
    } else {
        self->tracking = true;
        status =
            self->settled ? 0 : nested_allow(self->breaker, &self->call.permit, &self->call.shared);
    }
    Py_END_CRITICAL_SECTION();
    return status < 0 ? NULL : Py_NewRef(self);
}

PyObject *permit_exit(Permit *self, PyObject *const *args, Py_ssize_t count)
{
    PyObject *error = exit_error(args, count);
    return !error || permit_finish(self, error) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *permit_aenter(Permit *self, PyObject *unused)
{
    return awaitable_new(self->breaker->module, permit_enter(self, unused));
}

static PyObject *permit_aexit(Permit *self, PyObject *const *args, Py_ssize_t count)
{
    return awaitable_new(self->breaker->module, permit_exit(self, args, count));
}

static PyObject *permit_host(Permit *self, void *Py_UNUSED(closure))
{
    if (tc_breaker_settings(self->breaker->handle)->scope != TC_FOR_POOL || !self->breaker->key)
        return PyErr_Format(PyExc_AttributeError, "only a pool's permit has a host");
    return Py_NewRef(self->breaker->key);
}

/* `flags` points to those of which it must have one. */
static PyObject *permit_has(Permit *self, const unsigned *flags)
{
    bool has;
    Py_BEGIN_CRITICAL_SECTION(self);
    has = !self->settled && (self->call.permit.flags & *flags);
    Py_END_CRITICAL_SECTION();
    return PyBool_FromLong(has);
}

static PyObject *permit_call(Permit *self, PyObject *args, PyObject *kwargs)
{
    if (!self->exit)
        return PyErr_Format(PyExc_TypeError, "a permit is not callable");
    return PyVectorcall_Call((PyObject *)self, args, kwargs);
}

static int permit_traverse(Permit *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->breaker);
    Py_VISIT(self->error);
    return 0;
}

static void permit_dealloc(Permit *self)
{
    PyObject_GC_UnTrack(self);
    if (UNLIKELY(self->lookup)) {
        LOOKUP_LOCK(self->lookup);
        if (self->lookup->permit == self)
            self->lookup->permit = NULL;
        LOOKUP_UNLOCK(self->lookup);
    }
    if (UNLIKELY(self->call.permit.flags || self->call.shared))
        call_abandon(self->breaker, &self->call);
    Py_XDECREF(self->error);
    release(self);
}

static PyMethodDef permit_methods[] = {
    {"succeed", METHOD(permit_succeed), METH_NOARGS,
     "succeed($self, /)\n--\n\nCount the call as a success."},
    {"fail", METHOD(permit_fail), METH_NOARGS,
     "fail($self, /)\n--\n\nCount the call as a failure."},
    {"ignore", METHOD(permit_ignore), METH_NOARGS,
     "ignore($self, /)\n--\n\nCount the call as nothing."},
    {"record", METHOD(permit_record), METH_O,
     "record($self, error, /)\n--\n\n"
     "Count the call as the filters judge this exception, or as a success for None."},
    {"__enter__", METHOD(permit_enter), METH_NOARGS, NULL},
    {"__exit__", METHOD(permit_exit), METH_FASTCALL, NULL},
    {"__aenter__", METHOD(permit_aenter), METH_NOARGS, NULL},
    {"__aexit__", METHOD(permit_aexit), METH_FASTCALL, NULL},
    {"_fail", METHOD(permit_fail_with), METH_VARARGS | METH_KEYWORDS, NULL},
    {"_blame", METHOD(permit_blame), METH_O, NULL},
    {"_outage", METHOD(permit_outage), METH_O, NULL},
    {"_cancel", METHOD(permit_cancel), METH_NOARGS, NULL},
    {"_open_ended", METHOD(permit_open_ended), METH_NOARGS, NULL},
    {"_answered", METHOD(permit_answered), METH_NOARGS, NULL},
    {"_lend", METHOD(permit_lend), METH_NOARGS, NULL},
    {"_unlend", METHOD(permit_unlend), METH_NOARGS, NULL},
    {"_leave", METHOD(permit_leave), METH_NOARGS, NULL},
    {"_late", METHOD(permit_late), METH_O, NULL},
    {"_deliver", METHOD(permit_deliver), METH_O, NULL},
    {"_returned", METHOD(permit_returned), METH_O, NULL},
    {"_returned_if_plain", METHOD(permit_returned_if_plain), METH_O, NULL},
    {"_raised", METHOD(permit_raised), METH_O, NULL},
    {0},
};

static const unsigned holding = TC_PERMIT_HOLDS, probing = TC_PERMIT_PROBE;

static PyGetSetDef permit_getset[] = {
    {"host", (getter)permit_host, NULL, "The host that a pool picked for this call.", NULL},
    {"_holds", (getter)permit_has, NULL, NULL, (void *)&holding},
    {"_is_probe", (getter)permit_has, NULL, NULL, (void *)&probing},
    {0},
};

static PyMemberDef permit_members[] = {
    {"_breaker", T_OBJECT, offsetof(Permit, breaker), READONLY, NULL},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Permit, exit), READONLY, NULL},
    {0},
};

/* No tp_clear: a cycle through a permit also runs through its breaker's attributes or listeners, or
 * through an exception, and those clear themselves. */
static PyType_Slot permit_slots[] = {
    {Py_tp_doc, "One admitted call. Its first verdict stands; dropped, it counts as nothing."},
    {Py_tp_call, permit_call},
    {Py_tp_members, permit_members},
    {Py_tp_methods, permit_methods},
    {Py_tp_getset, permit_getset},
    {Py_tp_traverse, permit_traverse},
    {Py_tp_dealloc, permit_dealloc},
    {0},
};

PyType_Spec permit_spec = {
    .name = "tripcoil.Permit",
    .basicsize = sizeof(Permit),
    .flags = INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = permit_slots,
};
