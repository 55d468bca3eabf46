/* Checking settings and names before anything is made of them. */
#include "ext/base/settings.h"

#include "ext/base/capsules.h"
#include "ext/base/errors.h"
#include "ext/exports.h"

static PyObject *finish_settings(PyObject *owner, PyObject *args)
{
    const Module *module = PyModule_GetState(owner);
    int scope;
    PyObject *given;
    tc_settings settings;
    const char *store = NULL, *shadow = NULL, *disabled = NULL;
    if (!PyArg_ParseTuple(args, "iO|yyy", &scope, &given, &store, &shadow, &disabled) ||
        settings_from(module, (tc_scope)scope, given, &settings) < 0)
        return NULL;
    char path[TC_PATH_MAX];
    tc_error error;
    return tc_settings_default_store(&settings, store, disabled, path, &error) &&
                   tc_settings_finish(&settings, &error) &&
                   tc_settings_switch(&settings, shadow, disabled, &error)
               ? Py_BuildValue("Ny", settings_capsule(&settings), path)
               : error_from_core(module, &error);
}

static PyObject *store_variable(PyObject *owner, PyObject *args)
{
    const char *text;
    char path[TC_PATH_MAX];
    tc_error error;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    return tc_store_variable(text, path, &error)
               ? PyBytes_FromString(path)
               : error_from_core(PyModule_GetState(owner), &error);
}

static PyObject *list_settings(PyObject *Py_UNUSED(owner), PyObject *capsule)
{
    const tc_settings *settings;
    return to_settings(capsule, &settings) ? settings_as_dict(settings) : NULL;
}

static int to_setting(PyObject *name, tc_setting *setting)
{
    for (*setting = 0; PyUnicode_Check(name) && *setting < TC_SETTINGS; ++*setting) {
        if (PyUnicode_CompareWithASCIIString(name, tc_setting_name(*setting)) == 0)
            return 1;
    }
    PyErr_Format(PyExc_ValueError, "unknown setting %.120R", name);
    return 0;
}

static PyObject *refuse(PyObject *owner, PyObject *args)
{
    tc_setting setting;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "O&O", to_setting, &setting, &value))
        return NULL;
    return setting_refuse(PyModule_GetState(owner), setting, value);
}

static PyObject *check_timeout(PyObject *owner, PyObject *value)
{
    double seconds;
    if (setting_seconds(PyModule_GetState(owner), TC_TIMEOUT, value, &seconds) < 0)
        return NULL;
    return PyFloat_FromDouble(seconds);
}

static PyObject *check_name(PyObject *owner, PyObject *name)
{
    size_t length;
    return name_as_text(PyModule_GetState(owner), name, &length) ? PyUnicode_FromObject(name)
                                                                 : NULL;
}

static PyObject *quote(PyObject *Py_UNUSED(owner), PyObject *text)
{
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass");
    if (!bytes)
        return NULL;
    char quoted[TC_NAME_MAX * 6 + 8]; /* room for a name in which every byte is escaped */
    tc_quote(quoted, sizeof quoted, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes));
    Py_DECREF(bytes);
    return PyUnicode_FromString(quoted);
}

PyMethodDef settings_functions[] = {
    {"finish_settings", finish_settings, METH_VARARGS, NULL},
    {"store_variable", store_variable, METH_VARARGS, NULL},
    {"list_settings", list_settings, METH_O, NULL},
    {"refuse", refuse, METH_VARARGS, NULL},
    {"check_timeout", check_timeout, METH_O, NULL},
    {"check_name", check_name, METH_O, NULL},
    {"quote", quote, METH_O, NULL},
    {0},
};
