#include "fuzz_calls.h"

#include "require.h"
#include "store/store.h"

#include <string.h>

enum { PERMITS = 8, HOSTS = 8, CALLS_MAX = 1000 };

typedef struct {
    tc_permit permit;
    tc_breaker *breaker; /* retained, or NULL */
    bool shadowed;
} call;

typedef struct {
    input *in;
    tc_store *store;
    tc_breaker **handles;
    unsigned count;
    tc_settings for_pools, for_group;
    tc_pool *pools[2];
    tc_group *group;
    tc_scrapes scrapes;
    call calls[PERMITS];
    unsigned recorded;
    double now;
    double counted[TC_STAT_REJECTED + 1]; /* on the first handle, by what the results said */
    tc_error error;
} run;

/* For what may be refused. */
static bool went_well(run *r, bool done)
{
    if (!done)
        require_printable(r->error.message);
    return done;
}

static void check_result(tc_result result)
{
    if (result & TC_CHANGED) {
        REQUIRE(tc_old_state(result) < TC_STATES && tc_new_reason(result) < TC_REASONS);
        REQUIRE(tc_old_state(result) != tc_reason_state(tc_new_reason(result)));
    }
}

/* ---- Calls -------------------------------------------------------------------------------- */

static void take_admission(run *r, call *c, tc_breaker *breaker, tc_result result)
{
    c->breaker = tc_breaker_retain(breaker);
    c->shadowed = result & TC_SHADOWED;
    check_result(result);
    bool only_looks = r->store && r->store->read_only; /* so it cannot record a call in shadow */
    bool runs = !tc_refused(result) && !(result & TC_AGAIN);
    REQUIRE(c->permit.flags ? runs : !runs || (c->shadowed && only_looks));
    REQUIRE(!(result & TC_PROBE) == !(c->permit.flags & TC_PERMIT_PROBE));
    if ((result & TC_WARNING) && tc_breaker_warning(breaker, &r->error))
        require_printable(r->error.message);
    if (result & TC_REJECTED) {
        REQUIRE(c->permit.reason < TC_REASONS && isfinite(c->permit.retry_after));
        char text[TC_EXPLANATION_MAX];
        REQUIRE(tc_explain(breaker, result, text) < sizeof text);
        REQUIRE(tc_state_cause(breaker, c->permit.reason, text) <= TC_CAUSE_MAX);
        r->counted[TC_STAT_REJECTED] += breaker == r->handles[0];
    }
}

/* An outcome past the last stands for a failure that named a delay. */
static void record(run *r, call *c, unsigned outcome)
{
    r->recorded++;
    if (!c->breaker)
        return;
    bool live = c->permit.flags && !c->shadowed;
    tc_result result = outcome > TC_NESTED ? tc_record_retry_after(c->breaker, &c->permit,
                                                                   take_number(r->in), r->now)
                                           : tc_record(c->breaker, &c->permit, outcome, r->now);
    check_result(result);
    REQUIRE(c->permit.flags == 0 && (result == 0 || (live && outcome != TC_IGNORED)));
    tc_stat stat = result & TC_FAILED ? TC_STAT_FAILURES
                   : result           ? TC_STAT_SUCCESSES
                                      : TC_STAT_IGNORED;
    r->counted[stat] += live && c->breaker == r->handles[0];
    tc_breaker_release(c->breaker);
    c->breaker = NULL;
}

static void admit(run *r, call *c, tc_breaker *breaker, unsigned how)
{
    record(r, c, TC_IGNORED);
    tc_result result = tc_admit(breaker, &c->permit, how, 0, r->now);
    if (result == TC_WANTS_SITE)
        result = tc_admit(breaker, &c->permit, 0, take_below(r->in, 4), r->now);
    take_admission(r, c, breaker, result);
}

/* The low bits of `how` are the hosts that were tried, and the next give it a key. */
static void pick(run *r, call *c, tc_pool *pool, unsigned how)
{
    bool tried[TC_HOSTS_MAX] = {false};
    for (unsigned i = 0; i < HOSTS; i++)
        tried[i] = how >> i & 1;
    record(r, c, TC_IGNORED);
    size_t host;
    const char *key = how >> HOSTS ? &"abcd"[(how >> HOSTS) % 4] : NULL;
    tc_result result =
        tc_pool_pick(pool, key, 1, (uint8_t)how ? tried : NULL, &host, &c->permit, r->now);
    if (host == TC_NO_HOST)
        return;
    REQUIRE(host < tc_pool_size(pool) && (!tried[host] || (result & TC_AGAIN)));
    take_admission(r, c, tc_pool_breaker(pool, host), result);
}

