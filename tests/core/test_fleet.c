#include "support.h"

#include <string.h>

static void assert_takes(tc_breaker *breaker, uint64_t calls_taken, uint64_t failed)
{
    tc_counts counts = tc_fleet_take(breaker, 5, now).counts;
    assert_int_equal(counts.calls, calls_taken);
    assert_int_equal(counts.failed, failed);
}

TEST(each_outcome_is_given_out_once)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *one = breaker_in(store, "api", FIXED), *two = breaker_in(store, "api", FIXED);
    calls(one, 4, TC_FAILURE);
    assert_takes(two, 4, 4);
    assert_takes(one, 0, 0);
    calls(one, 500, TC_SUCCESS);
    assert_takes(one, 500, 0);
}

TEST(old_history_is_not_passed_off_as_new)
{
    tc_breaker *breaker = breaker_with("window=10");
    calls(breaker, 15, TC_FAILURE);
    now += 60;
    calls(breaker, 2, TC_SUCCESS);
    assert_takes(breaker, 2, 0);
    calls(breaker, 18, TC_FAILURE);
    now += 6;
    assert_takes(breaker, 0, 0);
}

TEST(the_sync_age_runs_from_the_last_exchange)
{
    tc_breaker *breaker = breaker_with(FIXED);
    assert_true(isnan(stat_of(breaker, TC_STAT_SYNC_AGE)));
    tc_fleet_take(breaker, 5, now);
    tc_fleet_take(breaker, 5, now += 3);
    assert_near(stat_of(breaker, TC_STAT_SYNC_AGE), 3);
    tc_fleet_synced(breaker, now);
    assert_near(stat_of(breaker, TC_STAT_SYNC_AGE), 0);
}

TEST(a_breaker_that_has_closed_again_withdraws_its_earlier_calls)
{
    tc_breaker *breaker = breaker_with("min_calls=4 cooldown=1 jitter=0");
    calls(breaker, 2, TC_FAILURE);
    assert_takes(breaker, 2, 2);
    calls(breaker, 1, TC_FAILURE);
    assert_false(tc_fleet_take(breaker, 5, now).afresh);
    calls(breaker, 1, TC_FAILURE);
    now += 1;
    calls(breaker, 3, TC_SUCCESS);
    tc_taken taken = tc_fleet_take(breaker, 5, now);
    assert_true(taken.afresh);
    assert_int_equal(taken.counts.calls, 2);
    assert_int_equal(taken.counts.failed, 0);
    assert_false(tc_fleet_take(breaker, 5, now).afresh);

    tc_trip(breaker, 1, now);
    assert_false(tc_fleet_take(breaker, 5, now).afresh);
    tc_reset(breaker);
    assert_true(tc_fleet_take(breaker, 5, now).afresh);
}

static tc_reason verdict(const tc_breaker *breaker, tc_counts one, tc_counts other)
{
    return tc_fleet_judge(breaker, (tc_counts[]){one, other}, 2);
}

TEST(the_hosts_sum_is_judged_by_the_handles_rules)
{
    tc_breaker *breaker = breaker_with("min_calls=12 slow_call=1");
    tc_counts half = {6, 3, 3};
    assert_int_equal(verdict(breaker, half, (tc_counts){5, 5, 0}), TC_NO_RULE);
    assert_int_equal(verdict(breaker, half, (tc_counts){6, 3, 0}), TC_REASON_FAILURE_RATE);
    assert_int_equal(verdict(breaker, half, (tc_counts){6, 2, 3}), TC_REASON_SLOW_RATE);
    assert_int_equal(tc_fleet_judge(breaker, NULL, 0), TC_NO_RULE);
    assert_int_equal(verdict(breaker_with("failure_threshold=1"), half, half), TC_NO_RULE);
}

TEST(one_hosts_trouble_does_not_trip_the_fleet)
{
    tc_breaker *breaker = breaker_with(FIXED);
    tc_counts broken = {UINT64_C(1) << 40, UINT64_C(1) << 40, 0};
    assert_int_equal(tc_fleet_judge(breaker, &broken, 1), TC_NO_RULE);
    assert_int_equal(verdict(breaker, broken, (tc_counts){0, 0, 0}), TC_NO_RULE);
    assert_int_equal(verdict(breaker, broken, (tc_counts){5, 1, 0}), TC_NO_RULE);
    assert_int_equal(verdict(breaker, broken, (tc_counts){4, 1, 0}), TC_REASON_FAILURE_RATE);
}

