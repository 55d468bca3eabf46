/* Settings and names, between Python's objects and the core's values. The core judges them. */
#ifndef TRIPCOIL_EXT_SETTINGS_H
#define TRIPCOIL_EXT_SETTINGS_H

#include "ext/base/state.h"

/* Sets each item of a dict, and leaves the settings unfinished. */
int settings_from(const Module *module, tc_scope scope, PyObject *given, tc_settings *settings);

/* A breaker's own, without those that are Python objects. */
PyObject *settings_as_dict(const tc_settings *settings);

/* Checks a duration that is an argument of one function. */
int setting_seconds(const Module *module, tc_setting setting, PyObject *value, double *seconds);

/* Raises the error for an object that is unfit for the setting. */
PyObject *setting_refuse(const Module *module, tc_setting setting, PyObject *value);

PyObject *value_as_object(tc_value value);

/* Checks a name, and borrows its UTF-8. */
const char *name_as_text(const Module *module, PyObject *name, size_t *length);

#endif