static void repeat(run *r, call *c, tc_breaker *breaker, tc_pool *pool)
{
    unsigned outcome = take_below(r->in, TC_NESTED + 1);
    for (unsigned left = take_below(r->in, 160); left > 0; left--) {
        if (pool)
            pick(r, c, pool, 0);
        else
            admit(r, c, breaker, 0);
        record(r, c, outcome);
    }
}

static void during_call(run *r, call *c)
{
    size_t length;
    unsigned what = take_below(r->in, 3);
    if (what == 0) {
        check_result(tc_answered(c->breaker, &c->permit, r->now));
    } else if (what == 1) {
        tc_open_ended(&c->permit);
    } else {
        char *text = take_text(r->in, &length);
        tc_name_cause(c->breaker, &c->permit, text, length);
        free(text);
    }
}

/* ---- Reading ------------------------------------------------------------------------------ */

static tc_stats read_stats(run *r, tc_breaker *breaker)
{
    tc_stats stats;
    tc_read_stats(breaker, &stats, r->now);
    REQUIRE(stats.reason < TC_REASONS && stats.state == tc_reason_state(stats.reason));
    for (tc_stat stat = 0; stat < TC_STATS; stat++) {
        tc_value value = tc_stat_get(&stats, stat);
        REQUIRE(value.type == TC_VALUE_OFF || (value.number >= 0 && value.number < 0x1p63));
    }
    REQUIRE(stats.value[TC_STAT_FAILURE_RATE] <= 1 && stats.value[TC_STAT_SLOW_RATE] <= 1);
    REQUIRE(isnan(stats.value[TC_STAT_RETRY_AFTER]) == (stats.state != TC_OPEN));
    return stats;
}

/* What the command's `status` and `history` read. */
static void inspect(run *r, tc_breaker *breaker)
{
    tc_history history;
    tc_read_history(breaker, &history);
    REQUIRE(history.count <= TC_HISTORY_MAX);
    for (const tc_history_entry *at = history.entries; at < history.entries + history.count; at++) {
        REQUIRE(at->old < TC_STATES && at->new < TC_STATES && at->failure_rate <= 1);
        require_printable(at->reason);
        require_printable(*at->cause ? at->cause : "none");
    }
    tc_variant variants[TC_VARIANTS_MAX];
    REQUIRE(tc_breaker_variants(breaker, variants) - 1 < TC_VARIANTS_MAX);
    tc_breaker_unserved(breaker);
    read_stats(r, breaker);

    size_t count;
    double shares[HANDLES_MAX];
    REQUIRE(tc_hosts_shares(r->handles, r->count, shares, r->now, &r->error));
    for (unsigned i = 0; i < r->count; i++)
        REQUIRE(shares[i] >= 0 && shares[i] <= 1);
    free(r->store ? tc_store_overrides(r->store, &count, &r->error) : NULL);
    free(r->store ? tc_store_unshared(r->store, &count, &r->error) : NULL);
}

static void read_metrics(run *r)
{
    double now[HANDLES_MAX];
    for (unsigned i = 0; i < HANDLES_MAX; i++)
        now[i] = r->now;
    size_t length;
    char *text = tc_metrics_text(&r->scrapes, r->handles, isnan(r->now) ? NULL : now, r->count,
                                 &length, &r->error);
    REQUIRE(text && (length == 0 || text[length - 1] == '\n')); /* all may have been removed */
    free(text);
}

/* ---- Changing ----------------------------------------------------------------------------- */

static void act_as_agent(run *r, tc_breaker *breaker)
{
    unsigned running, reported, failed;
    tc_counts counts = tc_fleet_take(breaker, take_number(r->in), r->now).counts;
    tc_counts hosts[] = {counts, counts};
    REQUIRE(tc_fleet_judge(breaker, hosts, 2) == TC_NO_RULE ||
            tc_fleet_may_trip(breaker, hosts, 1));
    tc_fleet_probes(breaker, &running, &reported, &failed, r->now);
    reported = take_below(r->in, 256);
    check_result(tc_fleet_probe(breaker, reported, take_below(r->in, 256)));
    tc_fleet_synced(breaker, r->now);
    double seconds = tc_cooldown(breaker, take_below(r->in, 1000));
    REQUIRE(seconds >= 0 && seconds <= 2 * TC_SECONDS_MAX);
}

