/* Settings that change while a breaker is in use. */
#define _GNU_SOURCE
#include "breaker/handle.h"
#include "support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tc_store *store;

static bool set(const char *name, const char *text)
{
    return override_in(store, name, text);
}

static tc_breaker *shared(const char *text)
{
    store = open_store("store", TC_STORE_CREATE, "capacity=8");
    return breaker_in(store, "api", text);
}

TEST(the_constructor_configure_and_set_agree)
{
    static const char *const cases[][3] = {
        {"", "failure_threshold=2", "failure_threshold=2"},
        {FIXED, "failure_threshold=2", "failure_threshold=2"},
        {"adaptive=true", "cooldown=5", "cooldown=5"},
        {"adaptive=true", "slow_call=1", "adaptive=true slow_call=1"},
        {"", "slow_call=1", "slow_call=1"},
        {"", "max_concurrent=3", "max_concurrent=3"},
        {"failure_rate=0.3", "failure_threshold=2", "failure_threshold=2 failure_rate=0.3"},
        {"failure_threshold=2", "failure_rate=0.3", "failure_threshold=2 failure_rate=0.3"},
        {"min_calls=5", "failure_threshold=2", "failure_threshold=2"},
        {"window_calls=50", "window=10", "window=10"},
        {"window=10", "window_calls=10", "window_calls=10"},
        {"window=10", "window_calls=off", "window=10"},
        {"window_calls=10", "window_calls=5", "window_calls=5"},
        {"slow_call=1 slow_rate=off", "slow_call=2", "slow_call=2 slow_rate=off"},
        {"slow_call=1 slow_rate=0.9 stall_threshold=3", "slow_call=off", ""},
        {"cooldown_factor=2", "cooldown=600", "cooldown=600"},
        {"cooldown=600", "cooldown=700", "cooldown=700"},
        {"failure_count=5 cooldown=3 max_concurrent=4", "adaptive=true", "max_concurrent=4"},
        {"adaptive=true", "adaptive=off", FIXED},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        store = open_store("store", TC_STORE_CREATE, "capacity=32");
        const char name[] = {(char)('a' + i), 0};
        tc_breaker *both[] = {breaker_with(cases[i][0]), breaker_in(store, name, cases[i][0])};
        assert_true(reconfigure(both[0], cases[i][1]) && set(name, cases[i][1]));
        for (int way = 0; way < 2; way++) {
            tc_settings found, wanted = settings_for(TC_FOR_BREAKER, cases[i][2]);
            tc_settings_in_force(both[way], &found);
            if (!tc_settings_equal(&found, &wanted) || tc_breaker_warning(both[way], &error))
                fail_msg("%s, then %s", cases[i][0], cases[i][1]);
        }
    }
}

TEST(a_refused_change_changes_nothing)
{
    tc_breaker *breaker = shared("cooldown_max=60 min_calls=30");
    assert_false(reconfigure(breaker, "probes=2 cooldown=100"));
    assert_message("cooldown_max=60 must not be less");
    assert_false(reconfigure(breaker, "clock=1"));
    assert_message("clock cannot be changed");
    assert_false(set("api", "probes=2 window_calls=10"));
    assert_message("min_calls=30 must not be more");
    assert_false(set("api", "slow_rate=0.5"));
    assert_false(set("ap", "probes=2"));
    assert_int_equal(error.kind, TC_ERROR_MISSING);
    assert_near(setting_of(breaker, TC_PROBES), 1);
    assert_false(reconfigure(breaker, "window=5 window_calls=50"));
    assert_message("give one of the two");
    assert_int_equal(store->header->revisions[TC_OVERRIDES], 0);
    store = open_store("store", TC_STORE_VIEW, "");
    assert_false(set("api", "probes=2"));
    assert_false(reconfigure(watcher_of(store, "api"), "probes=2"));
}

