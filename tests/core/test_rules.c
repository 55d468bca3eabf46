/* What opens a closed breaker. */
#include "support.h"

#include <string.h>

TEST(failures_in_a_row_open_it_and_any_success_ends_the_row)
{
    tc_breaker *breaker = breaker_with("failure_threshold=3 slow_call=1 slow_rate=off");
    calls(breaker, 2, TC_FAILURE);
    tc_permit slow = admitted(breaker);
    now += 2;
    assert_int_equal(tc_record(breaker, &slow, TC_SUCCESS, now), TC_SUCCEEDED);
    calls(breaker, 2, TC_FAILURE);
    calls(breaker, 1, TC_IGNORED);
    tc_result result = calls(breaker, 1, TC_FAILURE);
    assert_true((result & TC_CHANGED) && (result & TC_FAILED));
    assert_int_equal(tc_old_state(result), TC_CLOSED);
    assert_string_equal(tc_reason_name(tc_new_reason(result)), "failure_threshold");
    assert_near(stat_of(breaker, TC_STAT_SUCCESSES), 1);
}

TEST(a_count_of_failures_opens_it_whatever_succeeds_between_them)
{
    tc_breaker *breaker = breaker_with("failure_count=3 window=10");
    calls(breaker, 2, TC_FAILURE);
    now += 11;
    for (int i = 0; i < 2; i++) {
        assert_false(calls(breaker, 1, TC_FAILURE) & TC_CHANGED);
        calls(breaker, 500, TC_SUCCESS);
        now += 4;
    }
    assert_true(calls(breaker, 1, TC_FAILURE) & TC_CHANGED);
    assert_string_equal(tc_reason_name(reason_of(breaker)), "failure_count");
}

TEST(a_run_ages_in_a_window_unless_a_rate_reads_that)
{
    tc_breaker *ageing = breaker_with("failure_threshold=3 window=10");
    tc_breaker *rated = breaker_with("failure_threshold=3 window=10 failure_rate=0.5");
    for (int i = 0; i < 9; i++) {
        now += 6;
        calls(ageing, 1, TC_FAILURE);
        if (i < 3)
            assert_int_equal(!!(calls(rated, 1, TC_FAILURE) & TC_CHANGED), i == 2);
    }
    assert_int_equal(state_of(ageing), TC_CLOSED);
    calls(ageing, 1, TC_FAILURE);
    assert_int_equal(reason_of(ageing), TC_REASON_FAILURE_THRESHOLD);
}

TEST(a_rate_is_compared_by_division_and_a_success_can_meet_it)
{
    tc_breaker *breaker = breaker_with("failure_rate=0.28 min_calls=25");
    calls(breaker, 7, TC_FAILURE);
    assert_false(calls(breaker, 17, TC_SUCCESS) & TC_CHANGED);
    assert_true(calls(breaker, 1, TC_SUCCESS) & TC_CHANGED);
    assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE), 0.28);
}

TEST(a_count_window_forgets_exactly_its_oldest_call)
{
    static const char *const sizes[] = {"window_calls=240", "window_calls=241",
                                        "window_calls=10000"};
    for (int i = 0; i < 3; i++) {
        tc_breaker *breaker = breaker_with(sizes[i]);
        int size = (int)tc_breaker_settings(breaker)->value[TC_WINDOW_CALLS];
        for (int lap = 0; lap < 3; lap++) {
            calls(breaker, size + 5, TC_SUCCESS);
            calls(breaker, 1, TC_FAILURE);
            calls(breaker, size - 1, TC_SUCCESS);
            assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE) * size, 1);
            calls(breaker, 1, TC_SUCCESS);
            assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE), 0);
        }
        assert_false(calls(breaker, (size - 1) / 2, TC_FAILURE) & TC_CHANGED);
        assert_true(calls(breaker, 1, TC_FAILURE) & TC_CHANGED);
    }
}

TEST(a_time_window_drops_a_tenth_at_a_time_even_before_the_clocks_zero)
{
    tc_breaker *breaker = breaker_with("window=10 min_calls=4");
    now = -5.5;
    calls(breaker, 4, TC_SUCCESS);
    now = 3.999;
    calls(breaker, 3, TC_FAILURE);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 7);
    now = 4;
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 3);
    assert_true(calls(breaker, 1, TC_SUCCESS) & TC_CHANGED);
}

TEST(a_window_is_empty_after_hours_of_silence)
{
    tc_breaker *breaker = breaker_with("window=1 min_calls=2");
    calls(breaker, 1, TC_FAILURE);
    now += 16 * 3600;
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 0);
    assert_false(calls(breaker, 1, TC_FAILURE) & TC_CHANGED);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 1);
}

TEST(old_failures_do_not_return_when_their_tag_comes_round)
{
    tc_breaker *breaker = breaker_with("window=10");
    calls(breaker, 19, TC_FAILURE);
    now += 16;
    calls(breaker, 1, TC_SUCCESS);
    now += (1 << 23) - 16;
    calls(breaker, 20, TC_SUCCESS);
    assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE), 0);
}

TEST(a_call_longer_than_the_window_counts_when_it_ends)
{
    tc_breaker *breaker = breaker_with("window=1 min_calls=1 slow_call=5");
    tc_permit permit = admitted(breaker);
    now += 60;
    assert_int_equal(tc_new_reason(tc_record(breaker, &permit, TC_SUCCESS, now)),
                     TC_REASON_SLOW_RATE);
    assert_near(stat_of(breaker, TC_STAT_SLOW_RATE), 1);
}

