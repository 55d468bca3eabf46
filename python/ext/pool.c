/* The calls behind tripcoil.Pool. Hosts go by their index in the pool's list. */
#include "ext/base/capsules.h"
#include "ext/base/errors.h"
#include "ext/base/object.h"
#include "ext/calls/permit.h"
#include "ext/exports.h"

/* Each item is a tuple of a name, a weight and whether it is a backup. */
static bool read_hosts(PyObject *items, tc_host *hosts)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        Py_ssize_t length;
        int backup;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(items, i), "s#dp", &hosts[i].name, &length,
                              &hosts[i].weight, &backup))
            return false;
        hosts[i].length = (size_t)length;
        hosts[i].backup = backup;
    }
    return true;
}

static PyObject *pool_new(PyObject *owner, PyObject *args)
{
    tc_parent parent;
    PyObject *items, *capsule = NULL;
    tc_pool *old = NULL;
    if (!PyArg_ParseTuple(args, "O&O!|O&", to_parent, &parent, &PyTuple_Type, &items, to_pool,
                          &old))
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(items);
    tc_host *hosts = PyMem_Calloc(count, sizeof *hosts);
    if (!hosts)
        return PyErr_NoMemory();
    tc_error error;
    if (read_hosts(items, hosts)) {
        tc_pool *pool;
        MAY_WAIT(parent.store, pool = tc_pool_of_hosts(&parent, old, hosts, count, &error));
        capsule = pool_capsule(PyModule_GetState(owner), pool, &error);
    }
    PyMem_Free(hosts);
    return capsule;
}

static PyObject *pool_outdated(PyObject *Py_UNUSED(owner), PyObject *capsule)
{
    tc_pool *pool;
    return to_pool(capsule, &pool) ? PyBool_FromLong(tc_pool_outdated(pool)) : NULL;
}

static PyObject *pool_follow(PyObject *owner, PyObject *args)
{
    tc_parent parent;
    tc_pool *old;
    if (!PyArg_ParseTuple(args, "O&O&", to_parent, &parent, to_pool, &old))
        return NULL;
    tc_error error;
    tc_pool *pool;
    MAY_WAIT(parent.store, pool = tc_pool_follow(&parent, old, &error));
    return pool_capsule(PyModule_GetState(owner), pool, &error);
}

static PyObject *pool_hosts(PyObject *owner, PyObject *capsule)
{
    tc_pool *pool;
    PyObject *list = to_pool(capsule, &pool) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < tc_pool_size(pool); i++) {
        tc_host host = tc_pool_host(pool, i);
        PyObject *handle = breaker_capsule(PyModule_GetState(owner),
                                           tc_breaker_retain(tc_pool_breaker(pool, i)), NULL);
        list = list_with(list, Py_BuildValue("Ns#N", handle, host.name, (Py_ssize_t)host.length,
                                             PyBool_FromLong(host.was != TC_NO_HOST)));
    }
    return list;
}

/* Borrows from a tuple of the pool's breakers. */
static Breaker *member(PyObject *owner, PyObject *members, size_t host)
{
    PyObject *item = PyTuple_GetItem(members, (Py_ssize_t)host);
    return item ? as_breaker(PyModule_GetState(owner), item) : NULL;
}

/* Gives the time on the hosts' clock. */
static int pool_now(PyObject *owner, const tc_pool *pool, PyObject *members, double *now)
{
    const Breaker *first = tc_pool_size(pool) ? member(owner, members, 0) : NULL;
    return PyErr_Occurred() ? -1 : clock_read(first ? first->objects.clock : NULL, now);
}

