/* The C half of the Lua binding, which only the files under lua/tripcoil/ use.
 *
 * Every userdata is valid before it owns anything, so an allocation that fails leaks nothing, and
 * stays harmless after its finalizer, because another finalizer may still reach it. No lua_State
 * is kept, and nothing is shared between Lua states.
 */
#ifndef TRIPCOIL_LUA_BINDING_H
#define TRIPCOIL_LUA_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "tripcoil.h"

#define BREAKER_TYPE "tripcoil.native.breaker"
#define POOL_TYPE "tripcoil.native.pool"
#define SETTINGS_TYPE "tripcoil.native.settings"
#define SLOT_TYPE "tripcoil.native.slot"
#define STORE_TYPE "tripcoil.native.store"

/* A function that is NULL outside nginx. */
#define FROM_NGINX __attribute__((weak, visibility("default")))

#if LUA_VERSION_NUM == 501
#define lua_rawlen lua_objlen
#endif

typedef struct tripcoil_context context;
typedef struct tripcoil_slot slot;
typedef struct tripcoil_watch watch;

/* One for each Lua state. Its memory lasts until every finalizer has run. */
struct tripcoil_context {
    size_t lent;   /* slots whose probe a nested call may ride on */
    watch *ended;  /* requests that are over, and that Lua has yet to tidy up after */
    bool watching; /* inside nginx's HTTP module */
};

/* Room for one permit. Slots are reused, so a call makes no garbage; one that is collected with its
 * permit gives the permit back. */
struct tripcoil_slot {
    tc_permit permit;
    tc_breaker *breaker; /* retained; NULL once finalized, and in a pool's slot before a pick */
    context *context;
    watch *watch; /* the request that the permit must not outlive, or NULL */
    slot *next, **link;
    bool lent;
};

/* The binding's own flags in a tc_result. With the first two, nothing was admitted. */
enum {
    RESULT_MAY_RIDE = 1 << 13,  /* a probe is lent: look for it, then admit with `alone` */
    RESULT_FINALIZED = 1 << 14, /* take another slot */
    RESULT_HOLDS = 1 << 15      /* the permit keeps others out, and its request may be cut short */
};

/* What LuaJIT calls through the FFI, as declared again in lua/tripcoil/internal/core.lua. */
struct tripcoil_hot {
    int32_t (*admit)(struct tripcoil_slot *slot, double now, bool alone);
    int32_t (*record)(struct tripcoil_slot *slot, int outcome, double now);
    double (*retry_after)(const struct tripcoil_slot *slot);
    bool (*watch_start)(struct tripcoil_watch *watch, void *request);
    void (*watch_add)(struct tripcoil_watch *watch, struct tripcoil_slot *slot);
    bool (*watch_ended)(const struct tripcoil_watch *watch);
    bool (*request_ended)(void *request);
    int (*next_ended)(struct tripcoil_context *context);
    int (*request_tries)(void *request, int limit);
};

/* module.c */
context *context_get(lua_State *L);
void type_define(lua_State *L, const char *name, lua_CFunction finalizer);
void functions_add(lua_State *L, const luaL_Reg *functions);
void *box_new(lua_State *L, const char *type, size_t size);
void *box_check(lua_State *L, int index, const char *type);
int error_raise(lua_State *L, const tc_error *error);
int error_return(lua_State *L, const tc_error *error);

/* settings.c */
void value_push(lua_State *L, tc_value value);

/* breaker.c */
tc_breaker **breakers_check(lua_State *L, int index, size_t *count);

/* slot.c */
int32_t slot_admit(slot *self, double now, bool alone);
int32_t slot_record(slot *self, int outcome, double now);
double slot_retry_after(const slot *self);
int32_t slot_result(const slot *self, tc_result result);

/* request.c */
bool watch_start(watch *self, void *request);
void watch_add(watch *self, slot *held);
void watch_remove(slot *held);
bool watch_ended(const watch *self);
bool request_ended(void *request);
int next_ended(context *shared);

/* upstream.c */
int request_tries(void *request, int limit);

/* Each adds its functions to the table on top of the stack. */
void breaker_open(lua_State *L);
void call_open(lua_State *L);
void metrics_open(lua_State *L);
void pool_open(lua_State *L);
void request_open(lua_State *L);
void settings_open(lua_State *L);
void slot_open(lua_State *L);
void store_open(lua_State *L);

#endif
