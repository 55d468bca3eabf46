#include "introspection.h"

/* Enough to get past the binding's own frames. */
enum { SITE_FRAMES = 8 };

/* metatable(value) -> its real metatable, or nil */
static int metatable(lua_State *L)
{
    if (!lua_getmetatable(L, 1))
        lua_pushnil(L);
    return 1;
}

/* running() -> the running coroutine, or the main thread */
static int running(lua_State *L)
{
    lua_pushthread(L);
    return 1;
}

/* has_caller() -> whether any function is below the one that asks */
static int has_caller(lua_State *L)
{
    lua_Debug frame;
    lua_pushboolean(L, lua_getstack(L, 2, &frame));
    return 1;
}

/* call_site(what will be called) -> a positive number for the place in the program */
static int call_site(lua_State *L)
{
    lua_Debug frame;
    uint32_t site = 0;
    lua_settop(L, 1);
    if (lua_isfunction(L, 1) && lua_getinfo(L, ">S", &frame))
        site = (uint32_t)frame.linedefined;
    for (int level = 1; level < SITE_FRAMES && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        for (const char *each = frame.short_src; *each; each++)
            site = site * 31 + (unsigned char)*each;
        site = site * 31 + (uint32_t)frame.currentline;
    }
    lua_pushinteger(L, (lua_Integer)(site % INT32_MAX) + 1);
    return 1;
}

void introspection_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"metatable", metatable}, {"running", running}, {"has_caller", has_caller},
        {"call_site", call_site}, {NULL, NULL},
    };
    functions_add(L, functions);
}
