/* Choosing the host of a call.
 *
 * Without a key, hosts are asked as their turns come. One that is ramping up, slow or busy lets
 * turns go by. If that finds none, and always with a key, the hosts are asked in order of their
 * bids: first those that serve, and then the backups on standby. So a host that gave up its turn
 * still serves if no other will. Last, a retry may go to a host that is ejected or at its limit. */
#include "circuit/admission.h"
#include "circuit/in_flight.h"
#include "circuit/ramp.h"
#include "members/turns.h"

enum {
    SPARE_TURNS = 16, /* beyond two for each serving host */
    PASSES = 16,      /* hosts that one pick may steer away from, so that it is cheap in any pool */
    RANKED = 16,      /* finding the best bid reads every host, so after this many any will do */
    WHOLE_TURN = 1 << 16
};

typedef enum { GO_ON, DONE, START_AGAIN } progress;

typedef struct {
    tc_pool *pool;
    tc_turns *turns;
    uint64_t stamp;
    const bool *tried;
    const uint64_t *key;
    tc_permit *permit;
    double now;

    size_t host;
    tc_result result;

    /* Of the hosts that have refused: which, how many, and the most telling answer. */
    uint64_t refused[(TC_HOSTS_MAX + 63) / 64];
    size_t refusals, rejecter;
    tc_result rejection;
    uint32_t reason;
    double retry_after;
} search;

static bool is_candidate(const search *s, size_t host)
{
    return !(s->tried && s->tried[host]) &&
           !(s->refusals && s->refused[host / 64] >> host % 64 & 1);
}

static void note_refusal(search *s, size_t host, tc_result why, uint32_t reason, double retry_after)
{
    bool first = s->refusals++ == 0;
    for (size_t i = 0; first && i <= (s->pool->count - 1) / 64; i++)
        s->refused[i] = 0;
    s->refused[host / 64] |= UINT64_C(1) << host % 64;
    if (first || (retry_after >= 0 && (s->retry_after < 0 || retry_after < s->retry_after))) {
        s->rejecter = host;
        s->rejection = why;
        s->reason = reason;
        s->retry_after = retry_after;
    }
}

static void note_resting(search *s, size_t host)
{
    uint64_t control = atomic_load(&s->turns->rows[host].control);
    bool open = tc_control_state(control) == TC_OPEN;
    if (is_candidate(s, host))
        note_refusal(s, host, TC_REJECTED_OPEN, tc_control_reason(control),
                     open ? tc_retry_after(tc_host_circuit(s->pool, host), control, s->now) : -1);
}

/* The pool counts a rejection only if no host serves. */
static progress admit_on(search *s, size_t host, unsigned how)
{
    tc_circuit *circuit = tc_host_circuit(s->pool, host);
    tc_result result =
        tc_admit(s->pool->hosts[host].breaker, s->permit, how | TC_PICKED, 0, s->now);
    s->host = host;
    s->result = result;
    if (!(result & TC_REJECTED))
        return DONE;
    if (circuit->settings.value[TC_SHADOW] != 0)
        s->result = tc_reject(circuit, s->permit, 0, result, s->now);
    else if (result & TC_CHANGED)
        s->result = (result & ~(tc_result)TC_REJECTED) | TC_AGAIN;
    else
        return GO_ON;
    return DONE;
}

static progress ask(search *s, size_t host)
{
    const tc_turn_row *row = &s->turns->rows[host];
    uint64_t control = atomic_load(&row->control);
    /* A host that is failing gets first tries only, or the cap would multiply an outage's calls. */
    bool over_cap = atomic_load(&row->standing) == TC_BEYOND_CAP && !s->tried;
    bool waits = atomic_load(&row->waits);
    if (atomic_load(&s->turns->stamp) != s->stamp)
        return START_AGAIN;
    if (tc_host_control(s->pool, host) != control) {
        tc_turns_expire(s->turns);
        return START_AGAIN;
    }
    if (waits && !over_cap && !tc_is_shadowed(s->pool, host)) {
        note_resting(s, host);
        return GO_ON;
    }
    if (admit_on(s, host,
                 !over_cap ? 0
                 : waits   ? TC_OVER_THE_CAP | TC_NO_PROBE
                           : TC_OVER_THE_CAP) == DONE)
        return DONE;
    if (tc_host_control(s->pool, host) != control)
        return START_AGAIN;
    note_refusal(s, host, s->result, s->permit->reason, s->permit->retry_after);
    return GO_ON;
}

