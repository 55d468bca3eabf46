/* What every type of the C module has in common.
 *
 * Every userdata is valid before it owns anything, so an allocation that fails leaks nothing, and
 * stays harmless after its finalizer, because another finalizer may still reach it. No lua_State
 * is kept, and nothing is shared between Lua states. */
#ifndef TRIPCOIL_LUA_USERDATA_H
#define TRIPCOIL_LUA_USERDATA_H

#include <lauxlib.h>
#include <lua.h>

#include "tripcoil.h"

#if LUA_VERSION_NUM == 501
#define lua_rawlen lua_objlen
#endif

void type_define(lua_State *L, const char *name, lua_CFunction finalizer);

/* Adds to the table on top of the stack, as each part's `_open` function does. */
void functions_add(lua_State *L, const luaL_Reg *functions);

/* Pushes a zeroed userdata. */
void *box_new(lua_State *L, const char *type, size_t size);

/* Returns the core object that a userdata starts with. */
void *box_check(lua_State *L, int index, const char *type);

/* Pushes a box for memory that the core has allocated, which is then freed even after an error. */
void **allocation_new(lua_State *L);
void allocation_free(void **box);

int error_raise(lua_State *L, const tc_error *error);

/* Returns nil, the message and the error's kind to Lua. */
int error_return(lua_State *L, const tc_error *error);

#endif
