/* Making and freeing objects. */
#ifndef TRIPCOIL_EXT_OBJECT_H
#define TRIPCOIL_EXT_OBJECT_H

#include "ext/base/state.h"

void object_share(PyObject *object);
void object_free(void *object);

/* These steal the container and the item, which may be NULL, and return the container or NULL. */
PyObject *list_with(PyObject *list, PyObject *item);
PyObject *dict_with(PyObject *dict, const char *key, PyObject *value);

#endif
