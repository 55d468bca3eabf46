#include "userdata.h"

#include <stdlib.h>
#include <string.h>

#define ALLOCATION_TYPE "tripcoil.native.allocation"

void type_define(lua_State *L, const char *name, lua_CFunction finalizer)
{
    luaL_newmetatable(L, name);
    if (finalizer) {
        lua_pushcfunction(L, finalizer);
        lua_setfield(L, -2, "__gc");
    }
    lua_pop(L, 1);
}

void functions_add(lua_State *L, const luaL_Reg *functions)
{
    for (; functions->name; functions++) {
        lua_pushcfunction(L, functions->func);
        lua_setfield(L, -2, functions->name);
    }
}

void *box_new(lua_State *L, const char *type, size_t size)
{
    void *box = memset(lua_newuserdata(L, size), 0, size);
    luaL_getmetatable(L, type);
    lua_setmetatable(L, -2);
    return box;
}

void *box_check(lua_State *L, int index, const char *type)
{
    void *object = *(void **)luaL_checkudata(L, index, type);
    if (!object) {
        lua_pushliteral(L, "tripcoil: used after it was collected");
        lua_error(L);
    }
    return object;
}

void allocation_free(void **box)
{
    free(*box);
    *box = NULL;
}

static int allocation_finalize(lua_State *L)
{
    allocation_free((void **)luaL_checkudata(L, 1, ALLOCATION_TYPE));
    return 0;
}

void **allocation_new(lua_State *L)
{
    type_define(L, ALLOCATION_TYPE, allocation_finalize);
    return (void **)box_new(L, ALLOCATION_TYPE, sizeof(void *));
}

int error_raise(lua_State *L, const tc_error *error)
{
    lua_pushfstring(L, "tripcoil: %s", error->message);
    return lua_error(L);
}

int error_return(lua_State *L, const tc_error *error)
{
    lua_pushnil(L);
    lua_pushstring(L, error->message);
    lua_pushinteger(L, error->kind);
    return 3;
}
