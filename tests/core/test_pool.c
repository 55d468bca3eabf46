#include "support.h"

#include <string.h>

enum { HOSTS_MAX = 100 };

static tc_breaker *hosts[HOSTS_MAX];
static tc_pool *pool;
static size_t host_count;
static int served[HOSTS_MAX];

static void make_pool(size_t count, const char *text)
{
    char letters[HOSTS_MAX + 1] = "";
    tc_settings settings = settings_for(TC_FOR_POOL, text);
    for (size_t i = 0; i < count; i++)
        letters[i] = (char)(1 + i);
    tc_pool_free(pool);
    pool = pool_of_letters(&(tc_parent){"p", 1, &settings, NULL}, NULL, letters, 1);
    for (host_count = 0; host_count < count; host_count++)
        hosts[host_count] = tc_pool_breaker(pool, host_count);
}

static tc_result pick(const bool *tried, size_t *host, tc_permit *permit)
{
    tc_result result;
    while ((result = tc_pool_pick(pool, NULL, 0, tried, host, permit, now)) & TC_AGAIN)
        assert_true(result & TC_CHANGED);
    return result;
}

/* Host i fails `percent[i]` of its calls, evenly spread. */
static void run(int picks, const int *percent)
{
    memset(served, 0, sizeof served);
    while (picks--) {
        size_t host;
        tc_permit permit;
        assert_false(pick(NULL, &host, &permit) & TC_REJECTED);
        int count = served[host]++;
        bool fails = (count + 1) * percent[host] / 100 > count * percent[host] / 100;
        tc_record(hosts[host], &permit, fails ? TC_FAILURE : TC_SUCCESS, now);
    }
}

static const char *ejected(void)
{
    static char marks[HOSTS_MAX + 1];
    bool flags[HOSTS_MAX];
    tc_pool_ejected(pool, flags, now);
    for (size_t i = 0; i < host_count; i++)
        marks[i] = flags[i] ? 'x' : '.';
    marks[host_count] = '\0';
    return marks;
}

TEST(a_failing_host_is_ejected_and_the_rest_share_evenly_until_it_recovers)
{
    make_pool(3, "failure_threshold=2");
    run(106, (int[]){0, 100, 0});
    assert_memory_equal(served, ((int[]){52, 2, 52}), 3 * sizeof(int));
    assert_string_equal(ejected(), ".x.");
    assert_near(stat_of(hosts[1], TC_STAT_REJECTED), 0);
    now += 30;
    run(30, (int[]){0, 0, 0});
    assert_memory_equal(served, ((int[]){10, 10, 10}), 3 * sizeof(int));
}

TEST(only_the_earliest_within_the_cap_are_ejected)
{
    make_pool(3, FIXED);
    for (int i = 2; i >= 0; i--)
        tc_trip(hosts[i], -1, now);
    run(10, (int[]){100, 100, 100});
    assert_memory_equal(served, ((int[]){5, 5, 0}), 3 * sizeof(int));
    assert_near(stat_of(hosts[0], TC_STAT_FAILURES), 5);
    tc_disable(hosts[2]);
    assert_string_equal(ejected(), ".x.");
    tc_force_open(hosts[0]);
    assert_string_equal(ejected(), "x..");
}

TEST(a_host_that_is_forced_open_is_ejected_whatever_the_cap)
{
    size_t host;
    tc_permit permit;
    make_pool(3, FIXED "max_ejected=0");
    tc_force_open(hosts[0]);
    tc_fleet_order(hosts[1], TC_ORDER_FORCE_OPEN, 60, 0, now);
    run(9, (int[]){0, 0, 0});
    assert_int_equal(served[2], 9);
    assert_string_equal(ejected(), "xx.");
    assert_true(tc_pool_has_untried(pool, NULL));
    assert_false(tc_pool_has_untried(pool, (bool[]){false, false, true}));
    tc_force_open(hosts[2]);
    assert_int_equal(pick(NULL, &host, &permit), TC_REJECTED_OPEN);
}

TEST(the_cap_is_exact)
{
    make_pool(100, FIXED "max_ejected=0.29");
    for (int i = 0; i < 100; i++)
        tc_trip(hosts[i], -1, now);
    assert_int_equal(strspn(ejected(), "x"), 29);
}

TEST(with_every_host_ejected_the_rejection_is_the_soonest_to_end)
{
    size_t host;
    tc_permit permit;
    make_pool(4, FIXED "max_ejected=1");
    tc_force_open(hosts[0]);
    tc_trip(hosts[1], 9, now);
    tc_trip(hosts[2], 4, now);
    tc_trip(hosts[3], 6, now);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(pick(NULL, &host, &permit), TC_REJECTED_OPEN);
        assert_int_equal(host, 2);
        assert_near(permit.retry_after, 4);
    }
}

TEST(a_full_or_tried_host_is_passed_over)
{
    size_t host;
    tc_permit permit;
    make_pool(3, "max_concurrent=1 slow_call=1 stall_threshold=1");
    const bool tried[] = {true, false, true};
    assert_int_equal(pick(tried, &host, &permit), 0);
    assert_int_equal(host, 1);
    assert_int_equal(pick(tried, &host, &permit), TC_REJECTED_FULL);
    assert_int_equal(pick((bool[]){true, true, true}, &host, &permit), TC_REJECTED_OPEN);
    assert_int_equal(host, TC_NO_HOST);
    for (int i = 0; i < 2; i++)
        assert_int_equal(pick(NULL, &host, &permit), 0);
    assert_int_equal(pick(NULL, &host, &permit), TC_REJECTED_FULL);
    now += 2;
    assert_int_equal(tc_new_reason(tc_pool_pick(pool, NULL, 0, NULL, &host, &permit, now)),
                     TC_REASON_STALL_THRESHOLD);
}