TEST(a_host_may_trip_the_fleet_if_its_newest_calls_reach_a_rate)
{
    tc_breaker *breaker = breaker_with(FIXED);
    tc_counts groups[] = {{2, 0, 0}, {1, 1, 0}, {1, 1, 0}, {100, 0, 0}};
    assert_false(tc_fleet_may_trip(breaker, groups, 2));
    assert_true(tc_fleet_may_trip(breaker, groups, 4));
}

TEST(an_order_lapses_unless_it_is_renewed)
{
    static const tc_state held[] = {TC_OPEN, TC_FORCED_OPEN, TC_DISABLED};
    for (tc_order order = TC_ORDER_OPEN; order <= TC_ORDER_DISABLE; order++) {
        tc_breaker *breaker = breaker_with(FIXED);
        assert_true(tc_fleet_order(breaker, order, 2, 0, now) & TC_CHANGED);
        assert_int_equal(tc_fleet_order(breaker, order, 2, 0, now += 1.5), 0);
        now += 1.5;
        assert_int_equal(state_of(breaker), held[order]);
        now += 0.5;
        assert_int_equal(state_of(breaker), order == TC_ORDER_DISABLE ? TC_CLOSED : TC_HALF_OPEN);

        tc_fleet_order(breaker, order, 2, 0, now);
        assert_int_equal(tc_new_reason(tc_fleet_order(breaker, TC_ORDER_CLOSE, 0, 0, now)),
                         TC_REASON_FLEET_CLOSE);
    }
}

TEST(local_decisions_stand)
{
    tc_breaker *breaker = breaker_with(FIXED);
    tc_trip(breaker, -1, now);
    assert_int_equal(tc_fleet_order(breaker, TC_ORDER_CLOSE, 0, 0, now), 0);
    assert_int_equal(tc_fleet_probe(breaker, 0, 0), 0);
    tc_disable(breaker);
    assert_int_equal(tc_fleet_order(breaker, TC_ORDER_FORCE_OPEN, 9, 0, now), 0);
}

TEST(the_lease_holder_goes_on_from_other_hosts_probes)
{
    unsigned running, reported, failed;
    tc_breaker *breaker = breaker_with("probes=3 probe_tolerance=1");
    tc_fleet_order(breaker, TC_ORDER_OPEN, 9, 0, now);
    tc_fleet_probes(breaker, &running, &reported, &failed, now);
    assert_int_equal(running + reported, 0);
    assert_true(tc_fleet_probe(breaker, 1, 1) & TC_CHANGED);
    calls(breaker, 1, TC_SUCCESS);
    admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_OPEN);
    tc_fleet_probes(breaker, &running, &reported, &failed, now);
    assert_int_equal(running, 1);
    assert_int_equal(reported, 2);
    assert_int_equal(failed, 1);
    tc_fleet_order(breaker, TC_ORDER_OPEN, 9, 0, now);
    tc_fleet_probe(breaker, 999, 999);
    assert_int_equal(state_of(breaker), TC_OPEN);
}

TEST(a_count_of_failures_adds_up_across_hosts_unless_one_is_sick_alone)
{
    tc_breaker *breaker = breaker_with("failure_count=6 window=10");
    tc_counts one = {900, 1, 0}, three = {900, 3, 0}, five = {900, 5, 0}, six = {6, 6, 0};
    assert_int_equal(verdict(breaker, three, one), TC_NO_RULE);
    assert_int_equal(verdict(breaker, three, three), TC_REASON_FAILURE_COUNT);
    assert_int_equal(verdict(breaker, five, one), TC_REASON_FAILURE_COUNT);
    assert_int_equal(verdict(breaker, six, one), TC_NO_RULE);
    assert_int_equal(verdict(breaker, six, three), TC_REASON_FAILURE_COUNT);
    assert_true(tc_fleet_may_trip(breaker, &one, 1));
    assert_false(tc_fleet_may_trip(breaker, &(tc_counts){900, 0, 0}, 1));
}

TEST(a_rejection_says_how_long_the_fleet_expects_to_stay_open)
{
    tc_permit permit;
    tc_breaker *breaker = breaker_with(FIXED);
    tc_fleet_order(breaker, TC_ORDER_OPEN, 30, 200, now);
    tc_admit(breaker, &permit, 0, 0, now += 10);
    assert_near(permit.retry_after, 190);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 190);
    tc_trip(breaker, 5, now);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 5);
}

int main(void)
{
    return run_every_test();
}
