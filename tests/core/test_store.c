/* Breakers that share a store. */
#define _GNU_SOURCE
#include "breaker/handle.h"
#include "store/processes.h"

#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tc_store *new_store(const char *settings)
{
    return open_store("store", TC_STORE_CREATE, settings);
}

TEST(state_outlives_every_handle)
{
    tc_settings settings = settings_for(TC_FOR_BREAKER, "failure_threshold=3");
    for (int i = 0; i < 3; i++) {
        tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
        tc_breaker *breaker = tc_breaker_new("api", 3, &settings, store, &error);
        tc_store_release(store);
        calls(breaker, 1, TC_FAILURE);
        tc_breaker_release(breaker);
    }
    now += 10;
    tc_store *store = new_store("capacity=5");
    assert_int_equal(tc_store_capacity(store), 1024);
    assert_near(stat_of(breaker_in(store, "api", "cooldown=1"), TC_STAT_RETRY_AFTER), 20);
    assert_int_equal(state_of(breaker_in(store, "other", FIXED)), TC_CLOSED);
}

TEST(a_process_has_one_store_for_each_file)
{
    tc_store *store = new_store(""), *other = open_store("other", TC_STORE_CREATE, "capacity=1");
    assert_ptr_equal(open_store("./store", TC_STORE_ATTACH, ""), store);
    assert_int_equal(tc_store_id(open_store("store", TC_STORE_VIEW, "")), tc_store_id(store));
    assert_int_not_equal(tc_store_id(other), tc_store_id(store));
}

TEST(each_handle_judges_the_shared_window_by_its_own_rules)
{
    tc_store *store = new_store("");
    tc_breaker *strict = breaker_in(store, "api", "failure_rate=0.1");
    tc_breaker *lenient = breaker_in(store, "api", "failure_rate=0.9");
    calls(strict, 50, TC_SUCCESS);
    assert_false(calls(lenient, 20, TC_FAILURE) & TC_CHANGED);
    assert_true(calls(strict, 1, TC_SUCCESS) & TC_CHANGED);
}

TEST(handles_with_different_windows_never_damage_each_others)
{
    static const struct {
        const char *settings;
        double calls;
    } kinds[] = {
        {"window_calls=9000", 300}, {"window=100", 300}, {"window=5", 0}, {"window_calls=40", 40}};
    tc_store *store = new_store("");
    tc_breaker *handles[4];
    for (int i = 0; i < 4; i++)
        handles[i] = breaker_in(store, "api", kinds[i].settings);
    calls(handles[1], 1, TC_SUCCESS);
    for (int i = 1; i < 300; i++)
        calls(handles[i % 4], 1, i % 5 == 4 ? TC_FAILURE : TC_SUCCESS);
    now += 6;
    breaker_in(store, "api", "");
    watcher_of(store, "api");
    assert_true(reconfigure(breaker_in(store, "api", "window=1"), "window_calls=4"));
    for (int i = 0; i < 4; i++) {
        assert_near(stat_of(handles[i], TC_STAT_CALLS_IN_WINDOW), kinds[i].calls);
        assert_near(stat_of(handles[i], TC_STAT_FAILURE_RATE), kinds[i].calls ? 0.2 : 0);
        assert_false(tc_breaker_warning(handles[i], &error));
    }
}

TEST(a_time_window_that_is_in_use_outlasts_any_number_of_others)
{
    char text[32];
    tc_store *store = new_store("");
    tc_breaker *steady = breaker_in(store, "api", "window=100");
    for (int i = 1; i <= 8; i++, now += 10) {
        calls(steady, 1, TC_FAILURE);
        snprintf(text, sizeof text, "window=%d", i);
        calls(breaker_in(store, "api", text), 1, TC_SUCCESS);
    }
    assert_near(stat_of(steady, TC_STAT_CALLS_IN_WINDOW), 16);
    assert_near(stat_of(steady, TC_STAT_FAILURE_RATE), 0.5);
}

TEST(get_attaches_with_the_newest_settings)
{
    tc_store *store = new_store("");
    breaker_in(store, "api", "cooldown=1");
    tc_breaker *newest = breaker_in(store, "api", "cooldown=2 slow_call=3 shadow=true");
    assert_true(tc_settings_equal(tc_breaker_settings(watcher_of(store, "api")),
                                  tc_breaker_settings(newest)));
    assert_null(tc_store_get(store, "apj", 3, &error));
    assert_int_equal(error.kind, TC_ERROR_MISSING);
    assert_null(tc_store_get(store, "", 0, &error));
    assert_int_equal(names_in(store), 1);
}

TEST(names_are_listed_in_the_order_of_their_bytes)
{
    static const char *const sorted[] = {"a", "ab", "b", "é"};
    size_t count;
    tc_store *store = new_store("");
    for (int i = 0; i < 4; i++)
        breaker_in(store, sorted[(i * 3 + 1) % 4], "");
    tc_name *names = tc_store_names(store, &count, &error);
    assert_int_equal(count, 4);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(names[i].length, strlen(sorted[i]));
        assert_memory_equal(names[i].text, sorted[i], names[i].length);
    }
    free(names);
}

