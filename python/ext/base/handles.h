/* BreakerBase, the object that owns a handle of the core, as every part sees it. */
#ifndef TRIPCOIL_EXT_HANDLES_H
#define TRIPCOIL_EXT_HANDLES_H

#include "ext/base/state.h"

/* The settings that are Python objects and that a call reads, each NULL if it was not given. */
typedef struct {
    PyObject *errors; /* flat tuples of classes and predicates */
    PyObject *ignore;
    PyObject *is_failure;
    PyObject *clock;
} Objects;

/* Fixed. */
typedef struct {
    PyObject base;
    tc_breaker *handle;
    Module *module;
    Objects objects;
    /* Each is NULL or a tripcoil._events.Listeners. Its own are set once, at any time. */
    _Atomic(PyObject *) own_listeners;
    PyObject *parents_listeners;
    PyObject *name;
    PyObject *key;   /* in its group or pool, or NULL */
    PyObject *owner; /* the module object, which keeps `module` allocated */
} Breaker;

/* Checks the type, and borrows. */
Breaker *as_breaker(const Module *module, PyObject *object);

/* `breakers` is a tuple, which keeps the handles alive. Their array may be reordered. */
typedef PyObject *HandlesUser(PyObject *owner, PyObject *breakers, tc_breaker **handles,
                              size_t count);

/* Calls `user` with the handles of an iterable of breakers. `owner` is the module object. */
PyObject *handles_apply(HandlesUser *user, PyObject *owner, PyObject *iterable);

/* Gives TC_NOW, or what the user's clock says. `clock` may be NULL. */
int clock_read(PyObject *clock, double *now);

#endif
