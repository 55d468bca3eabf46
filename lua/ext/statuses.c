#include "statuses.h"

#define STATUSES_TYPE "tripcoil.native.statuses"

static bool add_list(lua_State *L, int list, tc_statuses *into, tc_outcome as, tc_error *error)
{
    size_t count = lua_istable(L, list) ? lua_rawlen(L, list) : 0;
    for (size_t i = 1; i <= count; i++) {
        lua_rawgeti(L, list, (int)i);
        if (!tc_statuses_add(into, as, lua_tonumber(L, -1), error))
            return false;
        lua_pop(L, 1);
    }
    return true;
}

/* statuses(failing list?, ignored list?, retry_after) -> statuses */
static int statuses_new(lua_State *L)
{
    lua_settop(L, 3);
    tc_statuses *statuses = box_new(L, STATUSES_TYPE, sizeof *statuses);
    tc_error error;
    statuses->own_failures = lua_istable(L, 1);
    bool valid = add_list(L, 1, statuses, TC_FAILURE, &error) &&
                 add_list(L, 2, statuses, TC_IGNORED, &error) &&
                 (!lua_toboolean(L, 3) || tc_statuses_allow_retry_after(statuses, &error));
    return valid ? 1 : error_raise(L, &error);
}

int status_outcome(const void *statuses, int status)
{
    return (int)tc_status_outcome(statuses, status);
}

/* status_outcome(statuses?, status) -> outcome */
static int outcome(lua_State *L)
{
    lua_pushinteger(L, status_outcome(lua_touserdata(L, 1), (int)lua_tointeger(L, 2)));
    return 1;
}

/* delay_is_obeyed(statuses, status) -> boolean */
static int delay_is_obeyed(lua_State *L)
{
    const tc_statuses *statuses = luaL_checkudata(L, 1, STATUSES_TYPE);
    lua_pushboolean(L, tc_status_delay_is_obeyed(statuses, (int)lua_tointeger(L, 2)));
    return 1;
}

/* grpc_status(code) -> the HTTP status that it counts as */
static int grpc_status(lua_State *L)
{
    lua_pushinteger(L, tc_grpc_status((int)lua_tointeger(L, 1)));
    return 1;
}

void statuses_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"statuses", statuses_new},
        {"status_outcome", outcome},
        {"delay_is_obeyed", delay_is_obeyed},
        {"grpc_status", grpc_status},
        {NULL, NULL},
    };
    type_define(L, STATUSES_TYPE, NULL);
    functions_add(L, functions);
}
