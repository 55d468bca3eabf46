/* The core's errors as exceptions, and setting an exception aside while other code runs. */
#include "ext/base/errors.h"

PyObject *error_from_core(const Module *module, const tc_error *error)
{
    PyObject *type = module->hooks[HOOK_STORE_ERROR];
    switch (error->kind) {
    case TC_ERROR_MEMORY:
        return PyErr_NoMemory();
    case TC_ERROR_SYSTEM: {
        /* OSError picks the subclass that goes with the number. */
        PyObject *raised =
            PyObject_CallFunction(PyExc_OSError, "is", error->number, error->message);
        if (raised) {
            PyErr_SetObject((PyObject *)Py_TYPE(raised), raised);
            Py_DECREF(raised);
        }
        return NULL;
    }
    case TC_ERROR_TYPE:
        type = PyExc_TypeError;
        break;
    case TC_ERROR_VALUE:
        type = PyExc_ValueError;
        break;
    case TC_ERROR_MISSING:
        type = PyExc_KeyError;
        break;
    case TC_ERROR_FORMAT:
    case TC_ERROR_FULL:
        break;
    }
    return PyErr_Format(type, "%s", error->message);
}

PyObject *error_take(void)
{
    /* A Python function is entered without the check that PyObject_Vectorcall makes, and an
     * interpreter that is out of memory can fail without saying why. */
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_SystemError, "a call failed without setting an exception");
#if PY_VERSION_HEX >= 0x030C0000
    return PyErr_GetRaisedException();
#else
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
#endif
}

PyObject *error_raise(PyObject *error)
{
#if PY_VERSION_HEX >= 0x030C0000
    PyErr_SetRaisedException(error);
#else
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
#endif
    return NULL;
}

void error_report(PyObject *culprit, PyObject **interrupt)
{
    if (*interrupt || PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_WriteUnraisable(culprit);
    else
        *interrupt = error_take();
}

int interrupt_raise(PyObject *interrupt)
{
    if (!interrupt)
        return 0;
    error_raise(interrupt);
    return -1;
}

void error_chain(PyObject *context)
{
    PyObject *raised = error_take();
    PyObject *own = PyException_GetContext(raised);
    if (!own && raised != context)
        PyException_SetContext(raised, Py_NewRef(context));
    Py_XDECREF(own);
    error_raise(raised);
}
