/* Carries settings between Lua tables and the core, which does all the checking. */
#include "settings.h"

#include <stdio.h>
#include <string.h>

enum { SHOWN_SIZE = 80 };

/* The result may point into `shown`. */
static tc_value value_read(lua_State *L, int index, char shown[SHOWN_SIZE])
{
    switch (lua_type(L, index)) {
    case LUA_TNUMBER:
        return (tc_value){TC_VALUE_NUMBER, lua_tonumber(L, index), NULL};
    case LUA_TBOOLEAN:
        return lua_toboolean(L, index) ? (tc_value){TC_VALUE_BOOLEAN, 1, "true"}
                                       : (tc_value){TC_VALUE_OFF, 0, "false"};
    case LUA_TSTRING: {
        size_t length;
        const char *text = lua_tolstring(L, index, &length);
        return (tc_value){TC_VALUE_OBJECT, 0, tc_quote(shown, SHOWN_SIZE, text, length)};
    }
    default:
        (void)snprintf(shown, SHOWN_SIZE, "a %s", luaL_typename(L, index));
        return (tc_value){TC_VALUE_OBJECT, 0, shown};
    }
}

void value_push(lua_State *L, tc_value value)
{
    if (value.type == TC_VALUE_OFF || value.type == TC_VALUE_BOOLEAN)
        lua_pushboolean(L, value.type == TC_VALUE_BOOLEAN && value.number != 0);
    else if (value.type == TC_VALUE_TEXT)
        lua_pushstring(L, value.shown);
    else if (value.type == TC_VALUE_INTEGER && fabs(value.number) < 0x1p63)
        lua_pushinteger(L, (lua_Integer)value.number);
    else
        lua_pushnumber(L, value.number);
}

void settings_push(lua_State *L, const tc_settings *settings)
{
    lua_createtable(L, 0, TC_BREAKER_SETTINGS);
    for (tc_setting setting = 0; setting < TC_BREAKER_SETTINGS; setting++) {
        if (!tc_setting_listed(settings, setting))
            continue;
        value_push(L, tc_setting_get(settings, setting));
        lua_setfield(L, -2, tc_setting_name(setting));
    }
}

static tc_setting setting_check(lua_State *L, int index)
{
    const char *name = luaL_checkstring(L, index);
    for (tc_setting setting = 0; setting < TC_SETTINGS; setting++)
        if (strcmp(name, tc_setting_name(setting)) == 0)
            return setting;
    return (tc_setting)luaL_argerror(L, index, "no such setting");
}

static bool policy_read(lua_State *L, tc_settings *settings, tc_error *error)
{
    if (!tc_given(settings, TC_POLICY))
        return true;
    char shown[SHOWN_SIZE];
    size_t length;
    lua_getfield(L, 1, tc_setting_name(TC_POLICY));
    tc_value value = value_read(L, -1, shown);
    const char *word = lua_tolstring(L, -1, &length);
    bool known = tc_settings_set_policy(settings, word, length, value.shown, error);
    lua_pop(L, 1);
    return known;
}

void settings_read(lua_State *L, int index, tc_scope scope, tc_settings *settings)
{
    tc_error error;
    luaL_checktype(L, index, LUA_TTABLE);
    tc_settings_init(settings, scope);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        char shown[SHOWN_SIZE];
        size_t length;
        const char *name = luaL_checklstring(L, -2, &length);
        if (!tc_settings_set(settings, name, length, value_read(L, -1, shown), &error))
            error_raise(L, &error);
    }
}

/* settings(table with string keys, scope, TRIPCOIL_STORE?, TRIPCOIL_SHADOW?, TRIPCOIL_DISABLED?) ->
 * finished settings, a breaker's own as a table, the first variable's path if they get that store
 */
static int settings_new(lua_State *L)
{
    tc_scope scope = (tc_scope)luaL_checkinteger(L, 2);
    const char *store = luaL_optstring(L, 3, NULL), *shadow = luaL_optstring(L, 4, NULL),
               *disabled = luaL_optstring(L, 5, NULL);
    tc_settings *settings = box_new(L, SETTINGS_TYPE, sizeof *settings);
    char path[TC_PATH_MAX];
    tc_error error;

    settings_read(L, 1, scope, settings);
    if (!policy_read(L, settings, &error) ||
        !tc_settings_default_store(settings, store, disabled, path, &error) ||
        !tc_settings_finish(settings, &error) ||
        !tc_settings_switch(settings, shadow, disabled, &error))
        return error_raise(L, &error);
    settings_push(L, settings);
    if (!*path)
        return 2;
    lua_pushstring(L, path);
    return 3;
}

/* is_null(value) -> whether it is the null pointer that cjson and ngx use for JSON's */
static int is_null(lua_State *L)
{
    lua_pushboolean(L, lua_islightuserdata(L, 1) && !lua_touserdata(L, 1));
    return 1;
}

/* check(name, value) raises unless the setting takes that value. */
static int settings_check(lua_State *L)
{
    char shown[SHOWN_SIZE];
    tc_error error;
    if (!tc_setting_check(setting_check(L, 1), value_read(L, 2, shown), &error))
        return error_raise(L, &error);
    return 0;
}

/* refuse(name, value) raises. */
static int settings_refuse(lua_State *L)
{
    char shown[SHOWN_SIZE];
    tc_error error;
    tc_value value = value_read(L, 2, shown);
    tc_setting_refuse(setting_check(L, 1), value.shown ? value.shown : lua_tostring(L, 2), &error);
    return error_raise(L, &error);
}

void settings_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"settings", settings_new},  {"is_null", is_null}, {"check", settings_check},
        {"refuse", settings_refuse}, {NULL, NULL},
    };
    type_define(L, SETTINGS_TYPE, NULL);
    functions_add(L, functions);
}