static size_t listed(const search *s, size_t at)
{
    return atomic_load(&s->turns->rows[at].listed);
}

static bool in_full_service(const search *s, size_t host)
{
    return atomic_load(&s->turns->rows[host].standing) == TC_UP &&
           tc_ramp_share(tc_host_circuit(s->pool, host), s->now) >= 1;
}

typedef struct {
    uint64_t calls;
    uint32_t weight;
} load;

/* A host that a dead worker left looking busy gets no calls, and so the pick looks for the dead. */
static load load_of(const search *s, size_t host)
{
    tc_circuit *circuit = tc_host_circuit(s->pool, host);
    if (circuit->store)
        tc_flight_sweep(circuit, tc_time_on(true, s->now));
    return (load){tc_flight_running(circuit), s->pool->hosts[host].weight};
}

static bool is_busier(load a, load b)
{
    return a.calls * b.weight > b.calls * a.weight;
}

/* Among the hosts in full service. Gives TC_NO_HOST if there is none. */
static size_t find_least_busy(const search *s, size_t serving, load *least)
{
    size_t found = TC_NO_HOST;
    for (size_t i = 0; i < serving && (found == TC_NO_HOST || least->calls); i++) {
        size_t host = listed(s, i);
        if (!is_candidate(s, host))
            continue;
        load its = load_of(s, host);
        if ((found == TC_NO_HOST || is_busier(*least, its)) && in_full_service(s, host)) {
            *least = its;
            found = host;
        }
    }
    return found;
}

/* A host that is ramping up earns that share of a turn each time. */
static bool waits_for_ramp(tc_pool_member *host, const tc_circuit *circuit, double now)
{
    double share = tc_ramp_share(circuit, now);
    if (share >= 1)
        return false;
    uint32_t earned = (uint32_t)(share * WHOLE_TURN);
    return atomic_fetch_add(&host->credit, earned) % WHOLE_TURN + earned < WHOLE_TURN;
}

static progress take_turns(search *s, size_t serving)
{
    tc_pool *pool = s->pool;
    bool by_load = pool->settings.value[TC_POLICY] == TC_LEAST_BUSY;
    size_t least_busy = TC_NO_HOST, passes = 0;
    load least = {0, 1};
    for (size_t left = 2 * serving + SPARE_TURNS; left > 0 && s->refusals < serving; left--) {
        size_t host = tc_turns_next(pool, s->turns);
        if (!is_candidate(s, host))
            continue;
        tc_circuit *circuit = tc_host_circuit(pool, host);
        /* Turns that busy hosts pass on must not pile up on one that is idle because it is unwell.
         */
        if (least_busy != TC_NO_HOST && !in_full_service(s, host))
            continue;
        tc_standing standing = atomic_load(&s->turns->rows[host].standing);
        load its = by_load ? load_of(s, host) : (load){0, 1};
        if (its.calls && standing != TC_EJECTED) {
            if (least_busy == TC_NO_HOST || !is_candidate(s, least_busy))
                least_busy = find_least_busy(s, serving, &least);
            if (least_busy != TC_NO_HOST && is_busier(its, least))
                continue;
        }
        bool may_yield = circuit->settings.value[TC_SHADOW] == 0;
        if (may_yield && waits_for_ramp(&pool->hosts[host], circuit, s->now))
            continue;
        if (may_yield && circuit->adaptive && standing == TC_UP && passes < PASSES &&
            !tc_steering_keeps_turn(&pool->steering, circuit, pool->hosts[host].weight, s->now)) {
            passes++;
            continue;
        }
        progress made = ask(s, host);
        if (made != GO_ON)
            return made;
    }
    return least_busy != TC_NO_HOST && is_candidate(s, least_busy) ? ask(s, least_busy) : GO_ON;
}

/* The best bid among `listed[from..to)`. A host that is ramping up bids with that share of its
 * weight, in effect: it takes its keys back in an order of their own, and never gives one up. */
static size_t best_bidder(const search *s, uint64_t key, size_t from, size_t to, bool ramps)
{
    size_t best = TC_NO_HOST;
    tc_bid highest = {0};
    for (size_t i = from; i < to; i++) {
        size_t host = listed(s, i);
        const tc_pool_member *member = &s->pool->hosts[host];
        tc_bid bid = tc_bid_of(member, key);
        if (!is_candidate(s, host) || (best != TC_NO_HOST && !tc_bid_beats(&bid, &highest)))
            continue;
        if (ramps && !tc_is_shadowed(s->pool, host) &&
            (double)(bid.draw % WHOLE_TURN) >=
                tc_ramp_share(tc_host_circuit(s->pool, host), s->now) * WHOLE_TURN)
            continue;
        best = host;
        highest = bid;
    }
    return best;
}