TEST(a_lower_rate_is_judged_on_the_window_so_far)
{
    tc_breaker *breaker = shared("failure_rate=0.9");
    calls(breaker, 70, TC_SUCCESS);
    calls(breaker, 10, TC_FAILURE);
    assert_true(set("api", "failure_rate=0.2 window_calls=50"));
    assert_true(calls(breaker, 1, TC_SUCCESS) & TC_CHANGED);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 50);
    assert_near(stat_of(breaker, TC_STAT_OVERRIDDEN), 2);
    assert_true(set("api", ""));
    assert_true(isnan(stat_of(breaker, TC_STAT_OVERRIDDEN)));
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 81);
}

TEST(a_count_window_keeps_its_calls_at_any_size_and_a_time_window_starts_empty)
{
    tc_breaker *both[] = {breaker_with(FIXED), shared(FIXED)};
    for (int i = 0; i < 2; i++) {
        calls(both[i], 5, TC_FAILURE);
        assert_true(reconfigure(both[i], "window_calls=5000"));
        calls(both[i], 1995, TC_SUCCESS);
        assert_near(stat_of(both[i], TC_STAT_FAILURE_RATE), 0.0025);
        assert_true(reconfigure(both[i], "window=10"));
        calls(both[i], 3, TC_SUCCESS);
        assert_near(stat_of(both[i], TC_STAT_CALLS_IN_WINDOW), 3);
        now += 11;
        assert_near(stat_of(both[i], TC_STAT_CALLS_IN_WINDOW), 0);
    }
}

TEST(a_window_that_grows_does_not_take_forgotten_failures_for_successes)
{
    tc_breaker *breaker = breaker_with("failure_rate=0.9");
    for (int i = 0; i < 500; i++) {
        calls(breaker, 1, TC_FAILURE);
        calls(breaker, 1, TC_SUCCESS);
    }
    assert_true(reconfigure(breaker, "window_calls=5000"));
    assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE), 0.5);
}

TEST(nor_does_it_lose_a_recent_failure_to_one_that_is_long_gone)
{
    tc_breaker *breaker = breaker_with(FIXED);
    calls(breaker, TC_BLOCK * 8, TC_SUCCESS);
    calls(breaker, 1, TC_FAILURE);
    calls(breaker, TC_BLOCK * TC_RING_CELLS, TC_SUCCESS);
    calls(breaker, 1, TC_FAILURE);
    assert_true(reconfigure(breaker, "window_calls=5000"));
    assert_true(stat_of(breaker, TC_STAT_FAILURE_RATE) > 0);
}

TEST(calls_in_flight_end_correctly_across_any_change)
{
    static const char *const changes[] = {
        "max_concurrent=9", "slow_call=5",  "slow_call=50", "slow_call=off", "max_concurrent=off",
        "adaptive=true",    "adaptive=off", "timed=true",   "timed=off",     "adaptive=true"};
    enum { CHANGES = sizeof changes / sizeof *changes };
    tc_breaker *breaker = breaker_with(FIXED);
    for (int round = 1; round <= CHANGES; round++) {
        tc_permit permits[3];
        for (int i = 0; i < 3; i++) {
            memset(&permits[i], 0xa5, sizeof *permits);
            assert_int_equal(tc_admit(breaker, &permits[i], 0, 0, now), 0);
        }
        now += 0.01;
        assert_true(reconfigure(breaker, changes[round - 1]));
        tc_answered(breaker, &permits[0], now);
        for (int i = 0; i < 3; i++)
            assert_int_equal(tc_record(breaker, &permits[i], TC_SUCCESS, now), TC_SUCCEEDED);
        assert_false(stat_of(breaker, TC_STAT_IN_FLIGHT) > 0);
        assert_near(stat_of(breaker, TC_STAT_SLOW), 0);
    }
}

TEST(calls_under_another_slow_call_do_not_stall_it_but_new_ones_do)
{
    tc_breaker *breaker = shared("slow_call=100 stall_threshold=2 max_concurrent=6");
    now += 5000;
    admitted(breaker);
    admitted(breaker);
    assert_true(set("api", "slow_call=1"));
    admitted(breaker);
    now += 0.5;
    admitted(breaker);
    now += 1.1;
    assert_int_equal(tc_new_reason(try_call(breaker)), TC_REASON_STALL_THRESHOLD);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 4);
}

