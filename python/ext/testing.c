/* The calls behind tripcoil.testing. */
#include "ext/base/errors.h"
#include "ext/base/handles.h"
#include "ext/base/settings.h"
#include "ext/exports.h"

static PyObject *renew(PyObject *Py_UNUSED(owner), PyObject *Py_UNUSED(breakers),
                       tc_breaker **handles, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tc_breaker_renew(handles[i]);
    Py_RETURN_NONE;
}

static PyObject *testing_renew(PyObject *owner, PyObject *breakers)
{
    return handles_apply(renew, owner, breakers);
}

static PyObject *testing_clock_start(PyObject *Py_UNUSED(owner), PyObject *Py_UNUSED(unused))
{
    tc_error error;
    if (!tc_manual_clock_start(&error))
        return PyErr_Format(PyExc_RuntimeError, "%s", error.message);
    Py_RETURN_NONE;
}

static PyObject *testing_clock_advance(PyObject *owner, PyObject *value)
{
    const Module *module = PyModule_GetState(owner);
    double seconds;
    tc_error error;
    if (value == Py_None)
        return setting_refuse(module, TC_SECONDS, value);
    if (setting_seconds(module, TC_SECONDS, value, &seconds) < 0)
        return NULL;
    if (!tc_manual_clock_advance(seconds, &error))
        return error_from_core(module, &error);
    Py_RETURN_NONE;
}

static PyObject *testing_clock_read(PyObject *Py_UNUSED(owner), PyObject *Py_UNUSED(unused))
{
    return PyFloat_FromDouble(tc_manual_clock_read());
}

static PyObject *stop_clock(PyObject *Py_UNUSED(owner), PyObject *Py_UNUSED(breakers),
                            tc_breaker **handles, size_t count)
{
    tc_manual_clock_stop(handles, count);
    Py_RETURN_NONE;
}

static PyObject *testing_clock_stop(PyObject *owner, PyObject *breakers)
{
    return handles_apply(stop_clock, owner, breakers);
}

PyMethodDef testing_functions[] = {
    {"renew", testing_renew, METH_O, NULL},
    {"manual_clock_start", testing_clock_start, METH_NOARGS, NULL},
    {"manual_clock_advance", testing_clock_advance, METH_O, NULL},
    {"manual_clock_read", testing_clock_read, METH_NOARGS, NULL},
    {"manual_clock_stop", testing_clock_stop, METH_O, NULL},
    {0},
};
