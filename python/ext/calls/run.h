/* Running a plain function as one call, with its fallback. */
#ifndef TRIPCOIL_EXT_RUN_H
#define TRIPCOIL_EXT_RUN_H

#include "ext/base/handles.h"

/* What to run, and what to do instead. */
typedef struct {
    Breaker *breaker;
    PyObject *function;
    vectorcallfunc enter; /* from call_entry */
    PyObject *fallback;   /* or NULL */
    bool fallback_on_failure;
} Target;

vectorcallfunc call_entry(PyObject *function);
PyObject *call_run(const Target *target, PyObject *const *args, size_t nargsf, PyObject *kwnames);

#endif
