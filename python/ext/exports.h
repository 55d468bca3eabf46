/* What the files beside module.c add to the module. _core.pyi describes each function. */
#ifndef TRIPCOIL_EXT_EXPORTS_H
#define TRIPCOIL_EXT_EXPORTS_H

#include "ext/base/cpython.h"

extern PyType_Spec breaker_spec;
extern PyMethodDef breaker_functions[], group_functions[], metrics_functions[], pool_functions[],
    settings_functions[], store_functions[], testing_functions[];

PyObject *metrics_table(void);

#endif
