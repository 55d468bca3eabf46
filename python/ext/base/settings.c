#include "ext/base/settings.h"

#include "ext/base/errors.h"
#include "ext/base/object.h"

static int number_from(PyObject *number, tc_value_type type, tc_value *value)
{
    value->type = type;
    value->number = PyFloat_AsDouble(number);
    if (value->number != -1 || !PyErr_Occurred())
        return 0;
    if (PyErr_ExceptionMatches(PyExc_OverflowError))
        value->number = INFINITY;
    else if (PyErr_ExceptionMatches(PyExc_TypeError))
        value->type = TC_VALUE_OBJECT;
    else
        return -1;
    PyErr_Clear();
    return 0;
}

static int value_convert(PyObject *object, tc_value *value)
{
    *value = (tc_value){.type = TC_VALUE_OBJECT};
    if (object == Py_None) {
        value->type = TC_VALUE_OFF;
    } else if (PyBool_Check(object)) {
        value->type = TC_VALUE_BOOLEAN;
        value->number = object == Py_True;
    } else if (!PyFloat_Check(object) && !PyLong_Check(object) &&
               PyObject_HasAttrString((PyObject *)Py_TYPE(object), "total_seconds")) {
        PyObject *seconds = PyObject_CallMethod(object, "total_seconds", NULL);
        int status = seconds ? number_from(seconds, TC_VALUE_DURATION, value) : -1;
        Py_XDECREF(seconds);
        return status;
    } else if (PyNumber_Check(object) && !PyCallable_Check(object)) {
        /* A mock clock converts to a float too. */
        return number_from(object, TC_VALUE_NUMBER, value);
    }
    return 0;
}

/* Returns the object that owns `value->shown`. */
static PyObject *value_from(PyObject *object, tc_value *value)
{
    if (value_convert(object, value) < 0)
        return NULL;
    PyObject *shown = PyUnicode_FromFormat("%.120R", object);
    if (shown && !(value->shown = PyUnicode_AsUTF8(shown)))
        Py_CLEAR(shown);
    return shown;
}

PyObject *value_as_object(tc_value value)
{
    switch (value.type) {
    case TC_VALUE_BOOLEAN:
        return PyBool_FromLong(value.number != 0);
    case TC_VALUE_INTEGER:
        return PyLong_FromDouble(value.number);
    case TC_VALUE_NUMBER:
    case TC_VALUE_DURATION:
        return PyFloat_FromDouble(value.number);
    case TC_VALUE_TEXT:
        return PyUnicode_FromString(value.shown);
    default:
        Py_RETURN_NONE;
    }
}

static int check(const Module *module, bool accepted, const tc_error *error)
{
    if (accepted)
        return 0;
    error_from_core(module, error);
    return -1;
}

PyObject *setting_refuse(const Module *module, tc_setting setting, PyObject *value)
{
    tc_value converted;
    PyObject *shown = value_from(value, &converted);
    if (!shown)
        return NULL;
    tc_error error;
    tc_setting_refuse(setting, converted.shown, &error);
    Py_DECREF(shown);
    return error_from_core(module, &error);
}

int setting_seconds(const Module *module, tc_setting setting, PyObject *value, double *seconds)
{
    tc_value converted;
    PyObject *shown = value_from(value, &converted);
    if (!shown)
        return -1;
    tc_error error;
    bool accepted = tc_setting_check(setting, converted, &error);
    Py_DECREF(shown);
    *seconds = converted.number;
    return check(module, accepted, &error);
}

static int settings_set(const Module *module, tc_settings *settings, PyObject *name,
                        PyObject *value)
{
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(name, &length);
    tc_value converted;
    PyObject *shown = text ? value_from(value, &converted) : NULL;
    if (!shown)
        return -1;
    tc_error error;
    bool accepted = tc_settings_set(settings, text, (size_t)length, converted, &error);
    if (accepted && strcmp(text, tc_setting_name(TC_POLICY)) == 0) {
        const char *word = PyUnicode_Check(value) ? PyUnicode_AsUTF8AndSize(value, &length) : NULL;
        PyErr_Clear();
        accepted = tc_settings_set_policy(settings, word, (size_t)length, converted.shown, &error);
    }
    Py_DECREF(shown);
    return check(module, accepted, &error);
}

int settings_from(const Module *module, tc_scope scope, PyObject *given, tc_settings *settings)
{
    tc_settings_init(settings, scope);
    /* A copy, because showing a value runs the user's code. */
    PyObject *items = PyDict_Items(given);
    int status = items ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(items); i++) {
        PyObject *item = PyList_GET_ITEM(items, i);
        status =
            settings_set(module, settings, PyTuple_GET_ITEM(item, 0), PyTuple_GET_ITEM(item, 1));
    }
    Py_XDECREF(items);
    return status;
}

PyObject *settings_as_dict(const tc_settings *settings)
{
    PyObject *dict = PyDict_New();
    for (tc_setting setting = 0; dict && setting < TC_BREAKER_SETTINGS; setting++) {
        if (tc_setting_listed(settings, setting))
            dict = dict_with(dict, tc_setting_name(setting),
                             value_as_object(tc_setting_get(settings, setting)));
    }
    return dict;
}

const char *name_as_text(const Module *module, PyObject *name, size_t *length)
{
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "name must be a string, not %.120R", name);
        return NULL;
    }
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text)
        return NULL;
    *length = (size_t)size;
    tc_error error;
    return check(module, tc_name_check(text, *length, &error), &error) < 0 ? NULL : text;
}
