/* An awaitable that never suspends, for __aenter__ and __aexit__. */
#include "binding.h"

typedef struct {
    PyObject_HEAD PyObject *value;
} Ready;

PyObject *ready_new(const Module *module, PyObject *value)
{
    if (!value)
        return NULL;
    Ready *self = PyObject_New(Ready, module->types[TYPE_READY]);
    if (!self) {
        Py_DECREF(value);
        return NULL;
    }
    self->value = value;
    return (PyObject *)self;
}

static PySendResult ready_send(Ready *self, PyObject *Py_UNUSED(sent), PyObject **result)
{
    *result = Py_NewRef(self->value);
    return PYGEN_RETURN;
}

/* The value is None or a permit, never a tuple that StopIteration would unpack. */
static PyObject *ready_next(Ready *self)
{
    if (self->value != Py_None)
        PyErr_SetObject(PyExc_StopIteration, self->value);
    return NULL;
}

static void ready_dealloc(Ready *self)
{
    Py_DECREF(self->value);
    object_free(self);
}

static PyType_Slot ready_slots[] = {
    {Py_am_await, PyObject_SelfIter}, {Py_am_send, ready_send},
    {Py_tp_iter, PyObject_SelfIter},  {Py_tp_iternext, ready_next},
    {Py_tp_dealloc, ready_dealloc},   {0},
};

PyType_Spec ready_spec = {
    .name = "tripcoil._core.Ready",
    .basicsize = sizeof(Ready),
    .flags = INTERNAL_TYPE,
    .slots = ready_slots,
};