/* Every call of a pool comes here, so the arguments are read without a format. */
static PyObject *pool_pick(PyObject *owner, PyObject *const *args, Py_ssize_t count)
{
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "expected 4 arguments, not %zd", count);
    PyObject *members = args[1], *rejection;
    tc_pool *pool;
    char *key = NULL, *tried = NULL;
    Py_ssize_t length = 0, flags = 0;
    double now;
    if (!to_pool(args[0], &pool) ||
        (args[2] != Py_None && PyBytes_AsStringAndSize(args[2], &key, &length) < 0) ||
        (args[3] != Py_None && PyBytes_AsStringAndSize(args[3], &tried, &flags) < 0) ||
        call_record_late(PyModule_GetState(owner), members) < 0 ||
        pool_now(owner, pool, members, &now) < 0)
        return NULL;
    if (tried && (size_t)flags != tc_pool_size(pool))
        return PyErr_Format(PyExc_ValueError, "expected a flag for each host");

    Call call = {0};
    Breaker *breaker;
    tc_result result;
    do {
        size_t host = 0;
        result =
            tc_pool_pick(pool, key, (size_t)length, (const bool *)tried, &host, &call.permit, now);
        if (host == TC_NO_HOST)
            Py_RETURN_NONE;
        breaker = member(owner, members, host);
        if (!breaker || ((result & TC_AGAIN) && events_announce(breaker, result) < 0))
            return NULL;
    } while (result & TC_AGAIN);

    int refused = call_admitted(breaker, &call, result, &rejection);
    if (refused)
        return refused < 0 ? NULL : rejection_raise(rejection);
    return (PyObject *)permit_new(breaker, &call);
}

static PyObject *pool_report(PyObject *owner, PyObject *args)
{
    tc_pool *pool;
    PyObject *members;
    Py_ssize_t host;
    int ok;
    Breaker *breaker;
    double now;
    if (!PyArg_ParseTuple(args, "O&Onp", to_pool, &pool, &members, &host, &ok) ||
        !(breaker = member(owner, members, (size_t)host)) ||
        clock_read(breaker->objects.clock, &now) < 0 ||
        events_announce(breaker, tc_pool_report(pool, (size_t)host, ok, now)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *pool_ejected(PyObject *owner, PyObject *args)
{
    tc_pool *pool;
    PyObject *members;
    double now;
    if (!PyArg_ParseTuple(args, "O&O", to_pool, &pool, &members) ||
        pool_now(owner, pool, members, &now) < 0)
        return NULL;
    bool ejected[TC_HOSTS_MAX];
    tc_pool_ejected(pool, ejected, now);
    return PyBytes_FromStringAndSize((const char *)ejected, (Py_ssize_t)tc_pool_size(pool));
}

static PyObject *host_role(PyObject *owner, PyObject *object)
{
    const Breaker *breaker = as_breaker(PyModule_GetState(owner), object);
    tc_role role;
    if (!breaker || !tc_breaker_role(breaker->handle, &role))
        return breaker ? Py_NewRef(Py_None) : NULL;
    return Py_BuildValue("s#IN", tc_breaker_name(breaker->handle, NULL),
                         (Py_ssize_t)role.pool_length, (unsigned)role.weight,
                         PyBool_FromLong(role.backup));
}

static PyObject *shares_of(PyObject *owner, PyObject *Py_UNUSED(breakers), tc_breaker **handles,
                           size_t count)
{
    double shares[TC_HOSTS_MAX];
    tc_error error;
    if (!tc_hosts_shares(handles, count, shares, TC_NOW, &error))
        return error_from_core(PyModule_GetState(owner), &error);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list = list_with(list, PyFloat_FromDouble(shares[i]));
    return list;
}

static PyObject *host_shares(PyObject *owner, PyObject *breakers)
{
    return handles_apply(shares_of, owner, breakers);
}

PyMethodDef pool_functions[] = {
    {"pool_new", pool_new, METH_VARARGS, NULL},
    {"pool_outdated", pool_outdated, METH_O, NULL},
    {"pool_follow", pool_follow, METH_VARARGS, NULL},
    {"pool_hosts", pool_hosts, METH_O, NULL},
    {"pool_pick", METHOD(pool_pick), METH_FASTCALL, NULL},
    {"pool_report", pool_report, METH_VARARGS, NULL},
    {"pool_ejected", pool_ejected, METH_VARARGS, NULL},
    {"host_role", host_role, METH_O, NULL},
    {"host_shares", host_shares, METH_O, NULL},
    {0},
};
