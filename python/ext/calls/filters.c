/* What a result or an exception counts as, by the settings errors, ignore and is_failure. */
#include "ext/calls/filters.h"

#include "ext/base/errors.h"

/* Reports the exception that is set, unless it is an interrupt, which stays set. */
static void report(PyObject *culprit)
{
    PyObject *interrupt = NULL;
    error_report(culprit, &interrupt);
    interrupt_raise(interrupt);
}

/* Returns the predicate's answer, or -1 if it raised. */
static int ask(PyObject *predicate, PyObject *value)
{
    PyObject *answer = PyObject_CallOneArg(predicate, value);
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    if (truth < 0)
        report(predicate);
    Py_XDECREF(answer);
    return truth;
}

/* Predicates see only ordinary errors, so that none has to allow for a cancellation. */
static int matches(PyObject *filter, PyObject *error, bool ordinary)
{
    int found = 0;
    for (Py_ssize_t i = 0; filter && !found && i < PyTuple_GET_SIZE(filter); i++) {
        PyObject *entry = PyTuple_GET_ITEM(filter, i);
        if (PyType_Check(entry))
            found = PyErr_GivenExceptionMatches(error, entry);
        else if (ordinary)
            found = ask(entry, error);
    }
    return found;
}

/* Whether the filter has a class of `error` that derives from `base` and is no catch-all. */
static bool names(PyObject *filter, PyObject *error, PyObject *base)
{
    for (Py_ssize_t i = 0; filter && i < PyTuple_GET_SIZE(filter); i++) {
        PyObject *entry = PyTuple_GET_ITEM(filter, i);
        if (PyType_Check(entry) && entry != PyExc_Exception && entry != PyExc_BaseException &&
            PyErr_GivenExceptionMatches(entry, base) && PyErr_GivenExceptionMatches(error, entry))
            return true;
    }
    return false;
}

static tc_outcome outcome_of_rejection(Breaker *breaker, PyObject *error)
{
    if (!names(breaker->objects.errors, error, breaker->module->hooks[HOOK_REJECTED_ERROR]) ||
        matches(breaker->objects.ignore, error, true) > 0)
        return TC_IGNORED;
    if (PyErr_Occurred())
        return TC_FAILURE;
    /* A breaker's own rejections never enter its window, not even from a nested call. */
    PyObject *name = PyObject_GetAttrString(error, "name");
    int own = name ? PyObject_RichCompareBool(name, breaker->name, Py_EQ) : -1;
    if (own < 0)
        report(error);
    Py_XDECREF(name);
    return own > 0 ? TC_IGNORED : TC_FAILURE;
}

/* A group counts as its gravest leaf, unless a filter names the group itself. */
static tc_outcome outcome_of_group(Breaker *breaker, PyObject *group)
{
    static const int gravity[] = {
        [TC_IGNORED] = 0, [TC_SUCCESS] = 1, [TC_CANCELLED] = 2, [TC_FAILURE] = 3};
    if (names(breaker->objects.ignore, group, PyExc_BaseException))
        return TC_IGNORED;
    if (names(breaker->objects.errors, group, PyExc_BaseException))
        return TC_FAILURE;

    PyObject *attribute = PyObject_GetAttrString(group, "exceptions");
    PyObject *leaves = attribute ? PySequence_Tuple(attribute) : NULL;
    Py_XDECREF(attribute);
    if (!leaves || Py_EnterRecursiveCall(" while reading an exception group")) {
        report((PyObject *)breaker);
        Py_XDECREF(leaves);
        return TC_FAILURE;
    }
    tc_outcome gravest = TC_IGNORED;
    for (Py_ssize_t i = 0; gravest != TC_FAILURE && i < PyTuple_GET_SIZE(leaves); i++) {
        tc_outcome outcome = outcome_of_error(breaker, PyTuple_GET_ITEM(leaves, i));
        if (gravity[outcome] > gravity[gravest])
            gravest = outcome;
    }
    Py_LeaveRecursiveCall();
    Py_DECREF(leaves);
    return gravest;
}

