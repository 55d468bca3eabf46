/* An awaitable that never suspends, for __aenter__ and __aexit__. */
#include "ext/base/awaitable.h"

#include "ext/base/errors.h"
#include "ext/base/object.h"

typedef struct {
    PyObject base;
    PyObject *value; /* None or a permit */
} Awaitable;

PyObject *awaitable_new(const Module *module, PyObject *value)
{
    if (!value)
        return NULL;
    Awaitable *self = PyObject_New(Awaitable, module->types[TYPE_AWAITABLE]);
    if (!self) {
        Py_DECREF(value);
        return NULL;
    }
    self->value = value;
    return (PyObject *)self;
}

static PySendResult awaitable_send(Awaitable *self, PyObject *Py_UNUSED(sent), PyObject **result)
{
    *result = Py_NewRef(self->value);
    return PYGEN_RETURN;
}

static PyObject *awaitable_next(Awaitable *self)
{
    if (self->value == Py_None)
        return NULL;
    PyObject *stop = PyObject_CallOneArg(PyExc_StopIteration, self->value);
    return stop ? error_raise(stop) : NULL;
}

static void awaitable_dealloc(Awaitable *self)
{
    Py_DECREF(self->value);
    object_free(self);
}

static PyType_Slot awaitable_slots[] = {
    {Py_am_await, PyObject_SelfIter},   {Py_am_send, awaitable_send},
    {Py_tp_iter, PyObject_SelfIter},    {Py_tp_iternext, awaitable_next},
    {Py_tp_dealloc, awaitable_dealloc}, {0},
};

PyType_Spec awaitable_spec = {
    .name = "tripcoil._core.Awaitable",
    .basicsize = sizeof(Awaitable),
    .flags = INTERNAL_TYPE,
    .slots = awaitable_slots,
};
