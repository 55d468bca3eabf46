/* A pool's membership: which lists of hosts are accepted, and what a new list keeps of the old. */
#include "circuit/ramp.h"
#include "members/turns.h"
#include "store/directory.h"
#include "store/registry.h"
#include "values/text.h"

#include <stdlib.h>
#include <string.h>

static bool check_count(size_t count, tc_error *error)
{
    return count <= TC_HOSTS_MAX ||
           tc_fail(error, TC_ERROR_VALUE, "hosts must list at most %d hosts, not %zu", TC_HOSTS_MAX,
                   count);
}

tc_pool *tc_pool_allocate(size_t count, const tc_settings *settings, tc_store *store,
                          tc_error *error)
{
    size_t each = sizeof(tc_pool_member) + sizeof(tc_turn_row) + sizeof(uint16_t);
    tc_pool *pool =
        check_count(count, error) ? tc_allocate(sizeof *pool + count * each, error) : NULL;
    if (!pool)
        return NULL;
    pool->count = count;
    pool->settings = *settings;
    pool->store = store;
    if (store)
        tc_store_retain(store);
    pool->coarse_slack = 2 * tc_os_coarse_tick();
    pool->turns.rows = (tc_turn_row *)(pool->hosts + count);
    tc_turns_expire(&pool->turns);
    pool->order = (uint16_t *)(pool->turns.rows + count);
    for (size_t i = 0; i < count; i++)
        pool->order[i] = (uint16_t)i;
    return pool;
}

/* Hosts of one weight keep their order. */
void tc_pool_arrange(tc_pool *pool)
{
    for (size_t i = 1; i < pool->count; i++) {
        uint16_t host = pool->order[i];
        size_t at = i;
        for (; at > 0 && pool->hosts[pool->order[at - 1]].weight < pool->hosts[host].weight; at--)
            pool->order[at] = pool->order[at - 1];
        pool->order[at] = host;
    }
}

static void set_caps(tc_pool *pool)
{
    size_t sizes[2] = {0, 0};
    for (size_t i = 0; i < pool->count; i++)
        sizes[pool->hosts[i].backup]++;
    for (int tier = 0; tier < 2; tier++) {
        /* Dividing is exact where multiplying is not: 0.29 of 100 hosts is 29. */
        size_t *cap = &pool->cap[tier];
        while (*cap < sizes[tier] &&
               (double)(*cap + 1) / (double)sizes[tier] <= pool->settings.value[TC_MAX_EJECTED])
            ++*cap;
    }
}

void tc_pool_free(tc_pool *pool)
{
    for (size_t i = 0; pool && i < pool->count; i++)
        tc_breaker_release(pool->hosts[i].breaker);
    if (pool)
        tc_store_release(pool->store);
    free(pool);
}

size_t tc_pool_size(const tc_pool *pool)
{
    return pool->count;
}

tc_breaker *tc_pool_breaker(const tc_pool *pool, size_t host)
{
    return pool->hosts[host].breaker;
}

/* Its breaker is named `parent[host]`. */
tc_host tc_pool_host(const tc_pool *pool, size_t host)
{
    const tc_pool_member *member = &pool->hosts[host];
    size_t length;
    const char *name = tc_breaker_name(member->breaker, &length);
    return (tc_host){name + pool->name_length + 1, length - pool->name_length - 2, member->weight,
                     member->backup, member->was};
}

/* Compares two pointers to hosts. */
static int by_name(const void *left, const void *right)
{
    const tc_host *a = *(const tc_host *const *)left, *b = *(const tc_host *const *)right;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->name, b->name, a->length);
}

static void sort(const tc_host *hosts, size_t count, const tc_host **sorted)
{
    for (size_t i = 0; i < count; i++)
        sorted[i] = &hosts[i];
    qsort((void *)sorted, count, sizeof(tc_host *), by_name);
}

static bool check_host(const tc_parent *parent, const tc_host *host, tc_error *error)
{
    char text[TC_QUOTED];
    if (!tc_member_name(text, parent->name, parent->length, host->name, host->length, error))
        return false;
    double weight = host->weight;
    return (weight >= 1 && weight <= TC_WEIGHT_MAX && weight == (double)(uint32_t)weight) ||
           tc_fail(error, TC_ERROR_VALUE,
                   "the weight of the host %s must be a whole number from 1 to %d, not %.15g",
                   tc_quote(text, sizeof text, host->name, host->length), TC_WEIGHT_MAX, weight);
}

bool tc_hosts_check(const tc_parent *parent, const tc_host *hosts, size_t count, tc_error *error)
{
    if (!check_count(count, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!check_host(parent, &hosts[i], error))
            return false;
    }
    const tc_host *sorted[TC_HOSTS_MAX];
    char text[TC_QUOTED];
    sort(hosts, count, sorted);
    for (size_t i = 1; i < count; i++) {
        if (by_name((const void *)&sorted[i - 1], (const void *)&sorted[i]) == 0)
            return tc_fail(error, TC_ERROR_VALUE, "the host %s is listed twice in hosts",
                           tc_quote(text, sizeof text, sorted[i]->name, sorted[i]->length));
    }
    return true;
}

