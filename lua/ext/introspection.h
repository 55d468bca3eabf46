/* What the `debug` and `coroutine` libraries would tell, since an embedder may leave them out. */
#ifndef TRIPCOIL_LUA_INTROSPECTION_H
#define TRIPCOIL_LUA_INTROSPECTION_H

#include "userdata.h"

void introspection_open(lua_State *L);

#endif