TEST(calls_answered_while_adaptive_was_off_are_no_pile)
{
    tc_breaker *breaker = breaker_with("max_concurrent=50");
    assert_true(reconfigure(breaker, "adaptive=true"));
    tc_permit permits[10];
    for (int i = 0; i < 100; i++) {
        permits[0] = admitted(breaker);
        tc_record(breaker, permits, TC_SUCCESS, now += 0.05);
    }
    for (int i = 0; i < 10; i++)
        permits[i] = admitted(breaker);
    assert_true(reconfigure(breaker, "adaptive=off"));
    for (int i = 0; i < 10; i++)
        tc_record(breaker, &permits[i], TC_SUCCESS, now);
    now += 60;
    for (int i = 0; i < 10; i++)
        admitted(breaker);
    assert_true(reconfigure(breaker, "adaptive=true"));
    assert_int_equal(try_call(breaker) & TC_REJECTED, 0);
}

TEST(no_change_to_one_handle_wipes_what_all_have_learned)
{
    tc_breaker *learner = shared(""), *other = breaker_in(store, "api", "");
    for (int i = 0; i < 500; i++) {
        tc_permit permit = admitted(learner);
        tc_record(learner, &permit, TC_SUCCESS, now += 0.05);
    }
    double usual = stat_of(learner, TC_STAT_USUAL_LATENCY);
    assert_true(fabs(usual - 0.05) < 0.005);
    assert_true(reconfigure(other, "cooldown=5") && reconfigure(other, "adaptive=true"));
    breaker_in(store, "api", "window=5");
    assert_true(set("api", FIXED) && setting_of(learner, TC_ADAPTIVE) == 0 && set("api", ""));
    assert_near(stat_of(learner, TC_STAT_USUAL_LATENCY), usual);
}

TEST(a_breaker_made_adaptive_while_open_probes_as_in_a_young_outage)
{
    tc_breaker *breaker = breaker_with("failure_threshold=1 cooldown=1");
    now += 1e6;
    calls(breaker, 1, TC_FAILURE);
    assert_true(reconfigure(breaker, "adaptive=true"));
    for (int i = 0; i < 600; i++) {
        now += 0.1;
        tc_permit permit;
        tc_admit(breaker, &permit, 0, 0, now);
        tc_record(breaker, &permit, TC_FAILURE, now);
        assert_false(stat_of(breaker, TC_STAT_RETRY_AFTER) > 20);
    }
}

TEST(an_override_is_for_later_members_and_outlasts_names_and_reboots)
{
    store = open_store("store", TC_STORE_CREATE, "capacity=8");
    tc_breaker *first = breaker_in(store, "api[a]", FIXED),
               *other = breaker_in(store, "apis[a]", FIXED);
    assert_true(fleet_override_in(store, "api[a]", "cooldown=1 probes=3 jitter=0.5"));
    assert_true(set("api[a]", "probes=4"));
    assert_true(set("api", "cooldown=2 probes=2"));
    assert_true(tc_store_remove(store, "api[a]", 6, &error));
    store->boot += REBOOT;
    assert_near(setting_of(breaker_in(store, "api[b]", FIXED), TC_PROBES), 2);
    assert_near(setting_of(breaker_in(store, "api[a]", FIXED), TC_PROBES), 4);
    assert_near(setting_of(first, TC_COOLDOWN), 2);
    assert_near(setting_of(first, TC_JITTER), 0.5);
    assert_near(setting_of(other, TC_COOLDOWN), 30);
}

static void assert_ignores(tc_breaker *breaker, const char *cause)
{
    assert_true(try_call(breaker) & TC_WARNING);
    assert_true(tc_breaker_warning(breaker, &error));
    assert_message(cause);
    assert_int_equal(try_call(breaker), 0);
    assert_near(stat_of(breaker, TC_STAT_IGNORED_OVERRIDES), 1);
    assert_near(setting_of(breaker, TC_MAX_CONCURRENT), 7);
}

