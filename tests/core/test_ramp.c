/* The ramp and the retry budget. */
#include "breaker/handle.h"
#include "circuit/ramp.h"

#include "support.h"

#include <string.h>

static tc_breaker *recovered(tc_breaker *breaker)
{
    tc_trip(breaker, 0, now);
    calls(breaker, 1, TC_SUCCESS);
    return breaker;
}

static int admitted_of(tc_breaker *breaker, int count)
{
    int passed = 0;
    for (int i = 0; i < count; i++) {
        tc_permit permit;
        passed += !tc_refused(tc_admit(breaker, &permit, 0, 0, now));
        tc_record(breaker, &permit, TC_SUCCESS, now);
    }
    return passed;
}

static int retries_of(tc_breaker *breaker, int count)
{
    int allowed = 0;
    for (int i = 0; i < count; i++)
        allowed += tc_allow_retry(&breaker, 1, true, now);
    return allowed;
}

TEST(the_admitted_share_grows_to_all)
{
    tc_breaker *breaker = breaker_with("ramp=20");
    assert_int_equal(admitted_of(breaker, 200), 200);
    for (int round = 0; round < 2; round++) {
        recovered(breaker);
        for (int quarter = 0; quarter <= 4; quarter++) {
            int percent = quarter ? 25 * quarter : 10;
            assert_near(tc_ramp_share(tc_circuit_of(breaker), now), percent / 100.0);
            assert_int_equal(admitted_of(breaker, 200), 2 * percent);
            now += 5;
        }
    }
    assert_near(stat_of(breaker, TC_STAT_REJECTED), 2 * (180 + 150 + 100 + 50));
    assert_near(stat_of(breaker, TC_STAT_FAILURES), 0);
}

TEST(a_ramp_says_when_to_come_back_and_holds_no_place)
{
    tc_breaker *breaker = recovered(breaker_with("ramp=20 max_concurrent=1"));
    tc_permit permit;
    assert_int_equal(admitted_of(breaker, 1), 1);
    assert_int_equal(tc_admit(breaker, &permit, 0, 0, now), TC_REJECTED_OPEN | TC_RAMPING);
    assert_near(permit.retry_after, 2);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
    now += 19;
    while (!tc_admit(breaker, &permit, 0, 0, now))
        tc_record(breaker, &permit, TC_SUCCESS, now);
    assert_near(permit.retry_after, 1);
}

TEST(handles_share_one_ramp)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *first = breaker_in(store, "b", "ramp=20"),
               *second = breaker_in(store, "b", "ramp=20");
    admitted_of(second, 200);
    recovered(first);
    now += 5;
    assert_int_equal(admitted_of(first, 2) + admitted_of(second, 98), 25);
}

TEST(a_reset_ends_a_ramp_and_shadow_mode_runs_its_calls)
{
    tc_breaker *breaker = recovered(breaker_with("ramp=20"));
    tc_reset(breaker);
    assert_int_equal(admitted_of(breaker, 100), 100);
    breaker = recovered(breaker_with("ramp=20 shadow=true"));
    assert_int_equal(admitted_of(breaker, 100), 100);
    assert_near(stat_of(breaker, TC_STAT_REJECTED), 90);
}

TEST(the_fleets_close_ramps_unless_calls_were_flowing)
{
    tc_breaker *breaker = breaker_with("ramp=20");
    tc_fleet_order(breaker, TC_ORDER_OPEN, 60, 0, now);
    tc_fleet_order(breaker, TC_ORDER_CLOSE, 0, 0, now);
    assert_int_equal(admitted_of(breaker, 100), 10);
    tc_fleet_order(breaker, TC_ORDER_DISABLE, 60, 0, now);
    tc_fleet_order(breaker, TC_ORDER_CLOSE, 0, 0, now);
    assert_int_equal(admitted_of(breaker, 100), 100);
}

TEST(a_clock_that_goes_far_back_ends_a_ramp)
{
    tc_breaker *breaker = recovered(breaker_with("ramp=20"));
    now -= 1;
    assert_near(tc_ramp_share(tc_circuit_of(breaker), now), 0.1);
    now -= 100;
    assert_near(tc_ramp_share(tc_circuit_of(breaker), now), 1);
}

TEST(recent_calls_earn_retries_above_a_floor)
{
    tc_breaker *breaker = breaker_with(FIXED "retry_budget=0.2");
    assert_int_equal(retries_of(breaker, 100), 10);
    now += 3600;
    calls(breaker, 1000, TC_SUCCESS);
    assert_in_range(retries_of(breaker, 1000), 209, 210);
    calls(breaker, 5000, TC_SUCCESS);
    now += 90;
    assert_in_range(retries_of(breaker, 1000), 9, 10);
    now -= 1000;
    assert_int_equal(retries_of(breaker, 100), 10);
}

TEST(retries_of_retries_stay_within_the_share)
{
    tc_breaker *breaker = breaker_with("retry_budget=0.2 failure_threshold=1000000");
    int retries = 0;
    for (int i = 0; i < 6000; i++) {
        now += 0.01;
        calls(breaker, 1, TC_FAILURE);
        for (; retries_of(breaker, 1); retries++)
            calls(breaker, 1, TC_FAILURE);
    }
    assert_in_range(retries, 1200, 1200 + 10 + 60);
}

static tc_breaker *common;

static bool spend_twenty(void)
{
    return retries_of(common, 20) == 20;
}

TEST(processes_share_one_budget)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    common = breaker_in(store, "b", FIXED "retry_budget=0.5");
    calls(breaker_in(store, "b", FIXED "retry_budget=0.5"), 100, TC_SUCCESS);
    join(spawn(spend_twenty));
    assert_int_equal(retries_of(common, 100), 40);
    tc_store *view = open_store("store", TC_STORE_VIEW, "");
    assert_int_equal(retries_of(watcher_of(view, "b"), 1), 0);
}

TEST(a_budget_that_does_not_act_allows_every_retry)
{
    tc_breaker *disabled = breaker_with(FIXED "retry_budget=0.1");
    tc_disable(disabled);
    assert_int_equal(retries_of(disabled, 100), 100);
    assert_int_equal(retries_of(breaker_with(FIXED), 100), 100);
    assert_int_equal(retries_of(breaker_with(FIXED "retry_budget=0.1 shadow=true"), 100), 100);
}

TEST(a_ramp_lets_through_a_call_that_must_run)
{
    tc_breaker *breaker = recovered(breaker_with("ramp=20"));
    for (int i = 0; i < 20; i++)
        assert_int_equal(tc_admit(breaker, &(tc_permit){0}, TC_UNREFUSABLE, 0, now), 0);
}

int main(void)
{
    return run_every_test();
}
