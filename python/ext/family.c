/* Family: the settings and listeners of a group or a pool, checked once, and the members' maker. */
#include "binding.h"

static PyObject *family_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"name", "settings", "pool", NULL};
    const Module *module = PyType_GetModuleState(type);
    PyObject *name, *given;
    int pool;
    size_t length;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO!p:Family", names, &name, &PyDict_Type,
                                     &given, &pool) ||
        !name_as_text(module, name, &length))
        return NULL;
    PyObject *keywords = PyDict_Copy(given);
    Family *self = keywords ? (Family *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        self->name = PyUnicode_FromObject(name);
        if (self->name)
            self->listeners = PyObject_CallNoArgs(module->imports[PY_NEW_LISTENERS]);
        if (!self->listeners || settings_parse(module, pool ? TC_FOR_POOL : TC_FOR_GROUP, keywords,
                                               &self->settings, &self->objects) < 0)
            Py_CLEAR(self);
    }
    Py_XDECREF(keywords);
    return (PyObject *)self;
}

static PyObject *member_new(Family *self, PyObject *key, const Objects *objects)
{
    PyObject *owner = PyType_GetModule(Py_TYPE(self));
    if (!owner)
        return NULL;
    if (!PyUnicode_Check(key))
        return PyErr_Format(PyExc_TypeError, "a %s must be a string, not %.120R",
                            self->settings.scope == TC_FOR_POOL ? "host" : "key", key);
    Py_ssize_t parent_length, key_length;
    const char *parent = PyUnicode_AsUTF8AndSize(self->name, &parent_length);
    const char *text = parent ? PyUnicode_AsUTF8AndSize(key, &key_length) : NULL;
    if (!text)
        return NULL;
    char name[TC_NAME_MAX];
    tc_error error;
    size_t length =
        tc_member_name(name, parent, (size_t)parent_length, text, (size_t)key_length, &error);
    tc_store *store = store_handle(objects->store);
    tc_breaker *handle =
        length ? tc_breaker_new(name, length, &self->settings, store, &error) : NULL;
    if (!handle)
        return error_from_core(PyModule_GetState(owner), &error);
    return breaker_wrap(owner, handle, objects, key, self->listeners);
}

static PyObject *family_member(Family *self, PyObject *key)
{
    return member_new(self, key, &self->objects);
}

static PyObject *family_private_member(Family *self, PyObject *key)
{
    Objects objects = self->objects;
    objects.store = NULL;
    return member_new(self, key, &objects);
}

static PyObject *family_max_size(Family *self, void *Py_UNUSED(closure))
{
    return value_as_object(tc_setting_get(&self->settings, TC_MAX_SIZE));
}

static int family_traverse(Family *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->listeners);
    return objects_traverse(&self->objects, visit, arg);
}

static void family_dealloc(Family *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->name);
    Py_XDECREF(self->listeners);
    objects_clear(&self->objects);
    object_free(self);
}

static PyMethodDef family_methods[] = {
    {"member", METHOD(family_member), METH_O, NULL},
    {"private_member", METHOD(family_private_member), METH_O, NULL},
    {0},
};

static PyGetSetDef family_getset[] = {
    {"max_size", (getter)family_max_size, NULL, NULL, NULL},
    {0},
};

static PyMemberDef family_members[] = {
    {"name", T_OBJECT, offsetof(Family, name), READONLY, NULL},
    {"listeners", T_OBJECT, offsetof(Family, listeners), READONLY, NULL},
    {0},
};

static PyType_Slot family_slots[] = {
    {Py_tp_new, family_new},
    {Py_tp_methods, family_methods},
    {Py_tp_getset, family_getset},
    {Py_tp_members, family_members},
    {Py_tp_traverse, family_traverse},
    {Py_tp_dealloc, family_dealloc},
    {0},
};

PyType_Spec family_spec = {
    .name = "tripcoil._core.Family",
    .basicsize = sizeof(Family),
    .flags = FINAL_TYPE | Py_TPFLAGS_HAVE_GC,
    .slots = family_slots,
};
