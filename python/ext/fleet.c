/* The private methods of Breaker that a fleet's sync agent uses. */
#include "ext/fleet.h"

#include "ext/calls/events.h"

PyObject *fleet_take(Breaker *self, PyObject *args)
{
    double max_age, now;
    if (!PyArg_ParseTuple(args, "d:_fleet_take", &max_age) ||
        clock_read(self->objects.clock, &now) < 0)
        return NULL;
    tc_taken taken = tc_fleet_take(self->handle, max_age, now);
    return Py_BuildValue("(KKK)O", (unsigned long long)taken.counts.calls,
                         (unsigned long long)taken.counts.failed,
                         (unsigned long long)taken.counts.slow, taken.afresh ? Py_True : Py_False);
}

PyObject *fleet_synced(Breaker *self, PyObject *Py_UNUSED(unused))
{
    double now;
    if (clock_read(self->objects.clock, &now) < 0)
        return NULL;
    tc_fleet_synced(self->handle, now);
    Py_RETURN_NONE;
}

/* Reads a tuple of (calls, failed, slow). The caller frees the result with PyMem_Free. */
static tc_counts *counts_from(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return NULL;
    tc_counts *all = PyMem_Calloc((size_t)count, sizeof *all);
    if (!all)
        return (tc_counts *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        unsigned long long calls, failed, slow;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(tuple, i), "KKK", &calls, &failed, &slow)) {
            PyMem_Free(all);
            return NULL;
        }
        all[i] = (tc_counts){calls, failed, slow};
    }
    return all;
}

PyObject *fleet_judge(Breaker *self, PyObject *hosts)
{
    tc_counts *counts = counts_from(hosts);
    if (!counts)
        return NULL;
    tc_reason rule = tc_fleet_judge(self->handle, counts, (size_t)PyTuple_GET_SIZE(hosts));
    PyMem_Free(counts);
    return Py_NewRef(rule == TC_NO_RULE ? Py_None : self->module->reasons[rule]);
}

PyObject *fleet_may_trip(Breaker *self, PyObject *groups)
{
    tc_counts *counts = counts_from(groups);
    if (!counts)
        return NULL;
    bool may = tc_fleet_may_trip(self->handle, counts, (size_t)PyTuple_GET_SIZE(groups));
    PyMem_Free(counts);
    return PyBool_FromLong(may);
}

PyObject *fleet_cooldown(Breaker *self, PyObject *args)
{
    int step;
    if (!PyArg_ParseTuple(args, "i:_cooldown", &step))
        return NULL;
    if (step < 0)
        return PyErr_Format(PyExc_ValueError, "step cannot be negative: %d", step);
    return PyFloat_FromDouble(tc_cooldown(self->handle, (unsigned)step));
}

PyObject *fleet_order(Breaker *self, PyObject *args)
{
    static const char *const orders[] = {
        [TC_ORDER_OPEN] = "open",
        [TC_ORDER_FORCE_OPEN] = "force_open",
        [TC_ORDER_DISABLE] = "disable",
        [TC_ORDER_CLOSE] = "close",
    };
    const char *name;
    double seconds = 0, lasts = 0, now;
    if (!PyArg_ParseTuple(args, "s|dd:_fleet_order", &name, &seconds, &lasts) ||
        clock_read(self->objects.clock, &now) < 0)
        return NULL;
    if (!(seconds >= 0 && seconds <= TC_SECONDS_MAX))
        return PyErr_Format(PyExc_ValueError, "seconds is out of range: %R", args);
    for (tc_order order = 0; order < Py_ARRAY_LENGTH(orders); order++) {
        if (strcmp(name, orders[order]) == 0) {
            tc_result result = tc_fleet_order(self->handle, order, seconds, lasts, now);
            return events_announce(self, result) < 0 ? NULL : PyBool_FromLong(result & TC_CHANGED);
        }
    }
    return PyErr_Format(PyExc_ValueError, "unknown order: %s", name);
}

PyObject *fleet_probe(Breaker *self, PyObject *args)
{
    unsigned reported, failed;
    if (!PyArg_ParseTuple(args, "II:_fleet_probe", &reported, &failed))
        return NULL;
    tc_result result = tc_fleet_probe(self->handle, reported, failed);
    return events_announce(self, result) < 0 ? NULL : PyBool_FromLong(result & TC_CHANGED);
}

PyObject *fleet_probes(Breaker *self, PyObject *Py_UNUSED(unused))
{
    double now;
    if (clock_read(self->objects.clock, &now) < 0)
        return NULL;
    unsigned running, reported, failed;
    tc_fleet_probes(self->handle, &running, &reported, &failed, now);
    return Py_BuildValue("III", running, reported, failed);
}
