/* The module's state, one per interpreter. */
#ifndef TRIPCOIL_EXT_STATE_H
#define TRIPCOIL_EXT_STATE_H

#include "ext/base/cpython.h"

typedef enum {
    TYPE_BREAKER,
    TYPE_PERMIT,
    TYPE_GUARD,
    TYPE_PROBE,
    TYPE_AWAITABLE,
    TYPE_EXIT,
    TYPES
} TypeId;

/* The classes and functions that the package hands over: see tripcoil/_hooks.py. */
typedef enum {
    HOOK_REJECTED_ERROR,
    HOOK_CIRCUIT_OPEN_ERROR,
    HOOK_BULKHEAD_FULL_ERROR,
    HOOK_STORE_ERROR,
    HOOK_STATE,
    HOOK_STATE_EVENT,
    HOOK_CALL_EVENT,
    HOOK_ALL_LISTENERS,
    HOOK_LOG_TRANSITION,
    HOOK_LOG_WARNING,
    HOOK_WRAP_FOR_CALL,
    HOOK_IS_PLAIN,
    HOOK_FOLLOW,
    HOOK_OUTCOME_OF,
    HOOK_RECORD_LATE,
    HOOK_SITE_OF,
    HOOK_STEMS_FROM_REJECTION,
    HOOK_ENTER_BY_HAND,
    HOOK_AENTER_BY_HAND,
    HOOK_EXIT_BY_HAND,
    HOOKS
} Hook;

typedef struct Permit Permit;

enum { PLAIN_CLASSES = 1024, PLAIN_CHOICES = 4 };

/* An instruction that is running. The frame is only ever compared. */
typedef struct {
    const void *frame;
    int offset;
} Site;

/* The latest lookup of a breaker's __exit__: see calls/with.c. */
typedef struct {
    Permit *permit; /* or NULL. Borrowed: a permit that is freed takes itself out */
    Site site;
#ifdef Py_GIL_DISABLED
    PyMutex mutex;
    char apart[128]; /* from other threads' cache lines */
#endif
} Lookup;

/* Without the GIL, threads are spread over many. */
#ifdef Py_GIL_DISABLED
enum { LOOKUPS = 64 };
#define LOOKUP_LOCK(lookup) PyMutex_Lock(&(lookup)->mutex)
#define LOOKUP_UNLOCK(lookup) PyMutex_Unlock(&(lookup)->mutex)
#else
enum { LOOKUPS = 1 };
#define LOOKUP_LOCK(lookup) ((void)0)
#define LOOKUP_UNLOCK(lookup) ((void)0)
#endif

typedef struct {
    PyTypeObject *types[TYPES];
    PyObject *hooks[HOOKS];
    PyObject *states[TC_STATES];
    PyObject *reasons[TC_REASONS];
    PyObject *probes;      /* a context variable: a tuple of the probes shared with this context */
    void *spare_permit;    /* the memory of the last one freed; used only under the GIL */
    atomic_size_t detours; /* shared probes and late calls; while 0, no call looks for either */
    atomic_size_t late_calls; /* see call_record_late */
    Lookup lookups[LOOKUPS];
    tc_scrapes scrapes; /* guarded by the module's critical section */
    atomic_uintptr_t plain_classes[PLAIN_CLASSES + PLAIN_CHOICES]; /* see calls/results.h */
} Module;

#endif
