/* Each host's part in its pool: what a reader is told of it, and the calls that it gets. */
#include "breaker/handle.h"
#include "support.h"

#include <string.h>

static tc_settings settings;
static tc_parent parent = {"pool", 4, &settings, NULL};
static tc_pool *pool;
static tc_breaker *hosts[3];
static const tc_host even[] = {{"a", 1, 1, false, 0}, {"b", 1, 1, false, 0}, {"c", 1, 1, false, 0}};
static const tc_host mixed[] = {{"a", 1, 1, false, 0}, {"b", 1, 3, false, 0}, {"c", 1, 2, true, 0}};

static void set_hosts(const tc_host *list, size_t count)
{
    tc_pool *made = tc_pool_of_hosts(&parent, pool, list, count, &error);
    assert_non_null(made);
    tc_pool_free(pool);
    pool = made;
    for (size_t i = 0; i < count; i++)
        hosts[i] = keep(tc_breaker_retain(tc_pool_breaker(pool, i)));
}

static void forget_pool(void)
{
    tc_pool_free(pool);
    pool = NULL;
}

static void make_pool(const tc_host *list, const char *text, tc_store *store)
{
    forget_pool();
    parent.store = store;
    assert_true(parse_settings(&settings, TC_FOR_POOL, text));
    set_hosts(list, 3);
}

static void assert_shares(double a, double b, double c)
{
    double shares[3];
    assert_true(tc_hosts_shares(hosts, 3, shares, now, &error));
    assert_near(shares[0], a);
    assert_near(shares[1], b);
    assert_near(shares[2], c);
}

static size_t pick(const char *key, const bool *tried, tc_permit *permit)
{
    size_t host;
    tc_result result;
    do {
        result = tc_pool_pick(pool, key, key ? strlen(key) : 0, tried, &host, permit, now);
    } while (result & TC_AGAIN);
    assert_false(tc_refused(result));
    return host;
}

/* How many of `count` calls, made one at a time, go to that host. */
static int calls_to(size_t wanted, int count, const char *key, const bool *tried)
{
    int got = 0;
    while (count--) {
        tc_permit permit;
        size_t host = pick(key, tried, &permit);
        tc_record(hosts[host], &permit, TC_IGNORED, now);
        got += host == wanted;
    }
    return got;
}

static void recover(tc_breaker *host)
{
    tc_trip(host, 0, now);
    calls(host, 1, TC_SUCCESS);
}

TEST(a_host_has_its_role_until_it_leaves_the_pool)
{
    tc_store *stores[] = {NULL, open_store("store", TC_STORE_CREATE, "")};
    for (int i = 0; i < 2; i++) {
        tc_role role;
        make_pool(mixed, FIXED, stores[i]);
        assert_true(tc_breaker_role(hosts[1], &role));
        assert_int_equal(role.pool_length, 4);
        assert_int_equal(role.weight, 3);
        assert_int_equal(role.cap, 1);
        assert_false(role.backup);
        assert_true(tc_breaker_role(hosts[2], &role));
        assert_true(role.backup);
        set_hosts(mixed, 2);
        assert_false(tc_breaker_role(hosts[2], &role));
        assert_true(tc_breaker_role(hosts[0], &role));
    }
    forget_pool();
}

TEST(a_role_that_does_not_fit_its_host_is_none)
{
    static const uint64_t cases[][2] = {{0, 4}, {TC_WEIGHT_MAX + 1, 4}, {1, 0}, {1, 3}, {1, 200}};
    tc_role role;
    make_pool(even, FIXED, NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tc_circuit_of(hosts[0])->shared->role = cases[i][0] | cases[i][1] << 24;
        assert_false(tc_breaker_role(hosts[0], &role));
    }
    forget_pool();
}

TEST(shares_follow_weights_ejections_and_backups)
{
    double unused;
    make_pool(mixed, FIXED, NULL);
    assert_shares(0.25, 0.75, 0);
    tc_force_open(hosts[0]);
    tc_force_open(hosts[1]);
    assert_shares(0, 0, 1);
    tc_force_open(hosts[2]);
    assert_shares(0, 0, 0);
    assert_false(tc_hosts_shares(hosts, TC_HOSTS_MAX + 1, &unused, now, &error));
    assert_message("at most 1000 hosts");
    forget_pool();
}

TEST(an_ejected_host_has_a_share_only_in_shadow_mode)
{
    make_pool(even, FIXED, NULL);
    tc_trip(hosts[0], 10, now);
    assert_shares(0, 0.5, 0.5);
    now += 10;
    assert_shares(0, 0.5, 0.5);
    make_pool(even, FIXED "shadow=true", NULL);
    tc_trip(hosts[0], 10, now);
    assert_shares(1.0 / 3, 1.0 / 3, 1.0 / 3);
    assert_true(tc_pool_has_untried(pool, (bool[]){false, true, true}));
    forget_pool();
}

