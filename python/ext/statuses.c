/* Asks the core how statuses count, once for each client, which then looks them up in a table. */
#include "ext/statuses.h"

#include "ext/base/errors.h"

static int add_all(PyObject *owner, tc_statuses *statuses, tc_outcome outcome, PyObject *tuple)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        tc_error error;
        double status = PyFloat_AsDouble(PyTuple_GET_ITEM(tuple, i));
        if (PyErr_Occurred())
            return -1;
        if (!tc_statuses_add(statuses, outcome, status, &error)) {
            error_from_core(PyModule_GetState(owner), &error);
            return -1;
        }
    }
    return PyErr_Occurred() ? -1 : 0;
}

static int add_status(PyObject *set, int status)
{
    PyObject *number = PyLong_FromLong(status);
    int result = number ? PySet_Add(set, number) : -1;
    Py_XDECREF(number);
    return result;
}

PyObject *statuses_failing(PyObject *owner, PyObject *args)
{
    PyObject *listed, *ignored;
    int retry_after;
    if (!PyArg_ParseTuple(args, "OOp", &listed, &ignored, &retry_after))
        return NULL;
    tc_statuses statuses = {.own_failures = listed != Py_None};
    if ((statuses.own_failures && add_all(owner, &statuses, TC_FAILURE, listed) < 0) ||
        add_all(owner, &statuses, TC_IGNORED, ignored) < 0)
        return NULL;
    tc_error error;
    if (retry_after && !tc_statuses_allow_retry_after(&statuses, &error))
        return error_from_core(PyModule_GetState(owner), &error);

    PyObject *sets =
        Py_BuildValue("NNN", PyFrozenSet_New(NULL), PyFrozenSet_New(NULL), PyFrozenSet_New(NULL));
    for (int status = TC_STATUS_MIN; sets && status <= TC_STATUS_MAX; status++) {
        tc_outcome outcome = tc_status_outcome(&statuses, status);
        const bool in[] = {outcome == TC_FAILURE, outcome == TC_IGNORED,
                           retry_after && tc_status_delay_is_obeyed(&statuses, status)};
        for (size_t i = 0; sets && i < Py_ARRAY_LENGTH(in); i++) {
            if (in[i] && add_status(PyTuple_GET_ITEM(sets, i), status) < 0)
                Py_CLEAR(sets);
        }
    }
    return sets;
}

PyObject *statuses_from_grpc(PyObject *Py_UNUSED(owner), PyObject *args)
{
    int code;
    return PyArg_ParseTuple(args, "i", &code) ? PyLong_FromLong(tc_grpc_status(code)) : NULL;
}
