#include "members/turns.h"

#include "circuit/transitions.h"

#define NEVER INT64_MAX

typedef enum { SERVES, STANDS_BY, RESTS, DUTIES } duty;

/* Backups take over when no other host is up, if one of them is. */
typedef struct {
    bool up[2];
    bool backups_serve;
    bool all_up;
} tiers;

static tiers read_states(const tc_pool *pool, tc_turns *turns)
{
    tiers found = {.all_up = true};
    bool only_backups = true;
    for (size_t i = 0; i < pool->count; i++) {
        const tc_pool_member *host = &pool->hosts[i];
        uint64_t control = tc_host_control(pool, i);
        TC_STORE_VERSIONED(&turns->rows[i].control, control);
        bool up = tc_is_up(control);
        found.all_up &= up;
        found.up[host->backup] |= up || tc_is_shadowed(pool, i);
        only_backups &= host->backup;
    }
    found.backups_serve = !found.up[false] && (found.up[true] || only_backups);
    return found;
}

/* Microseconds until a host that is not up may be sent a probe. */
static int64_t rest_left(const tc_circuit *host, uint64_t control, int64_t time)
{
    if (tc_control_manual(control))
        return NEVER;
    int64_t checked = tc_checked_for(host, time);
    int64_t left =
        tc_control_state(control) == TC_HALF_OPEN ? 0 : tc_control_remaining(control, time);
    return left > checked ? left : checked;
}

static void assign_duties(const tc_pool *pool, tc_turns *turns, uint8_t *duties, double now)
{
    tiers found = read_states(pool, turns);
    uint64_t last = found.all_up ? 0 : tc_last_ejected(pool, turns, found.backups_serve);
    int64_t time = found.all_up ? 0 : tc_time(now), first_probe = NEVER, soonest = NEVER;
    for (size_t i = pool->count; i-- > 0;) {
        const tc_pool_member *host = &pool->hosts[i];
        uint64_t control = atomic_load(&turns->rows[i].control);
        bool in_tier = host->backup == found.backups_serve;
        tc_standing standing = tc_is_up(control)                                    ? TC_UP
                               : in_tier && tc_queue_place(pool, i, control) > last ? TC_BEYOND_CAP
                                                                                    : TC_EJECTED;
        TC_STORE_VERSIONED(&turns->rows[i].standing, (uint8_t)standing);
        duties[i] = host->backup && found.up[false] ? STANDS_BY : SERVES;
        int64_t left = standing == TC_UP ? 0 : rest_left(tc_host_circuit(pool, i), control, time);
        TC_STORE_VERSIONED(&turns->rows[i].waits, left > 0);
        if (left <= 0)
            continue;
        first_probe = left < first_probe ? left : first_probe;
        if (standing != TC_EJECTED || tc_is_shadowed(pool, i))
            continue;
        duties[i] = RESTS;
        int64_t open_for =
            tc_control_state(control) == TC_OPEN ? tc_control_remaining(control, time) : NEVER;
        if (open_for <= soonest) {
            soonest = open_for;
            TC_STORE_VERSIONED(&turns->soonest, (uint32_t)i);
        }
    }
    TC_STORE_VERSIONED(&turns->expires, first_probe == NEVER ? NEVER : time + first_probe);
}

static uint32_t listed_weight(const tc_pool *pool, const tc_turns *turns, size_t at)
{
    return pool->hosts[atomic_load(&turns->rows[at].listed)].weight;
}

/* The tree halves the weight of `listed[from..to)` at each node, as nearly as it can. A node's left
 * child comes next after it, and then, after that one's descendants, its right. Only the left side
 * recurs, which has at most half of the hosts, as the heaviest come first. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void plant(const tc_pool *pool, tc_turns *turns, size_t node, size_t from, size_t to,
                  uint32_t weight)
{
    while (to - from > 1) {
        size_t middle = from + 1;
        uint32_t left = listed_weight(pool, turns, from);
        while (2 * left + listed_weight(pool, turns, middle) < weight)
            left += listed_weight(pool, turns, middle++);
        TC_STORE_VERSIONED(&turns->rows[node].middle, (uint16_t)middle);
        TC_STORE_VERSIONED(&turns->rows[node].left_weight, left);
        plant(pool, turns, node + 1, from, middle, left);
        node += middle - from;
        from = middle;
        weight -= left;
    }
}

static void spread_weights(const tc_pool *pool, tc_turns *turns, size_t serving)
{
    uint32_t weight = 0;
    if (serving && listed_weight(pool, turns, 0) != listed_weight(pool, turns, serving - 1)) {
        for (size_t i = 0; i < serving; i++)
            weight += listed_weight(pool, turns, i);
        plant(pool, turns, 0, 0, serving, weight);
    }
    TC_STORE_VERSIONED(&turns->weight, weight);
}

/* A host that found no room in the store counts its transitions in this process. */
static uint32_t count_changes(const tc_pool *pool)
{
    uint32_t own = atomic_load(tc_host_changes(NULL));
    return pool->store ? own + atomic_load(tc_host_changes(pool->store)) : own;
}

