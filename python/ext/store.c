/* The calls behind tripcoil.Store. */
#include "ext/base/capsules.h"
#include "ext/base/errors.h"
#include "ext/base/object.h"
#include "ext/exports.h"
#include "ext/overrides.h"

static PyObject *store_open(PyObject *owner, PyObject *args)
{
    const char *path, *unix_group = NULL;
    int access;
    const tc_settings *settings = NULL;
    if (!PyArg_ParseTuple(args, "yi|O&y", &path, &access, to_settings, &settings, &unix_group))
        return NULL;
    tc_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tc_store *store = tc_store_open(path, (tc_access)access, settings, unix_group, &error);
    PyEval_RestoreThread(thread);
    PyObject *capsule = store_capsule(PyModule_GetState(owner), store, &error);
    if (!capsule)
        return NULL;
    return Py_BuildValue("NNKI", capsule, PyLong_FromVoidPtr(store),
                         (unsigned long long)tc_store_id(store),
                         (unsigned)tc_store_capacity(store));
}

static PyObject *store_get(PyObject *owner, PyObject *args)
{
    tc_store *store;
    const char *name;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "O&s#", to_store, &store, &name, &length))
        return NULL;
    tc_error error;
    tc_breaker *handle;
    MAY_WAIT(store, handle = tc_store_get(store, name, (size_t)length, &error));
    return breaker_capsule(PyModule_GetState(owner), handle, &error);
}

static PyObject *store_remove(PyObject *owner, PyObject *args)
{
    tc_store *store;
    const char *name;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "O&s#", to_store, &store, &name, &length))
        return NULL;
    tc_error error;
    bool removed;
    MAY_WAIT(store, removed = tc_store_remove(store, name, (size_t)length, &error));
    if (!removed)
        return error_from_core(PyModule_GetState(owner), &error);
    Py_RETURN_NONE;
}

static PyObject *list_names(PyObject *owner, PyObject *capsule,
                            tc_name *(*list)(const tc_store *, size_t *, tc_error *))
{
    tc_store *store;
    if (!to_store(capsule, &store))
        return NULL;
    size_t count;
    tc_error error;
    tc_name *found = list(store, &count, &error);
    if (!found)
        return error_from_core(PyModule_GetState(owner), &error);
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && i < count; i++)
        names = list_with(names,
                          PyUnicode_FromStringAndSize(found[i].text, (Py_ssize_t)found[i].length));
    free(found);
    return names;
}

static PyObject *store_names(PyObject *owner, PyObject *capsule)
{
    return list_names(owner, capsule, tc_store_names);
}

static PyObject *store_unshared(PyObject *owner, PyObject *capsule)
{
    return list_names(owner, capsule, tc_store_unshared);
}

PyMethodDef store_functions[] = {
    {"store_open", store_open, METH_VARARGS, NULL},
    {"store_get", store_get, METH_VARARGS, NULL},
    {"store_remove", store_remove, METH_VARARGS, NULL},
    {"store_names", store_names, METH_O, NULL},
    {"store_unshared", store_unshared, METH_O, NULL},
    {"merge_changes", overrides_merge, METH_VARARGS, NULL},
    {"store_override", overrides_set, METH_VARARGS, NULL},
    {"store_overrides", overrides_of_store, METH_O, NULL},
    {0},
};