/* The hosts that stay keep their order, from the one whose turn is next, and new ones queue behind
 * them. So no sequence of lists starves a host, not even one that DNS shuffles each time. With
 * weights, turns do not follow the order, and it is the count of them that goes on. */
static void carry_over(const tc_pool *old, tc_pool *pool, const tc_host *hosts)
{
    const tc_host *sorted[TC_HOSTS_MAX];
    sort(hosts, pool->count, sorted);
    size_t next = atomic_load(&old->cursor), turn = 0;
    if (pool->weighted) {
        atomic_store(&pool->cursor, next);
        next = 0;
    }
    for (size_t step = 0; step < old->count; step++) {
        uint16_t was = old->order[(next + step) % old->count];
        const tc_host wanted = tc_pool_host(old, was), *key = &wanted;
        const tc_host **found = (const tc_host **)bsearch((const void *)&key, (const void *)sorted,
                                                          pool->count, sizeof(tc_host *), by_name);
        if (found && !tc_breaker_removed(old->hosts[was].breaker)) {
            tc_pool_member *stays = &pool->hosts[*found - hosts];
            stays->was = was;
            stays->breaker = tc_breaker_retain(old->hosts[was].breaker);
            atomic_store(&stays->credit, atomic_load(&old->hosts[was].credit));
            pool->order[turn++] = (uint16_t)(*found - hosts);
        }
    }
    for (size_t i = 0; i < pool->count; i++) {
        if (!pool->hosts[i].breaker)
            pool->order[turn++] = (uint16_t)i;
    }
    atomic_store(&pool->picks, atomic_load(&old->picks));
}

tc_pool *tc_pool_prepare(const tc_parent *parent, const tc_pool *old, const tc_host *hosts,
                         size_t count, tc_error *error)
{
    tc_pool *pool = tc_pool_allocate(count, parent->settings, parent->store, error);
    if (!pool)
        return NULL;
    pool->name_length = parent->length;
    for (size_t i = 0; i < count; i++) {
        tc_pool_member *member = &pool->hosts[i];
        member->hash = tc_sticky_hash(hosts[i].name, hosts[i].length);
        member->weight = (uint32_t)hosts[i].weight;
        member->backup = hosts[i].backup;
        member->was = TC_NO_HOST;
        pool->weighted |= member->weight != pool->hosts[0].weight;
    }
    if (old)
        carry_over(old, pool, hosts);
    for (size_t i = 0; i < count; i++) {
        tc_breaker **breaker = &pool->hosts[i].breaker;
        if (!*breaker)
            *breaker = tc_member_new(parent, hosts[i].name, hosts[i].length, error);
        if (!*breaker) {
            tc_pool_free(pool);
            return NULL;
        }
    }
    set_caps(pool);
    tc_pool_arrange(pool);
    return pool;
}

static void set_listed(tc_breaker *host, bool listed)
{
    atomic_store(&host->left_pool, !listed);
    tc_os_lock();
    tc_hold_change(&host->hold, TC_SERVED, listed ? TC_SERVED : 0);
    tc_os_unlock();
}

/* With `ramp`, a host that joins others starts as slowly as one that has recovered. Its first turn
 * starts the ramp, since only a pick knows the time on a user's clock. */
static void find_newcomers(const tc_pool *pool)
{
    tc_role role;
    bool has_peers = false;
    for (size_t i = 0; i < pool->count; i++)
        has_peers |= tc_breaker_role(pool->hosts[i].breaker, &role);
    for (size_t i = 0; has_peers && i < pool->count; i++) {
        tc_circuit *host = tc_host_circuit(pool, i);
        if (host->settings.value[TC_RAMP] != 0 && !tc_breaker_role(pool->hosts[i].breaker, &role))
            atomic_store(&host->shared->closed_at, TC_RAMP_DUE);
    }
}

/* Marks every host of the pool's name that the store has, those of workers that are gone too. */
static void mark_hosts_in_store(const tc_parent *parent, const tc_pool *pool)
{
    tc_store *store = parent->store;
    for (uint32_t slot = 0; slot < store->slot_count; slot++) {
        char name[TC_NAME_MAX];
        if (!tc_directory_is_host(store, slot) ||
            tc_directory_name(store, slot, name) <= parent->length || name[parent->length] != '[' ||
            memcmp(name, parent->name, parent->length) != 0)
            continue;
        size_t i = 0;
        while (i < pool->count && pool->hosts[i].breaker->hold.slot != slot)
            i++;
        tc_directory_set_left(store, slot, i == pool->count);
    }
}

/* Lets the metrics drop the hosts that have left. A host that stays may have been dropped by a
 * thread that lost a race. */
void tc_pool_commit(const tc_parent *parent, const tc_pool *old, const tc_pool *pool)
{
    bool stays[TC_NO_HOST + 1] = {false};
    find_newcomers(pool);
    for (size_t i = 0; i < pool->count; i++) {
        stays[pool->hosts[i].was] = true;
        set_listed(pool->hosts[i].breaker, true);
        tc_role_write(pool, i);
    }
    for (size_t i = 0; old && i < old->count; i++) {
        if (!stays[i])
            set_listed(old->hosts[i].breaker, false);
    }
    if (parent->store && !parent->settings->all_disabled)
        mark_hosts_in_store(parent, pool);
}
