/* The C half of the Lua binding, which only the files under lua/tripcoil/ use. Each part depends
 * only on those that are opened before it, at the end of this file. */
#include "breaker.h"
#include "call.h"
#include "group.h"
#include "holder.h"
#include "introspection.h"
#include "metrics.h"
#include "pool.h"
#include "request.h"
#include "settings.h"
#include "statuses.h"
#include "store.h"
#include "testing.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

static int quote(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    char quoted[4 * TC_NAME_MAX + 8];
    lua_pushstring(L, tc_quote(quoted, sizeof quoted, text, length));
    return 1;
}

/* What LuaJIT calls through the FFI, as declared again in lua/tripcoil/internal/core.lua. */
static const struct tripcoil_hot {
    int32_t (*admit)(struct tripcoil_holder *holder, double now, bool alone);
    int32_t (*record)(struct tripcoil_holder *holder, int outcome, double now);
    int32_t (*answered)(struct tripcoil_holder *holder, double now);
    void (*name_cause)(struct tripcoil_holder *holder, const char *text, size_t length);
    double (*retry_after)(const struct tripcoil_holder *holder);
    int (*status_outcome)(const void *statuses, int status);
    bool (*group_use)(struct tripcoil_group *group, int place);
    void (*pool_exclude)(struct tripcoil_pool *pool, int host);
    int32_t (*pool_pick)(struct tripcoil_pool *pool, struct tripcoil_holder *into, const char *key,
                         size_t length, double now);
    int (*pool_picked)(const struct tripcoil_pool *pool);
    bool (*pool_has_untried)(struct tripcoil_pool *pool);
    bool (*pool_outdated)(const struct tripcoil_pool *pool);
    void (*watch_setup)(struct tripcoil_context *context, void *add_cleanup, void *status_of);
    int (*watch_of)(struct tripcoil_context *context, void *request, struct tripcoil_watch *spare);
    void (*watch_add)(struct tripcoil_watch *watch, struct tripcoil_holder *holder, bool is_call);
    bool (*watch_ended)(const struct tripcoil_watch *watch);
    bool (*watch_is_empty)(const struct tripcoil_watch *watch);
    int (*next_ended)(struct tripcoil_context *context);
} hot = {
    .admit = holder_admit,
    .record = holder_record,
    .answered = holder_answered,
    .name_cause = holder_name_cause,
    .retry_after = holder_retry_after,
    .status_outcome = status_outcome,
    .group_use = group_use,
    .pool_exclude = pool_exclude,
    .pool_pick = pool_pick,
    .pool_picked = pool_picked,
    .pool_has_untried = pool_has_untried,
    .pool_outdated = pool_outdated,
    .watch_setup = watch_setup,
    .watch_of = watch_of,
    .watch_add = watch_add,
    .watch_ended = watch_ended,
    .watch_is_empty = watch_is_empty,
    .next_ended = next_ended,
};

static const struct {
    const char *name;
    int value;
} constants[] = {
    {"SUCCESS", TC_SUCCESS},
    {"FAILURE", TC_FAILURE},
    {"IGNORED", TC_IGNORED},
    {"CANCELLED", TC_CANCELLED},
    {"NESTED", TC_NESTED},
    {"WANTS_SITE", TC_WANTS_SITE},
    {"REJECTED_OPEN", TC_REJECTED_OPEN},
    {"REJECTED_FULL", TC_REJECTED_FULL},
    {"RAMPING", TC_RAMPING},
    {"SHADOWED", TC_SHADOWED},
    {"PROBE", TC_PROBE},
    {"CHANGED", TC_CHANGED},
    {"WARNING", TC_WARNING},
    {"UNREFUSABLE", TC_UNREFUSABLE},
    {"SUCCEEDED", TC_SUCCEEDED},
    {"FAILED", TC_FAILED},
    {"AGAIN", TC_AGAIN},
    {"MAY_RIDE", RESULT_MAY_RIDE},
    {"FINALIZED", RESULT_FINALIZED},
    {"FOR_BREAKER", TC_FOR_BREAKER},
    {"FOR_GROUP", TC_FOR_GROUP},
    {"FOR_POOL", TC_FOR_POOL},
    {"FOR_STORE", TC_FOR_STORE},
    {"ERROR_MISSING", TC_ERROR_MISSING},
};

EXPORT int luaopen_tripcoil_internal_native(lua_State *L)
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

    tc_os_stay_loaded();
    introspection_open(L);
    context_open(L);
    settings_open(L);
    store_open(L);
    breaker_open(L);
    holder_open(L);
    call_open(L);
    group_open(L);
    pool_open(L);
    metrics_open(L);
    request_open(L);
    statuses_open(L);
    testing_open(L);
    return 1;
}
