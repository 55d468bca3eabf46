/* `with breaker` and `async with breaker`. */
#ifndef TRIPCOIL_EXT_WITH_H
#define TRIPCOIL_EXT_WITH_H

#include "ext/base/handles.h"

extern PyType_Spec exit_spec;

int with_install(const Module *module);
PyObject *with_enter(Breaker *breaker, PyObject *unused);
PyObject *with_aenter(Breaker *breaker, PyObject *unused);

/* The methods that the class shows, as to an ExitStack. */
PyObject *with_exit_by_hand(Breaker *breaker, PyObject *const *args, Py_ssize_t count);
PyObject *with_aexit_by_hand(Breaker *breaker, PyObject *const *args, Py_ssize_t count);

#endif
