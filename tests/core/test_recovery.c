/* Cool-downs, probes and manual control. */
#include "support.h"

#include <string.h>

static tc_breaker *half_open(const char *settings)
{
    tc_breaker *breaker = breaker_with(settings);
    tc_trip(breaker, 0, now);
    return breaker;
}

TEST(the_deadline_is_kept_to_the_microsecond)
{
    tc_breaker *breaker = breaker_with("failure_threshold=1 cooldown=0.25");
    now = 1.8e9 + 0.123456;
    calls(breaker, 1, TC_FAILURE);
    tc_permit permit;
    assert_int_equal(tc_admit(breaker, &permit, 0, 0, now + 0.249998), TC_REJECTED_OPEN);
    assert_true(permit.retry_after > 0 && permit.retry_after < 1e-5);
    assert_int_equal(permit.reason, TC_REASON_FAILURE_THRESHOLD);
    tc_result result = tc_admit(breaker, &permit, 0, 0, now + 0.25);
    assert_true((result & TC_PROBE) && (result & TC_CHANGED));
    assert_int_equal(tc_admit(breaker, &permit, 0, 0, now + 0.25), TC_REJECTED_OPEN);
    assert_true(permit.retry_after < 0);
}

TEST(a_burst_of_late_results_makes_one_transition_and_one_step)
{
    tc_breaker *breaker = breaker_with("failure_threshold=1 cooldown=10 cooldown_factor=2");
    tc_permit permits[32], success = admitted(breaker);
    for (int i = 0; i < 32; i++)
        permits[i] = admitted(breaker);
    int events = 0;
    for (int i = 0; i < 32; i++)
        events += !!(tc_record(breaker, &permits[i], TC_FAILURE, now + i * 0.1) & TC_CHANGED);
    assert_int_equal(events, 1);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 10);
    now += 10;
    assert_int_equal(state_of(breaker), TC_HALF_OPEN);
    tc_record(breaker, &success, TC_SUCCESS, now);
    assert_int_equal(state_of(breaker), TC_HALF_OPEN);
    assert_near(stat_of(breaker, TC_STAT_FAILURES), 32);
}

TEST(the_cool_down_grows_to_its_cap_and_closing_resets_it)
{
    tc_breaker *breaker =
        breaker_with("failure_threshold=1 cooldown=1 cooldown_factor=3 cooldown_max=10");
    for (int i = 0; i < 300; i++) {
        calls(breaker, 1, TC_FAILURE);
        assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), i < 3 ? pow(3, i) : 10);
        now += 10;
    }
    calls(breaker, 1, TC_SUCCESS);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 0);
    calls(breaker, 1, TC_FAILURE);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 1);
    assert_near(stat_of(breaker, TC_STAT_OPENED), 301);
}

TEST(jitter_spreads_both_ways_within_its_fraction)
{
    tc_breaker *breaker = breaker_with("cooldown=100 jitter=0.2");
    double least = 1000, most = 0;
    for (int i = 0; i < 1000; i++) {
        least = fmin(least, tc_cooldown(breaker, 1000));
        most = fmax(most, tc_cooldown(breaker, 0));
    }
    assert_true(least >= 80 && least < 85 && most > 115 && most <= 120);
}

TEST(probes_close_it_within_their_tolerance)
{
    for (int failures = 1; failures <= 2; failures++) {
        tc_breaker *breaker = half_open("probes=3 probe_tolerance=1");
        calls(breaker, 3 - failures, TC_SUCCESS);
        tc_permit last = admitted(breaker);
        calls(breaker, failures - 1, TC_FAILURE);
        assert_int_equal(try_call(breaker), TC_REJECTED_OPEN);
        assert_int_equal(tc_new_reason(tc_record(breaker, &last, TC_FAILURE, now)),
                         failures == 1 ? TC_REASON_RECOVERED : TC_REASON_PROBE_FAILED);
    }
}

TEST(a_slow_probe_reopens_it)
{
    tc_breaker *breaker = half_open("slow_call=1");
    tc_permit probe = admitted(breaker);
    assert_int_equal(tc_new_reason(tc_record(breaker, &probe, TC_SUCCESS, now + 2)),
                     TC_REASON_PROBE_FAILED);
}

