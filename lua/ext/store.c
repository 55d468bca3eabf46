/* Stores: opening one, and listing the names in it. */
#include "store.h"

#include "settings.h"

static int store_release(lua_State *L)
{
    tc_store **box = luaL_checkudata(L, 1, STORE_TYPE);
    tc_store_release(*box);
    *box = NULL;
    return 0;
}

/* store(path, settings, unix_group?) -> store, a value that is equal for one file */
static int store_new(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    const tc_settings *settings = luaL_checkudata(L, 2, SETTINGS_TYPE);
    const char *unix_group = luaL_optstring(L, 3, NULL);
    tc_store **box = box_new(L, STORE_TYPE, sizeof(tc_store *));
    tc_error error;

    *box = tc_store_open(path, TC_STORE_CREATE, settings, unix_group, &error);
    if (!*box)
        return error_raise(L, &error);
    lua_pushfstring(L, "%p", (void *)*box);
    return 2;
}

/* names(store) -> list */
static int store_names(lua_State *L)
{
    const tc_store *store = box_check(L, 1, STORE_TYPE);
    void **box = allocation_new(L);
    size_t count;
    tc_error error;
    const tc_name *names = *box = tc_store_names(store, &count, &error);
    if (!names)
        return error_raise(L, &error);

    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushlstring(L, names[i].text, names[i].length);
        lua_rawseti(L, -2, (int)i + 1);
    }
    allocation_free(box);
    return 1;
}

/* remove(store, name) -> true | nil, message, kind */
static int store_remove(lua_State *L)
{
    tc_store *store = box_check(L, 1, STORE_TYPE);
    size_t length;
    const char *name = luaL_checklstring(L, 2, &length);
    tc_error error;

    if (!tc_store_remove(store, name, length, &error))
        return error_return(L, &error);
    lua_pushboolean(L, true);
    return 1;
}

void store_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"store", store_new},
        {"names", store_names},
        {"remove", store_remove},
        {NULL, NULL},
    };
    type_define(L, STORE_TYPE, store_release);
    functions_add(L, functions);
}
