/* CPython's headers, the core's, and the conventions of the whole extension.
 *
 * Unless a comment says otherwise, a function borrows its arguments, returns a new reference, and
 * fails with NULL or -1 and an exception set. Fields marked "fixed" are written once, before any
 * other thread can see the object, so the path of a call reads them without a lock.
 *
 * Includes and calls run one way: module.c, then the files beside it, then calls/ and base/. The
 * extension imports nothing: the package hands it what it must call.
 */
#ifndef TRIPCOIL_EXT_CPYTHON_H
#define TRIPCOIL_EXT_CPYTHON_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <structmember.h>

#include "os/compiler.h"
#include "tripcoil.h"

/* Before 3.13 there is always a GIL. */
#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* For a call into the core that may wait for a store's lock. Other threads run meanwhile, unless
 * there is no store: giving up the GIL can cost milliseconds. */
#define MAY_WAIT(store, statement)                                                                 \
    do {                                                                                           \
        PyThreadState *thread = (store) ? PyEval_SaveThread() : NULL;                              \
        statement;                                                                                 \
        if (thread)                                                                                \
            PyEval_RestoreThread(thread);                                                          \
    } while (0)

#define UNLIKELY(condition) TC_UNLIKELY(condition)
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define INTERNAL_TYPE                                                                              \
    (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

#endif
