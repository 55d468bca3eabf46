#include "ext/base/handles.h"

Breaker *as_breaker(const Module *module, PyObject *object)
{
    if (PyObject_TypeCheck(object, module->types[TYPE_BREAKER]))
        return (Breaker *)object;
    return (Breaker *)PyErr_Format(PyExc_TypeError, "expected a Breaker, not %.120R", object);
}

PyObject *handles_apply(HandlesUser *user, PyObject *owner, PyObject *iterable)
{
    const Module *module = PyModule_GetState(owner);
    PyObject *breakers = PySequence_Tuple(iterable);
    if (!breakers)
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(breakers), found = 0;
    tc_breaker **handles = PyMem_Calloc(count, sizeof(tc_breaker *));
    for (; handles && found < count; found++) {
        const Breaker *breaker = as_breaker(module, PyTuple_GET_ITEM(breakers, found));
        if (!breaker)
            break;
        handles[found] = breaker->handle;
    }
    PyObject *result = !handles        ? PyErr_NoMemory()
                       : found < count ? NULL
                                       : user(owner, breakers, handles, count);
    PyMem_Free((void *)handles);
    Py_DECREF(breakers);
    return result;
}

int clock_read(PyObject *clock, double *now)
{
    *now = TC_NOW;
    if (!clock)
        return 0;
    PyObject *time = PyObject_CallNoArgs(clock);
    if (!time)
        return -1;
    bool is_number = PyNumber_Check(time);
    if (is_number)
        *now = PyFloat_AsDouble(time);
    if (!PyErr_Occurred() && !isfinite(*now))
        PyErr_Format(is_number ? PyExc_ValueError : PyExc_TypeError,
                     "clock must return a finite number of seconds, not %.120R", time);
    Py_DECREF(time);
    return PyErr_Occurred() ? -1 : 0;
}
