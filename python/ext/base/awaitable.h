/* The result of __aenter__ and __aexit__. */
#ifndef TRIPCOIL_EXT_AWAITABLE_H
#define TRIPCOIL_EXT_AWAITABLE_H

#include "ext/base/state.h"

extern PyType_Spec awaitable_spec;

/* Makes an awaitable that gives None or a permit at once. Steals `value`, and passes NULL on. */
PyObject *awaitable_new(const Module *module, PyObject *value);

#endif
