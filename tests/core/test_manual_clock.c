/* What users' tests are given: the manual clock, and making a breaker new. */
#include "support.h"

#include <string.h>

static void start_a_year_ahead(void)
{
    now = TC_NOW;
    assert_true(tc_manual_clock_start(&error));
    assert_true(tc_manual_clock_advance(3e7, &error));
}

TEST(a_shared_deadline_is_moved_once)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *shared = breaker_in(store, "b", FIXED);
    tc_breaker *view = watcher_of(open_store("store", TC_STORE_VIEW, ""), "b");
    tc_breaker *all[] = {shared, breaker_with(FIXED), view, breaker_in(store, "b", FIXED)};
    start_a_year_ahead();
    double began = tc_manual_clock_read();
    tc_trip(shared, 1500, now);
    assert_true(tc_manual_clock_advance(500, &error));
    assert_near(tc_manual_clock_read() - began, 500);
    assert_near(stat_of(shared, TC_STAT_RETRY_AFTER), 1000);
    tc_manual_clock_stop(all, 4);
    tc_manual_clock_stop(all, 4);
    assert_in_range(stat_of(shared, TC_STAT_RETRY_AFTER), 700, 1000);
}

TEST(time_windows_and_probes_start_afresh)
{
    tc_breaker *timed = breaker_with("window=600"), *counted = breaker_with(FIXED);
    tc_breaker *probing = breaker_with(FIXED), *ramping = breaker_with("ramp=10000");
    start_a_year_ahead();
    calls(timed, 5, TC_FAILURE);
    calls(counted, 5, TC_FAILURE);
    tc_trip(probing, 0, now);
    admitted(probing);
    tc_trip(ramping, 0, now);
    calls(ramping, 2, TC_SUCCESS);
    tc_manual_clock_stop((tc_breaker *[]){timed, counted, probing, ramping}, 4);
    assert_near(stat_of(timed, TC_STAT_CALLS_IN_WINDOW), 0);
    assert_near(stat_of(counted, TC_STAT_CALLS_IN_WINDOW), 5);
    assert_true(admitted(probing).flags & TC_PERMIT_PROBE);
    assert_true(try_call(ramping) & TC_RAMPING);
}

TEST(a_second_clock_and_too_much_time_are_refused)
{
    start_a_year_ahead();
    assert_false(tc_manual_clock_start(&error));
    assert_message("already in use");
    assert_false(tc_manual_clock_advance(TC_SECONDS_MAX, &error));
    assert_message("in all");
    tc_manual_clock_stop(NULL, 0);
}

TEST(a_renewed_breaker_looks_new_but_a_removed_one_stays_removed)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breaker = breaker_in(store, "b", FIXED);
    calls(breaker, 20, TC_FAILURE);
    tc_breaker_renew(watcher_of(open_store("store", TC_STORE_VIEW, ""), "b"));
    assert_int_equal(state_of(breaker), TC_OPEN);
    tc_breaker_renew(breaker);
    assert_int_equal(reason_of(breaker), TC_REASON_CREATED);
    for (tc_stat stat = 0; stat <= TC_STAT_SLOW_RATE; stat++)
        assert_near(stat_of(breaker, stat), 0);
    assert_true(tc_store_remove(store, "b", 1, &error));
    tc_breaker_renew(breaker);
    assert_true(tc_breaker_removed(breaker));
}

TEST(a_renewed_breaker_has_the_settings_that_it_was_made_with)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *both[] = {breaker_with("cooldown=5"), breaker_in(store, "b", "cooldown=5")};
    assert_true(override_in(store, "b", "cooldown=7"));
    for (int i = 0; i < 2; i++) {
        assert_true(reconfigure(both[i], "cooldown=7"));
        tc_breaker_renew(both[i]);
        tc_trip(both[i], -1, now);
        assert_near(stat_of(both[i], TC_STAT_RETRY_AFTER), 5);
    }
}

TEST(a_breaker_on_a_users_clock_is_not_moved_and_has_no_age_without_it)
{
    tc_breaker *breaker = breaker_with(FIXED "clock=1");
    tc_tell_time(breaker, now);
    tc_tell_time(breaker, now += 5);
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 5);
    tc_force_open(breaker);
    tc_tell_time(breaker, now += 5);
    now += 2;
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 2);
    tc_reset(breaker);
    tc_trip(breaker, 10, now);
    double then = now;
    start_a_year_ahead();
    assert_true(isnan(stat_of(breaker, TC_STAT_STATE_AGE)));
    tc_manual_clock_stop(&breaker, 1);
    now = then;
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 10);
}

TEST(a_host_that_a_check_opened_is_still_ejected_on_the_systems_clock)
{
    bool ejected[2];
    tc_settings settings = settings_for(TC_FOR_POOL, "cooldown=1000");
    tc_pool *pool = pool_of_letters(&(tc_parent){"p", 1, &settings, NULL}, NULL, "ab", 1);
    start_a_year_ahead();
    tc_pool_report(pool, 0, false, now);
    tc_manual_clock_stop((tc_breaker *[]){tc_pool_breaker(pool, 0), tc_pool_breaker(pool, 1)}, 2);
    tc_pool_ejected(pool, ejected, now);
    assert_true(ejected[0] && !ejected[1]);
    assert_in_range(stat_of(tc_pool_breaker(pool, 0), TC_STAT_RETRY_AFTER), 700, 1000);
    tc_pool_free(pool);
}

int main(void)
{
    return run_every_test();
}
