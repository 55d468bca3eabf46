/* BreakerBase: a handle of the core, with the filters, listeners and clock that a call needs.
 * tripcoil.Breaker derives from it, and adds what is not on the path of a call. */
#include "ext/base/capsules.h"
#include "ext/base/errors.h"
#include "ext/base/object.h"
#include "ext/base/settings.h"
#include "ext/calls/guard.h"
#include "ext/calls/permit.h"
#include "ext/calls/run.h"
#include "ext/calls/with.h"
#include "ext/exports.h"
#include "ext/fleet.h"
#include "ext/overrides.h"

static bool check_listeners(const Module *module, PyObject *listeners)
{
    if (Py_IS_TYPE(listeners, Py_TYPE(module->hooks[HOOK_ALL_LISTENERS])))
        return true;
    PyErr_Format(PyExc_TypeError, "expected listeners, not %.120R", listeners);
    return false;
}

static PyObject *breaker_wrap(PyObject *owner, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"", "", "", "", "errors", "ignore", "is_failure", "clock", NULL};
    Module *module = PyModule_GetState(owner);
    PyTypeObject *type;
    tc_breaker *handle;
    PyObject *key, *listeners;
    Objects given = {0};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O&OO|O!O!OO", names, &PyType_Type, &type,
                                     to_breaker, &handle, &key, &listeners, &PyTuple_Type,
                                     &given.errors, &PyTuple_Type, &given.ignore, &given.is_failure,
                                     &given.clock) ||
        (listeners != Py_None && !check_listeners(module, listeners)))
        return NULL;
    if (!PyType_IsSubtype(type, module->types[TYPE_BREAKER]))
        return PyErr_Format(PyExc_TypeError, "expected a class of breakers, not %.120R", type);
    Breaker *self = (Breaker *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->handle = tc_breaker_retain(handle);
    self->module = module;
    self->owner = Py_NewRef(owner);
    self->key = key == Py_None ? NULL : Py_NewRef(key);
    self->parents_listeners = listeners == Py_None ? NULL : Py_NewRef(listeners);
    self->objects = (Objects){Py_XNewRef(given.errors), Py_XNewRef(given.ignore),
                              Py_XNewRef(given.is_failure), Py_XNewRef(given.clock)};
    size_t length;
    const char *name = tc_breaker_name(handle, &length);
    self->name = PyUnicode_DecodeUTF8(name, (Py_ssize_t)length, "replace");

    if (!self->name || events_announce(self, TC_WARNING) < 0)
        Py_CLEAR(self);
    else if (!self->key) /* a group must be able to free its members at once */
        object_share((PyObject *)self);
    return (PyObject *)self;
}

static PyObject *breaker_new(PyObject *owner, PyObject *tuple)
{
    tc_parent from;
    if (!to_parent(tuple, &from))
        return NULL;
    tc_error error;
    tc_breaker *handle;
    MAY_WAIT(from.store,
             handle = tc_breaker_new(from.name, from.length, from.settings, from.store, &error));
    return breaker_capsule(PyModule_GetState(owner), handle, &error);
}

/* ---- Guarding calls ----------------------------------------------------------------------- */

/* Whether a glance shows that calling this runs it, unlike a coroutine or generator function. */
static bool is_plain(const Module *module, PyObject *function)
{
    if (PyMethod_Check(function))
        function = PyMethod_GET_FUNCTION(function);
    if (!PyFunction_Check(function))
        return PyCFunction_Check(function) || Py_IS_TYPE(function, module->types[TYPE_GUARD]);
    int flags = ((PyCodeObject *)PyFunction_GET_CODE(function))->co_flags;
    return !(flags & (CO_COROUTINE | CO_GENERATOR | CO_ASYNC_GENERATOR));
}

static PyObject *breaker_call(Breaker *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *kwnames)
{
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "call() needs a function as its first argument");
    size_t rest = (size_t)count - 1;
    if (is_plain(self->module, args[0])) {
        Target target = {.breaker = self, .function = args[0], .enter = call_entry(args[0])};
        return call_run(&target, args + 1, rest, kwnames);
    }
    PyObject *wrapper =
        PyObject_CallFunctionObjArgs(self->module->hooks[HOOK_WRAP_FOR_CALL], self, args[0], NULL);
    PyObject *result = wrapper ? PyObject_Vectorcall(wrapper, args + 1, rest, kwnames) : NULL;
    Py_XDECREF(wrapper);
    return result;
}

