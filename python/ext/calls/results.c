#include "ext/calls/results.h"

#include "ext/base/errors.h"

/* Called when the class at `address` dies, before another can be made there. */
static PyObject *forget(PyObject *owner, PyObject *number)
{
    uintptr_t address = (uintptr_t)PyLong_AsVoidPtr(number);
    atomic_uintptr_t *entries = results_entry(PyModule_GetState(owner), address);
    for (int i = 0; i < PLAIN_CHOICES; i++) {
        if (atomic_load(&entries[i]) == address)
            atomic_store(&entries[i], 0);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int ask(const Module *module, PyTypeObject *type)
{
    static PyMethodDef definition = {"forget", forget, METH_O, NULL};
    PyObject *owner = PyType_GetModule(module->types[TYPE_BREAKER]);
    PyObject *on_death = owner ? PyCFunction_New(&definition, owner) : NULL;
    PyObject *answer =
        on_death ? PyObject_CallFunctionObjArgs(module->hooks[HOOK_IS_PLAIN], type, on_death, NULL)
                 : NULL;
    int plain = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    Py_XDECREF(on_death);
    return plain;
}

int results_classify(Module *module, PyTypeObject *type)
{
    uintptr_t address = (uintptr_t)type;
    atomic_uintptr_t *entries = results_entry(module, address), *chosen = entries;
    for (int i = PLAIN_CHOICES - 1; i >= 0; i--) {
        uintptr_t entry = atomic_load_explicit(&entries[i], memory_order_relaxed);
        if (entry == address)
            return 1;
        if (!entry)
            chosen = &entries[i];
    }
    int plain = ask(module, type);
    if (plain > 0)
        atomic_store(chosen, address);
    if (plain >= 0)
        return plain;
    /* As when memory or the stack has run out. The call's result must not be lost for that. */
    PyObject *interrupt = NULL;
    error_report((PyObject *)type, &interrupt);
    return interrupt_raise(interrupt) < 0 ? -1 : 1;
}
