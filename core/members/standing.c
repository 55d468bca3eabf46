/* What can be read of a pool: who is ejected, who could take a retry, and each host's share. */
#include "circuit/ramp.h"
#include "members/turns.h"

void tc_pool_ejected(tc_pool *pool, bool *ejected, double now)
{
    tc_turn_row rows[TC_HOSTS_MAX];
    tc_turns turns = {.rows = rows};
    tc_turns_work_out(pool, &turns, now);
    for (size_t i = 0; i < pool->count; i++)
        ejected[i] = atomic_load(&rows[i].standing) == TC_EJECTED;
}

/* The table of turns only says where to look first. */
bool tc_pool_has_untried(const tc_pool *pool, const bool *tried)
{
    for (size_t i = 0; i < 2 * pool->count; i++) {
        size_t host = i < pool->count ? atomic_load(&pool->turns.rows[i].listed) : i - pool->count;
        uint64_t control = tc_host_control(pool, host);
        if (!(tried && tried[host]) &&
            (tc_is_up(control) || tc_is_shadowed(pool, host) ||
             (tc_has_last_resort(pool) && tc_control_state(control) != TC_FORCED_OPEN)))
            return true;
    }
    return false;
}

static void share_out(tc_pool *pool, double *shares, double now)
{
    const tc_turn_row *rows = pool->turns.rows;
    double sum = 0;
    tc_turns_work_out(pool, &pool->turns, now);
    for (size_t i = 0; i < pool->count; i++) {
        size_t host = atomic_load(&rows[i].listed);
        bool serves =
            i < atomic_load(&pool->turns.serving) &&
            (atomic_load(&rows[host].standing) != TC_EJECTED || tc_is_shadowed(pool, host));
        shares[host] =
            serves ? pool->hosts[host].weight * tc_ramp_share(tc_host_circuit(pool, host), now) : 0;
        sum += shares[host];
    }
    for (size_t i = 0; sum > 0 && i < pool->count; i++)
        shares[i] /= sum;
}

bool tc_hosts_shares(tc_breaker *const *hosts, size_t count, double *shares, double now,
                     tc_error *error)
{
    tc_settings none;
    tc_settings_init(&none, TC_FOR_POOL);
    tc_pool *pool = tc_pool_allocate(count, &none, NULL, error);
    if (!pool)
        return false;
    for (size_t i = 0; i < count; i++) {
        tc_role role;
        pool->hosts[i].weight = tc_breaker_role(hosts[i], &role) ? role.weight : 1;
        pool->hosts[i].breaker = tc_breaker_retain(hosts[i]);
        pool->hosts[i].backup = role.backup;
        pool->cap[role.backup] = role.cap;
    }
    tc_pool_arrange(pool);
    share_out(pool, shares, now);
    tc_pool_free(pool);
    return true;
}
