/* What resolve.c needs of the table of settings. */
#ifndef TRIPCOIL_SETTINGS_H
#define TRIPCOIL_SETTINGS_H

#include "tripcoil.h"

/* 0 for a setting that the scope does not take. */
double tc_setting_default(tc_setting setting, tc_scope scope);

/* Whether only the fixed rules have it. */
bool tc_setting_is_fixed(tc_setting setting);

#endif
