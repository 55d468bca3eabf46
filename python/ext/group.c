/* The calls behind tripcoil.Group.
 *
 * The core's group serves one thread at a time, which the GIL ensures. Without the GIL a lock does,
 * for which a thread waits without detaching. A fork first waits for every thread to detach, so the
 * child never finds the lock held. A critical section would not do: CPython may hand it to a
 * detached thread, which the child does not have. */
#include "ext/base/capsules.h"
#include "ext/base/errors.h"
#include "ext/base/handles.h"
#include "ext/exports.h"

#ifdef Py_GIL_DISABLED
#define LOCK(capsule) PyThread_acquire_lock(PyCapsule_GetContext(capsule), WAIT_LOCK)
#define UNLOCK(capsule) PyThread_release_lock(PyCapsule_GetContext(capsule))
#else
#define LOCK(capsule) ((void)0)
#define UNLOCK(capsule) ((void)0)
#endif

static const char capsule_name[] = "tc_group";

static void group_drop(PyObject *capsule)
{
    tc_group_free(PyCapsule_GetPointer(capsule, capsule_name));
    PyThread_free_lock(PyCapsule_GetContext(capsule));
}

static PyObject *group_new(PyObject *owner, PyObject *given)
{
    const tc_settings *settings;
    if (!to_settings(given, &settings))
        return NULL;
    tc_error error;
    tc_group *group = tc_group_new(settings, &error);
    if (!group)
        return error_from_core(PyModule_GetState(owner), &error);
    PyThread_type_lock lock = PyThread_allocate_lock();
    PyObject *capsule = lock ? PyCapsule_New(group, capsule_name, group_drop) : PyErr_NoMemory();
    if (capsule) {
        PyCapsule_SetContext(capsule, lock);
        return capsule;
    }
    if (lock)
        PyThread_free_lock(lock);
    tc_group_free(group);
    return NULL;
}

static PyObject *member_new(PyObject *owner, PyObject *args)
{
    tc_parent parent;
    const char *key;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "O&s#", to_parent, &parent, &key, &length))
        return NULL;
    tc_error error;
    tc_breaker *handle;
    MAY_WAIT(parent.store, handle = tc_member_new(&parent, key, (size_t)length, &error));
    return breaker_capsule(PyModule_GetState(owner), handle, &error);
}

static PyObject *group_use(PyObject *Py_UNUSED(owner), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "expected a group and a place");
    tc_group *group = PyCapsule_GetPointer(args[0], capsule_name);
    size_t place = group ? PyLong_AsSize_t(args[1]) : 0;
    if (PyErr_Occurred())
        return NULL;
    LOCK(args[0]);
    bool listed = place < tc_group_size(group) && tc_group_use(group, place);
    UNLOCK(args[0]);
    return PyBool_FromLong(listed);
}

static PyObject *group_choose(PyObject *owner, PyObject *args)
{
    PyObject *capsule, *clock;
    tc_group *group;
    double now;
    if (!PyArg_ParseTuple(args, "OO", &capsule, &clock) ||
        !(group = PyCapsule_GetPointer(capsule, capsule_name)) ||
        clock_read(clock == Py_None ? NULL : clock, &now) < 0)
        return NULL;
    tc_error error;
    size_t place;
    LOCK(capsule);
    bool found = tc_group_choose(group, &place, now, &error);
    UNLOCK(capsule);
    return found ? PyLong_FromSize_t(place) : error_from_core(PyModule_GetState(owner), &error);
}

static PyObject *group_put(PyObject *owner, PyObject *args)
{
    const Module *module = PyModule_GetState(owner);
    PyObject *capsule;
    Py_ssize_t place;
    Breaker *member;
    tc_group *group;
    if (!PyArg_ParseTuple(args, "OnO!", &capsule, &place, module->types[TYPE_BREAKER], &member) ||
        !(group = PyCapsule_GetPointer(capsule, capsule_name)))
        return NULL;
    LOCK(capsule);
    tc_group_put(group, (size_t)place, member->handle);
    UNLOCK(capsule);
    Py_RETURN_NONE;
}

PyMethodDef group_functions[] = {
    {"group_new", group_new, METH_O, NULL},
    {"member_new", member_new, METH_VARARGS, NULL},
    {"group_use", METHOD(group_use), METH_FASTCALL, NULL},
    {"group_choose", group_choose, METH_VARARGS, NULL},
    {"group_put", group_put, METH_VARARGS, NULL},
    {0},
};
