/* The module tripcoil._core: its state, one per interpreter, and what it exports. */
#include "ext/base/awaitable.h"
#include "ext/calls/guard.h"
#include "ext/calls/permit.h"
#include "ext/calls/with.h"
#include "ext/exports.h"
#include "ext/statuses.h"

static PyType_Spec *const specs[TYPES] = {
    [TYPE_BREAKER] = &breaker_spec, [TYPE_PERMIT] = &permit_spec,       [TYPE_GUARD] = &guard_spec,
    [TYPE_PROBE] = &probe_spec,     [TYPE_AWAITABLE] = &awaitable_spec, [TYPE_EXIT] = &exit_spec,
};

static PyMethodDef *const functions[] = {
    breaker_functions,  group_functions, metrics_functions, pool_functions,
    settings_functions, store_functions, testing_functions,
};

static const struct {
    const char *name;
    int value;
} constants[] = {
    {"FOR_BREAKER", TC_FOR_BREAKER},   {"FOR_GROUP", TC_FOR_GROUP},
    {"FOR_POOL", TC_FOR_POOL},         {"FOR_STORE", TC_FOR_STORE},
    {"STORE_CREATE", TC_STORE_CREATE}, {"STORE_ATTACH", TC_STORE_ATTACH},
    {"STORE_VIEW", TC_STORE_VIEW},     {"NAME_MAX", TC_NAME_MAX},
};

static const char *const hook_names[HOOKS] = {
    [HOOK_REJECTED_ERROR] = "RejectedError",
    [HOOK_CIRCUIT_OPEN_ERROR] = "CircuitOpenError",
    [HOOK_BULKHEAD_FULL_ERROR] = "BulkheadFullError",
    [HOOK_STORE_ERROR] = "StoreError",
    [HOOK_STATE] = "State",
    [HOOK_STATE_EVENT] = "StateEvent",
    [HOOK_CALL_EVENT] = "CallEvent",
    [HOOK_ALL_LISTENERS] = "of_all_breakers",
    [HOOK_LOG_TRANSITION] = "log_transition",
    [HOOK_LOG_WARNING] = "log_warning",
    [HOOK_WRAP_FOR_CALL] = "wrap_for_call",
    [HOOK_IS_PLAIN] = "is_plain",
    [HOOK_FOLLOW] = "follow",
    [HOOK_OUTCOME_OF] = "outcome_of",
    [HOOK_RECORD_LATE] = "record_late",
    [HOOK_SITE_OF] = "site_of",
    [HOOK_STEMS_FROM_REJECTION] = "stems_from_rejection",
    [HOOK_ENTER_BY_HAND] = "enter_by_hand",
    [HOOK_AENTER_BY_HAND] = "aenter_by_hand",
    [HOOK_EXIT_BY_HAND] = "exit_by_hand",
};

/* Runs while the package is imported, before any other function. Calls read the hooks without a
 * lock, so the first ones stay. */
static PyObject *set_hooks(PyObject *owner, PyObject *hooks)
{
    Module *module = PyModule_GetState(owner);
    for (int i = 0; i < HOOKS; i++) {
        if (!module->hooks[i] && !(module->hooks[i] = PyObject_GetAttrString(hooks, hook_names[i])))
            return NULL;
    }
    for (tc_state state = 0; state < TC_STATES; state++) {
        if (!module->states[state] && !(module->states[state] = PyObject_CallFunction(
                                            module->hooks[HOOK_STATE], "s", tc_state_name(state))))
            return NULL;
    }
    Py_RETURN_NONE;
}

static int add_types(PyObject *owner, Module *module)
{
    for (int i = 0; i < TYPES; i++) {
        module->types[i] = (PyTypeObject *)PyType_FromModuleAndSpec(owner, specs[i], NULL);
        if (!module->types[i] || (i < TYPE_PROBE && PyModule_AddType(owner, module->types[i]) < 0))
            return -1;
    }
    return with_install(module);
}

static int add_constants(PyObject *owner)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(constants); i++) {
        if (PyModule_AddIntConstant(owner, constants[i].name, constants[i].value) < 0)
            return -1;
    }
    bool is_main = PyInterpreterState_Get() == PyInterpreterState_Main();
    if (PyModule_AddStringConstant(owner, "VERSION", TC_VERSION) < 0 ||
        PyModule_AddObjectRef(owner, "IN_MAIN_INTERPRETER", is_main ? Py_True : Py_False) < 0)
        return -1;
    PyObject *metrics = metrics_table();
    int status = PyModule_AddObjectRef(owner, "METRICS", metrics);
    Py_XDECREF(metrics);
    return status;
}

static int module_exec(PyObject *owner)
{
    Module *module = PyModule_GetState(owner);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(functions); i++) {
        if (PyModule_AddFunctions(owner, functions[i]) < 0)
            return -1;
    }
    for (tc_reason reason = 0; reason < TC_REASONS; reason++) {
        if (!(module->reasons[reason] = PyUnicode_InternFromString(tc_reason_name(reason))))
            return -1;
    }
    module->probes = PyContextVar_New("tripcoil.probes", NULL);
    return !module->probes || add_types(owner, module) < 0 ? -1 : add_constants(owner);
}

static int module_traverse(PyObject *owner, visitproc visit, void *arg)
{
    Module *module = PyModule_GetState(owner);
    for (int i = 0; i < TYPES; i++)
        Py_VISIT(module->types[i]);
    for (int i = 0; i < HOOKS; i++)
        Py_VISIT(module->hooks[i]);
    for (int i = 0; i < TC_STATES; i++)
        Py_VISIT(module->states[i]);
    Py_VISIT(module->probes);
    return 0;
}

/* There is no m_clear, so that a breaker that is used late in shutdown finds the state whole.
 * Types, classes and functions break every cycle through it by clearing themselves. */
static void module_free(void *owner)
{
    Module *module = PyModule_GetState(owner);
    tc_scrapes_clear(&module->scrapes);
    if (module->spare_permit)
        PyObject_GC_Del(module->spare_permit);
    for (int i = 0; i < TYPES; i++)
        Py_CLEAR(module->types[i]);
    for (int i = 0; i < HOOKS; i++)
        Py_CLEAR(module->hooks[i]);
    for (int i = 0; i < TC_STATES; i++)
        Py_CLEAR(module->states[i]);
    for (int i = 0; i < TC_REASONS; i++)
        Py_CLEAR(module->reasons[i]);
    Py_CLEAR(module->probes);
}

static PyMethodDef module_methods[] = {
    {"set_hooks", set_hooks, METH_O, NULL},
    {"failing_statuses", statuses_failing, METH_VARARGS, NULL},
    {"grpc_status", statuses_from_grpc, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot module_slots[] = {
    {Py_mod_exec, module_exec},
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tripcoil._core",
    .m_doc = "The binding of tripcoil's C core. Import its public names from tripcoil.",
    .m_size = sizeof(Module),
    .m_methods = module_methods,
    .m_slots = module_slots,
    .m_traverse = module_traverse,
    .m_free = module_free,
};

PyMODINIT_FUNC PyInit__core(void)
{
    return PyModuleDef_Init(&module_definition);
}
