/* Admit and record, on a holder. */
#include "holder.h"

#include "breaker.h"

void holder_link(holder *self, holder **list)
{
    self->list = self->link = list;
    self->next = *list;
    if (self->next)
        self->next->link = &self->next;
    *list = self;
}

void holder_unlink(holder *self)
{
    *self->link = self->next;
    if (self->next)
        self->next->link = self->link;
    self->list = NULL;
}

int32_t holder_admit(holder *self, double now, bool alone)
{
    if (!self->breaker)
        return RESULT_FINALIZED;
    if (self->context->probes && !alone)
        return RESULT_MAY_RIDE;
    return (int32_t)tc_admit(self->breaker, &self->permit, TC_HAS_NO_SITE_YET, 0, now);
}

static void detach(holder *self)
{
    if (self->list)
        holder_unlink(self);
    if (self->probing) {
        self->probing = false;
        self->context->probes--;
    }
}

int32_t holder_record(holder *self, int outcome, double now)
{
    if (!self->breaker)
        return 0;
    detach(self);
    return (int32_t)tc_record(self->breaker, &self->permit, (tc_outcome)outcome, now);
}

int32_t holder_answered(holder *self, double now)
{
    if (!self->breaker)
        return 0;
    self->answered = true;
    return (int32_t)tc_answered(self->breaker, &self->permit, now);
}

void holder_name_cause(holder *self, const char *text, size_t length)
{
    if (self->breaker)
        tc_name_cause(self->breaker, &self->permit, text, length);
}

double holder_retry_after(const holder *self)
{
    return self->permit.retry_after;
}

static int holder_finalize(lua_State *L)
{
    holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    holder_record(self, TC_IGNORED, TC_NOW);
    tc_breaker_release(self->breaker);
    self->breaker = NULL;
    return 0;
}

/* holder(breaker?) -> holder. A pool's holder gets its breaker from each pick. */
static int holder_new(lua_State *L)
{
    tc_breaker *breaker = lua_toboolean(L, 1) ? box_check(L, 1, BREAKER_TYPE) : NULL;
    holder *self = box_new(L, HOLDER_TYPE, sizeof *self);
    self->context = context_get(L);
    self->breaker = breaker ? tc_breaker_retain(breaker) : NULL;
    return 1;
}

/* admit(holder, now, alone) -> result */
static int admit(lua_State *L)
{
    holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    lua_pushinteger(L, holder_admit(self, lua_tonumber(L, 2), lua_toboolean(L, 3)));
    return 1;
}

/* record(holder, outcome, now) -> result */
static int record(lua_State *L)
{
    holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    lua_pushinteger(L, holder_record(self, (int)lua_tointeger(L, 2), lua_tonumber(L, 3)));
    return 1;
}

/* record_delay(holder, seconds, now) -> result, of a failure that asked for that long a pause */
static int record_delay(lua_State *L)
{
    holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    double seconds = lua_tonumber(L, 2), now = lua_tonumber(L, 3);
    detach(self);
    lua_pushinteger(
        L, self->breaker ? tc_record_retry_after(self->breaker, &self->permit, seconds, now) : 0);
    return 1;
}

/* retry_after(holder) -> seconds, negative unless the breaker is open */
static int retry_after(lua_State *L)
{
    lua_pushnumber(L, holder_retry_after(luaL_checkudata(L, 1, HOLDER_TYPE)));
    return 1;
}

/* name_cause(holder, text, length) */
static int name_cause(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 2, &length);
    holder_name_cause(luaL_checkudata(L, 1, HOLDER_TYPE), text, length);
    return 0;
}

/* duration(holder) -> seconds, slow; or nothing, unless the call just recorded was timed */
static int duration(lua_State *L)
{
    const holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    double seconds;
    bool slow;
    if (!self->breaker || !tc_call_duration(self->breaker, &self->permit, &seconds, &slow))
        return 0;
    lua_pushnumber(L, seconds);
    lua_pushboolean(L, slow);
    return 2;
}

/* start_probe(holder) lets nested calls ride on the holder's probe until it is recorded. */
static int start_probe(lua_State *L)
{
    holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    self->context->probes += !self->probing;
    self->probing = true;
    return 0;
}

/* rides(breaker, holder) -> boolean */
static int rides(lua_State *L)
{
    const tc_breaker *inner = box_check(L, 1, BREAKER_TYPE);
    const holder *outer = luaL_checkudata(L, 2, HOLDER_TYPE);
    lua_pushboolean(L, outer->probing && tc_rides(inner, outer->breaker, &outer->permit));
    return 1;
}

/* admit_with(holder, flags, site, now) -> result */
static int admit_with(lua_State *L)
{
    holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    unsigned how = (unsigned)luaL_checkinteger(L, 2);
    uint64_t site = (uint64_t)luaL_checkinteger(L, 3);
    luaL_argcheck(L, self->breaker, 1, "it was finalized");
    lua_pushinteger(L, tc_admit(self->breaker, &self->permit, how, site, lua_tonumber(L, 4)));
    return 1;
}

/* may_be_nested(holder) -> boolean */
static int may_be_nested(lua_State *L)
{
    const holder *self = luaL_checkudata(L, 1, HOLDER_TYPE);
    lua_pushboolean(L, self->breaker && tc_may_be_nested(self->breaker, &self->permit));
    return 1;
}

void holder_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"holder", holder_new},
        {"release_holder", holder_finalize},
        {"admit", admit},
        {"record", record},
        {"record_delay", record_delay},
        {"retry_after", retry_after},
        {"name_cause", name_cause},
        {"duration", duration},
        {"start_probe", start_probe},
        {"rides", rides},
        {"admit_with", admit_with},
        {"may_be_nested", may_be_nested},
        {NULL, NULL},
    };
    type_define(L, HOLDER_TYPE, holder_finalize);
    functions_add(L, functions);
}
