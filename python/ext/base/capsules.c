#include "ext/base/capsules.h"

#include "ext/base/errors.h"

#define CAPSULE(kind, release)                                                                     \
    static void kind##_drop(PyObject *capsule)                                                     \
    {                                                                                              \
        release(PyCapsule_GetPointer(capsule, "tc_" #kind));                                       \
    }                                                                                              \
                                                                                                   \
    PyObject *kind##_capsule(const Module *module, tc_##kind *object, const tc_error *error)       \
    {                                                                                              \
        if (!object)                                                                               \
            return error_from_core(module, error);                                                 \
        PyObject *capsule = PyCapsule_New(object, "tc_" #kind, kind##_drop);                       \
        if (!capsule)                                                                              \
            release(object);                                                                       \
        return capsule;                                                                            \
    }                                                                                              \
                                                                                                   \
    int to_##kind(PyObject *capsule, tc_##kind **object)                                           \
    {                                                                                              \
        return (*object = PyCapsule_GetPointer(capsule, "tc_" #kind)) != NULL;                     \
    }

CAPSULE(breaker, tc_breaker_release)
CAPSULE(store, tc_store_release)
CAPSULE(pool, tc_pool_free)

static void settings_drop(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, "tc_settings"));
}

PyObject *settings_capsule(const tc_settings *settings)
{
    tc_settings *copy = PyMem_Malloc(sizeof *copy);
    if (!copy)
        return PyErr_NoMemory();
    *copy = *settings;
    PyObject *capsule = PyCapsule_New(copy, "tc_settings", settings_drop);
    if (!capsule)
        PyMem_Free(copy);
    return capsule;
}

int to_settings(PyObject *capsule, const tc_settings **settings)
{
    return (*settings = PyCapsule_GetPointer(capsule, "tc_settings")) != NULL;
}

int to_parent(PyObject *tuple, tc_parent *parent)
{
    Py_ssize_t length;
    PyObject *store;
    *parent = (tc_parent){0};
    if (!PyArg_ParseTuple(tuple, "s#O&O", &parent->name, &length, to_settings, &parent->settings,
                          &store))
        return 0;
    parent->length = (size_t)length;
    return store == Py_None || to_store(store, &parent->store);
}