TEST(an_override_that_a_new_worker_cannot_take_is_left_out_alone_and_loudly)
{
    tc_breaker *old = shared("probes=3");
    assert_true(set("api", "probe_tolerance=2 max_concurrent=7"));
    assert_ignores(breaker_in(store, "api", "probes=2"), "must be less than probes=2");
    assert_near(setting_of(old, TC_PROBE_TOLERANCE), 2);
    assert_false(tc_breaker_warning(old, &error));
    assert_true(isnan(stat_of(old, TC_STAT_IGNORED_OVERRIDES)));

    /* The newest settings now fit, but a reader is told of every worker. */
    breaker_in(store, "api", "probes=3");
    tc_breaker *view = watcher_of(open_store("store", TC_STORE_VIEW, ""), "api");
    assert_near(stat_of(view, TC_STAT_IGNORED_OVERRIDES), 1);
    assert_true(set("api", "cooldown=6"));
    assert_false(set("api", "slow_rate=0.5"));
}

TEST(so_is_one_of_the_fleets_and_one_whose_support_was_unset)
{
    tc_breaker *breaker = shared("");
    assert_true(fleet_override_in(store, "api", "slow_rate=0.1 max_concurrent=7"));
    assert_ignores(breaker, "slow_rate=0.1 has no effect");
    assert_true(set("api", "slow_call=2"));
    assert_near(setting_of(breaker, TC_SLOW_RATE), 0.1);
    assert_true(set("api", ""));
    assert_ignores(breaker, "slow_rate=0.1 has no effect");
}

TEST(neither_configure_nor_set_may_cost_an_override_its_effect)
{
    tc_breaker *breaker = shared("probes=3");
    assert_true(set("api", "probe_tolerance=2"));
    assert_false(reconfigure(breaker, "probes=2"));
    assert_message("would cancel an override");
    assert_false(set("api", "probes=2"));
    assert_near(setting_of(breaker, TC_PROBES), 3);
    assert_true(reconfigure(breaker, "probes=4"));
    assert_near(setting_of(breaker, TC_PROBE_TOLERANCE), 2);
}

TEST(an_override_is_checked_against_every_worker_and_a_pools_outlier_rule)
{
    shared("probes=2");
    breaker_in(store, "api", "probes=3");
    assert_false(set("api", "probe_tolerance=2"));

    tc_settings settings = settings_for(TC_FOR_POOL, FIXED "outlier_stdev=2 outlier_min_calls=80");
    tc_breaker *host = keep(tc_member_new(&(tc_parent){"p", 1, &settings, store}, "a", 1, &error));
    assert_false(set("p", "window_calls=50 max_concurrent=7"));
    assert_message("outlier_min_calls=80 must not be more");
    assert_true(fleet_override_in(store, "p", "window_calls=50 max_concurrent=7"));
    assert_near(setting_of(host, TC_MAX_CONCURRENT), 7);
    assert_true(tc_breaker_warning(host, &error));
}

TEST(unsetting_one_setting_keeps_the_others)
{
    tc_breaker *breaker = shared(FIXED);
    assert_true(set("api", "probes=2 cooldown=5"));
    tc_override none = {"api", 3, false, changes_from("")};
    assert_true(tc_store_override(store, &none, UINT64_C(1) << TC_PROBES, &error));
    assert_near(setting_of(breaker, TC_PROBES), 1);
    assert_near(setting_of(breaker, TC_COOLDOWN), 5);
}

TEST(a_private_breaker_takes_the_fleets_overrides_above_its_own_settings)
{
    tc_breaker *breaker = breaker_with(FIXED);
    tc_settings changes = changes_from("max_concurrent=1"), none = changes_from("");
    assert_true(tc_fleet_override(breaker, &changes, &error));
    assert_true(reconfigure(breaker, "max_concurrent=2"));
    admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    assert_true(tc_fleet_override(breaker, &none, &error));
    admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
}

static tc_breaker *first_worker;

static bool open_with_other_settings(void)
{
    return breaker_in(store, "api", "cooldown=7") != NULL;
}

static bool stay_with_other_settings(void)
{
    tc_breaker_release(first_worker);
    return raise(SIGSTOP) == 0;
}

