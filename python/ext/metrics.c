/* The core's metrics, for the exporters and the command line. */
#include "ext/base/errors.h"
#include "ext/base/handles.h"
#include "ext/base/object.h"
#include "ext/exports.h"

PyObject *metrics_table(void)
{
    PyObject *table = PyList_New(0);
    for (const tc_metric *metric = tc_metrics; table && metric < tc_metrics + TC_METRICS; metric++)
        table = list_with(table, Py_BuildValue("sszNsz", metric->name, metric->help, metric->label,
                                               PyBool_FromLong(metric->counter), metric->unit,
                                               metric->histogram));
    return table;
}

typedef PyObject *Reader(PyObject *owner, tc_breaker *const *handles, const double *now,
                         size_t count);

static PyObject *read_samples(PyObject *owner, tc_breaker *const *handles, const double *now,
                              size_t count)
{
    tc_error error;
    size_t length;
    tc_sample *samples;
    Module *module = PyModule_GetState(owner);
    Py_BEGIN_CRITICAL_SECTION(owner);
    samples = tc_metrics_read(&module->scrapes, handles, now, count, &length, &error);
    Py_END_CRITICAL_SECTION();
    if (!samples)
        return error_from_core(module, &error);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < length; i++) {
        const tc_sample *sample = &samples[i];
        list = list_with(list, Py_BuildValue("ss#zd", sample->metric->name, sample->breaker,
                                             (Py_ssize_t)sample->breaker_length,
                                             sample->label_value, sample->value));
    }
    free(samples);
    return list;
}

static PyObject *read_text(PyObject *owner, tc_breaker *const *handles, const double *now,
                           size_t count)
{
    tc_error error;
    size_t length;
    char *text = tc_metrics_text(NULL, handles, now, count, &length, &error);
    if (!text)
        return error_from_core(PyModule_GetState(owner), &error);
    PyObject *result = PyUnicode_FromStringAndSize(text, (Py_ssize_t)length);
    free(text);
    return result;
}

static PyObject *read_with(Reader *reader, PyObject *owner, PyObject *breakers,
                           tc_breaker **handles, size_t count)
{
    double *now = PyMem_Calloc(count, sizeof(double));
    if (!now)
        return PyErr_NoMemory();
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = clock_read(((Breaker *)PyTuple_GET_ITEM(breakers, i))->objects.clock, &now[i]);
    PyObject *result = status == 0 ? reader(owner, handles, now, count) : NULL;
    PyMem_Free(now);
    return result;
}

static PyObject *samples_of(PyObject *owner, PyObject *breakers, tc_breaker **handles, size_t count)
{
    return read_with(read_samples, owner, breakers, handles, count);
}

static PyObject *text_of(PyObject *owner, PyObject *breakers, tc_breaker **handles, size_t count)
{
    return read_with(read_text, owner, breakers, handles, count);
}

static PyObject *metrics_read(PyObject *owner, PyObject *breakers)
{
    return handles_apply(samples_of, owner, breakers);
}

static PyObject *metrics_text(PyObject *owner, PyObject *breakers)
{
    return handles_apply(text_of, owner, breakers);
}

PyMethodDef metrics_functions[] = {
    {"metrics_read", metrics_read, METH_O, NULL},
    {"metrics_text", metrics_text, METH_O, NULL},
    {0},
};
