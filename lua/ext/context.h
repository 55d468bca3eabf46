/* What the module keeps for each Lua state. */
#ifndef TRIPCOIL_LUA_CONTEXT_H
#define TRIPCOIL_LUA_CONTEXT_H

#include "userdata.h"

/* Its memory lasts until every finalizer has run. */
typedef struct tripcoil_context {
    size_t probes; /* running probes, on which a nested call may ride */
    /* Inside nginx: the requests that are over, and that Lua has yet to tidy up after. */
    struct tripcoil_watch *ended;
    /* Two functions that nginx exports. The stream module has no status to give. */
    struct nginx_cleanup *(*add_cleanup)(void *request, size_t size);
    int (*status_of)(void *request);
} context;

context *context_get(lua_State *L);
void context_open(lua_State *L);

#endif
