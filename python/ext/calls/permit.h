/* The type Permit. */
#ifndef TRIPCOIL_EXT_PERMIT_H
#define TRIPCOIL_EXT_PERMIT_H

#include "ext/calls/call.h"

struct Permit {
    PyObject base;
    /* Fixed. */
    Breaker *breaker;
    vectorcallfunc exit; /* or NULL, unless it was looked up as the breaker's __exit__ */
    Lookup *lookup;      /* where it may be waiting for __enter__, or NULL */

    /* Guarded by the permit's critical section. */
    Call call;
    bool tracking; /* a block or a wrapper will record it, so a verdict waits until then */
    bool decided;
    bool settled; /* from then on, these fields belong to the thread that set this */
    tc_outcome verdict;
    double delay;
    PyObject *error; /* behind the verdict, or NULL */
};

extern PyType_Spec permit_spec;

/* Takes over `call`, also when it fails. */
Permit *permit_new(Breaker *breaker, Call *call);
Permit *permit_acquire(Breaker *breaker);

/* Makes a permit that holds no call yet. */
Permit *permit_empty(Breaker *breaker);

/* Admits a call on an empty permit, which is then tracking and shared, as at the start of a block.
 * permit_begin takes both steps. */
int permit_open(Permit *self);
Permit *permit_begin(Breaker *breaker);

/* Records a success, unless there is a verdict. Takes no lock: no other thread may have the permit.
 * Like permit_finish, it fails only with an interrupt. */
int permit_complete(Permit *self);

/* The body of every __exit__: checks its arguments, and gives the exception or None, borrowed. */
PyObject *exit_error(PyObject *const *args, Py_ssize_t count);

/* `error` is an exception or None. Returns whether a fallback may replace it, or -1. */
int permit_finish(Permit *self, PyObject *error);
PyObject *permit_exit(Permit *self, PyObject *const *args, Py_ssize_t count);

#endif
