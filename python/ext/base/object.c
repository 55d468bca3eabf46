#include "ext/base/object.h"

/* Without the GIL, threads that load one object fight over its reference count. This stops the
 * interpreter from counting, at the price that only the cycle collector frees the object. */
void object_share(PyObject *object)
{
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    PyUnstable_Object_EnableDeferredRefcount(object);
#else
    (void)object;
#endif
}

PyObject *list_with(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

PyObject *dict_with(PyObject *dict, const char *key, PyObject *value)
{
    if (!value || PyDict_SetItemString(dict, key, value) < 0)
        Py_CLEAR(dict);
    Py_XDECREF(value);
    return dict;
}

/* The last step of every deallocator: an instance of a heap type owns a reference to it. */
void object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    type->tp_free(object);
    Py_DECREF(type);
}
