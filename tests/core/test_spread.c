/* Which host a pick takes: weights, backups, load, keys, retries, ramps and checks. */
#include "circuit/ramp.h"
#include "members/pool.h"
#include "support.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static tc_settings settings;
static tc_parent parent = {"pool", 4, &settings, NULL};
static tc_pool *pool;
static tc_host hosts[TC_HOSTS_MAX];
static int served[TC_HOSTS_MAX];

static void set_hosts(size_t count)
{
    tc_pool *made = tc_pool_of_hosts(&parent, pool, hosts, count, &error);
    assert_non_null(made);
    tc_pool_free(pool);
    pool = made;
}

/* A negative weight is a backup's. Without weights, each is 1. The rules are the fixed ones. */
static void make_pool(size_t count, const int *weights, const char *text)
{
    static char names[TC_HOSTS_MAX][8];
    tc_pool_free(pool);
    pool = NULL;
    char fixed[200];
    snprintf(fixed, sizeof fixed, FIXED "%s", text);
    settings = settings_for(TC_FOR_POOL, fixed);
    for (size_t i = 0; i < count; i++) {
        int weight = weights ? weights[i] : 1;
        size_t length = (size_t)snprintf(names[i], sizeof names[i], "h%d", (int)(i % TC_HOSTS_MAX));
        hosts[i] = (tc_host){names[i], length, weight < 0 ? -weight : weight, weight < 0, 0};
    }
    set_hosts(count);
}

static tc_breaker *host_at(size_t host)
{
    return tc_pool_breaker(pool, host);
}

static tc_result last;

/* A negative key is none. */
static size_t take(int key, const bool *tried, tc_permit *permit)
{
    char text[16];
    size_t host, length = (size_t)snprintf(text, sizeof text, "user%d", key);
    do {
        last = tc_pool_pick(pool, key < 0 ? NULL : text, length, tried, &host, permit, now);
    } while (last & TC_AGAIN);
    return tc_refused(last) ? TC_NO_HOST : host;
}

static size_t call(int key, const bool *tried)
{
    tc_permit permit;
    size_t host = take(key, tried, &permit);
    if (host != TC_NO_HOST) {
        tc_record(host_at(host), &permit, TC_SUCCESS, now);
        served[host]++;
    }
    return host;
}

static void run(int calls, bool keyed, const bool *tried)
{
    memset(served, 0, sizeof served);
    for (int i = 0; i < calls; i++)
        assert_int_not_equal(call(keyed ? i : -1, tried), TC_NO_HOST);
}

#define assert_served(...)                                                                         \
    assert_memory_equal(served, ((int[]){__VA_ARGS__}), sizeof((int[]){__VA_ARGS__}))

TEST(each_host_stays_close_to_its_share_and_has_it_exactly_in_each_round)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        int weights[24], sum = 0;
        size_t count = 2 + seed % 23;
        for (size_t i = 0; i < count; i++)
            weights[i] = 1 + (int)(tc_mix(seed * 100 + i) % (seed % 2 ? 5 : 60));
        make_pool(count, weights, "");
        tc_force_open(host_at(seed % count));
        weights[seed % count] = 0;
        for (size_t i = 0; i < count; i++)
            sum += weights[i];
        run(0, false, NULL);
        for (int turn = 1; turn <= sum; turn++) {
            call(-1, NULL);
            for (size_t i = 0; i < count; i++)
                assert_true(fabs(served[i] - (double)turn * weights[i] / sum) < 1.5);
        }
        assert_memory_equal(served, weights, count * sizeof(int));
    }
}

TEST(setting_the_same_weights_again_starves_no_host)
{
    make_pool(3, (int[]){1, 5, 1}, "");
    run(0, false, NULL);
    for (int i = 0; i < 14; i++) {
        set_hosts(3);
        call(-1, NULL);
    }
    assert_served(2, 10, 2);
}

TEST(a_wrong_weight_is_refused)
{
    const double wrong[] = {0, -1, 1.5, TC_WEIGHT_MAX + 1, NAN, INFINITY};
    make_pool(2, NULL, "");
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        hosts[1].weight = wrong[i];
        assert_null(tc_pool_of_hosts(&parent, pool, hosts, 2, &error));
        assert_message("the weight of the host \"h1\" must be a whole number");
    }
    assert_true(tc_settings_set_policy(&settings, "round_robin", 11, NULL, &error));
    assert_false(tc_settings_set_policy(&settings, "least_conn", 10, NULL, &error));
    assert_message("not least_conn");
    assert_false(tc_settings_set_policy(&settings, NULL, 0, "3", &error));
    assert_int_equal(error.kind, TC_ERROR_TYPE);
}

TEST(a_retry_past_a_very_heavy_host_still_goes_by_weight)
{
    make_pool(3, (int[]){TC_WEIGHT_MAX, 3, 1}, "");
    run(2000, false, (bool[]){true, false, false});
    assert_in_range(served[1], 1400, 1600);
}

