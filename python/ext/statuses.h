/* The module's functions that tell the client integrations how statuses count. */
#ifndef TRIPCOIL_EXT_STATUSES_H
#define TRIPCOIL_EXT_STATUSES_H

#include "ext/base/cpython.h"

/* Gives the statuses that fail, those that count as nothing, and those whose delay is obeyed. */
PyObject *statuses_failing(PyObject *owner, PyObject *args);
PyObject *statuses_from_grpc(PyObject *owner, PyObject *args);

#endif
