/* Breaker handles: their names, manual control, state and statistics. */
#include "breaker.h"

#include "settings.h"
#include "store.h"

static int breaker_release(lua_State *L)
{
    tc_breaker **box = luaL_checkudata(L, 1, BREAKER_TYPE);
    tc_breaker_release(*box);
    *box = NULL;
    return 0;
}

/* attach(store, name) -> breaker | nil, message, kind */
static int breaker_attach(lua_State *L)
{
    tc_store *store = box_check(L, 1, STORE_TYPE);
    size_t length;
    const char *name = luaL_checklstring(L, 2, &length);
    tc_breaker **box = box_new(L, BREAKER_TYPE, sizeof(tc_breaker *));
    tc_error error;

    *box = tc_store_get(store, name, length, &error);
    return *box ? 1 : error_return(L, &error);
}

tc_breaker **breakers_check(lua_State *L, int index, size_t *count)
{
    luaL_checktype(L, index, LUA_TTABLE);
    *count = lua_rawlen(L, index);
    tc_breaker **breakers = lua_newuserdata(L, *count * sizeof(tc_breaker *));
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        breakers[i] = box_check(L, -1, BREAKER_TYPE);
        lua_pop(L, 1);
    }
    return breakers;
}

/* own_settings(breaker) -> table, without overrides */
static int breaker_settings(lua_State *L)
{
    tc_settings settings;
    tc_settings_own(box_check(L, 1, BREAKER_TYPE), &settings);
    settings_push(L, &settings);
    return 1;
}

/* in_force(breaker) -> table */
static int breaker_in_force(lua_State *L)
{
    tc_settings settings;
    tc_settings_in_force(box_check(L, 1, BREAKER_TYPE), &settings);
    settings_push(L, &settings);
    return 1;
}

/* configure(breaker, table with string keys) */
static int breaker_configure(lua_State *L)
{
    tc_breaker *breaker = box_check(L, 1, BREAKER_TYPE);
    tc_settings changes;
    tc_error error;
    settings_read(L, 2, TC_FOR_BREAKER, &changes);
    return tc_breaker_configure(breaker, &changes, &error) ? 0 : error_raise(L, &error);
}

/* has_settings(breaker, settings) -> boolean */
static int breaker_has_settings(lua_State *L)
{
    const tc_breaker *breaker = box_check(L, 1, BREAKER_TYPE);
    const tc_settings *wanted = luaL_checkudata(L, 2, SETTINGS_TYPE);
    tc_settings own;
    tc_settings_own(breaker, &own);
    lua_pushboolean(L, tc_settings_equal(wanted, tc_breaker_settings(breaker)) ||
                           tc_settings_equal(wanted, &own));
    return 1;
}

/* check_name(name) raises unless a breaker may have that name. */
static int check_name(lua_State *L)
{
    size_t length;
    const char *name = luaL_checklstring(L, 1, &length);
    tc_error error;
    return tc_name_check(name, length, &error) ? 0 : error_raise(L, &error);
}

tc_parent parent_check(lua_State *L)
{
    tc_parent parent;
    parent.name = luaL_checklstring(L, 1, &parent.length);
    parent.settings = luaL_checkudata(L, 2, SETTINGS_TYPE);
    parent.store = lua_toboolean(L, 3) ? box_check(L, 3, STORE_TYPE) : NULL;
    return parent;
}

/* breaker(name, settings, store?) -> breaker */
static int breaker_new(lua_State *L)
{
    tc_parent own = parent_check(L);
    tc_breaker **box = box_new(L, BREAKER_TYPE, sizeof(tc_breaker *));
    tc_error error;
    *box = tc_breaker_new(own.name, own.length, own.settings, own.store, &error);
    return *box ? 1 : error_raise(L, &error);
}

/* member(name, settings, store?, key) -> breaker */
static int member_new(lua_State *L)
{
    tc_parent parent = parent_check(L);
    size_t length;
    const char *key = luaL_checklstring(L, 4, &length);
    tc_breaker **box = box_new(L, BREAKER_TYPE, sizeof(tc_breaker *));
    tc_error error;
    *box = tc_member_new(&parent, key, length, &error);
    return *box ? 1 : error_raise(L, &error);
}

/* name(breaker) -> name */
static int breaker_name(lua_State *L)
{
    size_t length;
    const char *name = tc_breaker_name(box_check(L, 1, BREAKER_TYPE), &length);
    lua_pushlstring(L, name, length);
    return 1;
}

/* warning(breaker) -> what there is to log, if anything */
static int breaker_warning(lua_State *L)
{
    tc_error warning;
    bool warns = tc_breaker_warning(box_check(L, 1, BREAKER_TYPE), &warning);
    lua_pushstring(L, warns ? warning.message : NULL);
    return 1;
}

/* explain(breaker, rejection) -> what an adaptive breaker knows; nil for any other */
static int breaker_explain(lua_State *L)
{
    char text[TC_EXPLANATION_MAX];
    tc_result rejection = (tc_result)luaL_checkinteger(L, 2);
    size_t length = tc_explain(box_check(L, 1, BREAKER_TYPE), rejection, text);
    if (length)
        lua_pushlstring(L, text, length);
    else
        lua_pushnil(L);
    return 1;
}

/* allow_retry(list of breakers with one budget, whether the retry is a call, now) -> boolean */
static int breaker_allow_retry(lua_State *L)
{
    bool is_call = lua_toboolean(L, 2);
    double now = luaL_checknumber(L, 3);
    size_t count;
    tc_breaker **breakers = breakers_check(L, 1, &count);
    lua_pushboolean(L, count == 0 || tc_allow_retry(breakers, count, is_call, now));
    return 1;
}

