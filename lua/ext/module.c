/* Loads the module, and holds what all of its types have in common. */
#include <string.h>

#include "binding.h"

#define CONTEXT_KEY "tripcoil.native.context"

context *context_get(lua_State *L)
{
    lua_getfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
    context *shared = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return shared;
}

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

/* Pushes a zeroed userdata. */
void *box_new(lua_State *L, const char *type, size_t size)
{
    void *box = memset(lua_newuserdata(L, size), 0, size);
    luaL_getmetatable(L, type);
    lua_setmetatable(L, -2);
    return box;
}

/* Returns the core object that a userdata starts with. */
void *box_check(lua_State *L, int index, const char *type)
{
    void *object = *(void **)luaL_checkudata(L, index, type);
    if (!object) {
        lua_pushliteral(L, "tripcoil: used after it was collected");
        lua_error(L);
    }
    return object;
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

static int quote(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    char quoted[4 * TC_NAME_MAX + 8];
    lua_pushstring(L, tc_quote(quoted, sizeof quoted, text, length));
    return 1;
}

static const struct tripcoil_hot hot = {
    .admit = slot_admit,
    .record = slot_record,
    .retry_after = slot_retry_after,
    .watch_start = watch_start,
    .watch_add = watch_add,
    .watch_ended = watch_ended,
    .request_ended = request_ended,
    .next_ended = next_ended,
    .request_tries = request_tries,
};

static const struct {
    const char *name;
    int value;
} constants[] = {
    {"SUCCESS", TC_SUCCESS},
    {"FAILURE", TC_FAILURE},
    {"IGNORED", TC_IGNORED},
    {"CANCELLED", TC_CANCELLED},
    {"REJECTED_OPEN", TC_REJECTED_OPEN},
    {"REJECTED_FULL", TC_REJECTED_FULL},
    {"SHADOWED", TC_SHADOWED},
    {"PROBE", TC_PROBE},
    {"CHANGED", TC_CHANGED},
    {"UNTRACKED", TC_UNTRACKED},
    {"SUCCEEDED", TC_SUCCEEDED},
    {"FAILED", TC_FAILED},
    {"AGAIN", TC_AGAIN},
    {"MAY_RIDE", RESULT_MAY_RIDE},
    {"FINALIZED", RESULT_FINALIZED},
    {"HOLDS", RESULT_HOLDS},
    {"FOR_BREAKER", TC_FOR_BREAKER},
    {"FOR_GROUP", TC_FOR_GROUP},
    {"FOR_POOL", TC_FOR_POOL},
    {"FOR_STORE", TC_FOR_STORE},
    {"ERROR_FULL", TC_ERROR_FULL},
    {"HOSTS_MAX", TC_HOSTS_MAX},
};

/* Loading the module again must not orphan the context that live slots point to. */
static void context_open(lua_State *L)
{
    if (!context_get(L)) {
        *(context *)lua_newuserdata(L, sizeof(context)) = (context){0};
        lua_setfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
    }
    lua_getfield(L, LUA_REGISTRYINDEX, CONTEXT_KEY);
    lua_setfield(L, -2, "context");
}

__attribute__((visibility("default"))) int luaopen_tripcoil_internal_native(lua_State *L)
{
    lua_newtable(L);
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        lua_pushinteger(L, constants[i].value);
        lua_setfield(L, -2, constants[i].name);
    }
    lua_pushliteral(L, TC_VERSION);
    lua_setfield(L, -2, "VERSION");
    lua_pushlightuserdata(L, (void *)&hot);
    lua_setfield(L, -2, "hot");
    lua_pushcfunction(L, quote);
    lua_setfield(L, -2, "quote");

    context_open(L);
    settings_open(L);
    breaker_open(L);
    slot_open(L);
    call_open(L);
    store_open(L);
    pool_open(L);
    metrics_open(L);
    request_open(L);
    return 1;
}