void tc_turns_work_out(const tc_pool *pool, tc_turns *turns, double now)
{
    uint8_t duties[TC_HOSTS_MAX] = {0};
    size_t count = pool->count, starts[DUTIES + 1] = {0};
    TC_STORE_VERSIONED(&turns->changes, count_changes(pool));
    assign_duties(pool, turns, duties, now);
    for (size_t i = 0; i < count; i++)
        starts[duties[i] + 1]++;
    size_t serving = starts[STANDS_BY], first_turn = count;
    starts[RESTS] += serving;
    TC_STORE_VERSIONED(&turns->serving, (uint32_t)serving);
    TC_STORE_VERSIONED(&turns->awake, (uint32_t)starts[RESTS]);
    for (size_t turn = 0; turn < count; turn++) {
        uint16_t host = pool->order[turn];
        if (duties[host] == SERVES && first_turn == count)
            first_turn = turn;
        TC_STORE_VERSIONED(&turns->rows[starts[duties[host]]++].listed, host);
    }
    for (size_t turn = count, next = count + first_turn; turn-- > 0;) {
        next = duties[pool->order[turn]] == SERVES ? turn : next;
        TC_STORE_VERSIONED(&turns->rows[turn].skip, (uint16_t)(next - turn));
    }
    spread_weights(pool, turns, serving);
}

static bool has_come(const tc_pool *pool, int64_t time, double now)
{
    return (!isnan(now) || tc_time_on(true, now) + pool->coarse_slack >= time) &&
           tc_time(now) >= time;
}

/* A process may die between a transition and counting it. The next call to a serving host shows
 * such a change, and each pick looks at one that rests. */
static bool resting_host_changed(tc_pool *pool, size_t awake)
{
    tc_turns *turns = &pool->turns;
    size_t at = atomic_load(&turns->reviewed) + 1;
    at = at >= awake && at < pool->count ? at : awake;
    size_t host = atomic_load(&turns->rows[at].listed);
    TC_STORE_ESTIMATE(&turns->reviewed, (uint32_t)at);
    return tc_host_control(pool, host) != atomic_load(&turns->rows[host].control) ||
           tc_is_shadowed(pool, host);
}

static bool is_current(tc_pool *pool, double now)
{
    const tc_turns *turns = &pool->turns;
    int64_t expires = atomic_load(&turns->expires);
    size_t awake = atomic_load(&turns->awake);
    return atomic_load(&turns->changes) == count_changes(pool) &&
           (expires == NEVER || !has_come(pool, expires, now)) &&
           (awake == pool->count || !resting_host_changed(pool, awake));
}

/* A stamp's upper half counts forks, since the thread that made it odd is not in a child. */
uint64_t tc_turns_ready(tc_pool *pool, double now)
{
    tc_turns *turns = &pool->turns;
    uint64_t stamp = atomic_load(&turns->stamp);
    if (stamp & 1 ? stamp >> 32 == tc_forks : is_current(pool, now))
        return stamp;
    uint64_t mine = (uint64_t)tc_forks << 32 | (uint32_t)stamp | 1;
    if (!atomic_compare_exchange_strong(&turns->stamp, &stamp, mine))
        return 1;
    tc_turns_work_out(pool, turns, now);
    TC_STORE_VERSIONED(&turns->stamp, mine + 1);
    return mine + 1;
}

/* Of its first `count` turns, how many a node gives to its left side. Rounding spreads each side's
 * turns evenly among the other's, and gives each host exactly its weight in every round. */
static uint64_t to_the_left(uint64_t count, uint64_t left, uint64_t weight)
{
    return (2 * count * left + weight) / (2 * weight);
}

static size_t descend(const tc_turns *turns, uint64_t turn, uint64_t weight)
{
    size_t node = 0, from = 0, to = atomic_load(&turns->serving);
    for (turn %= weight; to > from + 1;) {
        size_t middle = atomic_load(&turns->rows[node].middle);
        uint64_t left = atomic_load(&turns->rows[node].left_weight);
        if (middle <= from || middle >= to || left == 0 || left >= weight)
            break; /* it is being worked out again */
        uint64_t before = to_the_left(turn, left, weight);
        if (to_the_left(turn + 1, left, weight) > before) {
            node++;
            to = middle;
            turn = before;
            weight = left;
        } else {
            node += middle - from;
            from = middle;
            turn -= before;
            weight -= left;
        }
    }
    return atomic_load(&turns->rows[from].listed);
}

/* Among equals the cursor goes round all the hosts, so one that returns has its old place. */
size_t tc_turns_next(tc_pool *pool, const tc_turns *turns)
{
    size_t count = pool->count;
    uint32_t weight = atomic_load(&turns->weight);
    if (weight || atomic_load(&turns->serving) == count) {
        size_t turn = atomic_fetch_add(&pool->cursor, 1);
        return weight ? descend(turns, turn, weight) : pool->order[turn % count];
    }
    size_t cursor = atomic_load(&pool->cursor), at, skip;
    do {
        at = cursor % count;
        skip = atomic_load(&turns->rows[at].skip);
    } while (!atomic_compare_exchange_weak(&pool->cursor, &cursor, cursor + skip + 1));
    at += skip;
    return pool->order[at < count ? at : (at - count) % count];
}
