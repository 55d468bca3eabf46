/* Settings that change at run time: methods of a breaker, and then functions of the module. */
#ifndef TRIPCOIL_EXT_OVERRIDES_H
#define TRIPCOIL_EXT_OVERRIDES_H

#include "ext/base/handles.h"

PyObject *settings_configure(Breaker *self, PyObject *changes);
PyObject *overrides_from_fleet(Breaker *self, PyObject *changes);
PyObject *settings_in_force(Breaker *self, PyObject *unused);
PyObject *settings_own(Breaker *self, PyObject *unused);
PyObject *settings_named(Breaker *self, PyObject *unused);
PyObject *settings_stamp(Breaker *self, void *closure);
PyObject *overrides_of_breaker(Breaker *self, PyObject *unused);
PyObject *settings_variants(Breaker *self, PyObject *unused);

PyObject *overrides_merge(PyObject *owner, PyObject *args);
PyObject *overrides_set(PyObject *owner, PyObject *args);
PyObject *overrides_of_store(PyObject *owner, PyObject *capsule);

#endif
