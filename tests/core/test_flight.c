/* Stalls and the bulkhead, in one process. */
#include "support.h"

#include <string.h>

static int left_hanging(const char *settings)
{
    static tc_permit permits[3000];
    tc_breaker *breaker = breaker_with(settings);
    int hanging = 0;
    for (int i = 0; i < 3000; i++)
        hanging += !tc_refused(tc_admit(breaker, &permits[i], 0, 0, now + i / 200.0));
    return hanging;
}

TEST(a_hang_at_200_calls_a_second_leaves_at_most_240_hanging)
{
    assert_int_equal(left_hanging("slow_call=1"), 3000);
    for (int phase = 0; phase < 20; phase++) {
        now += 0.0037;
        assert_in_range(left_hanging("slow_call=1 stall_threshold=10"), 210, 224);
    }
}

TEST(stalled_calls_stay_counted_until_they_end)
{
    tc_breaker *breaker = breaker_with("slow_call=1 stall_threshold=3 slow_rate=off");
    tc_permit first = admitted(breaker), second = admitted(breaker);
    for (int i = 0; i < 500; i++) {
        now += 0.01;
        calls(breaker, 1, TC_SUCCESS);
    }
    assert_near(stat_of(breaker, TC_STAT_STALLED), 2);
    tc_record(breaker, &first, TC_SUCCESS, now);
    tc_permit third = admitted(breaker), fourth = admitted(breaker);
    now += 1;
    assert_int_equal(try_call(breaker), 0);
    now += 0.1;
    assert_int_equal(tc_new_reason(try_call(breaker)), TC_REASON_STALL_THRESHOLD);
    assert_near(stat_of(breaker, TC_STAT_STALLED), 3);
    tc_record(breaker, &second, TC_IGNORED, now);
    tc_record(breaker, &third, TC_FAILURE, now);
    tc_record(breaker, &fourth, TC_SUCCESS, now);
    assert_near(stat_of(breaker, TC_STAT_STALLED), 0);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
}

TEST(calls_hung_since_an_earlier_period_do_not_reopen_it)
{
    tc_breaker *breaker = breaker_with("slow_call=1 stall_threshold=1 cooldown=5");
    tc_permit hung = admitted(breaker);
    now += 2;
    assert_true(try_call(breaker) & TC_REJECTED_OPEN);
    now += 5;
    for (int i = 0; i < 300; i++) {
        now += 0.01;
        calls(breaker, 1, TC_SUCCESS);
    }
    assert_near(stat_of(breaker, TC_STAT_STALLED), 1);
    tc_record(breaker, &hung, TC_FAILURE, now);
    admitted(breaker);
    now += 2;
    assert_true(try_call(breaker) & TC_CHANGED);
}

TEST(handles_share_one_bulkhead_and_the_last_to_go_frees_its_places)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_settings settings = settings_for(TC_FOR_BREAKER, "max_concurrent=2");
    tc_breaker *first = tc_breaker_new("api", 3, &settings, store, &error);
    tc_breaker *second = tc_store_get(store, "api", 3, &error);
    admitted(first);
    admitted(second);
    tc_breaker_release(tc_breaker_retain(first));
    tc_breaker_release(second);
    assert_int_equal(try_call(first), TC_REJECTED_FULL);
    assert_near(stat_of(first, TC_STAT_IN_FLIGHT), 2);
    tc_breaker_release(first);
    assert_near(stat_of(watcher_of(store, "api"), TC_STAT_IN_FLIGHT), 0);
}

TEST(handles_share_stalls_each_by_its_own_slow_call)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *watcher = breaker_in(store, "api", "slow_call=1 stall_threshold=2");
    admitted(breaker_in(store, "api", FIXED "max_concurrent=9"));
    admitted(breaker_in(store, "api", "slow_call=3"));
    admitted(watcher);
    now += 2;
    assert_int_equal(try_call(watcher), 0);
    now += 1.3;
    assert_true(try_call(watcher) & TC_CHANGED);
}

TEST(a_breaker_that_does_not_count_them_reports_no_calls_in_flight)
{
    tc_stats stats;
    tc_read_stats(breaker_with(FIXED), &stats, now);
    assert_string_equal(tc_stat_name(TC_STAT_IN_FLIGHT), "in_flight");
    assert_int_equal(tc_stat_get(&stats, TC_STAT_IN_FLIGHT).type, TC_VALUE_OFF);
    assert_int_equal(tc_stat_get(&stats, TC_STAT_FAILURES).type, TC_VALUE_INTEGER);
}

TEST(a_call_that_is_meant_to_wait_is_never_slow_or_stalled_but_keeps_its_place)
{
    tc_breaker *breaker = breaker_with("slow_call=1 stall_threshold=1 max_concurrent=2");
    tc_permit poll = admitted(breaker);
    tc_open_ended(&poll);
    tc_open_ended(&poll);
    now += 60;
    assert_int_equal(try_call(breaker), 0);
    assert_near(stat_of(breaker, TC_STAT_STALLED), 0);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 1);
    assert_int_equal(tc_record(breaker, &poll, TC_FAILURE, now), TC_FAILED);
    assert_near(stat_of(breaker, TC_STAT_SLOW) + stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
    assert_true(isnan(stat_of(breaker, TC_STAT_LATENCY_P50)));
}

TEST(long_polls_teach_the_default_rule_no_time_and_are_never_late)
{
    tc_breaker *breaker = breaker_with("");
    for (int i = 0; i < 500; i++) {
        tc_permit permit = admitted(breaker);
        tc_record(breaker, &permit, TC_SUCCESS, now += 0.05);
    }
    tc_permit polls[200];
    for (int i = 0; i < 200; i++) {
        polls[i] = admitted(breaker);
        tc_open_ended(&polls[i]);
        now += 0.05;
    }
    for (int i = 0; i < 200; i++)
        tc_record(breaker, &polls[i], i % 2 ? TC_SUCCESS : TC_CANCELLED, now += 0.05);
    assert_near(stat_of(breaker, TC_STAT_FAILURES), 0);
    assert_true(fabs(stat_of(breaker, TC_STAT_USUAL_LATENCY) - 0.05) < 0.005);
}

TEST(a_call_that_must_run_passes_a_full_bulkhead_and_takes_a_place)
{
    tc_breaker *breaker = breaker_with("max_concurrent=1");
    tc_permit first = admitted(breaker), second;
    assert_int_equal(tc_admit(breaker, &second, TC_UNREFUSABLE, 0, now), 0);
    tc_record(breaker, &first, TC_SUCCESS, now);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    tc_record(breaker, &second, TC_SUCCESS, now);
    assert_int_equal(try_call(breaker), 0);
}

TEST(calls_beyond_what_a_cell_counts_as_waiting_leave_nothing_behind)
{
    enum { CALLS = 70000 };
    static tc_permit permits[CALLS];
    tc_breaker *breaker = breaker_with("slow_call=1 slow_rate=off");
    for (int i = 0; i < CALLS; i++)
        permits[i] = admitted(breaker);
    now += 2;
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), CALLS);
    assert_in_range(stat_of(breaker, TC_STAT_STALLED), 65535, CALLS);
    for (int i = 0; i < CALLS; i++)
        tc_record(breaker, &permits[i], TC_SUCCESS, now);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT) + stat_of(breaker, TC_STAT_STALLED), 0);
}

int main(void)
{
    return run_every_test();
}
