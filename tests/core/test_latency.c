/* Timed calls: their durations, the recent percentiles and the histogram. */
#include "breaker/handle.h"
#include "circuit/latency.h"
#include "values/time.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

static tc_permit take(tc_breaker *breaker, int count, double seconds)
{
    tc_permit permit = {0};
    for (int i = 0; i < count; i++) {
        permit = admitted(breaker);
        now += seconds;
        tc_record(breaker, &permit, TC_SUCCESS, now);
    }
    return permit;
}

static void assert_about(double shown, double seconds)
{
    assert_true(fabs(shown - seconds) <= 0.201 * seconds);
}

static double counted(tc_breaker *breaker, int from_bucket)
{
    tc_durations durations;
    assert_true(tc_latency_durations(tc_circuit_of(breaker), &durations));
    double total = 0;
    for (int i = from_bucket; i < TC_DURATION_BUCKETS; i++)
        total += durations.calls[i];
    return total;
}

TEST(a_percentile_is_within_a_fifth_from_microseconds_to_minutes)
{
    tc_breaker *breaker = breaker_with(FIXED "timed=true");
    for (int64_t micros = 4; micros < 1000000000; micros += 1 + micros / 17) {
        now += 60;
        take(breaker, 1, tc_seconds(micros));
        assert_about(stat_of(breaker, TC_STAT_LATENCY_P50), tc_seconds(micros));
    }
    now += 60;
    take(breaker, 1, 1e6);
    assert_true(stat_of(breaker, TC_STAT_LATENCY_P50) > 800);
}

TEST(percentiles_tell_the_tail_and_forget_within_a_minute)
{
    tc_breaker *breaker = breaker_with("slow_call=5");
    assert_true(isnan(stat_of(breaker, TC_STAT_LATENCY_P50)));
    take(breaker, 15, 1);
    take(breaker, 985, 0.0001);
    now += 13;
    take(breaker, 1, 1);
    assert_about(stat_of(breaker, TC_STAT_LATENCY_P50), 0.0001);
    assert_about(stat_of(breaker, TC_STAT_LATENCY_P99), 1);
    now += 60;
    assert_true(isnan(stat_of(breaker, TC_STAT_LATENCY_P99)));
    take(breaker, 10, 0.01);
    assert_about(stat_of(breaker, TC_STAT_LATENCY_P99), 0.01);

    now += 30.0 * 65536;
    assert_true(isnan(stat_of(breaker, TC_STAT_LATENCY_P99)));
    take(breaker, 1, 0.001);
    assert_about(stat_of(breaker, TC_STAT_LATENCY_P99), 0.001);
    assert_near(counted(breaker, 0), 1012);
}

TEST(another_handle_sees_a_burst_that_has_stopped)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *busy = breaker_in(store, "api", FIXED "timed=true");
    take(busy, 400, 0.0002);
    take(busy, 420, 0.00001);
    tc_breaker *watcher = watcher_of(store, "api");
    assert_about(stat_of(watcher, TC_STAT_LATENCY_P50), 0.00001);
    assert_near(counted(watcher, 0), 820);
}

TEST(only_a_timed_call_has_a_duration_which_ends_at_its_answer)
{
    tc_breaker *timed = breaker_with("slow_call=1"), *plain = breaker_with(FIXED);
    double seconds;
    bool slow;
    tc_permit permit = take(timed, 1, 2);
    assert_true(tc_call_duration(timed, &permit, &seconds, &slow) && slow);
    assert_near(seconds, 2);
    tc_admit(plain, &permit, 0, 0, now);
    tc_record(plain, &permit, TC_SUCCESS, now);
    assert_false(tc_call_duration(plain, &permit, &seconds, &slow));
    assert_true(isnan(stat_of(plain, TC_STAT_LATENCY_P50)));

    permit = admitted(timed);
    tc_answered(timed, &permit, now + 0.5);
    tc_record(timed, &permit, TC_FAILURE, now + 20);
    assert_true(tc_call_duration(timed, &permit, &seconds, &slow) && !slow);
    assert_near(seconds, 0.5);
    calls(timed, 1, TC_IGNORED);
    assert_near(counted(timed, 0), 2);
}

