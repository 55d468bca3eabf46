/* The `with` statement: handing a block's permit to its own exit.
 *
 * The statement looks up __exit__ just before it calls __enter__, and keeps what it finds until the
 * block ends. So that lookup gives an empty permit, which __enter__ fills, and calling the permit
 * is the exit. Nothing is searched for, and if a signal's exception cuts in before the block has
 * begun, the interpreter drops the permit, which frees what it held.
 *
 * In between, the module notes the lookup. An entry that is not the next step after it, such as a
 * call of __enter__ by hand, goes to _by_hand.py, and so does the exit of an empty permit. That is
 * also where a `with` statement would go, slower but working, if its bytecode were to change. */
#include "ext/calls/with.h"

#include "ext/base/awaitable.h"
#include "ext/base/object.h"
#include "ext/calls/permit.h"

/* Bytes of bytecode from the lookup to the call. Code that does both by hand needs more. */
enum { DISTANCE = PY_VERSION_HEX >= 0x030E0000 ? 8 : 0 };

/* The descriptor in the place of Breaker.__exit__ or __aexit__. Fixed. */
typedef struct {
    PyObject base;
    PyObject *method; /* the one it replaced */
    vectorcallfunc exit;
} Exit;

static inline Lookup *lookup_of_thread(Module *module)
{
    return &module->lookups[LOOKUPS > 1 ? PyThreadState_GetID(PyThreadState_Get()) % LOOKUPS : 0];
}

static inline Site current_site(void)
{
    PyFrameObject *frame = PyEval_GetFrame();
    return (Site){.frame = frame, .offset = frame ? PyFrame_GetLasti(frame) : 0};
}

/* Gives the permit that the same statement has just looked up on this breaker, or NULL. This thread
 * made such a permit, so no other can be freeing it. Threads that share a Lookup may replace each
 * other's. */
static Permit *take_expected(Breaker *breaker)
{
    Site site = current_site();
    Lookup *lookup = lookup_of_thread(breaker->module);
    LOOKUP_LOCK(lookup);
    Permit *permit = lookup->permit;
    if (permit && site.frame && site.frame == lookup->site.frame &&
        site.offset == lookup->site.offset + DISTANCE && permit->breaker == breaker) {
        Py_INCREF(permit);
        lookup->permit = NULL;
        permit->lookup = NULL;
    } else {
        permit = NULL;
    }
    LOOKUP_UNLOCK(lookup);
    return permit;
}

/* Steals the permit. */
static inline PyObject *opened(Permit *permit)
{
    if (UNLIKELY(permit_open(permit) < 0))
        Py_CLEAR(permit);
    return (PyObject *)permit;
}

PyObject *with_enter(Breaker *breaker, PyObject *Py_UNUSED(unused))
{
    Permit *permit = take_expected(breaker);
    if (UNLIKELY(!permit))
        return PyObject_CallOneArg(breaker->module->hooks[HOOK_ENTER_BY_HAND], (PyObject *)breaker);
    return opened(permit);
}

PyObject *with_aenter(Breaker *breaker, PyObject *Py_UNUSED(unused))
{
    const Module *module = breaker->module;
    Permit *permit = take_expected(breaker);
    if (UNLIKELY(!permit))
        return PyObject_CallOneArg(module->hooks[HOOK_AENTER_BY_HAND], (PyObject *)breaker);
    return awaitable_new(module, opened(permit));
}

PyObject *with_exit_by_hand(Breaker *breaker, PyObject *const *args, Py_ssize_t count)
{
    PyObject *leave = breaker->module->hooks[HOOK_EXIT_BY_HAND], *error = exit_error(args, count);
    PyObject *found = error ? PyObject_CallFunctionObjArgs(leave, breaker, error, NULL) : NULL;
    int status = found ? 0 : -1;
    if (found == Py_False)
        status = events_warn(breaker, "was exited by a task or thread that did not enter it, so "
                                      "nothing was recorded; use `with breaker.acquire()` there");
    Py_XDECREF(found);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *with_aexit_by_hand(Breaker *breaker, PyObject *const *args, Py_ssize_t count)
{
    return awaitable_new(breaker->module, with_exit_by_hand(breaker, args, count));
}

/* Whether only the statement holds it, as when there is no `as`. */
static inline bool is_unshared(Permit *permit)
{
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    return PyUnstable_Object_IsUniquelyReferenced((PyObject *)permit);
#else
    return Py_REFCNT((PyObject *)permit) == 1;
#endif
}

static PyObject *with_exit(PyObject *callable, PyObject *const *args, size_t nargsf,
                           PyObject *kwnames)
{
    Permit *permit = (Permit *)callable;
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    if (UNLIKELY(kwnames && PyTuple_GET_SIZE(kwnames)))
        return PyErr_Format(PyExc_TypeError, "__exit__ takes no keyword arguments");
    if (UNLIKELY(!permit->tracking))
        return with_exit_by_hand(permit->breaker, args, count);
    if (count != 3 || args[1] != Py_None || !is_unshared(permit))
        return permit_exit(permit, args, count);
    return permit_complete(permit) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *with_aexit(PyObject *callable, PyObject *const *args, size_t nargsf,
                            PyObject *kwnames)
{
    const Module *module = ((Permit *)callable)->breaker->module;
    return awaitable_new(module, with_exit(callable, args, nargsf, kwnames));
}

static PyObject *exit_bind(Exit *self, PyObject *instance, PyObject *owner)
{
    if (UNLIKELY(!instance || !PyObject_TypeCheck(instance, PyDescr_TYPE(self->method))))
        return Py_TYPE(self->method)->tp_descr_get(self->method, instance, owner);
    Breaker *breaker = (Breaker *)instance;
    Permit *permit = permit_empty(breaker);
    if (!permit)
        return NULL;
    permit->exit = self->exit;
    Site site = current_site();
    Lookup *lookup = permit->lookup = lookup_of_thread(breaker->module);
    LOOKUP_LOCK(lookup);
    lookup->permit = permit;
    lookup->site = site;
    LOOKUP_UNLOCK(lookup);
    return (PyObject *)permit;
}

static PyObject *exit_call(Exit *self, PyObject *args, PyObject *kwargs)
{
    return PyObject_Call(self->method, args, kwargs);
}

static int exit_traverse(Exit *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->method);
    return 0;
}

static void exit_dealloc(Exit *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->method);
    object_free(self);
}

static int replace(const Module *module, const char *name, vectorcallfunc exit)
{
    PyTypeObject *type = module->types[TYPE_BREAKER];
    Exit *self = (Exit *)PyType_GenericAlloc(module->types[TYPE_EXIT], 0);
    if (!self)
        return -1;
    self->exit = exit;
    self->method = PyObject_GetAttrString((PyObject *)type, name);
    object_share((PyObject *)self);
    int status = self->method ? PyDict_SetItemString(type->tp_dict, name, (PyObject *)self) : -1;
    PyType_Modified(type);
    Py_DECREF(self);
    return status;
}

int with_install(const Module *module)
{
    if (replace(module, "__exit__", with_exit) < 0)
        return -1;
    return replace(module, "__aexit__", with_aexit);
}

static PyType_Slot exit_slots[] = {
    {Py_tp_descr_get, exit_bind},
    {Py_tp_call, exit_call},
    {Py_tp_traverse, exit_traverse},
    {Py_tp_dealloc, exit_dealloc},
    {0},
};

PyType_Spec exit_spec = {
    .name = "tripcoil._core.Exit",
    .basicsize = sizeof(Exit),
    .flags = INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC,
    .slots = exit_slots,
};