TEST(backups_serve_only_while_no_other_host_is_up)
{
    make_pool(4, (int[]){1, 1, -3, -1}, "");
    tc_trip(host_at(0), 10, now);
    run(8, false, NULL);
    assert_served(0, 8, 0, 0);
    tc_trip(host_at(1), 20, now);
    run(8, false, NULL);
    assert_served(0, 0, 6, 2);
    tc_trip(host_at(2), 30, now);
    tc_trip(host_at(3), 5, now);
    run(8, true, NULL);
    assert_served(0, 8, 0, 0);
    assert_int_equal(last, TC_OVER_CAP);
    now += 5;
    run(2, false, NULL);
    assert_int_equal(state_of(host_at(3)), TC_CLOSED);
    make_pool(1, (int[]){-1}, "");
    tc_trip(host_at(0), 10, now);
    run(1, false, NULL);
}

TEST(a_retry_never_goes_over_the_cap)
{
    tc_permit permit;
    make_pool(3, NULL, "");
    for (size_t i = 0; i < 3; i++)
        tc_trip(host_at(i), 10 + (double)i, now);
    assert_int_equal(call(-1, NULL), 1);
    assert_false(tc_pool_has_untried(pool, (bool[]){false, true, false}));
    assert_int_equal(take(-1, (bool[]){true, true, false}, &permit), TC_NO_HOST);
    assert_near(permit.retry_after, 12);
}

TEST(the_least_busy_host_serves_among_many)
{
    tc_permit permits[100], extra;
    make_pool(100, NULL, "policy=least_busy");
    for (size_t i = 0; i < 100; i++)
        assert_int_equal(take(-1, NULL, &permits[i]), i);
    tc_record(host_at(71), &permits[71], TC_SUCCESS, now);
    run(20, false, NULL);
    assert_int_equal(served[71], 20);
    tc_force_open(host_at(71));
    tc_trip(host_at(5), 0, now);
    for (size_t i = 0; i < 99; i++)
        take(-1, NULL, &extra);
    for (size_t i = 0; i < 100; i++)
        assert_near(stat_of(host_at(i), TC_STAT_IN_FLIGHT), i == 71 ? 0 : 2);
}

TEST(a_host_that_is_idle_because_it_fails_does_not_draw_the_calls)
{
    tc_permit held;
    make_pool(5, NULL, "max_ejected=0 policy=least_busy");
    for (size_t host = 0; host < 4; host++) {
        for (size_t i = 0; i < (host ? 2 : 1); i++)
            tc_admit(host_at(host), &held, 0, 0, now);
    }
    tc_trip(host_at(4), 10, now);
    run(100, false, NULL);
    assert_true(served[0] >= 80 && served[0] + served[4] == 100);
}

TEST(keys_follow_the_weights_and_only_an_ejected_hosts_keys_move)
{
    enum { KEYS = 20000 };
    static size_t before[KEYS];
    make_pool(5, (int[]){1, 2, 3, 4, -9}, "");
    run(KEYS, true, NULL);
    for (int i = 0; i < 4; i++)
        assert_in_range(served[i], 2000 * (i + 1) - 250, 2000 * (i + 1) + 250);
    for (int key = 0; key < KEYS; key++)
        before[key] = call(key, NULL);
    tc_trip(host_at(2), 10, now);
    for (int key = 0; key < KEYS; key++) {
        size_t host = call(key, NULL);
        assert_true(before[key] == 2 ? host != 2 && host != 4 : host == before[key]);
    }
    now += 10;
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(call(key, NULL), before[key]);
}

TEST(a_key_finds_the_last_host_with_room)
{
    tc_permit permit;
    make_pool(40, NULL, "max_concurrent=1");
    for (int i = 0; i < 40; i++)
        assert_int_not_equal(take(7, NULL, &permit), TC_NO_HOST);
    take(7, NULL, &permit);
    assert_int_equal(last, TC_REJECTED_FULL);
}

TEST(a_host_that_ramps_up_takes_back_turns_and_keys_by_degrees)
{
    make_pool(2, NULL, "ramp=10");
    tc_pool_report(pool, 0, false, now);
    tc_pool_report(pool, 0, true, now);
    now += 5;
    double share = tc_ramp_share(tc_host_circuit(pool, 0), now);
    assert_true(share > 0.3 && share < 0.7);
    run(1000, false, NULL);
    assert_true(fabs(served[0] - 1000 * share / (1 + share)) < 2);
    run(4000, true, NULL);
    assert_true(fabs(served[0] - 2000 * share) < 150);
    run(100, true, (bool[]){false, true});
}

