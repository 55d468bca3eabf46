/* What the files of the extension share.
 *
 * Unless a comment says otherwise, a function borrows its arguments, returns a new reference, and
 * fails with NULL or -1 and an exception set. Fields marked "fixed" are written once, before any
 * other thread can see the object, so the path of a call reads them without a lock.
 */
#ifndef TRIPCOIL_BINDING_H
#define TRIPCOIL_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <structmember.h>

#include "tripcoil.h"

#pragma GCC visibility push(hidden)

/* Before 3.13 there is always a GIL. */
#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define FINAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define INTERNAL_TYPE (FINAL_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Room for any name after tc_quote. */
#define QUOTED_MAX (TC_NAME_MAX * 6 + 8)

/* ---- module.c ----------------------------------------------------------------------------- */

typedef enum {
    TYPE_BREAKER,
    TYPE_PERMIT,
    TYPE_GUARD,
    TYPE_STORE,
    TYPE_FAMILY,
    TYPE_ROTATION,
    TYPE_LOAN,
    TYPE_READY,
    TYPE_EXIT,
    TYPES
} TypeId;

/* Objects of the package's Python modules and of the standard library. */
typedef enum {
    PY_REJECTED_ERROR,
    PY_CIRCUIT_OPEN_ERROR,
    PY_BULKHEAD_FULL_ERROR,
    PY_STORE_ERROR,
    PY_STATE,
    PY_STATS,
    PY_STATE_EVENT,
    PY_CALL_EVENT,
    PY_NEW_LISTENERS,
    PY_LOG_TRANSITION,
    PY_LOG_WARNING,
    PY_DECORATE,
    PY_SHIM_FOR_CALL,
    PY_FOLLOW,
    PY_TRACK,
    PY_TRACK_STORE,
    PY_REDUCE_BREAKER,
    PY_TIMEDELTA,
    PY_ABSPATH,
    PY_IS_ASYNC,
    IMPORTS
} ImportId;

typedef struct Permit Permit;

/* Owns a permit, or has NULL: see statement.c. Without the GIL, threads are spread over many. */
#ifdef Py_GIL_DISABLED
enum { SEATS = 64 };
typedef struct {
    char apart[120]; /* from other threads' cache lines */
    _Atomic(Permit *) permit;
} Seat;
#else
enum { SEATS = 1 };
typedef struct {
    Permit *permit;
} Seat;
#endif

typedef struct {
    PyTypeObject *types[TYPES];
    PyObject *imports[IMPORTS];
    PyObject *states[TC_STATES];
    PyObject *reasons[TC_REASONS];
    PyObject *loans;    /* a context variable: a tuple of the probes lent to this context */
    void *spare_permit; /* the memory of the last one freed; used only under the GIL */
    atomic_size_t lent; /* while 0, no call needs to read `loans` */
    Seat seats[SEATS];
} Module;

void object_share(PyObject *object);

/* Passes a new object to one of the functions that list them. Steals it, and passes NULL on. */
PyObject *object_track(const Module *module, ImportId tracker, PyObject *object);
void object_free(void *object);

/* ---- errors.c ----------------------------------------------------------------------------- */

/* Both return NULL. error_raise steals `error`, and leaves its traceback and context alone. */
PyObject *error_from_core(const Module *module, const tc_error *error);
PyObject *error_raise(PyObject *error);
PyObject *error_take(void);

/* ---- settings.c --------------------------------------------------------------------------- */

/* The settings that are Python objects, each NULL if it was not given. */
typedef struct {
    PyObject *errors; /* flat tuples of classes and predicates */
    PyObject *ignore;
    PyObject *is_failure;
    PyObject *store;
    PyObject *clock;
} Objects;

int settings_set(const Module *module, tc_settings *settings, PyObject *name, PyObject *value);
int settings_parse(const Module *module, tc_scope scope, PyObject *keywords, tc_settings *settings,
                   Objects *objects);
PyObject *settings_as_dict(const tc_settings *settings, const Objects *objects);
int setting_seconds(const Module *module, tc_setting setting, PyObject *value, double *seconds);
int setting_refuse(const Module *module, tc_setting setting, PyObject *value);

/* Refuses an async function, whose coroutine would be taken for a true answer. */
int setting_check_sync(const Module *module, tc_setting setting, PyObject *function);
PyObject *value_as_object(tc_value value);
const char *name_as_text(const Module *module, PyObject *name, size_t *length);

void objects_copy(Objects *to, const Objects *from);
int objects_traverse(const Objects *objects, visitproc visit, void *arg);
void objects_clear(Objects *objects);

/* ---- breaker.c ---------------------------------------------------------------------------- */

/* The running blocks that were entered by hand. Guarded by the breaker's critical section. */
typedef struct {
    Permit **buckets; /* `size` chains by frame, then `size` chains by context */
    size_t size;
    size_t count;
    uint64_t entered;
} Blocks;