TEST(a_probe_passes_at_its_first_answer_and_its_end_decides_nothing)
{
    static const char *const settings[] = {"", "failure_threshold=1 slow_call=1"};
    for (int i = 0; i < 2; i++) {
        tc_breaker *breaker = half_open(settings[i]);
        tc_permit stream = admitted(breaker);
        tc_open_ended(&stream);
        assert_int_equal(state_of(breaker), TC_HALF_OPEN);
        assert_int_equal(tc_new_reason(tc_answered(breaker, &stream, now)), TC_REASON_RECOVERED);
        assert_int_equal(tc_answered(breaker, &stream, now), 0);
        assert_int_equal(tc_record(breaker, &stream, TC_FAILURE, now += 60), TC_FAILED);
        assert_int_equal(state_of(breaker), TC_CLOSED);
        assert_near(stat_of(breaker, TC_STAT_SUCCESSES) + stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
    }
}

TEST(a_probe_that_is_answered_slowly_reopens_it_and_one_that_passed_counts_once)
{
    tc_breaker *breaker = half_open("slow_call=1 probes=2");
    tc_permit first = admitted(breaker), second = admitted(breaker);
    tc_answered(breaker, &first, now);
    assert_int_equal(tc_record(breaker, &first, TC_SUCCESS, now), TC_SUCCEEDED);
    assert_int_equal(tc_new_reason(tc_answered(breaker, &second, now + 2)), TC_REASON_PROBE_FAILED);
}

TEST(a_call_that_must_run_is_never_a_probe_and_decides_only_while_closed)
{
    tc_permit permit;
    tc_breaker *breaker = breaker_with("failure_threshold=1 cooldown=10");
    static const tc_state states[] = {TC_OPEN, TC_OPEN, TC_HALF_OPEN, TC_FORCED_OPEN};
    for (int i = 0; i < 4; i++, now += 6) {
        if (i == 3)
            tc_force_open(breaker);
        assert_int_equal(
            tc_admit(breaker, &permit, TC_UNREFUSABLE, 0, now) & (TC_REJECTED | TC_PROBE), 0);
        tc_record(breaker, &permit, i ? TC_SUCCESS : TC_FAILURE, now);
        assert_int_equal(state_of(breaker), states[i]);
    }
    assert_near(stat_of(breaker, TC_STAT_SUCCESSES), 3);
    assert_near(stat_of(breaker, TC_STAT_REJECTED), 0);
}

TEST(a_silent_probe_loses_its_slot_but_not_its_say)
{
    tc_breaker *breaker = half_open("probe_timeout=5");
    tc_permit ignored = admitted(breaker);
    now += 4.999;
    assert_int_equal(try_call(breaker), TC_REJECTED_OPEN);
    now += 0.001;
    tc_permit late = admitted(breaker);
    tc_record(breaker, &ignored, TC_IGNORED, now);
    assert_int_equal(try_call(breaker), TC_REJECTED_OPEN);
    now += 5;
    tc_permit latest = admitted(breaker);
    assert_true(tc_record(breaker, &late, TC_SUCCESS, now) & TC_CHANGED);
    assert_int_equal(tc_record(breaker, &latest, TC_FAILURE, now), TC_FAILED);
    assert_int_equal(state_of(breaker), TC_CLOSED);
}

TEST(a_probe_that_is_ignored_or_kept_out_gives_its_slot_back)
{
    tc_breaker *breaker = breaker_with(FIXED "max_concurrent=1");
    tc_permit hung = admitted(breaker);
    tc_trip(breaker, 0, now);
    assert_true(try_call(breaker) & TC_REJECTED_FULL);
    tc_record(breaker, &hung, TC_IGNORED, now);
    calls(breaker, 3, TC_CANCELLED);
    assert_int_equal(try_call(breaker), TC_PROBE);
}

TEST(a_probe_silent_for_years_does_not_wedge_it)
{
    tc_breaker *breaker = half_open(FIXED);
    admitted(breaker);
    now += 3 * 365 * 86400.0;
    assert_int_equal(try_call(breaker), TC_PROBE);
}

TEST(only_a_running_probe_of_the_same_state_carries_riders)
{
    tc_breaker *breaker = half_open(FIXED), *other = breaker_with(FIXED);
    tc_permit probe = admitted(breaker), plain = admitted(other);
    assert_true(tc_rides(breaker, breaker, &probe));
    assert_false(tc_rides(other, breaker, &probe));
    assert_false(tc_rides(other, other, &plain));
    tc_force_open(breaker);
    assert_false(tc_rides(breaker, breaker, &probe));
}

TEST(manual_states_hold_until_a_reset)
{
    tc_breaker *breaker = breaker_with("failure_threshold=1 max_concurrent=1");
    assert_true(tc_force_open(breaker) & TC_CHANGED);
    assert_int_equal(tc_force_open(breaker), 0);
    assert_int_equal(tc_trip(breaker, 1, now), 0);
    now += 1e6;
    assert_int_equal(try_call(breaker), TC_REJECTED_OPEN);
    assert_true(isnan(stat_of(breaker, TC_STAT_RETRY_AFTER)));

    assert_int_equal(tc_old_state(tc_disable(breaker)), TC_FORCED_OPEN);
    assert_int_equal(tc_trip(breaker, -1, now), 0);
    tc_permit late = admitted(breaker);
    calls(breaker, 5, TC_FAILURE);
    assert_near(stat_of(breaker, TC_STAT_FAILURES), 5);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 0);

    assert_int_equal(tc_new_reason(tc_reset(breaker)), TC_REASON_RESET);
    tc_record(breaker, &late, TC_FAILURE, now);
    assert_int_equal(state_of(breaker), TC_CLOSED);
}