TEST(checks_stand_in_for_probes_until_the_checker_falls_silent)
{
    make_pool(2, NULL, "failure_threshold=1 cooldown=10 max_ejected=1");
    calls(host_at(0), 1, TC_FAILURE);
    now += 9;
    assert_int_equal(tc_pool_report(pool, 0, true, now), 0);
    assert_int_equal(tc_pool_report(pool, 1, true, now), 0);
    now += 9;
    assert_int_equal(state_of(host_at(0)), TC_HALF_OPEN);
    run(4, false, NULL);
    assert_served(0, 4);
    now += 1;
    run(4, false, NULL);
    assert_served(2, 2);

    assert_int_equal(tc_new_reason(tc_pool_report(pool, 0, false, now)), TC_REASON_CHECK_FAILED);
    assert_int_equal(tc_pool_report(pool, 0, false, now), 0);
    assert_int_equal(tc_new_reason(tc_pool_report(pool, 0, true, now)), TC_REASON_RECOVERED);
    tc_fleet_order(host_at(0), TC_ORDER_FORCE_OPEN, 60, 0, now);
    assert_int_equal(tc_pool_report(pool, 0, true, now), 0);
}

TEST(one_checker_has_the_lease_until_it_lapses_or_is_given_up)
{
    make_pool(3, NULL, "");
    assert_true(tc_pool_lease_checks(pool, 1, 5, now));
    assert_false(tc_pool_lease_checks(pool, 2, 5, now + 4));
    assert_false(tc_pool_lease_checks(pool, 2, 0, now + 4));
    assert_true(tc_pool_lease_checks(pool, 1, 5, now + 4));
    hosts[0] = (tc_host){"new", 3, 1, false, 0};
    set_hosts(3);
    assert_false(tc_pool_lease_checks(pool, 2, 5, now + 8));
    assert_true(tc_pool_lease_checks(pool, 2, 5, now + 10));
    assert_false(tc_pool_lease_checks(pool, 1, 5, now + 10));
    assert_true(tc_pool_lease_checks(pool, 2, 0, now + 10));
    assert_true(tc_pool_lease_checks(pool, 1, 5, now + 100));
    /* The clock begins again at a reboot. */
    assert_true(tc_pool_lease_checks(pool, 2, 5, now));
}

/* As when the process that made them dies before it counts them. */
TEST(transitions_that_nobody_counted_are_found)
{
    make_pool(3, NULL, "");
    run(3, false, NULL);
    atomic_store(&tc_host_circuit(pool, 1)->shared->role, 0);
    tc_force_open(host_at(1));
    run(4, false, NULL);
    assert_int_equal(served[1], 0);
    tc_reset(host_at(1));
    run(3, false, NULL);
    assert_served(1, 1, 1);
}

TEST(a_pick_does_not_wait_for_a_thread_that_is_working_out_the_turns)
{
    make_pool(3, (int[]){2, 1, 1}, "");
    run(4, false, NULL);
    atomic_fetch_or(&pool->turns.stamp, 1);
    tc_force_open(host_at(1));
    run(6, false, NULL);
    assert_served(4, 0, 2);
}

static void *pick_many(void *wrong)
{
    for (int i = 0; i < 20000; i++) {
        size_t host;
        tc_permit permit;
        tc_result result = tc_pool_pick(pool, NULL, 0, NULL, &host, &permit, now);
        if (result || host == 0 || host == 5)
            atomic_store((atomic_bool *)wrong, true);
        else
            tc_record(host_at(host), &permit, TC_SUCCESS, now);
        if (i % 8 == 0)
            (i % 16 ? tc_reset : tc_force_open)(host_at(2 + (size_t)i / 16 % 3));
    }
    return NULL;
}

TEST(threads_get_a_serving_host_while_others_come_and_go)
{
    pthread_t threads[3];
    atomic_bool wrong = false;
    make_pool(6, (int[]){9, 1, 2, 3, 4, -1}, "");
    tc_force_open(host_at(0));
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, pick_many, &wrong), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    assert_false(wrong);
}

TEST(a_reader_works_out_the_shares_from_the_hosts_alone)
{
    double shares[4];
    tc_role role;
    make_pool(4, (int[]){3, 1, 1, -1}, "");
    tc_breaker *const handles[] = {host_at(0), host_at(1), host_at(2), host_at(3)};
    tc_trip(handles[2], 10, now);
    assert_true(tc_hosts_shares(handles, 4, shares, now, &error));
    assert_true(shares[0] == 0.75 && shares[1] == 0.25 && shares[2] == 0 && shares[3] == 0);
    assert_true(tc_breaker_role(handles[3], &role) && role.backup && role.pool_length == 4);
    keep(tc_breaker_retain(handles[3]));
    set_hosts(3);
    assert_false(tc_breaker_role(handles[3], &role) || tc_breaker_role(breaker_with(FIXED), &role));
}

int main(void)
{
    return run_every_test();
}
