/* After ngx.exit, ngx.exec or a client's abort no Lua code of a call runs again, so its permit is
 * given back from nginx's cleanup hook. lua/tripcoil/internal/request.lua does the rest. A request
 * is only ever passed back to nginx, and never read. */
#include "request.h"

#include <string.h>

#define WATCH_TYPE "tripcoil.native.watch"

enum { CLIENT_CLOSED_REQUEST = 499 };

/* What the hook returns, for its caller to fill. */
struct nginx_cleanup {
    void (*handler)(void *data);
    void *data;
    struct nginx_cleanup *next;
};

/* Lua keeps every watch for as long as its state lives, and uses it for request after request. */
struct tripcoil_watch {
    context *context;
    holder *first;
    watch *next_ended;
    int id;
    unsigned uses;
    bool ended, aborted;
};

/* The data of our cleanups. `use` tells whether the watch has gone on to another request. */
typedef struct {
    watch *watch;
    void *request;
    unsigned use;
} watch_note;

/* An aborted call is left for Lua: it may count as a failure, whose transition must be announced.
 */
static void end_watch(watch *self)
{
    for (holder *held = self->first, *next; held && !self->aborted; held = next) {
        next = held->next;
        if (held->is_call)
            holder_record(held, TC_IGNORED, TC_NOW);
    }
    self->ended = true;
    self->next_ended = self->context->ended;
    self->context->ended = self;
}

/* In the HTTP module the log phase follows the cleanups, and addresses are reused. nginx detaches
 * the cleanups before it runs them, so a note that is added again shows that phase its watch. */
static void on_cleanup(void *data)
{
    watch_note *note = data;
    watch *self = note->watch;
    const context *shared = self->context;
    if (note->use != self->uses)
        return;
    if (shared->status_of) {
        self->aborted |= shared->status_of(note->request) == CLIENT_CLOSED_REQUEST;
        struct nginx_cleanup *again = shared->add_cleanup(note->request, 0);
        if (again) {
            again->handler = on_cleanup;
            again->data = note;
        }
    }
    if (!self->ended)
        end_watch(self);
}

void watch_setup(context *shared, void *add_cleanup, void *status_of)
{
    memcpy((void *)&shared->add_cleanup, (void *)&add_cleanup, sizeof add_cleanup);
    memcpy((void *)&shared->status_of, (void *)&status_of, sizeof status_of);
}

int watch_of(context *shared, void *request, watch *spare)
{
    struct nginx_cleanup *added = shared->add_cleanup(request, sizeof(watch_note));
    if (!added)
        return 0;
    const struct nginx_cleanup *earlier = added->next;
    while (earlier && earlier->handler != on_cleanup)
        earlier = earlier->next;

    watch_note *note = added->data;
    if (earlier) {
        *note = *(const watch_note *)earlier->data;
    } else if (spare) {
        spare->ended = spare->aborted = false;
        *note = (watch_note){.watch = spare, .use = ++spare->uses};
    } else {
        return 0;
    }
    note->request = request;
    added->handler = on_cleanup;
    return note->use == note->watch->uses ? note->watch->id : 0;
}

void watch_add(watch *self, holder *held, bool is_call)
{
    held->is_call = is_call;
    held->answered = false;
    holder_link(held, &self->first);
}

bool watch_ended(const watch *self)
{
    return self->ended;
}

bool watch_is_empty(const watch *self)
{
    return !self->first;
}

int next_ended(context *shared)
{
    watch *ended = shared->ended;
    if (!ended)
        return 0;
    shared->ended = ended->next_ended;
    return ended->aborted ? -ended->id : ended->id;
}

/* A closing state finalizes watches and holders in any order. */
static int watch_finalize(lua_State *L)
{
    watch *self = luaL_checkudata(L, 1, WATCH_TYPE);
    while (self->first)
        holder_unlink(self->first);
    return 0;
}

/* watch(id) -> watch */
static int watch_new(lua_State *L)
{
    int id = (int)luaL_checkinteger(L, 1);
    watch *self = box_new(L, WATCH_TYPE, sizeof *self);
    self->context = context_get(L);
    self->id = id;
    return 1;
}

/* watches(watch, holder) -> whether the holder still has a permit of that request, and whether its
 * answer has begun */
static int watch_has(lua_State *L)
{
    const watch *self = luaL_checkudata(L, 1, WATCH_TYPE);
    const holder *held = luaL_checkudata(L, 2, HOLDER_TYPE);
    lua_pushboolean(L, held->list == &self->first);
    lua_pushboolean(L, held->answered);
    return 2;
}

void request_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"watch", watch_new},
        {"watches", watch_has},
        {NULL, NULL},
    };
    type_define(L, WATCH_TYPE, watch_finalize);
    functions_add(L, functions);
}
