/* The core's objects, as capsules for the package's classes to hold. */
#ifndef TRIPCOIL_EXT_CAPSULES_H
#define TRIPCOIL_EXT_CAPSULES_H

#include "ext/base/state.h"

/* Each takes over the object, also when it fails. If that is NULL, it raises `error`. */
PyObject *breaker_capsule(const Module *module, tc_breaker *handle, const tc_error *error);
PyObject *store_capsule(const Module *module, tc_store *store, const tc_error *error);
PyObject *pool_capsule(const Module *module, tc_pool *pool, const tc_error *error);

/* Holds a copy. */
PyObject *settings_capsule(const tc_settings *settings);

/* Converters for PyArg_ParseTuple's "O&", which borrow. */
int to_breaker(PyObject *capsule, tc_breaker **handle);
int to_store(PyObject *capsule, tc_store **store);
int to_pool(PyObject *capsule, tc_pool **pool);
int to_settings(PyObject *capsule, const tc_settings **settings);

/* Takes a tuple of a name, settings, and a store or None. */
int to_parent(PyObject *tuple, tc_parent *parent);

#endif
