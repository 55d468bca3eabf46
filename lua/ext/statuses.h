/* How HTTP statuses and gRPC codes count. */
#ifndef TRIPCOIL_LUA_STATUSES_H
#define TRIPCOIL_LUA_STATUSES_H

#include "userdata.h"

/* A tc_outcome. NULL `statuses` are the defaults. */
int status_outcome(const void *statuses, int status);

void statuses_open(lua_State *L);

#endif
