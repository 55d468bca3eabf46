/* A shortcut through `breaker:call` for PUC Lua, where each step from Lua into C costs as much as
 * the whole of a plain call. It handles a plain admission and a plain success, and hands anything
 * else to the step of lua/tripcoil/internal/call.lua that would have come next. */
#include "call.h"

#include "holder.h"

#if LUA_VERSION_NUM >= 503

/* A breaker's array part: see lua/tripcoil/internal/breaker.lua. */
enum { SPARE = 1, PLAIN = 2 };

/* While the guarded function runs, the stack holds the breaker and the holder. */
enum { BREAKER = 1, HOLDER = 2 };

/* The most that is pushed on top of the results. */
enum { SCRATCH = 3 };

#define HOLDER_METATABLE lua_upvalueindex(1)
#define STEP_CALL lua_upvalueindex(2)     /* (breaker, fn, ...) */
#define STEP_ADMITTED lua_upvalueindex(3) /* (breaker, holder, result, fn, ...) */
#define STEP_FINISH lua_upvalueindex(4)   /* (breaker, holder, ok, ...) */
#define STEP_RECORDED lua_upvalueindex(5) /* (breaker, holder, result, ...) */
#define STATUS_KEY lua_upvalueindex(6)

static int return_all(lua_State *L, int status, lua_KContext unused)
{
    (void)status;
    (void)unused;
    return lua_gettop(L);
}

/* Calls `step` with the whole stack. It may yield. */
static int hand_over(lua_State *L, int step)
{
    lua_pushvalue(L, step);
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static int hand_over_result(lua_State *L, int step, int32_t result)
{
    lua_pushinteger(L, result);
    lua_insert(L, HOLDER + 1);
    return hand_over(L, step);
}

/* Whether the first result may be an HTTP response, which Lua must judge. */
static bool has_status(lua_State *L)
{
    if (!lua_istable(L, HOLDER + 1))
        return false;
    lua_pushvalue(L, STATUS_KEY);
    bool found = lua_rawget(L, HOLDER + 1) == LUA_TNUMBER;
    lua_pop(L, 1);
    return found;
}

static int finish(lua_State *L, int status, lua_KContext held)
{
    bool ok = status == LUA_OK || status == LUA_YIELD;
    int top = lua_gettop(L);
    if (top > LUA_MINSTACK - SCRATCH)
        luaL_checkstack(L, SCRATCH, "too many results");

    bool answered =
        ok && (top < HOLDER + 2 || lua_toboolean(L, HOLDER + 1) || lua_isnil(L, HOLDER + 2));
    if (!answered || has_status(L) || lua_rawgeti(L, BREAKER, PLAIN) != LUA_TNUMBER ||
        lua_rawgeti(L, BREAKER, SPARE) != LUA_TBOOLEAN) {
        lua_settop(L, top);
        lua_pushboolean(L, ok);
        lua_insert(L, HOLDER + 1);
        return hand_over(L, STEP_FINISH);
    }

    // NOLINTNEXTLINE(performance-no-int-to-ptr): lua_KContext is an integer
    int32_t result = holder_record((holder *)held, TC_SUCCESS, TC_NOW);
    if (result != TC_SUCCEEDED) {
        lua_settop(L, top);
        return hand_over_result(L, STEP_RECORDED, result);
    }
    lua_copy(L, HOLDER, top + 1);
    lua_settop(L, top + 1);
    lua_rawseti(L, BREAKER, SPARE);
    return top - HOLDER;
}

static int call(lua_State *L)
{
    int top = lua_gettop(L);
    if (!lua_isfunction(L, 2) || !lua_istable(L, BREAKER) ||
        lua_rawgeti(L, BREAKER, SPARE) != LUA_TUSERDATA || !lua_getmetatable(L, -1) ||
        !lua_rawequal(L, -1, HOLDER_METATABLE) || lua_rawgeti(L, BREAKER, PLAIN) != LUA_TNUMBER) {
        lua_settop(L, top);
        return hand_over(L, STEP_CALL);
    }

    /* Only this stack refers to the holder now, so a coroutine that is dropped takes it along. */
    holder *held = lua_touserdata(L, top + 1);
    lua_pushboolean(L, false);
    lua_rawseti(L, BREAKER, SPARE);
    lua_settop(L, top + 1);
    lua_insert(L, HOLDER);

    int32_t result = holder_admit(held, TC_NOW, false);
    if (result != 0)
        return hand_over_result(L, STEP_ADMITTED, result);
    lua_KContext kept = (lua_KContext)held;
    return finish(L, lua_pcallk(L, top - 2, LUA_MULTRET, 0, kept, finish), kept);
}

/* shortcut(call, admitted, finish, recorded) -> a faster `call` */
static int shortcut(lua_State *L)
{
    lua_settop(L, 4);
    luaL_getmetatable(L, HOLDER_TYPE);
    lua_insert(L, 1);
    lua_pushliteral(L, "status");
    lua_pushcclosure(L, call, 6);
    return 1;
}

#else

/* LuaJIT compiles the Lua steps, and could not yield across this one. */
static int shortcut(lua_State *L)
{
    lua_settop(L, 1);
    return 1;
}

#endif

void call_open(lua_State *L)
{
    lua_pushcfunction(L, shortcut);
    lua_setfield(L, -2, "shortcut");
}