/* A refusal changes nothing, and what is in force is always a whole set of settings. */
static void change_settings(run *r, tc_breaker *breaker, bool overrides)
{
    tc_override row = {.changes = take_changes(r->in, TC_FOR_BREAKER)};
    const char *name = tc_breaker_name(breaker, &row.length);
    unsigned how = take_below(r->in, 256);
    row.length = how & 1 ? 1 : row.length; /* a member's parent */
    row.from_fleet = how & 2;
    memcpy(row.name, name, row.length);
    tc_settings before, after;
    tc_settings_in_force(breaker, &before);
    bool done = !overrides ? tc_breaker_configure(breaker, &row.changes, &r->error)
                : r->store ? tc_store_override(r->store, &row, how & 4 ? UINT64_MAX : 0, &r->error)
                           : tc_fleet_override(breaker, &row.changes, &r->error);
    tc_settings_in_force(breaker, &after);
    REQUIRE(went_well(r, done) || tc_changes_equal(&before, &after));
    before = after;
    REQUIRE(tc_settings_finish(&after, &r->error) && tc_settings_equal(&before, &after));
}

static void forget(run *r, tc_breaker *breaker)
{
    size_t length;
    const char *name = tc_breaker_name(breaker, &length);
    if (r->store && take_below(r->in, 2)) {
        went_well(r, tc_store_remove(r->store, name, length, &r->error));
        return;
    }
    tc_breaker_renew(breaker);
    if (breaker == r->handles[0])
        memset(r->counted, 0, sizeof r->counted);
}

/* ---- Members ------------------------------------------------------------------------------ */

static void replace_pool(run *r, tc_pool **pool, tc_pool *with)
{
    if (went_well(r, with)) {
        tc_pool_free(*pool);
        *pool = with;
    }
}

static void set_hosts(run *r, tc_pool **pool)
{
    tc_parent parent = {"p", 1, &r->for_pools, r->store};
    tc_host hosts[HOSTS];
    unsigned count = take_below(r->in, HOSTS + 1), first = take_below(r->in, 4);
    for (unsigned i = 0, how; i < count; i++) {
        how = take_below(r->in, 256);
        hosts[i] =
            (tc_host){&"abcdefghijkl"[first + i], 1, how & 2 ? take_number(r->in) : 1, how & 1, 0};
    }
    replace_pool(r, pool, tc_pool_of_hosts(&parent, *pool, hosts, count, &r->error));
}

static void tend_pool(run *r, tc_pool **pool)
{
    tc_parent parent = {"p", 1, &r->for_pools, r->store};
    bool ejected[TC_HOSTS_MAX];
    if (tc_pool_outdated(*pool))
        replace_pool(r, pool, tc_pool_follow(&parent, *pool, &r->error));
    tc_pool_ejected(*pool, ejected, r->now);
    tc_pool_has_untried(*pool, ejected);
    unsigned how = take_below(r->in, 256);
    if (tc_pool_lease_checks(*pool, how % 2, how % 3, r->now) && tc_pool_size(*pool))
        check_result(tc_pool_report(*pool, how / 8 % tc_pool_size(*pool), how & 4, r->now));
}

/* A new key, or a pool's host, goes into the group and among the handles. */
static void add_member(run *r, tc_pool *pool)
{
    tc_parent parent = {"g", 1, &r->for_group, r->store};
    unsigned key = take_below(r->in, 128);
    size_t place, size = tc_group_size(r->group), hosts = pool ? tc_pool_size(pool) : 0;
    tc_breaker *member = key % 2 && hosts
                             ? tc_breaker_retain(tc_pool_breaker(pool, key / 2 % hosts))
                             : tc_member_new(&parent, &(char){(char)key}, 1, &r->error);
    if (!went_well(r, member))
        return;
    REQUIRE(tc_group_choose(r->group, &place, r->now, &r->error) && place <= size);
    tc_group_put(r->group, place, member);
    tc_group_use(r->group, key % tc_group_size(r->group));
    if (r->count == HANDLES_MAX)
        tc_breaker_release(r->handles[--r->count]);
    r->handles[r->count++] = member;
}

