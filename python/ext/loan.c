/* Lending a probe to the calls made inside it.
 *
 * A context variable holds a tuple of loans. Contexts are copied into tasks and threads, and a
 * block may end in another context than it began in, so a loan is never taken out again: it is
 * marked as over, and left behind when the next one is added. */
#include "binding.h"

typedef struct {
    PyObject base;
    tc_breaker *handle;
    tc_permit permit; /* an image for tc_rides, which any thread may read; never recorded */
    atomic_bool running;
} Loan;

static Loan *running_loan(const Module *module, PyObject *loans, Py_ssize_t index)
{
    Loan *loan = (Loan *)PyTuple_GET_ITEM(loans, index);
    return Py_IS_TYPE(loan, module->types[TYPE_LOAN]) && atomic_load(&loan->running) ? loan : NULL;
}

static PyObject *current_loans(const Module *module)
{
    PyObject *loans;
    if (PyContextVar_Get(module->loans, NULL, &loans) < 0)
        return NULL;
    if (loans && PyTuple_CheckExact(loans))
        return loans;
    Py_XDECREF(loans);
    return PyTuple_New(0);
}

int loan_covers(Breaker *breaker)
{
    PyObject *loans = current_loans(breaker->module);
    if (!loans)
        return -1;
    bool rides = false;
    for (Py_ssize_t i = 0; !rides && i < PyTuple_GET_SIZE(loans); i++) {
        const Loan *loan = running_loan(breaker->module, loans, i);
        rides = loan && tc_rides(breaker->handle, loan->handle, &loan->permit);
    }
    Py_DECREF(loans);
    return rides;
}

static int add_to_context(const Module *module, Loan *loan)
{
    PyObject *old = current_loans(module);
    PyObject *kept = old ? Py_BuildValue("[O]", loan) : NULL;
    for (Py_ssize_t i = 0; kept && i < PyTuple_GET_SIZE(old); i++) {
        Loan *other = running_loan(module, old, i);
        if (other && PyList_Append(kept, (PyObject *)other) < 0)
            Py_CLEAR(kept);
    }
    PyObject *loans = kept ? PyList_AsTuple(kept) : NULL;
    PyObject *token = loans ? PyContextVar_Set(module->loans, loans) : NULL;
    int status = token ? 0 : -1;
    Py_XDECREF(token);
    Py_XDECREF(loans);
    Py_XDECREF(kept);
    Py_XDECREF(old);
    return status;
}

int loan_begin(Breaker *breaker, Call *call)
{
    if (!(call->permit.flags & TC_PERMIT_PROBE) || call->loan)
        return 0;
    Loan *loan = PyObject_New(Loan, breaker->module->types[TYPE_LOAN]);
    if (!loan)
        return -1;
    loan->handle = tc_breaker_retain(breaker->handle);
    loan->permit = call->permit;
    atomic_init(&loan->running, true);
    atomic_fetch_add(&breaker->module->lent, 1);
    call->loan = (PyObject *)loan;
    return add_to_context(breaker->module, loan);
}

void loan_end(Breaker *breaker, Call *call)
{
    atomic_store(&((Loan *)call->loan)->running, false);
    atomic_fetch_sub(&breaker->module->lent, 1);
    Py_CLEAR(call->loan);
}

static void loan_dealloc(Loan *self)
{
    tc_breaker_release(self->handle);
    object_free(self);
}

static PyType_Slot loan_slots[] = {{Py_tp_dealloc, loan_dealloc}, {0}};

PyType_Spec loan_spec = {
    .name = "tripcoil._core.Loan",
    .basicsize = sizeof(Loan),
    .flags = INTERNAL_TYPE,
    .slots = loan_slots,
};
