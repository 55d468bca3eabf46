/* Errors that come back before the successes do. */
#include "support.h"

enum { CALLS_MAX = 40000 };

typedef struct {
    int per_second;
    unsigned failing_percent;
    int failure_ms, success_ms;
} traffic;

typedef struct {
    int rejected;
    int opened_ms; /* or -1 */
} outcome;

static uint64_t seed;

static unsigned percent(void)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(seed >> 33) % 100;
}

/* Plays the traffic a millisecond at a time, and then lets every call end. */
static outcome play(tc_breaker *breaker, traffic load, int seconds)
{
    static struct {
        tc_permit permit;
        int ends;
        bool fails;
    } made[CALLS_MAX];
    outcome result = {0, -1};
    int count = 0, next[2] = {0, 0}, total = load.per_second * seconds;
    for (int ms = 0; next[0] < total || next[1] < total; ms++) {
        now += 0.001;
        for (; count < total && count * 1000 <= ms * load.per_second; count++) {
            made[count].fails = percent() < load.failing_percent;
            made[count].ends = ms + (made[count].fails ? load.failure_ms : load.success_ms);
            result.rejected += tc_refused(tc_admit(breaker, &made[count].permit, 0, 0, now));
        }
        for (int fails = 0; fails < 2; fails++) {
            int *at = &next[fails];
            for (; *at < count && (made[*at].fails != fails || made[*at].ends <= ms); ++*at) {
                if (made[*at].fails == fails &&
                    (tc_record(breaker, &made[*at].permit, fails ? TC_FAILURE : TC_SUCCESS, now) &
                     TC_CHANGED) &&
                    result.opened_ms < 0)
                    result.opened_ms = ms;
            }
        }
    }
    return result;
}

static const traffic quick_errors = {400, 20, 5, 300};

TEST(quick_errors_do_not_open_an_empty_window)
{
    static const char *const settings[] = {FIXED, "window=10", "slow_call=2", "window_calls=1000"};
    static const int rates[] = {100, 400, 4000};
    for (int i = 0; i < 4 * 3 * 3; i++) {
        seed = (uint64_t)i;
        traffic load = quick_errors;
        load.per_second = rates[i % 3];
        assert_int_equal(play(breaker_with(settings[i % 4]), load, 4).rejected, 0);
    }
}

TEST(nor_one_that_has_just_closed_or_aged_to_nothing)
{
    seed = 1;
    tc_breaker *breaker = breaker_with("window=10");
    assert_int_equal(play(breaker, quick_errors, 8).rejected, 0);
    now += 60;
    assert_int_equal(play(breaker, quick_errors, 8).rejected, 0);
    tc_trip(breaker, 0, now);
    calls(breaker, 1, TC_SUCCESS);
    assert_int_equal(play(breaker, quick_errors, 8).rejected, 0);
}

TEST(a_real_outage_opens_as_soon_as_ever)
{
    seed = 1;
    assert_in_range(play(breaker_with(FIXED), (traffic){400, 100, 5, 300}, 2).opened_ms, 50, 55);
    assert_in_range(play(breaker_with(FIXED), (traffic){400, 100, 900, 0}, 2).opened_ms, 945, 950);
    assert_in_range(play(breaker_with(FIXED), (traffic){400, 70, 5, 300}, 2).opened_ms, 50, 100);
}

TEST(calls_that_hang_put_it_off_for_slow_call_or_ten_seconds)
{
    seed = 1;
    traffic hanging = {100, 20, 5, 30000};
    assert_in_range(play(breaker_with(FIXED), hanging, 15).opened_ms, 10500, 11800);
    assert_in_range(play(breaker_with("slow_call=2"), hanging, 15).opened_ms, 2500, 3800);
}

TEST(a_window_that_is_trusted_waits_for_nobody)
{
    tc_breaker *breaker = breaker_with(FIXED);
    calls(breaker, 100, TC_SUCCESS);
    for (int i = 0; i < 200; i++)
        admitted(breaker);
    calls(breaker, 50, TC_FAILURE);
    assert_int_equal(state_of(breaker), TC_OPEN);
}

TEST(ignored_calls_excuse_no_failure)
{
    tc_breaker *breaker = breaker_with(FIXED);
    calls(breaker, 80, TC_IGNORED);
    calls(breaker, 20, TC_FAILURE);
    assert_int_equal(state_of(breaker), TC_OPEN);
}

TEST(slow_calls_are_not_doubted)
{
    tc_breaker *breaker = breaker_with("slow_call=1");
    tc_permit permits[100];
    for (int i = 0; i < 100; i++)
        permits[i] = admitted(breaker);
    now += 2;
    for (int i = 80; i < 100; i++)
        tc_record(breaker, &permits[i], TC_FAILURE, now);
    assert_int_equal(reason_of(breaker), TC_REASON_SLOW_RATE);
}

TEST(the_calls_of_other_handles_count_and_the_fleet_gets_them_together)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *waiting = breaker_in(store, "b", FIXED), *failing = breaker_in(store, "b", FIXED);
    tc_permit permits[80];
    for (int i = 0; i < 80; i++)
        permits[i] = admitted(waiting);
    calls(failing, 20, TC_FAILURE);
    assert_int_equal(tc_fleet_take(failing, 1, now).counts.failed, 0);
    for (int i = 0; i < 80; i++)
        tc_record(waiting, &permits[i], TC_SUCCESS, now);
    tc_counts taken = tc_fleet_take(failing, 1, now).counts;
    assert_true(taken.calls == 100 && taken.failed == 20);
    assert_int_equal(state_of(failing), TC_CLOSED);
}

int main(void)
{
    return run_every_test();
}