/* trip(breaker, seconds?, now) -> result */
static int breaker_trip(lua_State *L)
{
    tc_breaker *breaker = box_check(L, 1, BREAKER_TYPE);
    lua_pushinteger(L, tc_trip(breaker, luaL_optnumber(L, 2, -1), luaL_checknumber(L, 3)));
    return 1;
}

static int breaker_force_open(lua_State *L)
{
    lua_pushinteger(L, tc_force_open(box_check(L, 1, BREAKER_TYPE)));
    return 1;
}

static int breaker_disable(lua_State *L)
{
    lua_pushinteger(L, tc_disable(box_check(L, 1, BREAKER_TYPE)));
    return 1;
}

static int breaker_reset(lua_State *L)
{
    lua_pushinteger(L, tc_reset(box_check(L, 1, BREAKER_TYPE)));
    return 1;
}

/* state(breaker, now) -> result, state */
static int breaker_state(lua_State *L)
{
    tc_breaker *breaker = box_check(L, 1, BREAKER_TYPE);
    tc_state state;
    lua_pushinteger(L, tc_read_state(breaker, &state, luaL_checknumber(L, 2)));
    lua_pushstring(L, tc_state_name(state));
    return 2;
}

/* stats(breaker, now) -> table, without the statistics that do not apply */
static int breaker_stats(lua_State *L)
{
    tc_stats stats;
    tc_read_stats(box_check(L, 1, BREAKER_TYPE), &stats, luaL_checknumber(L, 2));

    lua_createtable(L, 0, TC_STATS + 2);
    lua_pushstring(L, tc_state_name(stats.state));
    lua_setfield(L, -2, "state");
    lua_pushstring(L, tc_reason_name(stats.reason));
    lua_setfield(L, -2, "reason");
    for (tc_stat stat = 0; stat < TC_STATS; stat++) {
        tc_value value = tc_stat_get(&stats, stat);
        if (value.type != TC_VALUE_OFF) {
            value_push(L, value);
            lua_setfield(L, -2, tc_stat_name(stat));
        }
    }
    return 1;
}

static void set_text(lua_State *L, const char *key, const char *text)
{
    lua_pushstring(L, text[0] ? text : NULL);
    lua_setfield(L, -2, key);
}

static void set_number(lua_State *L, const char *key, tc_value_type type, double number)
{
    value_push(L, (tc_value){type, number, NULL});
    lua_setfield(L, -2, key);
}

/* history(breaker) -> list of tables */
static int breaker_history(lua_State *L)
{
    tc_history history;
    tc_read_history(box_check(L, 1, BREAKER_TYPE), &history);
    lua_createtable(L, (int)history.count, 0);
    for (size_t i = 0; i < history.count; i++) {
        const tc_history_entry *entry = &history.entries[i];
        lua_newtable(L);
        set_number(L, "time", TC_VALUE_NUMBER, entry->time);
        set_text(L, "old", tc_state_name(entry->old));
        set_text(L, "new", tc_state_name(entry->new));
        set_text(L, "reason", entry->reason);
        set_text(L, "cause", entry->cause);
        set_number(L, "calls_in_window", TC_VALUE_INTEGER, (double)entry->calls);
        set_number(L, "failure_rate", TC_VALUE_NUMBER, entry->failure_rate);
        set_number(L, "slow_rate", TC_VALUE_NUMBER, entry->slow_rate);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

/* state_cause(breaker) -> the cause of the failure that opened it, until it closes */
static int breaker_state_cause(lua_State *L)
{
    tc_cause cause;
    size_t length = tc_state_cause(box_check(L, 1, BREAKER_TYPE), TC_REASON_COOLDOWN, cause);
    lua_pushstring(L, length ? cause : NULL);
    return 1;
}

/* tell_time(breaker, now) */
static int breaker_tell_time(lua_State *L)
{
    tc_tell_time(box_check(L, 1, BREAKER_TYPE), luaL_checknumber(L, 2));
    return 0;
}

/* transition(result) -> old state, new state, reason, whether it is worth a warning */
static int transition(lua_State *L)
{
    tc_result result = (tc_result)luaL_checkinteger(L, 1);
    tc_state state = tc_reason_state(tc_new_reason(result));
    lua_pushstring(L, tc_state_name(tc_old_state(result)));
    lua_pushstring(L, tc_state_name(state));
    lua_pushstring(L, tc_reason_name(tc_new_reason(result)));
    lua_pushboolean(L, state != TC_CLOSED && state != TC_HALF_OPEN);
    return 4;
}

void breaker_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"breaker", breaker_new},
        {"attach", breaker_attach},
        {"release", breaker_release},
        {"own_settings", breaker_settings},
        {"in_force", breaker_in_force},
        {"configure", breaker_configure},
        {"has_settings", breaker_has_settings},
        {"check_name", check_name},
        {"member", member_new},
        {"name", breaker_name},
        {"warning", breaker_warning},
        {"allow_retry", breaker_allow_retry},
        {"trip", breaker_trip},
        {"force_open", breaker_force_open},
        {"disable", breaker_disable},
        {"reset", breaker_reset},
        {"explain", breaker_explain},
        {"state", breaker_state},
        {"stats", breaker_stats},
        {"history", breaker_history},
        {"state_cause", breaker_state_cause},
        {"tell_time", breaker_tell_time},
        {"transition", transition},
        {NULL, NULL},
    };
    type_define(L, BREAKER_TYPE, breaker_release);
    functions_add(L, functions);
}
