/* An awaitable that never suspends, for __aenter__ and __aexit__. */
#include "binding.h"

typedef struct {
    PyObject base;
    PyObject *value; /* None or a permit */
    bool awaited;
} Ready;

/* No __aexit__ follows an __aenter__ that did not complete. */
static void discard(PyObject *value)
{
    if (value != Py_None)
        blocks_drop((Permit *)value);
    Py_DECREF(value);
}

PyObject *ready_new(const Module *module, PyObject *value)
{
    if (!value)
        return NULL;
    Ready *self = PyObject_New(Ready, module->types[TYPE_READY]);
    if (!self) {
        discard(value);
        return NULL;
    }
    self->value = value;
    self->awaited = false;
    return (PyObject *)self;
}

static PySendResult ready_send(Ready *self, PyObject *Py_UNUSED(sent), PyObject **result)
{
    self->awaited = true;
    *result = Py_NewRef(self->value);
    return PYGEN_RETURN;
}

static PyObject *ready_next(Ready *self)
{
    if (self->value == Py_None)
        return NULL;
    PyObject *stop = PyObject_CallOneArg(PyExc_StopIteration, self->value);
    self->awaited = stop != NULL;
    return stop ? error_raise(stop) : NULL;
}

static void ready_dealloc(Ready *self)
{
    if (self->awaited)
        Py_DECREF(self->value);
    else
        discard(self->value);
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