TEST(a_view_shows_the_shares_and_a_host_without_a_role_weighs_one)
{
    make_pool(mixed, FIXED, open_store("store", TC_STORE_CREATE, ""));
    tc_store *view = open_store("store", TC_STORE_VIEW, "");
    for (int i = 0; i < 3; i++)
        hosts[i] = keep(tc_store_get(view, tc_breaker_name(hosts[i], NULL), 7, &error));
    assert_shares(0.25, 0.75, 0);
    hosts[2] = breaker_with(FIXED);
    assert_shares(0.2, 0.6, 0.2);
    forget_pool();
}

TEST(a_retry_goes_to_the_least_busy_of_the_untried_hosts)
{
    make_pool(even, FIXED "policy=least_busy", NULL);
    admitted(hosts[1]);
    admitted(hosts[2]);
    admitted(hosts[2]);
    assert_int_equal(calls_to(0, 9, NULL, NULL), 9);
    assert_int_equal(calls_to(1, 9, NULL, (bool[]){true, false, false}), 9);
    forget_pool();
}

TEST(a_light_host_gets_the_calls_of_heavy_ones_that_are_busy)
{
    static const tc_host list[] = {
        {"a", 1, 1, false, 0}, {"b", 1, 1000, false, 0}, {"c", 1, 1000, false, 0}};
    make_pool(list, FIXED "policy=least_busy", NULL);
    admitted(hosts[1]);
    admitted(hosts[2]);
    assert_int_equal(calls_to(0, 200, NULL, NULL), 200);
    forget_pool();
}

TEST(a_least_busy_host_that_is_full_gives_way_to_the_next)
{
    static const tc_host list[] = {
        {"a", 1, 3, false, 0}, {"b", 1, 1, false, 0}, {"c", 1, 3, false, 0}};
    make_pool(list, FIXED "max_concurrent=2 policy=least_busy", NULL);
    for (int i = 0; i < 5; i++)
        admitted(hosts[(3 - i % 3) % 3]);
    assert_int_equal(calls_to(1, 20, NULL, NULL), 20);
    forget_pool();
}

TEST(a_probe_is_not_put_off_because_its_host_looks_busy)
{
    make_pool(even, FIXED "policy=least_busy", NULL);
    admitted(hosts[0]);
    tc_trip(hosts[0], 0, now);
    assert_int_equal(calls_to(0, 3, NULL, NULL), 1);
    forget_pool();
}

TEST(a_busy_host_serves_on_while_the_others_are_ramping_up)
{
    make_pool(even, FIXED "ramp=1000 policy=least_busy", NULL);
    recover(hosts[0]);
    recover(hosts[1]);
    admitted(hosts[2]);
    assert_in_range(calls_to(2, 100, NULL, NULL), 70, 100);
    recover(hosts[2]);
    now += 500;
    assert_in_range(calls_to(2, 90, NULL, NULL), 20, 40);
    forget_pool();
}

TEST(in_shadow_mode_a_ramp_moves_no_key_and_no_turn)
{
    tc_permit permit;
    make_pool(even, FIXED "ramp=1000 shadow=true", NULL);
    size_t host = pick("key", NULL, &permit);
    tc_record(hosts[host], &permit, TC_SUCCESS, now);
    recover(hosts[host]);
    assert_int_equal(calls_to(host, 9, "key", NULL), 9);
    assert_int_equal(calls_to(host, 9, NULL, NULL), 3);
    forget_pool();
}

TEST(a_key_that_is_too_long_makes_no_member)
{
    char key[TC_NAME_MAX];
    assert_null(tc_member_new(&parent, memset(key, 'k', sizeof key), sizeof key, &error));
    assert_int_equal(error.kind, TC_ERROR_VALUE);
}

/* Returns how many of the calls it got. */
static int serve_slowly_on_the_first(int count)
{
    int got = 0;
    while (count--) {
        tc_permit permit;
        size_t host = pick(NULL, NULL, &permit);
        tc_record(hosts[host], &permit, TC_SUCCESS, now += host ? 0.02 : 2);
        got += host == 0;
    }
    return got;
}

TEST(a_slow_host_gives_up_turns_but_not_retries_and_only_under_the_default_rule)
{
    make_pool(even, "", NULL);
    serve_slowly_on_the_first(900);
    assert_in_range(serve_slowly_on_the_first(900), 1, 150);
    assert_int_equal(calls_to(0, 20, NULL, (bool[]){false, true, true}), 20);
    for (int i = 0; i < 3; i++)
        assert_true(reconfigure(hosts[i], FIXED));
    assert_int_equal(calls_to(0, 30, NULL, NULL), 10);
    forget_pool();
}

TEST(a_name_that_begins_another_is_a_host_of_its_own)
{
    static const tc_host list[] = {
        {"aa", 2, 1, false, 0}, {"a", 1, 1, false, 0}, {"aaa", 3, 1, false, 0}};
    make_pool(even, FIXED, NULL);
    set_hosts(list, 3);
    assert_int_equal(tc_pool_host(pool, 0).was, TC_NO_HOST);
    assert_int_equal(tc_pool_host(pool, 1).was, 0);
    assert_int_equal(tc_pool_host(pool, 2).was, TC_NO_HOST);
    forget_pool();
}

int main(void)
{
    return run_every_test();
}