typedef struct Lane Lane;

typedef struct {
    PyObject base;
    /* Fixed. */
    tc_breaker *handle;
    Module *module;
    Objects objects;
    PyObject *listeners[2]; /* its own and its family's, or its own twice: see events.c */
    PyObject *name;
    PyObject *key;   /* in its group or pool, or NULL */
    PyObject *owner; /* the module object, which keeps `module` allocated */

    PyObject *weak_references;
    Blocks blocks;
    Lane *lanes;    /* or NULL; fixed while the breaker can be reached */
    uint64_t maker; /* the id of the thread that opened the lanes */
} Breaker;

extern PyType_Spec breaker_spec;

/* Takes over `handle`, also when it fails. `key` and `family_listeners` may be NULL. */
PyObject *breaker_wrap(PyObject *owner, tc_breaker *handle, const Objects *objects, PyObject *key,
                       PyObject *family_listeners);

/* Gives TC_NOW, or what the user's clock says. `clock` may be NULL. */
int clock_read(PyObject *clock, double *now);

/* ---- parking.c ---------------------------------------------------------------------------- */

enum { NO_LANE = -1 };

#ifdef Py_GIL_DISABLED
/* From parking_open on, only the cycle collector frees the breaker. */
void parking_open(Breaker *breaker);
void parking_close(Breaker *breaker);
int parking_traverse(Breaker *breaker, visitproc visit, void *arg);

/* Gives the thread's lane, or NO_LANE, which the next two do not take. */
int parking_lane(const Breaker *breaker, const PyThreadState *thread);

/* Gives a new permit its reference to the breaker. */
void parking_take(Breaker *breaker, int lane);

/* Steals a freed permit's references to the breaker and to its type. */
void parking_leave(Breaker *breaker, int lane);
#else
#define parking_open(breaker) ((void)0)
#define parking_close(breaker) ((void)0)
#define parking_traverse(breaker, visit, arg) 0
#define parking_lane(breaker, thread) NO_LANE
#define parking_take(breaker, lane) Py_UNREACHABLE()
#endif

/* ---- fleet.c: methods of Breaker ---------------------------------------------------------- */

PyObject *fleet_take(Breaker *self, PyObject *args);
PyObject *fleet_synced(Breaker *self, PyObject *unused);
PyObject *fleet_judge(Breaker *self, PyObject *args);
PyObject *fleet_cooldown(Breaker *self, PyObject *args);
PyObject *fleet_order(Breaker *self, PyObject *args);
PyObject *fleet_probe(Breaker *self, PyObject *args);
PyObject *fleet_probes(Breaker *self, PyObject *unused);

/* ---- metrics.c: functions of the module --------------------------------------------------- */

PyObject *metrics_table(void);
PyObject *metrics_read(PyObject *owner, PyObject *breakers);
PyObject *metrics_text(PyObject *owner, PyObject *breakers);

/* ---- events.c ----------------------------------------------------------------------------- */

/* In the order of the fields of tripcoil._events.Listeners. */
typedef enum { EVENT_STATE, EVENT_SUCCESS, EVENT_FAILURE, EVENT_REJECTED } EventKind;

#define LISTENERS_OF(breaker, whose, kind) PyTuple_GET_ITEM((breaker)->listeners[whose], kind)
#define HAS_LISTENERS(breaker, kind)                                                               \
    (PyDict_GET_SIZE(LISTENERS_OF(breaker, 0, kind)) |                                             \
     PyDict_GET_SIZE(LISTENERS_OF(breaker, 1, kind)))

/* These never fail, and need that no exception is set. `error` may be NULL. */
void events_announce(Breaker *breaker, tc_result result);
void events_call(Breaker *breaker, EventKind kind, PyObject *error);
void events_warn(Breaker *breaker, const char *warning);

/* ---- filters.c ---------------------------------------------------------------------------- */

PyObject *filter_flatten(const Module *module, tc_setting setting, PyObject *filter);

/* These never fail, and need that no exception is set. */
tc_outcome outcome_of_error(Breaker *breaker, PyObject *error);
tc_outcome outcome_of_result(Breaker *breaker, PyObject *result);

/* ---- call.c ------------------------------------------------------------------------------- */

/* One call from admit to record. Like its permit, it may be moved but not copied. */
typedef struct {
    tc_permit permit;
    PyObject *loan; /* while nested calls may ride on it */
    bool shadowed;  /* it runs although it was rejected */
} Call;

/* What to run, and what to do instead. */
typedef struct {
    Breaker *breaker;
    PyObject *function;
    vectorcallfunc enter; /* from call_entry */
    PyObject *fallback;   /* or NULL */
    bool fallback_on_failure;
} Target;

/* These return 0 for an admission, 1 for a rejection, which is not yet raised, or -1. */
int call_admit(Breaker *breaker, Call *call, PyObject **rejection);
int call_admitted(Breaker *breaker, Call *call, tc_result result, PyObject **rejection);