static progress take_bids(search *s, uint64_t key, size_t from, size_t to)
{
    progress made = GO_ON;
    for (int rank = 0; rank < RANKED && made == GO_ON; rank++) {
        size_t host = best_bidder(s, key, from, to, true);
        host = host == TC_NO_HOST ? best_bidder(s, key, from, to, false) : host;
        if (host == TC_NO_HOST)
            return GO_ON;
        made = ask(s, host);
    }
    for (size_t i = from; i < to && made == GO_ON; i++) {
        size_t host = listed(s, i);
        made = is_candidate(s, host) ? ask(s, host) : GO_ON;
    }
    return made;
}

/* Starts from a host drawn by `key`, so that retries do not all fall on one. */
static progress try_ejected(search *s, uint64_t key)
{
    size_t count = s->pool->count;
    for (size_t i = 0; i < count; i++) {
        size_t host = (size_t)((key + i) % count);
        if (!s->tried[host] && admit_on(s, host, TC_LAST_RESORT) == DONE)
            return DONE;
    }
    return GO_ON;
}

static progress reject(search *s, size_t awake)
{
    size_t count = s->pool->count, soonest = atomic_load(&s->turns->soonest);
    if (awake < count && is_candidate(s, soonest)) {
        note_resting(s, soonest);
    } else {
        for (size_t i = awake; i < count; i++)
            note_resting(s, listed(s, i));
    }
    if (atomic_load(&s->turns->stamp) != s->stamp)
        return START_AGAIN;
    bool any = s->refusals > 0;
    *s->permit =
        (tc_permit){.reason = any ? s->reason : 0, .retry_after = any ? s->retry_after : -1};
    s->host = any ? s->rejecter : TC_NO_HOST;
    s->result =
        any ? tc_reject(tc_host_circuit(s->pool, s->host), s->permit, 0, s->rejection, s->now)
            : TC_REJECTED_OPEN;
    return DONE;
}

static progress choose(search *s)
{
    size_t serving = atomic_load(&s->turns->serving);
    s->refusals = 0;
    progress made = serving && !s->key ? take_turns(s, serving) : GO_ON;
    if (made != GO_ON)
        return made;
    size_t awake = atomic_load(&s->turns->awake);
    uint64_t key = s->key ? *s->key : tc_mix(atomic_fetch_add(&s->pool->lots, 1));
    made = take_bids(s, key, 0, serving);
    made = made == GO_ON ? take_bids(s, key, serving, awake) : made;
    if (made == GO_ON && s->tried && tc_has_last_resort(s->pool))
        made = try_ejected(s, key);
    return made == GO_ON ? reject(s, awake) : made;
}

/* For a pick that finds another thread working out the pool's table. */
TC_NOINLINE static progress choose_alone(search *s)
{
    tc_turn_row rows[TC_HOSTS_MAX];
    tc_turns turns = {.rows = rows};
    tc_turns_work_out(s->pool, &turns, s->now);
    s->turns = &turns;
    s->stamp = 0;
    progress made = choose(s);
    s->turns = NULL;
    return made;
}

tc_result tc_pool_pick(tc_pool *pool, const char *key, size_t length, const bool *tried,
                       size_t *host, tc_permit *permit, double now)
{
    permit->flags = 0;
    tc_result swept =
        pool->settings.value[TC_OUTLIER_STDEV] > 0 ? tc_pool_sweep(pool, host, now) : 0;
    if (swept)
        return swept | TC_AGAIN;

    /* Mixed again, or a key that is also a host's name would draw 0. */
    uint64_t hash = key ? tc_mix(tc_sticky_hash(key, length)) : 0;
    search s; /* Most of it is only written after a refusal. */
    s.pool = pool;
    s.tried = tried;
    s.key = key ? &hash : NULL;
    s.permit = permit;
    s.now = now;
    do {
        s.stamp = tc_turns_ready(pool, now);
        s.turns = &pool->turns;
    } while ((s.stamp & 1 ? choose_alone(&s) : choose(&s)) != DONE);
    *host = s.host;
    return s.result;
}