static void step(run *r)
{
    enum { ADMIT, RECORD, REPEAT, DURING, WAIT, JUMP, TRIP, FORCE, DISABLE, RESET, STATE, RETRY };
    enum { INSPECT = RETRY + 1, METRICS, AGENT, ORDER, CONFIGURE, OVERRIDE, FORGET, MEMBER };
    enum { HOSTS_SET = MEMBER + 1, PICK, PICKS, TEND, STEPS };
    unsigned what = take_below(r->in, STEPS), target = take_below(r->in, 256);
    call *c = &r->calls[target % PERMITS];
    tc_breaker *breaker = r->handles[target / PERMITS % r->count];
    tc_pool **pool = &r->pools[target / 128];
    tc_state state;
    double number =
        what == WAIT || what == JUMP || what == TRIP || what == ORDER ? take_number(r->in) : 0;
    switch (what > HOSTS_SET && !*pool ? HOSTS_SET : what) {
    case ADMIT:
        admit(r, c, breaker, take_below(r->in, 3));
        break;
    case RECORD:
        record(r, c, take_below(r->in, TC_NESTED + 2));
        break;
    case REPEAT:
    case PICKS:
        repeat(r, c, breaker, what == PICKS ? *pool : NULL);
        break;
    case DURING:
        if (c->breaker)
            during_call(r, c);
        break;
    case WAIT:
    case JUMP:
        r->now = what == WAIT ? r->now + number : number;
        break;
    case TRIP:
        check_result(tc_trip(breaker, number, r->now));
        break;
    case FORCE:
    case DISABLE:
    case RESET:
        check_result((what == FORCE   ? tc_force_open
                      : what == RESET ? tc_reset
                                      : tc_disable)(breaker));
        break;
    case STATE:
        check_result(tc_read_state(breaker, &state, r->now));
        REQUIRE(state < TC_STATES);
        break;
    case RETRY:
        tc_allow_retry(r->handles, r->count, target % 2, r->now);
        break;
    case INSPECT:
        inspect(r, breaker);
        break;
    case METRICS:
        read_metrics(r);
        break;
    case AGENT:
        act_as_agent(r, breaker);
        break;
    case ORDER:
        check_result(tc_fleet_order(breaker, target % (TC_ORDER_CLOSE + 1), number,
                                    take_number(r->in), r->now));
        break;
    case CONFIGURE:
    case OVERRIDE:
        change_settings(r, breaker, what == OVERRIDE);
        break;
    case FORGET:
        forget(r, breaker);
        break;
    case MEMBER:
        add_member(r, *pool);
        break;
    case HOSTS_SET:
        set_hosts(r, pool);
        break;
    case PICK:
        pick(r, c, *pool, (unsigned)take_bytes(r->in, 2) % 1024);
        break;
    default:
        tend_pool(r, pool);
    }
}

void run_calls(input *in, tc_store *store, tc_breaker **handles, unsigned count)
{
    run r = {.in = in, .store = store, .handles = handles, .count = count};
    r.for_pools = take_settings(in, TC_FOR_POOL);
    if (store && r.for_pools.value[TC_CLOCK] == 0) {
        tc_settings_put(&r.for_pools, TC_STORE, 1);
        tc_settings_put(&r.for_pools, TC_SHARE_HOSTS, take_below(in, 2));
    }
    r.for_group = take_settings(in, TC_FOR_GROUP);
    r.group = tc_group_new(&r.for_group, &r.error);
    while (count && in->left && r.recorded < CALLS_MAX)
        step(&r);
    for (unsigned i = 0; i < PERMITS; i++)
        record(&r, &r.calls[i], TC_IGNORED);
    for (unsigned i = 0; i < r.count; i++) {
        tc_stats stats = read_stats(&r, handles[i]);
        REQUIRE(store || !(stats.value[TC_STAT_IN_FLIGHT] > 0 || stats.value[TC_STAT_STALLED] > 0));
        for (tc_stat stat = 0; !store && i == 0 && stat <= TC_STAT_REJECTED; stat++)
            REQUIRE(stat == TC_STAT_SLOW || stats.value[stat] == r.counted[stat]);
        tc_breaker_release(handles[i]);
    }
    tc_scrapes_clear(&r.scrapes);
    tc_group_free(r.group);
    tc_pool_free(r.pools[0]);
    tc_pool_free(r.pools[1]);
}
