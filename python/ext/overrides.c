#include "ext/overrides.h"

#include "ext/base/capsules.h"
#include "ext/base/errors.h"
#include "ext/base/object.h"
#include "ext/base/settings.h"
#include "ext/calls/events.h"

static PyObject *changes_as_dict(const tc_settings *changes)
{
    PyObject *dict = PyDict_New();
    for (tc_setting setting = 0; dict && setting < TC_BREAKER_SETTINGS; setting++) {
        if (tc_given(changes, setting))
            dict = dict_with(dict, tc_setting_name(setting),
                             value_as_object(tc_setting_value(setting, changes->value[setting])));
    }
    return dict;
}

static PyObject *change(Breaker *self, PyObject *keywords,
                        bool (*make)(tc_breaker *, const tc_settings *, tc_error *))
{
    tc_settings changes;
    tc_error error;
    if (settings_from(self->module, TC_FOR_BREAKER, keywords, &changes) < 0)
        return NULL;
    bool made;
    MAY_WAIT(true, made = make(self->handle, &changes, &error));
    if (!made)
        return error_from_core(self->module, &error);
    return events_announce(self, TC_WARNING) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *settings_configure(Breaker *self, PyObject *changes)
{
    return change(self, changes, tc_breaker_configure);
}

PyObject *overrides_from_fleet(Breaker *self, PyObject *changes)
{
    return change(self, changes, tc_fleet_override);
}

PyObject *settings_in_force(Breaker *self, PyObject *Py_UNUSED(unused))
{
    tc_settings settings;
    tc_settings_in_force(self->handle, &settings);
    return settings_as_dict(&settings);
}

PyObject *settings_own(Breaker *self, PyObject *Py_UNUSED(unused))
{
    tc_settings settings;
    tc_settings_own(self->handle, &settings);
    return settings_as_dict(&settings);
}

PyObject *settings_named(Breaker *self, PyObject *Py_UNUSED(unused))
{
    tc_settings settings;
    tc_settings_own(self->handle, &settings);
    return changes_as_dict(&settings);
}

PyObject *settings_stamp(Breaker *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(tc_settings_stamp(self->handle));
}

PyObject *overrides_of_breaker(Breaker *self, PyObject *Py_UNUSED(unused))
{
    tc_settings changes;
    tc_error error;
    if (!tc_breaker_overrides(self->handle, &changes, &error))
        return error_from_core(self->module, &error);
    return changes_as_dict(&changes);
}

PyObject *settings_variants(Breaker *self, PyObject *Py_UNUSED(unused))
{
    tc_variant variants[TC_VARIANTS_MAX];
    tc_settings changes, in_force;
    tc_error conflict;
    if (!tc_breaker_overrides(self->handle, &changes, &conflict))
        return error_from_core(self->module, &conflict);
    size_t count = tc_breaker_variants(self->handle, variants);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        bool applied =
            tc_settings_resolve(&in_force, &variants[i].settings, &changes, NULL, &conflict);
        PyObject *settings = settings_as_dict(&in_force);
        list = list_with(list, Py_BuildValue("NIz", settings, variants[i].processes,
                                             applied ? NULL : conflict.message));
    }
    return list;
}

PyObject *overrides_merge(PyObject *owner, PyObject *args)
{
    const Module *module = PyModule_GetState(owner);
    tc_settings merged, newer;
    tc_settings_init(&merged, TC_FOR_BREAKER);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); i++) {
        tc_error error;
        if (settings_from(module, TC_FOR_BREAKER, PyTuple_GET_ITEM(args, i), &newer) < 0)
            return NULL;
        if (!tc_changes_check(&newer, &error))
            return error_from_core(module, &error);
        tc_settings_merge(&merged, &newer);
    }
    return changes_as_dict(&merged);
}

/* A bit for each setting that `names` has a key for, or for all if it is None. */
static int dropped_from(PyObject *names, uint64_t *dropped)
{
    *dropped = 0;
    for (tc_setting setting = 0; setting < TC_BREAKER_SETTINGS; setting++) {
        PyObject *name = PyUnicode_FromString(tc_setting_name(setting));
        int found = !name ? -1 : names == Py_None ? 1 : PySequence_Contains(names, name);
        Py_XDECREF(name);
        if (found < 0)
            return -1;
        *dropped |= (uint64_t)found << setting;
    }
    return 0;
}

PyObject *overrides_set(PyObject *owner, PyObject *args)
{
    const Module *module = PyModule_GetState(owner);
    tc_store *store;
    PyObject *name, *changes, *names;
    int from_fleet;
    if (!PyArg_ParseTuple(args, "O&OO!Op", to_store, &store, &name, &PyDict_Type, &changes, &names,
                          &from_fleet))
        return NULL;
    tc_override row = {.from_fleet = from_fleet};
    uint64_t dropped;
    const char *text = name_as_text(module, name, &row.length);
    if (!text || settings_from(module, TC_FOR_BREAKER, changes, &row.changes) < 0 ||
        dropped_from(names, &dropped) < 0)
        return NULL;
    memcpy(row.name, text, row.length);
    tc_error error;
    bool done;
    MAY_WAIT(store, done = tc_store_override(store, &row, dropped, &error));
    return done ? Py_NewRef(Py_None) : error_from_core(module, &error);
}

PyObject *overrides_of_store(PyObject *owner, PyObject *capsule)
{
    tc_store *store;
    if (!to_store(capsule, &store))
        return NULL;
    size_t count;
    tc_error error;
    tc_override *rows = tc_store_overrides(store, &count, &error);
    if (!rows)
        return error_from_core(PyModule_GetState(owner), &error);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *name = PyUnicode_DecodeUTF8(rows[i].name, (Py_ssize_t)rows[i].length, "replace");
        PyObject *changes = name ? changes_as_dict(&rows[i].changes) : NULL;
        list = list_with(
            list, Py_BuildValue("NON", name, rows[i].from_fleet ? Py_True : Py_False, changes));
    }
    free(rows);
    return list;
}