static PyObject *breaker_acquire(Breaker *self, PyObject *Py_UNUSED(unused))
{
    return (PyObject *)permit_acquire(self);
}

static PyObject *breaker_acquire_anyway(Breaker *self, PyObject *Py_UNUSED(unused))
{
    Call call = {0};
    PyObject *rejection; /* of which there is none */
    double now;
    if (clock_read(self->objects.clock, &now) < 0)
        return NULL;
    tc_result result = tc_admit(self->handle, &call.permit, TC_UNREFUSABLE, 0, now);
    return call_admitted(self, &call, result, &rejection) ? NULL
                                                          : (PyObject *)permit_new(self, &call);
}

static PyObject *breaker_acquire_preliminary(Breaker *self, PyObject *Py_UNUSED(unused))
{
    Call call;
    PyObject *rejection;
    int refused = call_admit(self, &call, NULL, TC_PRELIMINARY, &rejection);
    if (refused)
        return refused < 0 ? NULL : rejection_raise(rejection);
    return (PyObject *)permit_new(self, &call);
}

static PyObject *breaker_begin(Breaker *self, PyObject *Py_UNUSED(unused))
{
    return (PyObject *)permit_begin(self);
}

static PyObject *allow_shared_retry(PyObject *Py_UNUSED(owner), PyObject *breakers,
                                    tc_breaker **handles, size_t count)
{
    if (count == 0)
        Py_RETURN_TRUE;
    double now;
    if (clock_read(((Breaker *)PyTuple_GET_ITEM(breakers, 0))->objects.clock, &now) < 0)
        return NULL;
    return PyBool_FromLong(tc_allow_retry(handles, count, true, now));
}

static PyObject *allow_retry(PyObject *owner, PyObject *breakers)
{
    return handles_apply(allow_shared_retry, owner, breakers);
}

/* ---- Manual control ----------------------------------------------------------------------- */

static PyObject *announced(Breaker *self, tc_result result)
{
    return events_announce(self, result) < 0 ? NULL : Py_NewRef(Py_None);
}

/* Starts the state's age on a user's clock. One that fails is reported by what needs it more. */
static int tell_time(Breaker *self)
{
    double now;
    if (clock_read(self->objects.clock, &now) == 0)
        tc_tell_time(self->handle, now);
    else if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return PyErr_Occurred() ? -1 : 0;
}

/* After a transition that was made without the time. */
static PyObject *imposed(Breaker *self, tc_result result)
{
    return tell_time(self) < 0 ? NULL : announced(self, result);
}

static PyObject *breaker_trip(Breaker *self, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"seconds", NULL};
    PyObject *value = Py_None;
    double seconds = -1, now;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:trip", names, &value) ||
        (value != Py_None && setting_seconds(self->module, TC_SECONDS, value, &seconds) < 0) ||
        clock_read(self->objects.clock, &now) < 0)
        return NULL;
    return announced(self, tc_trip(self->handle, seconds, now));
}

static PyObject *breaker_force_open(Breaker *self, PyObject *Py_UNUSED(unused))
{
    return imposed(self, tc_force_open(self->handle));
}

static PyObject *breaker_disable(Breaker *self, PyObject *Py_UNUSED(unused))
{
    return imposed(self, tc_disable(self->handle));
}

static PyObject *breaker_reset(Breaker *self, PyObject *Py_UNUSED(unused))
{
    return imposed(self, tc_reset(self->handle));
}

/* ---- Watching ----------------------------------------------------------------------------- */

static int read_state(Breaker *self, tc_state *state, double *now)
{
    if (clock_read(self->objects.clock, now) < 0)
        return -1;
    return events_announce(self, tc_read_state(self->handle, state, *now));
}

static PyObject *breaker_state(Breaker *self, void *Py_UNUSED(closure))
{
    tc_state state;
    double now;
    return read_state(self, &state, &now) < 0 ? NULL : Py_NewRef(self->module->states[state]);
}

