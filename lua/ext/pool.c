/* Pools: the core picks a host, and the permit lands in a holder. */
#include "pool.h"

#include <string.h>

#include "breaker.h"

#define POOL_TYPE "tripcoil.native.pool"

struct tripcoil_pool {
    tc_pool *pool;
    size_t count;
    size_t picked;
    bool retrying;
    bool tried[TC_HOSTS_MAX];
};

static pool_box *pool_check(lua_State *L)
{
    box_check(L, 1, POOL_TYPE);
    return lua_touserdata(L, 1);
}

static int pool_release(lua_State *L)
{
    pool_box *box = luaL_checkudata(L, 1, POOL_TYPE);
    tc_pool_free(box->pool);
    box->pool = NULL;
    box->count = 0;
    return 0;
}

/* Reads a list of { host, weight, backup }, which keeps the names alive. */
static tc_host *hosts_read(lua_State *L, int index, size_t count)
{
    tc_host *hosts = lua_newuserdata(L, count * sizeof *hosts);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        for (int field = 1; field <= 3; field++)
            lua_rawgeti(L, -field, field);
        hosts[i].name = luaL_checklstring(L, -3, &hosts[i].length);
        hosts[i].weight = lua_tonumber(L, -2);
        hosts[i].backup = lua_toboolean(L, -1);
        lua_pop(L, 4);
    }
    return hosts;
}

/* pool(name, settings, store?, list of { host, weight, backup }, old pool?) -> pool, its size */
static int pool_new(lua_State *L)
{
    tc_parent parent = parent_check(L);
    const tc_pool *old = lua_toboolean(L, 5) ? box_check(L, 5, POOL_TYPE) : NULL;
    size_t count = lua_rawlen(L, 4);
    const tc_host *hosts = hosts_read(L, 4, count);
    pool_box *box = box_new(L, POOL_TYPE, sizeof *box);
    tc_error error;
    box->pool = tc_pool_of_hosts(&parent, old, hosts, count, &error);
    if (!box->pool)
        return error_raise(L, &error);
    box->count = tc_pool_size(box->pool);
    lua_pushinteger(L, (lua_Integer)box->count);
    return 2;
}

/* pool_follow(name, settings, store, outdated pool) -> pool, its size | nil, message */
static int pool_follow(lua_State *L)
{
    tc_parent parent = parent_check(L);
    tc_pool *old = box_check(L, 4, POOL_TYPE);
    pool_box *box = box_new(L, POOL_TYPE, sizeof *box);
    tc_error error;
    box->pool = tc_pool_follow(&parent, old, &error);
    if (!box->pool)
        return error_return(L, &error);
    box->count = tc_pool_size(box->pool);
    lua_pushinteger(L, (lua_Integer)box->count);
    return 2;
}

static size_t host_check(lua_State *L, const pool_box *box)
{
    size_t host = (size_t)lua_tointeger(L, 2) - 1;
    if (host >= box->count)
        luaL_error(L, "tripcoil: no such host");
    return host;
}

/* pool_host(pool, host) -> its name, its number in the old pool if it has kept its breaker */
static int pool_host(lua_State *L)
{
    const pool_box *box = pool_check(L);
    tc_host host = tc_pool_host(box->pool, host_check(L, box));
    lua_pushlstring(L, host.name, host.length);
    lua_pushinteger(L, host.was == TC_NO_HOST ? 0 : (lua_Integer)host.was + 1);
    return 2;
}

/* pool_breaker(pool, host) -> breaker */
static int pool_breaker(lua_State *L)
{
    const pool_box *box = pool_check(L);
    tc_breaker *breaker = tc_pool_breaker(box->pool, host_check(L, box));
    tc_breaker **handle = box_new(L, BREAKER_TYPE, sizeof(tc_breaker *));
    *handle = tc_breaker_retain(breaker);
    return 1;
}

void pool_exclude(pool_box *box, int host)
{
    if (!box->retrying)
        memset(box->tried, 0, box->count);
    box->retrying = true;
    if ((size_t)host - 1 < box->count)
        box->tried[host - 1] = true;
}