TEST(a_reset_while_closed_empties_the_window_and_the_row)
{
    tc_breaker *breaker = breaker_with("failure_threshold=2");
    tc_permit late = admitted(breaker);
    calls(breaker, 1, TC_FAILURE);
    assert_int_equal(tc_reset(breaker), 0);
    tc_record(breaker, &late, TC_SUCCESS, now);
    assert_int_equal(calls(breaker, 1, TC_FAILURE), TC_FAILED);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 1);
}

TEST(tripping_an_open_breaker_only_moves_its_deadline)
{
    tc_breaker *breaker = breaker_with(FIXED);
    assert_true(tc_trip(breaker, -1, now) & TC_CHANGED);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 30);
    assert_int_equal(tc_trip(breaker, 2e9, now), 0);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), TC_SECONDS_MAX);
    assert_near(stat_of(breaker, TC_STAT_OPENED), 1);
}

TEST(a_clock_far_out_of_range_is_clamped)
{
    tc_breaker *breaker = breaker_with("window=1 slow_call=1 min_calls=1");
    now = -1e300;
    tc_permit permit = admitted(breaker);
    now = 1e300;
    assert_true(tc_record(breaker, &permit, TC_SUCCESS, now) & TC_CHANGED);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 30);
}

static tc_result admit_from(tc_breaker *breaker, tc_permit *permit, uint64_t site)
{
    tc_result result = tc_admit(breaker, permit, TC_HAS_NO_SITE_YET, 0, now);
    return result == TC_WANTS_SITE ? tc_admit(breaker, permit, 0, site, now) : result;
}

enum { REQUESTS = 200, DEPTH_MAX = 64 };

/* All requests enter each level before any goes deeper. Returns how many reach the dependency. */
static int nested_round(tc_breaker *breaker, int requests, int depth, uint64_t site_step,
                        tc_outcome outcome)
{
    static tc_permit permits[REQUESTS][DEPTH_MAX];
    int entered[REQUESTS] = {0}, reached = 0;
    for (int level = 0; level < depth; level++) {
        for (int i = 0; i < requests; i++) {
            if (entered[i] == level)
                entered[i] +=
                    !tc_refused(admit_from(breaker, &permits[i][level], 1 + level * site_step));
        }
    }
    for (int i = 0; i < requests; i++) {
        reached += entered[i] == depth;
        for (int level = entered[i] - 1; level >= 0; level--)
            tc_record(breaker, &permits[i][level], entered[i] == depth ? outcome : TC_NESTED, now);
    }
    return reached;
}

TEST(unseen_nesting_recovers_under_load_and_spares_a_dependency_that_is_down)
{
    for (uint64_t step = 1; step <= 100; step++) {
        for (tc_outcome outcome = TC_SUCCESS; outcome <= TC_FAILURE; outcome++) {
            tc_breaker *breaker = half_open("probes=1");
            int reached = 0, depth = 2 + (int)step % 4;
            for (int round = 0; round < 12 && !reached; round++) {
                now += 1000; /* in case sites collided at every width */
                reached = nested_round(breaker, REQUESTS, depth, step, outcome);
            }
            assert_in_range(reached, 1, 32);
            assert_int_equal(state_of(breaker), outcome == TC_SUCCESS ? TC_CLOSED : TC_OPEN);
        }
    }
}

TEST(unseen_recursion_recovers_to_the_greatest_depth)
{
    tc_breaker *breaker = half_open("probes=1");
    for (int round = 0; round < 7; round++)
        nested_round(breaker, 1, DEPTH_MAX, 0, TC_SUCCESS);
    assert_int_equal(state_of(breaker), TC_CLOSED);
}

TEST(a_period_that_cannot_widen_gives_way_to_a_cool_down)
{
    tc_breaker *breaker = half_open("probes=1");
    for (int round = 0; round < 7; round++)
        assert_int_equal(nested_round(breaker, REQUESTS, 2, 0, TC_SUCCESS), 0);
    assert_int_equal(reason_of(breaker), TC_REASON_PROBE_FAILED);
}

TEST(another_breakers_rejection_widens_nothing)
{
    tc_breaker *breaker = half_open("probes=1");
    tc_permit permit = admitted(breaker);
    assert_false(tc_may_be_nested(breaker, &permit));
    tc_record(breaker, &permit, TC_NESTED, now);
    assert_int_equal(nested_round(breaker, REQUESTS, 1, 0, TC_IGNORED), 1);
}

int main(void)
{
    return run_every_test();
}
