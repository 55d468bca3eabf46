/* Admit and record, on a slot. LuaJIT calls the first three functions directly. */
#include "binding.h"

/* Adds the binding's flags to the result that filled the slot. */
int32_t slot_result(const slot *self, tc_result result)
{
    if ((self->permit.flags & TC_PERMIT_HOLDS) && self->context->watching)
        result |= RESULT_HOLDS;
    return (int32_t)result;
}

/* The two functions below are on every call. With their rarer work out of line, each is a few tests
 * and a jump into the core. */
#define OUT_OF_LINE __attribute__((noinline))

OUT_OF_LINE static int32_t admit_watched(slot *self, double now)
{
    return slot_result(self, tc_admit(self->breaker, &self->permit, now));
}

int32_t slot_admit(slot *self, double now, bool alone)
{
    if (!self->breaker)
        return RESULT_FINALIZED;
    if (self->context->lent && !alone)
        return RESULT_MAY_RIDE;
    if (self->context->watching)
        return admit_watched(self, now);
    return (int32_t)tc_admit(self->breaker, &self->permit, now);
}

OUT_OF_LINE static int32_t record_attached(slot *self, int outcome, double now)
{
    if (self->watch)
        watch_remove(self);
    if (self->lent) {
        self->lent = false;
        self->context->lent--;
    }
    return (int32_t)tc_record(self->breaker, &self->permit, (tc_outcome)outcome, now);
}

int32_t slot_record(slot *self, int outcome, double now)
{
    if (!self->breaker)
        return 0;
    if (self->watch || self->lent)
        return record_attached(self, outcome, now);
    return (int32_t)tc_record(self->breaker, &self->permit, (tc_outcome)outcome, now);
}

double slot_retry_after(const slot *self)
{
    return self->permit.retry_after;
}

static int slot_finalize(lua_State *L)
{
    slot *self = luaL_checkudata(L, 1, SLOT_TYPE);
    slot_record(self, TC_IGNORED, TC_NOW);
    tc_breaker_release(self->breaker);
    self->breaker = NULL;
    return 0;
}

/* slot(breaker?) -> slot. A pool's slot gets its breaker from each pick. */
static int slot_new(lua_State *L)
{
    tc_breaker *breaker = lua_toboolean(L, 1) ? box_check(L, 1, BREAKER_TYPE) : NULL;
    slot *self = box_new(L, SLOT_TYPE, sizeof *self);
    self->context = context_get(L);
    self->breaker = breaker ? tc_breaker_retain(breaker) : NULL;
    return 1;
}

/* admit(slot, now, alone) -> result */
static int admit(lua_State *L)
{
    slot *self = luaL_checkudata(L, 1, SLOT_TYPE);
    lua_pushinteger(L, slot_admit(self, lua_tonumber(L, 2), lua_toboolean(L, 3)));
    return 1;
}

/* record(slot, outcome, now) -> result */
static int record(lua_State *L)
{
    slot *self = luaL_checkudata(L, 1, SLOT_TYPE);
    lua_pushinteger(L, slot_record(self, (int)lua_tointeger(L, 2), lua_tonumber(L, 3)));
    return 1;
}

/* retry_after(slot) -> seconds, negative unless the breaker is open */
static int retry_after(lua_State *L)
{
    lua_pushnumber(L, slot_retry_after(luaL_checkudata(L, 1, SLOT_TYPE)));
    return 1;
}

/* lend(slot) lets nested calls ride on the slot's probe until it is recorded. */
static int lend(lua_State *L)
{
    slot *self = luaL_checkudata(L, 1, SLOT_TYPE);
    self->context->lent += !self->lent;
    self->lent = true;
    return 0;
}

/* rides(breaker, slot) -> boolean */
static int rides(lua_State *L)
{
    const tc_breaker *inner = box_check(L, 1, BREAKER_TYPE);
    const slot *outer = luaL_checkudata(L, 2, SLOT_TYPE);
    lua_pushboolean(L, outer->lent && tc_rides(inner, outer->breaker, &outer->permit));
    return 1;
}

void slot_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"slot", slot_new}, {"admit", admit}, {"record", record}, {"retry_after", retry_after},
        {"lend", lend},     {"rides", rides}, {NULL, NULL},
    };
    type_define(L, SLOT_TYPE, slot_finalize);
    functions_add(L, functions);
}