static const bool *take_tried(pool_box *box)
{
    const bool *tried = box->retrying ? box->tried : NULL;
    box->retrying = false;
    return tried;
}

int32_t pool_pick(pool_box *box, holder *into, const char *key, size_t length, double now)
{
    const bool *tried = take_tried(box);
    tc_pool *pool = box->pool;
    box->picked = TC_NO_HOST;
    if (!pool)
        return TC_REJECTED_OPEN;
    tc_result result = tc_pool_pick(pool, key, length, tried, &box->picked, &into->permit, now);
    if (box->picked != TC_NO_HOST) {
        tc_breaker_release(into->breaker);
        into->breaker = tc_breaker_retain(tc_pool_breaker(pool, box->picked));
    }
    return (int32_t)result;
}

int pool_picked(const pool_box *box)
{
    return box->picked == TC_NO_HOST ? 0 : (int)box->picked + 1;
}

bool pool_has_untried(pool_box *box)
{
    const bool *tried = take_tried(box);
    return box->pool && tc_pool_has_untried(box->pool, tried);
}

bool pool_outdated(const pool_box *box)
{
    return box->pool && tc_pool_outdated(box->pool);
}

/* These five are on every call, where checking the pool's type would cost more than the rest. */

static int exclude(lua_State *L)
{
    pool_exclude(lua_touserdata(L, 1), (int)lua_tointeger(L, 2));
    return 0;
}

static int pick(lua_State *L)
{
    holder *into = luaL_checkudata(L, 2, HOLDER_TYPE);
    size_t length = 0;
    const char *key = lua_tolstring(L, 3, &length);
    lua_pushinteger(L, pool_pick(lua_touserdata(L, 1), into, key, length, lua_tonumber(L, 5)));
    return 1;
}

static int picked(lua_State *L)
{
    lua_pushinteger(L, pool_picked(lua_touserdata(L, 1)));
    return 1;
}

static int has_untried(lua_State *L)
{
    lua_pushboolean(L, pool_has_untried(lua_touserdata(L, 1)));
    return 1;
}

static int outdated(lua_State *L)
{
    lua_pushboolean(L, pool_outdated(lua_touserdata(L, 1)));
    return 1;
}

/* pool_report(pool, host, ok, now) -> result */
static int pool_report(lua_State *L)
{
    const pool_box *box = pool_check(L);
    lua_pushinteger(L, tc_pool_report(box->pool, host_check(L, box), lua_toboolean(L, 3),
                                      luaL_checknumber(L, 4)));
    return 1;
}

/* pool_lease_checks(pool, who, seconds, now) -> whether it has the lease */
static int pool_lease_checks(lua_State *L)
{
    const pool_box *box = pool_check(L);
    lua_pushboolean(L, tc_pool_lease_checks(box->pool, (uint32_t)luaL_checkinteger(L, 2),
                                            luaL_checknumber(L, 3), luaL_checknumber(L, 4)));
    return 1;
}

/* ejected(pool, now) -> list of hosts */
static int pool_ejected(lua_State *L)
{
    const pool_box *box = pool_check(L);
    bool ejected[TC_HOSTS_MAX];
    int found = 0;

    tc_pool_ejected(box->pool, ejected, luaL_checknumber(L, 2));
    lua_newtable(L);
    for (size_t host = 0; host < box->count; host++) {
        if (ejected[host]) {
            lua_pushinteger(L, (lua_Integer)host + 1);
            lua_rawseti(L, -2, ++found);
        }
    }
    return 1;
}

void pool_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"pool", pool_new},
        {"pool_follow", pool_follow},
        {"release_pool", pool_release},
        {"pool_host", pool_host},
        {"pool_breaker", pool_breaker},
        {"pool_exclude", exclude},
        {"pool_pick", pick},
        {"pool_picked", picked},
        {"pool_has_untried", has_untried},
        {"pool_outdated", outdated},
        {"pool_report", pool_report},
        {"pool_lease_checks", pool_lease_checks},
        {"ejected", pool_ejected},
        {NULL, NULL},
    };
    type_define(L, POOL_TYPE, pool_release);
    functions_add(L, functions);
}