/* Never fails, and needs that no exception is set. `delay` is a Retry-After in seconds, or 0. */
void call_record(Breaker *breaker, Call *call, tc_outcome outcome, double delay, PyObject *error);

/* Gives up a call without running any Python code. */
void call_abandon(Breaker *breaker, Call *call);

bool call_may_fall_back(const Call *call, tc_outcome outcome, PyObject *error);
vectorcallfunc call_entry(PyObject *function);
PyObject *call_run(const Target *target, PyObject *const *args, size_t nargsf, PyObject *kwnames);
PyObject *rejection_raise(PyObject *rejection);

/* ---- loan.c ------------------------------------------------------------------------------- */

extern PyType_Spec loan_spec;

/* Lets calls in this context ride on `call`, if it is a probe, until loan_end. */
int loan_begin(Breaker *breaker, Call *call);
void loan_end(Breaker *breaker, Call *call);
int loan_covers(Breaker *breaker);

/* ---- permit.c ----------------------------------------------------------------------------- */

typedef enum { BY_FRAME, BY_CONTEXT, INDEXES } BlockIndex;

/* An instruction that is running. The frame is only ever compared. */
typedef struct {
    const void *frame;
    int offset;
} Site;

struct Permit {
    PyObject base;
    /* Fixed. */
    Breaker *breaker;
    vectorcallfunc exit; /* or NULL, unless it was looked up as the breaker's __exit__ */
    Site site;           /* of that lookup */
    int lane;            /* see parking.c */

    /* Guarded by the permit's critical section. */
    Call call;
    bool tracking; /* a block or a shim will record it, so a verdict waits until then */
    bool decided;
    bool settled; /* from then on, these fields belong to the thread that set this */
    tc_outcome verdict;
    double delay;
    PyObject *error; /* behind the verdict, or NULL */

    /* Its place in the breaker's Blocks. */
    uint64_t order;
    struct {
        PyObject *key;
        Permit *next;
        Permit **link; /* the pointer that points here, or NULL outside the table */
    } index[INDEXES];
};

extern PyType_Spec permit_spec;

/* Takes over `call`, also when it fails. */
Permit *permit_new(Breaker *breaker, Call *call);
Permit *permit_acquire(Breaker *breaker);

/* Makes a permit that holds no call yet. */
Permit *permit_empty(Breaker *breaker, int lane);

/* Admits a call on an empty permit, which is then tracking and lent, as at the start of a block.
 * permit_begin takes both steps. */
int permit_open(Permit *self);
Permit *permit_begin(Breaker *breaker);

/* Records a call that raised nothing. Takes no lock: no other thread may have the permit. */
void permit_complete(Permit *self, tc_outcome outcome);

/* The body of every __exit__: checks its arguments, and gives the exception or None, borrowed. */
PyObject *exit_error(PyObject *const *args, Py_ssize_t count);
bool permit_finish(Permit *self, PyObject *error);
PyObject *permit_exit(Permit *self, PyObject *const *args, Py_ssize_t count);

/* ---- statement.c: `with breaker` ---------------------------------------------------------- */

extern PyType_Spec exit_spec;

int statement_install(const Module *module);
PyObject *statement_enter(Breaker *breaker, PyObject *unused);

/* ---- blocks.c: __enter__ and __exit__ by hand --------------------------------------------- */

PyObject *blocks_enter(Breaker *breaker);
PyObject *blocks_exit(Breaker *breaker, PyObject *const *args, Py_ssize_t count);

/* Forgets the block of a permit that the caller holds, if it has one. */
void blocks_drop(Permit *permit);
int blocks_traverse(const Blocks *blocks, visitproc visit, void *arg);
void blocks_clear(Blocks *blocks);

/* ---- ready.c ------------------------------------------------------------------------------ */

extern PyType_Spec ready_spec;

/* Makes an awaitable that gives None or a permit at once. Steals `value`, and passes NULL on. */
PyObject *ready_new(const Module *module, PyObject *value);

/* ---- guard.c ------------------------------------------------------------------------------ */

extern PyType_Spec guard_spec;

PyObject *guard_new(Breaker *breaker, PyObject *args);

/* ---- store.c ------------------------------------------------------------------------------ */

extern PyType_Spec store_spec;

/* Takes a Store or a path. */
PyObject *store_from(const Module *module, PyObject *value);

/* Borrows from a Store, and passes NULL on. */
tc_store *store_handle(PyObject *store);

/* ---- family.c and rotation.c -------------------------------------------------------------- */

/* What the members of a group or a pool have in common. Fixed. */
typedef struct {
    PyObject base;
    PyObject *name;
    PyObject *listeners;
    Objects objects;
    tc_settings settings;
} Family;

extern PyType_Spec family_spec;
extern PyType_Spec rotation_spec;

#pragma GCC visibility pop

#endif