TEST(in_shadow_mode_no_host_is_passed_over)
{
    size_t host;
    tc_permit permit;
    make_pool(2, FIXED "shadow=true");
    tc_trip(hosts[0], -1, now);
    assert_int_equal(pick(NULL, &host, &permit), TC_REJECTED_OPEN | TC_SHADOWED);
    assert_int_equal(host, 0);
}

TEST(repeated_ejections_last_longer_until_the_host_stays_well)
{
    make_pool(2, "failure_threshold=1 cooldown=10");
    static const double healthy[] = {0, 0, 0, 81, 1000}, ejection[] = {10, 20, 40, 40, 10};
    for (int i = 0; i < 5; i++) {
        now += healthy[i];
        calls(hosts[0], 1, TC_FAILURE);
        assert_near(stat_of(hosts[0], TC_STAT_RETRY_AFTER), ejection[i]);
        now += ejection[i];
        calls(hosts[0], 1, TC_SUCCESS);
    }
}

TEST(a_host_far_below_its_peers_is_ejected)
{
    make_pool(6, FIXED "outlier_stdev=1.9");
    run(590, (int[]){2, 0, 30, 1, 3, 0});
    assert_string_equal(ejected(), "......");
    run(200, (int[]){2, 0, 30, 1, 3, 0});
    assert_string_equal(ejected(), "..x...");
    assert_int_equal(reason_of(hosts[2]), TC_REASON_OUTLIER);
}

TEST(no_outlier_among_few_hosts_alike_hosts_or_past_the_cap)
{
    static const struct {
        size_t hosts;
        const char *settings;
        int percent[6];
    } cases[] = {
        {4, FIXED "outlier_stdev=1", {0, 0, 30, 0}},
        {6, FIXED "outlier_stdev=1.9", {0, 0, 2, 0, 0, 0}},
        {6, FIXED "outlier_stdev=1.9", {0, 10, 20, 30, 35, 40}},
        {6, FIXED "outlier_stdev=1.9 max_ejected=0", {0, 0, 30, 0, 0, 0}},
    };
    for (int i = 0; i < 4; i++) {
        make_pool(cases[i].hosts, cases[i].settings);
        run(2000, cases[i].percent);
        for (size_t host = 0; host < host_count; host++)
            assert_int_equal(state_of(hosts[host]), TC_CLOSED);
    }
}

TEST(a_pool_may_be_empty)
{
    size_t host;
    tc_permit permit;
    make_pool(0, FIXED "outlier_stdev=1");
    assert_int_equal(pick(NULL, &host, &permit), TC_REJECTED_OPEN);
    assert_int_equal(host, TC_NO_HOST);
}

TEST(unless_max_ejected_is_given_every_failing_host_is_ejected)
{
    static const char *const cases[][2] = {{"", "xxx"},
                                           {"failure_threshold=1", "xxx"},
                                           {"max_ejected=0.5", "x.."},
                                           {"adaptive=false", "x.."}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        make_pool(3, cases[i][0]);
        for (size_t host = 0; host < 3; host++)
            tc_trip(hosts[host], 10, now);
        assert_string_equal(ejected(), cases[i][1]);
    }
}

/* Returns the host that a retry gets when the first has been tried. */
static size_t retry(tc_outcome outcome)
{
    size_t host;
    tc_permit permit;
    const bool tried[] = {true, false};
    bool expected = tc_pool_has_untried(pool, tried);
    bool refused = tc_refused(pick(tried, &host, &permit));
    assert_int_equal(refused, !expected);
    if (!refused)
        tc_record(hosts[host], &permit, outcome, now);
    return refused ? TC_NO_HOST : host;
}

TEST(a_retry_with_no_other_host_left_tries_an_ejected_one_and_a_success_brings_it_back)
{
    make_pool(2, "failure_threshold=1");
    calls(hosts[1], 1, TC_FAILURE);
    now += 1;
    assert_int_equal(retry(TC_FAILURE), 1);
    assert_near(stat_of(hosts[1], TC_STAT_RETRY_AFTER), 29);
    assert_int_equal(retry(TC_SUCCESS), 1);
    assert_int_equal(reason_of(hosts[1]), TC_REASON_RECOVERED);
}

TEST(such_a_retry_undoes_no_order_and_never_reaches_a_host_that_is_forced_open)
{
    for (int order = 0; order < 4; order++) {
        make_pool(2, "");
        tc_permit permit = admitted(hosts[1]);
        order == 0   ? tc_trip(hosts[1], 9, now)
        : order == 1 ? tc_record_retry_after(hosts[1], &permit, 9, now)
        : order == 2 ? tc_fleet_order(hosts[1], TC_ORDER_OPEN, 9, 9, now)
                     : tc_pool_report(pool, 1, false, now);
        assert_int_equal(retry(TC_SUCCESS), 1);
        assert_int_equal(state_of(hosts[1]), TC_OPEN);
    }
    tc_force_open(hosts[1]);
    assert_int_equal(retry(TC_SUCCESS), TC_NO_HOST);
}

TEST(a_max_ejected_that_is_given_keeps_retries_from_ejected_hosts)
{
    static const char *const settings[] = {"max_ejected=1", "max_ejected=0.5", FIXED};
    for (int i = 0; i < 3; i++) {
        make_pool(2, settings[i]);
        tc_trip(hosts[1], 9, now);
        assert_int_equal(retry(TC_SUCCESS), TC_NO_HOST);
    }
}

int main(void)
{
    return run_every_test();
}
