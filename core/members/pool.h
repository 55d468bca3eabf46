/* A pool over one fixed list of hosts.
 *
 * Only counters and the table of turns ever change, so a pick needs no lock. New hosts make a new
 * pool: see hosts.c. */
#ifndef TRIPCOIL_POOL_H
#define TRIPCOIL_POOL_H

#include "breaker/handle.h"
#include "members/steering.h"

typedef enum {
    TC_UP,
    TC_BEYOND_CAP, /* it is not up, but serves, as max_ejected leaves no room for it */
    TC_EJECTED
} tc_standing;

/* Several arrays in one, each with an item for every host. */
typedef struct {
    tc_word control;         /* by host: the word that its standing follows from */
    tc_half left_weight;     /* by node of the tree: the weight of the hosts before `middle` */
    _Atomic uint16_t middle; /* by node: where it splits `listed` */
    _Atomic uint16_t skip;   /* by turn: how far on the next serving host is */
    _Atomic uint16_t listed; /* the hosts that serve, then those on standby, then those that rest */
    atomic_bool waits;       /* by host: it is not up, and not yet due for a probe */
    _Atomic uint8_t standing; /* by host */
} tc_turn_row;

/* turns.h */
typedef struct {
    tc_word stamp;
    _Atomic int64_t expires;
    tc_half changes; /* tc_host_changes, here and in the store, before the states were read */
    tc_half serving; /* those that take turns, with any that are due for a probe */
    tc_half awake;   /* the same and the backups on standby, which serve if all of those refuse */
    tc_half weight;  /* of the serving hosts, or 0 if they all weigh the same */
    tc_half soonest; /* the resting host whose cool-down ends first */
    tc_half reviewed;
    tc_turn_row *rows;
} tc_turns;

typedef struct {
    tc_breaker *breaker;
    uint64_t hash; /* of the host's name: sticky.c */
    uint32_t weight;
    uint16_t was;
    bool backup;
    tc_half credit; /* towards its next turn, while it ramps up */
} tc_pool_member;

struct tc_pool {
    atomic_size_t cursor; /* the next turn */
    atomic_size_t picks;  /* since the outlier rule last ran */
    atomic_size_t lots;   /* drawn in place of a key, by picks that found no host in turn */
    tc_turns turns;
    tc_steering steering;
    tc_store *store; /* or NULL; the pool keeps it open */
    size_t count;
    size_t cap[2];        /* on ejected hosts: of those that are not backups, and of backups */
    size_t name_length;   /* of the pool's own name */
    bool weighted;        /* the weights are not all the same */
    int64_t coarse_slack; /* the most by which the coarse clock lags */

    /* With share_hosts: sharing.c. */
    bool shares;
    uint64_t list_key, list_hash; /* of the shared list that this pool was made from */
    tc_word lists_revision;       /* at which that was last found to be unchanged */
    _Atomic int64_t next_follow;  /* after a failure */

    tc_settings settings;
    uint16_t *order; /* the indexes of the hosts, in the order that they serve; heaviest first */
    tc_pool_member hosts[]; /* in the order that they were given */
};

static inline tc_circuit *tc_host_circuit(const tc_pool *pool, size_t host)
{
    return tc_circuit_of(pool->hosts[host].breaker);
}

static inline uint64_t tc_host_control(const tc_pool *pool, size_t host)
{
    return atomic_load(&tc_host_circuit(pool, host)->shared->control);
}

/* ---- hosts.c ---- */

/* Its hosts are still empty, and take turns in the order given. */
tc_pool *tc_pool_allocate(size_t count, const tc_settings *settings, tc_store *store,
                          tc_error *error);

/* Works out what follows from the hosts, once they are filled in. `cap` is left to the caller. */
void tc_pool_arrange(tc_pool *pool);

bool tc_hosts_check(const tc_parent *parent, const tc_host *hosts, size_t count, tc_error *error);

/* Making a pool takes two steps, since nothing else must notice one that is given up. */
tc_pool *tc_pool_prepare(const tc_parent *parent, const tc_pool *old, const tc_host *hosts,
                         size_t count, tc_error *error);
void tc_pool_commit(const tc_parent *parent, const tc_pool *old, const tc_pool *pool);

/* ---- role.c ---- */

/* Leaves in a host's state what a reader of the store needs to know of its pool. */
void tc_role_write(const tc_pool *pool, size_t host);

/* ---- ejection.c ---- */

/* Whether a control word admits calls as they come. */
static inline bool tc_is_up(uint64_t control)
{
    if (tc_control_closed(control))
        return true;
    tc_state state = tc_control_state(control);
    return state == TC_CLOSED || state == TC_DISABLED;
}

static inline bool tc_is_shadowed(const tc_pool *pool, size_t host)
{
    return tc_host_circuit(pool, host)->settings.value[TC_SHADOW] != 0;
}

/* Whether a retry that has no other host left may go to an ejected one. */
static inline bool tc_has_last_resort(const tc_pool *pool)
{
    return !tc_given(&pool->settings, TC_MAX_EJECTED) && pool->settings.value[TC_MAX_EJECTED] == 1;
}

/* Given each host's control word in the table, the last place in the queue for ejection that the
 * cap leaves room for, among the backups or among the others. */
uint64_t tc_last_ejected(const tc_pool *pool, const tc_turns *turns, bool backups);

/* The place in that queue of a host that is not up. */
uint64_t tc_queue_place(const tc_pool *pool, size_t host, uint64_t control);

/* For a pool with the outlier rule. Counts a pick, and runs the outlier rule if it is due. Returns
 * the transition that it made on `*host`, or 0. */
tc_result tc_pool_sweep(tc_pool *pool, size_t *host, double now);

/* ---- checks.c ---- */

/* For how many more microseconds a checker stands in for the host's probes. 0 if none does. */
int64_t tc_checked_for(const tc_circuit *host, int64_t time);

/* ---- sticky.c ---- */

/* The same everywhere, and in every release. */
uint64_t tc_sticky_hash(const char *text, size_t length);

/* A host's bid for a key. */
typedef struct {
    uint64_t draw;
    uint64_t distance; /* 0 until it is needed */
    uint32_t weight;
} tc_bid;

static inline tc_bid tc_bid_of(const tc_pool_member *host, uint64_t key)
{
    return (tc_bid){tc_mix(key ^ host->hash), 0, host->weight};
}

bool tc_bid_beats(tc_bid *bid, tc_bid *other);

#endif