static void call_until_sampled(tc_breaker *breaker, tc_permit *permit)
{
    now = TC_NOW;
    for (int tries = 0; !((*permit = admitted(breaker)).flags & TC_PERMIT_COARSE); tries++) {
        assert_true(tries < 10000000);
        tc_record(breaker, permit, TC_SUCCESS, now);
    }
}

TEST(a_fast_loop_is_sampled_but_misses_no_call_no_failure_and_no_long_call)
{
    tc_permit permit;
    tc_breaker *breaker = breaker_with("");
    call_until_sampled(breaker, &permit);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 1);
    tc_os_sleep(120000);
    tc_record(breaker, &permit, TC_SUCCESS, now);
    assert_true(counted(breaker, 7) >= 1); /* over 0.1 s */
    call_until_sampled(breaker, &permit);
    assert_int_equal(tc_record(breaker, &permit, TC_FAILURE, now), TC_FAILED);
    calls(breaker, 10000, TC_SUCCESS);
    assert_near(counted(breaker, 0), stat_of(breaker, TC_STAT_SUCCESSES) + 1);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
    tc_breaker_renew(breaker);
    assert_near(counted(breaker, 0), 0);
}

TEST(a_fast_loop_whose_durations_are_asked_for_has_each_call_timed)
{
    double seconds;
    bool slow;
    tc_breaker *breaker = breaker_with("");
    now = TC_NOW;
    for (int i = 0; i < 1000; i++) {
        tc_permit permit = admitted(breaker);
        tc_record(breaker, &permit, TC_SUCCESS, now);
        assert_true(tc_call_duration(breaker, &permit, &seconds, &slow));
    }
}

TEST(the_histogram_counts_a_shared_state_once_and_keeps_one_that_has_gone)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *all[] = {
        breaker_in(store, "api", FIXED), breaker_in(store, "api", FIXED "timed=true"),
        breaker_in(store, "api", FIXED "timed=true"), breaker_in(NULL, "api", FIXED "timed=true")};
    take(all[1], 2, 0.001);
    take(all[3], 1, 100);
    tc_scrapes scrapes = {0};
    for (size_t count = 4, length; count >= 3; count--) {
        char *text = tc_metrics_text(&scrapes, all, NULL, count, &length, &error);
        assert_non_null(strstr(
            text, "# TYPE tripcoil_call_duration_seconds histogram\n"
                  "tripcoil_call_duration_seconds_bucket{breaker=\"api\",le=\"0.001\"} 2\n"));
        assert_non_null(strstr(text,
                               "le=\"+Inf\"} 3\n"
                               "tripcoil_call_duration_seconds_sum{breaker=\"api\"} 100.002000\n"
                               "tripcoil_call_duration_seconds_count{breaker=\"api\"} 3\n"));
        free(text);
    }
    tc_scrapes_clear(&scrapes);
}

static tc_breaker *in_store;

static bool call_rapidly(void)
{
    for (int i = 0; i < 50000; i++) {
        tc_permit permit;
        tc_admit(in_store, &permit, 0, 0, TC_NOW);
        tc_record(in_store, &permit, TC_SUCCESS, TC_NOW);
    }
    return true;
}

TEST(processes_lose_no_count_and_none_falls)
{
    in_store = breaker_in(open_store("store", TC_STORE_CREATE, ""), "api", FIXED "timed=true");
    pid_t callers[] = {spawn(call_rapidly), spawn(call_rapidly)};
    double before = 0;
    for (int i = 0; i < 10000; i++) {
        double after = counted(in_store, 0);
        assert_true(after >= before);
        before = after;
    }
    join(callers[0]);
    join(callers[1]);
    assert_near(counted(in_store, 0), 100000);
}

int main(void)
{
    return run_every_test();
}
