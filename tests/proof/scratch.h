/* Settings from numbers, and a store file that is removed at exit. */
#ifndef TRIPCOIL_PROOF_SCRATCH_H
#define TRIPCOIL_PROOF_SCRATCH_H

#include "tripcoil.h"

/* `values` has TC_SETTINGS numbers, indexed by tc_setting. Those that are 0 keep their defaults,
 * and negative ones are off. */
tc_settings settings_from(tc_scope scope, const double *values);

const char *scratch_path(void);

/* Replaces the file with an empty store. */
tc_store *scratch_store(unsigned capacity);

#endif
