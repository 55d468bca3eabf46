/* A watch on an nginx request, which notices its end. */
#ifndef TRIPCOIL_LUA_REQUEST_H
#define TRIPCOIL_LUA_REQUEST_H

#include "holder.h"

typedef struct tripcoil_watch watch;

/* Takes the addresses of nginx's functions: see context.h. */
void watch_setup(context *shared, void *add_cleanup, void *status_of);

/* The id of the watch that a request shares with its subrequests, also in its log phase. If it has
 * none, starts `spare`, or without that returns 0. Takes a little of the request's memory. */
int watch_of(context *shared, void *request, watch *spare);

/* Keeps a holder until it is recorded. The log phase may still record one that is not a call's. */
void watch_add(watch *self, holder *held, bool is_call);

bool watch_ended(const watch *self);
bool watch_is_empty(const watch *self);

/* The id of a watch whose request has ended, negated if its client left, or 0 for none. */
int next_ended(context *shared);

void request_open(lua_State *L);

#endif