TEST(a_cancelled_call_fails_only_past_slow_call)
{
    tc_breaker *breaker = breaker_with("slow_call=1");
    tc_permit early = admitted(breaker), late = admitted(breaker);
    assert_int_equal(tc_record(breaker, &early, TC_CANCELLED, now + 1), 0);
    assert_int_equal(tc_record(breaker, &late, TC_CANCELLED, now + 1.000001), TC_FAILED);
    assert_near(stat_of(breaker, TC_STAT_IGNORED), 1);
    assert_near(stat_of(breaker, TC_STAT_SLOW), 1);
}

TEST(an_answered_call_is_timed_to_its_answer)
{
    tc_breaker *breaker = breaker_with("slow_call=1 stall_threshold=1");
    tc_permit stream = admitted(breaker);
    tc_answered(breaker, &stream, now + 0.5);
    now += 60;
    tc_answered(breaker, &stream, now);
    assert_int_equal(try_call(breaker), 0);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 1);
    tc_record(breaker, &stream, TC_SUCCESS, now);
    assert_near(stat_of(breaker, TC_STAT_SLOW), 0);
}

TEST(rejections_and_second_reports_are_no_outcome)
{
    tc_breaker *breaker = breaker_with("max_concurrent=1 min_calls=2");
    tc_permit permit = admitted(breaker);
    for (int i = 0; i < 50; i++)
        assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    tc_record(breaker, &permit, TC_FAILURE, now);
    assert_int_equal(tc_record(breaker, &permit, TC_FAILURE, now), 0);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 1);
    assert_near(stat_of(breaker, TC_STAT_REJECTED), 50);
}

TEST(a_shadow_rejection_is_counted_and_the_call_is_not)
{
    tc_breaker *breaker = breaker_with("failure_threshold=1 shadow=true");
    calls(breaker, 1, TC_FAILURE);
    tc_permit permit;
    tc_result result = tc_admit(breaker, &permit, 0, 0, now);
    assert_int_equal(result, TC_REJECTED_OPEN | TC_SHADOWED);
    assert_false(tc_refused(result));
    assert_int_equal(tc_record(breaker, &permit, TC_SUCCESS, now), 0);
    assert_near(stat_of(breaker, TC_STAT_REJECTED), 1);
}

TEST(a_retry_after_opens_for_that_long_up_to_the_cap)
{
    tc_breaker *breaker = breaker_with(FIXED "cooldown_max=100");
    tc_permit first = admitted(breaker), late = admitted(breaker), none = admitted(breaker);
    assert_int_equal(tc_record_retry_after(breaker, &none, 0, now), TC_FAILED);
    assert_int_equal(tc_new_reason(tc_record_retry_after(breaker, &first, 7, now)),
                     TC_REASON_RETRY_AFTER);
    assert_int_equal(tc_record_retry_after(breaker, &late, 5, now), TC_FAILED);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 7);
    now += 7;
    tc_permit probe = admitted(breaker);
    tc_record_retry_after(breaker, &probe, INFINITY, now);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 100);
}

TEST(a_longer_retry_after_from_a_running_call_extends_an_opening_but_no_order)
{
    static const char *const settings[] = {"", FIXED};
    for (int i = 0; i < 2; i++) {
        tc_breaker *breaker = breaker_with(settings[i]);
        tc_permit running[6];
        for (int call = 0; call < 6; call++)
            running[call] = admitted(breaker);
        tc_record_retry_after(breaker, &running[0], 1, now);
        assert_int_equal(tc_record_retry_after(breaker, &running[1], 60, now), TC_FAILED);
        assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 60);
        assert_near(stat_of(breaker, TC_STAT_OPENED), 1);
        now += 60;
        assert_int_equal(state_of(breaker), TC_HALF_OPEN);
        assert_true(tc_record_retry_after(breaker, &running[2], 1e6, now) & TC_CHANGED);
        assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 300);

        tc_fleet_order(breaker, TC_ORDER_OPEN, 5, 5, now);
        tc_record_retry_after(breaker, &running[3], 60, now);
        assert_int_equal(reason_of(breaker), TC_REASON_FLEET_TRIP);
        tc_disable(breaker);
        assert_int_equal(tc_record_retry_after(breaker, &running[4], 60, now), TC_FAILED);
        tc_reset(breaker);
        assert_int_equal(tc_record_retry_after(breaker, &running[5], 60, now), TC_FAILED);
    }
}

TEST(the_cores_own_clock_serves_short_and_long_limits)
{
    tc_breaker *hasty = breaker_with("slow_call=1e-9 window=0.01 min_calls=1000");
    tc_breaker *patient = breaker_with("slow_call=1000 window=0.01");
    now = TC_NOW;
    tc_permit slow = admitted(hasty), quick = admitted(patient);
    while (stat_of(hasty, TC_STAT_STALLED) == 0) {
    }
    tc_record(hasty, &slow, TC_SUCCESS, now);
    tc_record(patient, &quick, TC_SUCCESS, now);
    assert_near(stat_of(hasty, TC_STAT_SLOW), 1);
    assert_near(stat_of(patient, TC_STAT_SLOW), 0);
}

int main(void)
{
    return run_every_test();
}