/* It is no Exception, but unlike a cancellation it says that the call took too long. */
static bool is_gevent_timeout(PyObject *error)
{
    PyObject *name = PyUnicode_FromString("gevent.timeout");
    PyObject *module = name ? PyImport_GetModule(name) : NULL;
    PyObject *class = module ? PyObject_GetAttrString(module, "Timeout") : NULL;
    PyErr_Clear();
    bool found = class && PyErr_GivenExceptionMatches(error, class);
    Py_XDECREF(class);
    Py_XDECREF(module);
    Py_XDECREF(name);
    return found;
}

/* An Exception fails, unless it is a client library's and that library's table says otherwise. */
static tc_outcome outcome_by_default(Breaker *breaker, PyObject *error)
{
    PyObject *ask = breaker->module->hooks[HOOK_OUTCOME_OF];
    PyObject *answer = PyObject_CallOneArg(ask, error);
    if (!answer)
        report(ask);
    tc_outcome outcome = answer == Py_None ? TC_IGNORED : TC_FAILURE;
    if (answer == Py_True)
        outcome = TC_SUCCESS;
    Py_XDECREF(answer);
    return outcome;
}

tc_outcome outcome_of_error(Breaker *breaker, PyObject *error)
{
    if (PyErr_GivenExceptionMatches(error, PyExc_BaseExceptionGroup))
        return outcome_of_group(breaker, error);
    if (PyErr_GivenExceptionMatches(error, breaker->module->hooks[HOOK_REJECTED_ERROR]))
        return outcome_of_rejection(breaker, error);

    bool ordinary = PyErr_GivenExceptionMatches(error, PyExc_Exception);
    int ignored = matches(breaker->objects.ignore, error, ordinary);
    if (ignored)
        return ignored > 0 ? TC_IGNORED : TC_FAILURE;
    /* Built-in errors have static types. After MemoryError or RecursionError no table could run. */
    if (ordinary && !breaker->objects.errors && !breaker->objects.is_failure &&
        PyType_HasFeature(Py_TYPE(error), Py_TPFLAGS_HEAPTYPE))
        return outcome_by_default(breaker, error);
    if (breaker->objects.errors ? matches(breaker->objects.errors, error, ordinary) : ordinary)
        return TC_FAILURE;
    if (ordinary)
        return TC_SUCCESS;
    return is_gevent_timeout(error) ? TC_FAILURE : TC_CANCELLED;
}

tc_outcome outcome_of_outage(Breaker *breaker, PyObject *error)
{
    return matches(breaker->objects.ignore, error, true) > 0 ? TC_IGNORED : TC_FAILURE;
}

/* A response's status, as requests and httpx or as aiohttp and urllib3 name it; or a bare one. */
static void name_status(Breaker *breaker, tc_permit *permit, PyObject *result)
{
    static const char *const attributes[] = {"status_code", "status"};
    PyObject *status = PyLong_Check(result) ? Py_NewRef(result) : NULL;
    for (size_t i = 0; !status && !PyErr_Occurred() && i < Py_ARRAY_LENGTH(attributes); i++) {
        status = PyObject_GetAttrString(result, attributes[i]);
        if (!status && PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_Clear();
    }
    int overflow;
    long code = status && PyLong_Check(status) ? PyLong_AsLongAndOverflow(status, &overflow) : 0;
    Py_XDECREF(status);
    char text[8];
    if (code >= TC_STATUS_MIN && code <= TC_STATUS_MAX)
        tc_name_cause(breaker->handle, permit, text,
                      (size_t)snprintf(text, sizeof text, "%ld", code));
}

tc_outcome outcome_of_result(Breaker *breaker, tc_permit *permit, PyObject *result)
{
    PyObject *is_failure = breaker->objects.is_failure;
    if (!is_failure || !ask(is_failure, result))
        return TC_SUCCESS;
    if (!PyErr_Occurred())
        name_status(breaker, permit, result);
    return TC_FAILURE;
}