static PyObject *breaker_stats(Breaker *self, PyObject *Py_UNUSED(unused))
{
    tc_stats stats;
    double now;
    if (read_state(self, &stats.state, &now) < 0)
        return NULL;
    tc_read_stats(self->handle, &stats, now);
    const Module *module = self->module;
    PyObject *fields = Py_BuildValue("{sOsO}", "state", module->states[stats.state], "reason",
                                     module->reasons[stats.reason]);
    for (tc_stat stat = 0; fields && stat < TC_STATS; stat++)
        fields = dict_with(fields, tc_stat_name(stat), value_as_object(tc_stat_get(&stats, stat)));
    return fields;
}

static PyObject *breaker_history(Breaker *self, PyObject *Py_UNUSED(unused))
{
    const Module *module = self->module;
    tc_history history;
    tc_read_history(self->handle, &history);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < history.count; i++) {
        const tc_history_entry *entry = &history.entries[i];
        list = list_with(list, Py_BuildValue("dOOszKdd", entry->time, module->states[entry->old],
                                             module->states[entry->new], entry->reason,
                                             entry->cause[0] ? entry->cause : NULL,
                                             (unsigned long long)entry->calls, entry->failure_rate,
                                             entry->slow_rate));
    }
    return list;
}

static PyObject *breaker_adopt_listeners(Breaker *self, PyObject *listeners)
{
    if (!check_listeners(self->module, listeners))
        return NULL;
    PyObject *first = NULL;
    if (atomic_compare_exchange_strong(&self->own_listeners, &first, listeners))
        first = Py_NewRef(listeners);
    return Py_NewRef(first);
}

static PyObject *breaker_has_settings(Breaker *self, PyObject *capsule)
{
    const tc_settings *settings;
    if (!to_settings(capsule, &settings))
        return NULL;
    tc_settings own;
    tc_settings_own(self->handle, &own);
    return PyBool_FromLong(tc_settings_equal(settings, tc_breaker_settings(self->handle)) ||
                           tc_settings_equal(settings, &own));
}

/* ---- The object --------------------------------------------------------------------------- */

static int breaker_traverse(Breaker *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->owner);
    Py_VISIT(self->key);
    Py_VISIT(self->objects.errors);
    Py_VISIT(self->objects.ignore);
    Py_VISIT(self->objects.is_failure);
    Py_VISIT(self->objects.clock);
    PyObject *own = self->own_listeners;
    Py_VISIT(own);
    Py_VISIT(self->parents_listeners);
    return 0;
}

static void breaker_dealloc(Breaker *self)
{
    PyObject_GC_UnTrack(self);
    tc_breaker_release(self->handle);
    Py_XDECREF(self->name);
    Py_XDECREF(self->key);
    Py_XDECREF(self->objects.errors);
    Py_XDECREF(self->objects.ignore);
    Py_XDECREF(self->objects.is_failure);
    Py_XDECREF(self->objects.clock);
    Py_XDECREF(atomic_load(&self->own_listeners));
    Py_XDECREF(self->parents_listeners);
    Py_DECREF(self->owner);
    object_free(self);
}