TEST(the_settings_of_living_workers_are_known)
{
    tc_variant variants[TC_VARIANTS_MAX];
    tc_breaker *worker = first_worker = shared("cooldown=5");
    join(spawn(open_with_other_settings));
    assert_int_equal(tc_breaker_variants(worker, variants), 1);
    assert_near(setting_of(watcher_of(store, "api"), TC_COOLDOWN), 5);
    breaker_in(store, "api", "cooldown=6");
    pid_t other = stopped(spawn(stay_with_other_settings));
    assert_true(reconfigure(breaker_in(store, "api", "cooldown=6"), "cooldown=8"));
    assert_int_equal(tc_breaker_variants(worker, variants), 3);
    assert_near(variants[0].settings.value[TC_COOLDOWN], 6);
    assert_int_equal(variants[0].processes, 2);
    kill_9(other);

    char text[32];
    for (int i = 0; i < 100; i++) {
        snprintf(text, sizeof text, "cooldown=%d", 100 + i);
        assert_true(reconfigure(worker, text));
        assert_near(setting_of(worker, TC_COOLDOWN), 100 + i);
    }
    assert_int_equal(tc_breaker_variants(worker, variants), 3);

    /* Settings beyond those that are listed hold all the same, and displace none. */
    breaker_in(store, "api", "cooldown=9");
    assert_near(setting_of(breaker_in(store, "api", "cooldown=10"), TC_COOLDOWN), 10);
    assert_int_equal(tc_breaker_variants(worker, variants), TC_VARIANTS_MAX);
    for (int i = 0; i < TC_VARIANTS_MAX; i++)
        assert_true(variants[i].settings.value[TC_COOLDOWN] != 10);
}

TEST(a_refusal_for_lack_of_room_changes_nothing_and_all_room_returns)
{
    tc_breaker *breaker = shared("");
    char name[TC_NAME_MAX];
    size_t rooms[2] = {0, 0}, listed;
    for (int round = 0; round < 2; round++) {
        uint64_t revision;
        do {
            revision = store->header->revisions[TC_OVERRIDES];
            snprintf(name, sizeof name, "%0200zu", rooms[round]++);
        } while (fleet_override_in(store, name, "probes=2"));
        assert_message("no room for more overrides");
        assert_int_equal(store->header->revisions[TC_OVERRIDES], revision);
        free(tc_store_overrides(store, &listed, &error));
        assert_int_equal(listed, rooms[round] - 1);
        while (listed-- > 0) {
            snprintf(name, sizeof name, "%0200zu", listed);
            assert_true(fleet_override_in(store, name, ""));
        }
    }
    assert_int_equal(rooms[0], rooms[1]);
    assert_true(rooms[0] > 100 && set("api", "probes=4"));
    assert_near(setting_of(breaker, TC_PROBES), 4);
}

static const char *last_change(const tc_breaker *breaker)
{
    static tc_history history;
    tc_read_history(breaker, &history);
    assert_true(history.count > 0);
    return history.entries[history.count - 1].cause;
}

TEST(the_history_words_each_kind_of_value_beside_the_transitions)
{
    tc_history history;
    tc_breaker *breaker = shared("max_concurrent=5");
    assert_true(set("api", "shadow=off max_concurrent=off"));
    assert_string_equal(last_change(breaker), "max_concurrent=off shadow=false");
    for (int64_t then = tc_os_wall_time(); tc_os_wall_time() == then;) {
    } /* The wall clock orders the two. */
    tc_force_open(breaker);
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 2);
    assert_string_equal(history.entries[0].reason, "set");
    assert_int_equal(history.entries[1].new, TC_FORCED_OPEN);
}

TEST(an_override_needs_a_name_and_takes_no_object)
{
    tc_breaker *breaker = shared(FIXED), *private = breaker_with(FIXED);
    assert_false(set("", "probes=2"));
    assert_int_equal(error.kind, TC_ERROR_VALUE);
    assert_false(set("api", "clock=1"));
    assert_message("clock cannot be changed");
    tc_settings changes = changes_from("store=1");
    assert_false(tc_fleet_override(private, &changes, &error));
    assert_message("store cannot be changed");
    assert_true(isnan(stat_of(breaker, TC_STAT_OVERRIDDEN)));
    assert_true(isnan(stat_of(private, TC_STAT_OVERRIDDEN)));
}