TEST(a_view_shows_what_is_due_and_changes_nothing)
{
    tc_breaker *writer = breaker_in(new_store(""), "api", "slow_call=1");
    tc_store *view = open_store("store", TC_STORE_VIEW, "");
    tc_breaker *reader = watcher_of(view, "api");
    assert_int_equal(try_call(reader), TC_REJECTED_OPEN);
    assert_int_equal(tc_force_open(reader) | tc_trip(reader, 1, now), 0);
    assert_int_equal(tc_fleet_take(reader, 1, now).counts.calls, 0);
    tc_fleet_synced(reader, now);
    assert_int_equal(state_of(reader), TC_CLOSED);
    tc_trip(writer, 5, now);
    now += 5;
    assert_int_equal(state_of(reader), TC_HALF_OPEN);
    assert_true(try_call(writer) & TC_CHANGED);
    assert_null(tc_breaker_new("api", 3, tc_breaker_settings(writer), view, &error));
    assert_int_equal(error.number, EROFS);
}

TEST(a_reboot_clears_timed_state_and_keeps_manual_states_and_counts)
{
    tc_store *store = new_store(""), *view = open_store("store", TC_STORE_VIEW, "");
    calls(breaker_in(store, "open", FIXED), 20, TC_FAILURE);
    tc_force_open(breaker_in(store, "forced", FIXED));
    tc_fleet_synced(watcher_of(store, "open"), now);
    store->boot = view->boot += REBOOT;
    tc_store *const readers[] = {view, store};
    for (int i = 0; i < 2; i++) {
        tc_breaker *breaker = watcher_of(readers[i], "open");
        assert_int_equal(state_of(breaker), TC_CLOSED);
        assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 0);
        assert_near(stat_of(breaker, TC_STAT_FAILURES), 20);
        assert_true(isnan(stat_of(breaker, TC_STAT_SYNC_AGE)));
        assert_int_equal(state_of(watcher_of(readers[i], "forced")), TC_FORCED_OPEN);
    }
    tc_trip(watcher_of(store, "open"), 9, now);
    assert_int_equal(state_of(watcher_of(store, "open")), TC_OPEN);
}

/* The state that a newcomer finds, of a breaker that opened in a boot `apart` from its own. */
static tc_state state_from_boot(uint64_t apart, bool in_use)
{
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    tc_settings settings = settings_for(TC_FOR_BREAKER, "");
    uint64_t own = store->boot;
    store->header->boot = store->boot += apart;
    tc_breaker *breaker = tc_breaker_new("api", 3, &settings, store, &error);
    tc_trip(breaker, 9, now);
    if (!in_use)
        tc_process_leave(store, false);
    tc_state seen = state_of(watcher_of(open_store("store", TC_STORE_VIEW, ""), "api"));
    assert_int_equal(store->header->boot, own + apart);
    tc_boot_find(store);
    assert_int_equal(store->header->boot, store->boot);
    assert_int_equal(state_of(watcher_of(store, "api")), seen);
    tc_breaker_release(breaker);
    tc_store_release(store);
    assert_int_equal(tear_down(NULL), 0);
    assert_int_equal(set_up(NULL), 0);
    return seen;
}

TEST(a_reboot_changes_the_id_and_leaves_nobody_alive)
{
    assert_int_equal(state_from_boot(REBOOT, false), TC_CLOSED);
    assert_int_equal(state_from_boot(0 - REBOOT, false), TC_CLOSED);
    assert_int_equal(state_from_boot(REBOOT, true), TC_OPEN);
    assert_int_equal(state_from_boot(REBOOT >> 32 << 32, false), TC_OPEN);
    assert_int_equal(state_from_boot((uint32_t)REBOOT, false), TC_CLOSED);
}

TEST(calls_from_before_a_power_cut_do_not_pass_to_a_process_of_the_next_boot)
{
    tc_store *store = new_store("");
    admitted(breaker_in(store, "api", "max_concurrent=1"));
    tc_process_leave(store, true);
    store->header->tickets = 0; /* The row reached the disk, and the counter did not. */
    store->boot += REBOOT;
    assert_int_equal(try_call(breaker_in(store, "api", "max_concurrent=1")), 0);
}

TEST(a_reason_from_a_later_release_keeps_its_state)
{
    static const tc_state states[] = {TC_CLOSED, TC_OPEN, TC_HALF_OPEN, TC_FORCED_OPEN,
                                      TC_DISABLED};
    static const tc_reason reasons[] = {TC_REASON_SPARE_CLOSED, TC_REASON_SPARE_HALF_OPEN - 1,
                                        TC_REASON_SPARE_HALF_OPEN, TC_REASON_SPARE_FORCED_OPEN,
                                        TC_REASON_SPARE_DISABLED};
    tc_breaker *breaker = breaker_in(new_store(""), "api", "failure_threshold=1");
    for (int i = 0; i < 5; i++) {
        tc_reset(breaker);
        if (states[i] == TC_OPEN)
            tc_trip(breaker, 5, now);
        tc_word *control = &tc_circuit_of(breaker)->shared->control;
        *control += reasons[i] - tc_control_reason(*control);
        assert_int_equal(state_of(breaker), states[i]);
        assert_string_equal(tc_reason_name(reason_of(breaker)), "unknown");
        assert_int_equal(tc_refused(try_call(breaker)), i == 1 || i == 3);
        now += 5;
        if (states[i] != TC_FORCED_OPEN)
            assert_int_equal(!(calls(breaker, 1, TC_FAILURE) & TC_CHANGED), i == 4);
    }
}

int main(void)
{
    return run_every_test();
}