static PyMethodDef breaker_methods[] = {
    {"call", METHOD(breaker_call), METH_FASTCALL | METH_KEYWORDS,
     "call($self, function, /, *args, **kwargs)\n--\n\n"
     "Guard one call of the function. The result is awaitable if the function is async."},
    {"acquire", METHOD(breaker_acquire), METH_NOARGS,
     "acquire($self, /)\n--\n\nReturn a permit for one call, or raise RejectedError."},
    {"trip", METHOD(breaker_trip), METH_VARARGS | METH_KEYWORDS,
     "trip($self, /, seconds=None)\n--\n\n"
     "Open now, for this long or for the cool-down, and then recover as usual."},
    {"force_open", METHOD(breaker_force_open), METH_NOARGS,
     "force_open($self, /)\n--\n\nReject every call until reset()."},
    {"disable", METHOD(breaker_disable), METH_NOARGS,
     "disable($self, /)\n--\n\nAdmit every call until reset(), keeping only lifetime counts."},
    {"reset", METHOD(breaker_reset), METH_NOARGS,
     "reset($self, /)\n--\n\nClose with an empty window."},
    {"__enter__", METHOD(with_enter), METH_NOARGS, NULL},
    {"__exit__", METHOD(with_exit_by_hand), METH_FASTCALL, NULL},
    {"__aenter__", METHOD(with_aenter), METH_NOARGS, NULL},
    {"__aexit__", METHOD(with_aexit_by_hand), METH_FASTCALL, NULL},
    {"_acquire_preliminary", METHOD(breaker_acquire_preliminary), METH_NOARGS, NULL},
    {"_acquire_anyway", METHOD(breaker_acquire_anyway), METH_NOARGS, NULL},
    {"_begin", METHOD(breaker_begin), METH_NOARGS, NULL},
    {"_guard", METHOD(guard_new), METH_VARARGS, NULL},
    {"_stats", METHOD(breaker_stats), METH_NOARGS, NULL},
    {"_history", METHOD(breaker_history), METH_NOARGS, NULL},
    {"_adopt_listeners", METHOD(breaker_adopt_listeners), METH_O, NULL},
    {"_has_settings", METHOD(breaker_has_settings), METH_O, NULL},
    {"_configure", METHOD(settings_configure), METH_O, NULL},
    {"_in_force", METHOD(settings_in_force), METH_NOARGS, NULL},
    {"_own_settings", METHOD(settings_own), METH_NOARGS, NULL},
    {"_named_settings", METHOD(settings_named), METH_NOARGS, NULL},
    {"_variants", METHOD(settings_variants), METH_NOARGS, NULL},
    {"_overrides", METHOD(overrides_of_breaker), METH_NOARGS, NULL},
    {"_fleet_override", METHOD(overrides_from_fleet), METH_O, NULL},
    {"_fleet_take", METHOD(fleet_take), METH_VARARGS, NULL},
    {"_fleet_synced", METHOD(fleet_synced), METH_NOARGS, NULL},
    {"_fleet_order", METHOD(fleet_order), METH_VARARGS, NULL},
    {"_fleet_probe", METHOD(fleet_probe), METH_VARARGS, NULL},
    {"_fleet_probes", METHOD(fleet_probes), METH_NOARGS, NULL},
    {"_fleet_judge", METHOD(fleet_judge), METH_O, NULL},
    {"_fleet_may_trip", METHOD(fleet_may_trip), METH_O, NULL},
    {"_cooldown", METHOD(fleet_cooldown), METH_VARARGS, NULL},
    {0},
};

static PyObject *breaker_removed(Breaker *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(tc_breaker_removed(self->handle));
}

static PyObject *breaker_unserved(Breaker *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(tc_breaker_unserved(self->handle));
}

static PyGetSetDef breaker_getset[] = {
    {"_removed", (getter)breaker_removed, NULL, NULL, NULL},
    {"_unserved", (getter)breaker_unserved, NULL, NULL, NULL},
    {"state", (getter)breaker_state, NULL,
     "The State now. Reading it ends a cool-down that is over.", NULL},
    {"_stamp", (getter)settings_stamp, NULL, NULL, NULL},
    {0},
};

static PyMemberDef breaker_members[] = {
    {"name", T_OBJECT, offsetof(Breaker, name), READONLY, "The name in errors, logs and metrics."},
    {"_is_failure", T_OBJECT, offsetof(Breaker, objects.is_failure), READONLY, NULL},
    {"_key", T_OBJECT, offsetof(Breaker, key), READONLY, NULL},
    {0},
};

/* No tp_clear: like a tuple, a breaker can join a cycle only through something mutable. */
static PyType_Slot breaker_slots[] = {
    {Py_tp_methods, breaker_methods}, {Py_tp_getset, breaker_getset},
    {Py_tp_members, breaker_members}, {Py_tp_traverse, breaker_traverse},
    {Py_tp_dealloc, breaker_dealloc}, {0},
};

PyType_Spec breaker_spec = {
    .name = "tripcoil._core.BreakerBase",
    .basicsize = sizeof(Breaker),
    .flags = INTERNAL_TYPE | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = breaker_slots,
};

PyMethodDef breaker_functions[] = {
    {"breaker_new", breaker_new, METH_O, NULL},
    {"breaker_wrap", METHOD(breaker_wrap), METH_VARARGS | METH_KEYWORDS, NULL},
    {"allow_retry", allow_retry, METH_O, NULL},
    {0},
};