TEST(an_override_passes_over_names_that_only_look_like_members)
{
    tc_breaker *breaker = shared(FIXED), *unclosed = breaker_in(store, "api[x", FIXED);
    tc_breaker *longer = breaker_in(store, "apis[x]", FIXED);
    assert_true(set("api", "probes=2"));
    assert_near(setting_of(breaker, TC_PROBES), 2);
    assert_near(setting_of(unclosed, TC_PROBES), 1);
    assert_near(setting_of(longer, TC_PROBES), 1);
}

TEST(a_private_breaker_is_its_own_only_variant)
{
    tc_variant variants[TC_VARIANTS_MAX];
    tc_breaker *breaker = breaker_with(FIXED);
    assert_true(reconfigure(breaker, "probes=3"));
    assert_int_equal(tc_breaker_variants(breaker, variants), 1);
    assert_int_equal(variants[0].processes, 1);
    assert_near(variants[0].settings.value[TC_PROBES], 3);
}

TEST(configuring_a_handle_that_only_watches_tells_nobody)
{
    tc_variant variants[TC_VARIANTS_MAX];
    tc_breaker *worker = shared(FIXED), *watcher = watcher_of(store, "api");
    assert_true(reconfigure(watcher, "probes=3"));
    assert_near(setting_of(watcher, TC_PROBES), 3);
    assert_int_equal(tc_breaker_variants(worker, variants), 1);
    assert_near(variants[0].settings.value[TC_PROBES], 1);
}

TEST(renewing_undoes_changes_but_a_member_keeps_its_own)
{
    tc_settings settings, changes = changes_from("cooldown=7");
    tc_breaker *breaker = shared(FIXED);
    assert_true(reconfigure(breaker, "probes=3"));
    assert_true(set("api", "cooldown=7"));
    tc_breaker_renew(breaker);
    assert_near(setting_of(breaker, TC_PROBES), 1);
    assert_near(setting_of(breaker, TC_COOLDOWN), 30);

    assert_true(parse_settings(&settings, TC_FOR_GROUP, ""));
    tc_breaker *member = keep(tc_member_new(&(tc_parent){"g", 1, &settings, NULL}, "k", 1, &error));
    assert_true(reconfigure(member, "probes=3"));
    assert_true(tc_fleet_override(member, &changes, &error));
    uint64_t stamp = tc_settings_stamp(member);
    assert_true(tc_fleet_override(member, &changes, &error));
    assert_int_equal(tc_settings_stamp(member), stamp);
    tc_breaker_renew(member);
    assert_near(setting_of(member, TC_PROBES), 3);
    assert_near(setting_of(member, TC_COOLDOWN), 30);
}

TEST(a_view_shows_overrides_and_a_new_threshold_is_applied)
{
    tc_breaker *breaker = shared(FIXED);
    assert_true(set("api", "failure_threshold=2"));
    tc_breaker *view = watcher_of(open_store("store", TC_STORE_VIEW, ""), "api");
    assert_near(stat_of(view, TC_STAT_OVERRIDDEN), 1);
    assert_int_equal(tc_new_reason(calls(breaker, 2, TC_FAILURE)), TC_REASON_FAILURE_THRESHOLD);
}

TEST(a_private_breaker_keeps_its_calls_in_flight_when_it_gains_a_large_window)
{
    tc_breaker *breaker = breaker_with(FIXED "max_concurrent=2");
    tc_permit permit = admitted(breaker);
    assert_true(reconfigure(breaker, "window_calls=5000"));
    calls(breaker, 3000, TC_SUCCESS);
    assert_true(reconfigure(breaker, "max_concurrent=1"));
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 3000);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    tc_record(breaker, &permit, TC_SUCCESS, now);
    assert_int_equal(try_call(breaker), 0);
}

TEST(a_change_of_window_leaves_an_open_breaker_open)
{
    tc_breaker *breaker = shared(FIXED);
    tc_trip(breaker, 10, now);
    assert_true(reconfigure(breaker, "window=60"));
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 10);
}

int main(void)
{
    return run_every_test();
}
