/* Guard: a plain function behind a breaker, called without a Python frame in between.
 *
 * Frameworks ask a decorated function for __code__, __class__ and much else. So the guard that
 * users get poses as a real wrapper function, and forwards attributes to it. That wrapper calls a
 * second guard, which poses as nothing: whoever copies the function from its parts, as cloudpickle
 * does, gets a function that is still guarded. */
#include "ext/calls/guard.h"

#include "ext/base/object.h"
#include "ext/calls/run.h"

typedef struct {
    PyObject base;
    /* Fixed. */
    vectorcallfunc vectorcall;
    Target target;
    PyObject *wrapper; /* or NULL */

    PyObject *weak_references;
} Guard;

static PyObject *guard_vectorcall(PyObject *self, PyObject *const *args, size_t nargsf,
                                  PyObject *kwnames)
{
    return call_run(&((Guard *)self)->target, args, nargsf, kwnames);
}

static PyObject *guard_from(const Target *target, PyObject *wrapper)
{
    Guard *self = (Guard *)PyType_GenericAlloc(target->breaker->module->types[TYPE_GUARD], 0);
    if (!self)
        return NULL;
    self->vectorcall = guard_vectorcall;
    self->target = *target;
    Py_INCREF(target->breaker);
    Py_INCREF(target->function);
    Py_XINCREF(target->fallback);
    self->wrapper = Py_XNewRef(wrapper);
    if (wrapper)
        object_share((PyObject *)self);
    return (PyObject *)self;
}

PyObject *guard_new(Breaker *breaker, PyObject *args)
{
    PyObject *function, *fallback;
    int on_failure;
    if (!PyArg_ParseTuple(args, "OOp:_guard", &function, &fallback, &on_failure))
        return NULL;
    Target target = {.breaker = breaker, .function = function, .enter = call_entry(function)};
    if (fallback != Py_None) {
        target.fallback = fallback;
        target.fallback_on_failure = on_failure;
    }
    return guard_from(&target, NULL);
}

static PyObject *guard_posing_as(Guard *self, PyObject *wrapper)
{
    if (!PyFunction_Check(wrapper))
        return PyErr_Format(PyExc_TypeError, "expected a function, not %.120R", wrapper);
    return guard_from(&self->target, wrapper);
}

static bool is_own_attribute(PyObject *name)
{
    static const char *const own[] = {"__call__", "__get__", "__reduce__", "__reduce_ex__"};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(own); i++) {
        if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, own[i]) == 0)
            return true;
    }
    return false;
}

static PyObject *guard_getattro(Guard *self, PyObject *name)
{
    if (!self->wrapper || is_own_attribute(name))
        return PyObject_GenericGetAttr((PyObject *)self, name);
    return PyObject_GetAttr(self->wrapper, name);
}

static int guard_setattro(Guard *self, PyObject *name, PyObject *value)
{
    if (!self->wrapper)
        return PyObject_GenericSetAttr((PyObject *)self, name, value);
    return PyObject_SetAttr(self->wrapper, name, value);
}

static PyObject *guard_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return !instance || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

static PyObject *guard_repr(Guard *self)
{
    if (self->wrapper)
        return PyObject_Repr(self->wrapper);
    return PyUnicode_FromFormat("<guard of %R>", self->target.breaker->name);
}

/* A function is pickled by its name. */
static PyObject *guard_reduce(Guard *self, PyObject *Py_UNUSED(unused))
{
    if (self->wrapper)
        return PyObject_GetAttrString(self->wrapper, "__qualname__");
    const Target *target = &self->target;
    return Py_BuildValue("N(OOi)", PyObject_GetAttrString((PyObject *)target->breaker, "_guard"),
                         target->function, target->fallback ? target->fallback : Py_None,
                         target->fallback_on_failure);
}

static int guard_traverse(Guard *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->target.breaker);
    Py_VISIT(self->target.function);
    Py_VISIT(self->target.fallback);
    Py_VISIT(self->wrapper);
    return 0;
}

static void guard_release(Guard *self)
{
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->target.breaker);
    Py_DECREF(self->target.function);
    Py_XDECREF(self->target.fallback);
    Py_XDECREF(self->wrapper);
    object_free(self);
}

/* The trashcan frees a long chain of guards without recursion. */
static void guard_dealloc(Guard *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, guard_dealloc);
    guard_release(self);
    Py_TRASHCAN_END;
}

static PyMethodDef guard_methods[] = {
    {"posing_as", METHOD(guard_posing_as), METH_O, NULL},
    {"__reduce__", METHOD(guard_reduce), METH_NOARGS, NULL},
    {0},
};

static PyMemberDef guard_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Guard, vectorcall), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Guard, weak_references), READONLY, NULL},
    {0},
};

/* No tp_clear: like a tuple, a guard can join a cycle only through something mutable. */
static PyType_Slot guard_slots[] = {
    {Py_tp_call, PyVectorcall_Call},  {Py_tp_descr_get, guard_bind},
    {Py_tp_getattro, guard_getattro}, {Py_tp_setattro, guard_setattro},
    {Py_tp_repr, guard_repr},         {Py_tp_methods, guard_methods},
    {Py_tp_members, guard_members},   {Py_tp_traverse, guard_traverse},
    {Py_tp_dealloc, guard_dealloc},   {0},
};

PyType_Spec guard_spec = {
    .name = "tripcoil._core.Guard",
    .basicsize = sizeof(Guard),
    .flags = INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
             Py_TPFLAGS_METHOD_DESCRIPTOR,
    .slots = guard_slots,
};
