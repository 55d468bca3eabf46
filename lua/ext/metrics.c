/* The core's Prometheus text, as a Lua string. */
#include "metrics.h"

#include "breaker.h"

#define SCRAPES_TYPE "tripcoil.native.scrapes"

static int scrapes_finalize(lua_State *L)
{
    tc_scrapes_clear(luaL_checkudata(L, 1, SCRAPES_TYPE));
    return 0;
}

/* metrics(list of breakers, list of their times) -> text. Its upvalue is this state's scrapes. */
static int metrics(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    size_t count, length;
    tc_breaker **breakers = breakers_check(L, 1, &count);
    double *now = lua_newuserdata(L, count * sizeof *now);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (int)i + 1);
        now[i] = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }

    void **text = allocation_new(L);
    tc_error error;
    *text = tc_metrics_text(lua_touserdata(L, lua_upvalueindex(1)), breakers, now, count, &length,
                            &error);
    if (!*text)
        return error_raise(L, &error);
    lua_pushlstring(L, *text, length);
    allocation_free(text);
    return 1;
}

void metrics_open(lua_State *L)
{
    type_define(L, SCRAPES_TYPE, scrapes_finalize);
    box_new(L, SCRAPES_TYPE, sizeof(tc_scrapes));
    lua_pushcclosure(L, metrics, 1);
    lua_setfield(L, -2, "metrics");
}
