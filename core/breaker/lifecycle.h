#ifndef TRIPCOIL_LIFECYCLE_H
#define TRIPCOIL_LIFECYCLE_H

#include "breaker/handle.h"

/* Makes a handle that only watches. Without `needs_settings`, the defaults stand in for damaged
 * ones, so that such a name can still be removed. */
tc_breaker *tc_handle_watch(tc_store *store, const char *name, size_t length, bool needs_settings,
                            tc_error *error);

#endif
