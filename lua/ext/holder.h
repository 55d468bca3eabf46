/* Room for one permit. Holders are reused, so a call makes no garbage; one that is collected with
 * its permit gives the permit back. */
#ifndef TRIPCOIL_LUA_HOLDER_H
#define TRIPCOIL_LUA_HOLDER_H

#include "context.h"

#define HOLDER_TYPE "tripcoil.native.holder"

typedef struct tripcoil_holder holder;

struct tripcoil_holder {
    tc_permit permit;
    tc_breaker *breaker; /* retained; NULL once finalized, and in a pool's holder before a pick */
    context *context;
    holder **list; /* the head of the list that it is in until it is recorded, or NULL */
    holder *next, **link;
    bool probing;  /* counted in the context's probes */
    bool is_call;  /* in a list: nothing can record it once its request has ended */
    bool answered; /* in a list: its answer has begun */
};

/* The binding's own flags in a tc_result. With either, nothing was admitted. */
enum {
    RESULT_MAY_RIDE = 1 << 13, /* a probe is running: look for it, then admit with `alone` */
    RESULT_FINALIZED = 1 << 14 /* take another holder */
};

int32_t holder_admit(holder *self, double now, bool alone);
int32_t holder_record(holder *self, int outcome, double now);
int32_t holder_answered(holder *self, double now);
void holder_name_cause(holder *self, const char *text, size_t length);
double holder_retry_after(const holder *self);

void holder_link(holder *self, holder **list);
void holder_unlink(holder *self);

void holder_open(lua_State *L);

#endif
