/* Causes, the age of a state, and the history. */
#include "breaker/handle.h"
#include "circuit/history.h"
#include "store/causes.h"

#include "support.h"

#include <stdio.h>
#include <string.h>

static tc_history history;

static void fail_with(tc_breaker *breaker, const char *cause)
{
    tc_permit permit = admitted(breaker);
    tc_name_cause(breaker, &permit, cause, strlen(cause));
    tc_name_cause(breaker, &permit, "later", 5);
    tc_record(breaker, &permit, TC_FAILURE, now);
}

static const char *last_error(tc_breaker *breaker)
{
    static tc_stats stats;
    tc_read_stats(breaker, &stats, now);
    tc_value value = tc_stat_get(&stats, TC_STAT_LAST_ERROR);
    return value.type == TC_VALUE_TEXT ? value.shown : "";
}

static const char *state_cause(tc_breaker *breaker)
{
    static tc_cause cause;
    tc_state_cause(breaker, reason_of(breaker), cause);
    return cause;
}

TEST(an_outage_is_told_in_order_with_its_causes_and_window)
{
    tc_breaker *breaker = breaker_with("min_calls=4 cooldown=10");
    calls(breaker, 2, TC_SUCCESS);
    fail_with(breaker, "500");
    fail_with(breaker, "503");
    assert_string_equal(state_cause(breaker), "503");
    now += 4;
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 4);
    now += 9;
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 3);
    assert_int_equal(state_of(breaker), TC_HALF_OPEN);
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 3);
    fail_with(breaker, "Timeout");
    assert_near(stat_of(breaker, TC_STAT_CONSECUTIVE_FAILURES), 3);
    now += 10;
    calls(breaker, 1, TC_SUCCESS);
    assert_near(stat_of(breaker, TC_STAT_CONSECUTIVE_FAILURES), 0);
    assert_string_equal(last_error(breaker), "Timeout");
    assert_string_equal(state_cause(breaker), "");

    static const char *const told[][2] = {{"failure_rate", "503"},
                                          {"cooldown", ""},
                                          {"probe_failed", "Timeout"},
                                          {"cooldown", ""},
                                          {"recovered", ""}};
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 5);
    for (size_t i = 0; i < history.count; i++) {
        assert_string_equal(history.entries[i].reason, told[i][0]);
        assert_string_equal(history.entries[i].cause, told[i][1]);
        assert_int_equal(history.entries[i].old, i ? history.entries[i - 1].new : TC_CLOSED);
    }
    assert_int_equal(history.entries[0].calls, 4);
    assert_near(history.entries[0].failure_rate, 0.5);
}

static void fail_probes(tc_breaker *breaker, int count)
{
    for (int i = 0; i < count; i++) {
        now += 1;
        fail_with(breaker, "probe");
    }
}

TEST(failed_probes_never_push_out_the_start_of_the_last_two_outages)
{
    tc_breaker *breaker = breaker_with("failure_threshold=1 cooldown=1");
    static const char *const causes[] = {"first", "second", "third"};
    for (size_t i = 0; i < 3; i++) {
        tc_reset(breaker);
        fail_with(breaker, causes[i]);
        fail_probes(breaker, 20000); /* enough for the orders to wrap */
    }
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 2 + 16);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(history.entries[i].old, TC_CLOSED);
        assert_string_equal(history.entries[i].reason, "failure_threshold");
        assert_string_equal(history.entries[i].cause, causes[i + 1]);
    }
    assert_string_equal(history.entries[2].reason, "cooldown");
    assert_string_equal(history.entries[17].reason, "probe_failed");
}

TEST(a_time_window_stays_as_it_opened_until_the_breaker_closes)
{
    tc_breaker *breaker = breaker_with("window=10 min_calls=4 cooldown=30");
    calls(breaker, 1, TC_SUCCESS);
    calls(breaker, 3, TC_FAILURE);
    for (int i = 0; i < 20; i++) {
        now += 30;
        assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 4);
        assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE), 0.75);
        calls(breaker, 1, i < 19 ? TC_FAILURE : TC_SUCCESS);
    }
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 0);
    tc_read_history(breaker, &history);
    for (size_t i = 0; i < history.count; i++)
        assert_near(history.entries[i].failure_rate, 0.75);
}

TEST(an_opening_that_no_failure_led_to_blames_none)
{
    tc_breaker *breaker = breaker_with("slow_call=1 cooldown=1");
    fail_with(breaker, "old");
    tc_trip(breaker, 0, now);
    assert_string_equal(state_cause(breaker), "");
    tc_permit probe = admitted(breaker);
    now += 2;
    tc_record(breaker, &probe, TC_SUCCESS, now);
    assert_int_equal(reason_of(breaker), TC_REASON_PROBE_FAILED);
    assert_string_equal(state_cause(breaker), "");
    tc_reset(breaker);
    tc_fleet_order(breaker, TC_ORDER_OPEN, 5, 0, now);
    assert_string_equal(state_cause(breaker), "");
    tc_reset(breaker);
    fail_with(breaker, "new");
    tc_fleet_order(breaker, TC_ORDER_OPEN, 5, 0, now);
    assert_string_equal(state_cause(breaker), "new");
}

TEST(a_large_window_is_rounded_but_keeps_its_rate)
{
    tc_breaker *breaker = breaker_with("window=60");
    calls(breaker, 75001, TC_SUCCESS);
    calls(breaker, 25000, TC_FAILURE);
    tc_trip(breaker, 1, now);
    tc_read_history(breaker, &history);
    assert_int_equal(history.entries[0].calls, 100000);
    assert_near(history.entries[0].failure_rate, 0.25);
}

TEST(changes_of_settings_push_out_no_transition_and_a_long_one_is_split)
{
    static const char text[] = "failure_threshold=2 cooldown=5 cooldown_factor=2 probe_timeout=100";
    tc_breaker *breaker = breaker_with(FIXED);
    for (int i = 0; i < 40; i++) {
        tc_force_open(breaker);
        tc_reset(breaker);
    }
    for (int i = 0; i < 41; i++) {
        tc_settings changes = changes_from(i % 2 ? "" : text);
        assert_true(tc_fleet_override(breaker, &changes, &error));
    }
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 16 + 5);
    assert_string_equal(history.entries[15].reason, "reset");
    assert_string_equal(history.entries[18].reason, "unset");
    assert_string_equal(history.entries[19].cause,
                        "failure_threshold=2 cooldown=5 cooldown_factor=2");
    assert_string_equal(history.entries[20].cause, "probe_timeout=100");
    assert_string_equal(history.entries[20].reason, "set");
}

TEST(a_cause_is_escaped_and_cut_between_characters)
{
    tc_breaker *breaker = breaker_with(FIXED);
    fail_with(breaker, "a\x1b[2J\n\xff");
    assert_string_equal(last_error(breaker), "a\\x1b[2J\\n\\xff");
    char text[301] = "";
    for (size_t i = 0; i < 100; i++)
        memcpy(text + 3 * i, "\xe6\x9d\xb1", 4);
    fail_with(breaker, text);
    assert_int_equal(strlen(last_error(breaker)), 17 * 3 + 3);
    assert_memory_equal(last_error(breaker), text, (size_t)17 * 3);
    fail_with(breaker, "");
    assert_string_equal(last_error(breaker), "");
}

TEST(endless_causes_lose_old_texts_but_never_show_a_wrong_one)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "capacity=4");
    tc_breaker *old = breaker_in(store, "old", FIXED), *busy = breaker_in(store, "busy", FIXED);
    fail_with(old, "First");
    tc_disable(busy);
    for (int i = 0; i < 5000; i++) {
        char text[32];
        snprintf(text, sizeof text, "Error%d", i);
        fail_with(busy, text);
        assert_string_equal(last_error(busy), text);
        assert_true(!last_error(old)[0] || strcmp(last_error(old), "First") == 0);
    }
}

TEST(what_a_dead_writer_left_half_done_is_hidden_and_then_mended)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breaker = breaker_in(store, "api", FIXED);
    fail_with(breaker, "ConnectionRefusedError");
    for (uint32_t i = 0; i < TC_CAUSES; i++)
        store->header->causes[i].text[1] = 0;
    assert_string_equal(last_error(breaker), "");
    fail_with(breaker, "ConnectionRefusedError");
    assert_string_equal(last_error(breaker), "ConnectionRefusedError");

    tc_force_open(breaker);
    tc_disable(breaker);
    tc_entry_place(tc_circuit_of(breaker)->shared, 0)->window ^= 1;
    tc_reset(breaker);
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 2);
    assert_string_equal(history.entries[0].reason, "disable");
}

TEST(a_writer_that_paused_is_listed_in_its_turn)
{
    tc_breaker *breaker = breaker_with(FIXED);
    tc_draft draft = tc_history_draft(tc_circuit_of(breaker), 0, TC_REASON_FORCE_OPEN, now);
    tc_circuit_of(breaker)->shared->control = TC_REASON_FORCE_OPEN;
    assert_true(isnan(stat_of(breaker, TC_STAT_STATE_AGE)));
    tc_trip(breaker, 1, now);
    tc_reset(breaker);
    tc_trip(breaker, 100, now);
    now += 5;
    tc_history_commit(tc_circuit_of(breaker), &draft, 0, now);
    tc_read_history(breaker, &history);
    assert_string_equal(history.entries[0].reason, "force_open");
    assert_string_equal(history.entries[1].reason, "reset");
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 5);
}

TEST(removing_a_name_forgets_its_records)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breaker = breaker_in(store, "api", "failure_threshold=1");
    for (int i = 0; i < 20; i++) {
        tc_reset(breaker);
        fail_with(breaker, "500");
    }
    assert_true(tc_store_remove(store, "api", 3, &error));
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 0);
    assert_string_equal(last_error(breaker), "");
}

TEST(a_reboot_keeps_the_history_and_the_age_of_a_manual_state)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_force_open(breaker_in(store, "forced", FIXED));
    tc_trip(breaker_in(store, "open", FIXED), 100, TC_NOW);
    store->boot += REBOOT;
    now = 1e9; /* the monotonic clock has a new zero */
    assert_true(stat_of(breaker_in(store, "forced", FIXED), TC_STAT_STATE_AGE) < 600);
    tc_read_history(breaker_in(store, "open", FIXED), &history);
    assert_int_equal(history.count, 2);
    assert_string_equal(history.entries[1].reason, "created");
}

static tc_breaker *busy;

/* Each cause is one letter repeated, as many times as its place in the alphabet plus 30. */
static bool open_and_close_for_ever(void)
{
    for (unsigned i = 0;; i++) {
        char cause[TC_CAUSE_MAX];
        memset(cause, (char)('a' + i % 26), sizeof cause);
        tc_permit permit;
        tc_admit(busy, &permit, 0, 0, TC_NOW);
        tc_name_cause(busy, &permit, cause, 30 + i % 26);
        tc_record(busy, &permit, TC_FAILURE, TC_NOW);
        tc_reset(busy);
    }
    return true;
}

static void assert_whole(void)
{
    tc_read_history(busy, &history);
    for (size_t i = 0; i < history.count; i++) {
        const tc_history_entry *entry = &history.entries[i];
        bool opened = entry->new == TC_OPEN;
        assert_int_equal(entry->old, opened ? TC_CLOSED : TC_OPEN);
        assert_string_equal(entry->reason, opened ? "failure_threshold" : "reset");
        size_t length = opened ? 30 + (size_t)(entry->cause[0] - 'a') : 0;
        assert_int_equal(strlen(entry->cause), length);
        assert_int_equal(strspn(entry->cause, (char[]){entry->cause[0], 0}), length);
    }
}

TEST(writers_that_race_and_are_killed_show_nothing_torn_and_block_nobody)
{
    busy = breaker_in(open_store("store", TC_STORE_CREATE, ""), "api", "failure_threshold=1");
    for (int round = 0; round < 30; round++) {
        pid_t writers[] = {spawn(open_and_close_for_ever), spawn(open_and_close_for_ever)};
        uint32_t before = tc_circuit_of(busy)->shared->history.written[0];
        for (int reads = 0;
             reads < 200 || tc_circuit_of(busy)->shared->history.written[0] == before; reads++)
            assert_whole();
        kill_9(writers[0]);
        kill_9(writers[1]);
        assert_whole();
    }
    for (int i = 0; i < 9; i++) {
        tc_force_open(busy);
        tc_reset(busy);
    }
    tc_read_history(busy, &history);
    assert_in_range(history.count, 16, 18); /* a killed writer may have spoilt an opening */
    assert_string_equal(history.entries[history.count - 16].reason, "force_open");
}

TEST(a_permit_that_was_recorded_takes_no_cause_and_no_second_result)
{
    double seconds;
    bool slow;
    tc_breaker *breaker = breaker_with("adaptive=true");
    tc_permit permit = admitted(breaker);
    assert_false(tc_call_duration(breaker, &permit, &seconds, &slow));
    tc_record(breaker, &permit, TC_SUCCESS, now);
    tc_name_cause(breaker, &permit, "503", 3);
    tc_answered(breaker, &permit, now);
    assert_int_equal(permit.flags, 0);
    assert_int_equal(tc_record_retry_after(breaker, &permit, 5, now), 0);
    assert_string_equal(last_error(breaker), "");
    assert_near(stat_of(breaker, TC_STAT_FAILURES), 0);
}

TEST(a_trip_that_only_moves_the_deadline_keeps_the_states_age)
{
    tc_breaker *breaker = breaker_with(FIXED);
    tc_trip(breaker, 10, now);
    tc_trip(breaker, 20, now += 3);
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 3);
    now -= 4;
    assert_near(stat_of(breaker, TC_STAT_STATE_AGE), 0);
}

TEST(a_view_notes_nothing_and_takes_no_part_in_a_fleets_probes)
{
    tc_breaker *breaker = breaker_in(open_store("store", TC_STORE_CREATE, ""), "api", FIXED);
    tc_fleet_order(breaker, TC_ORDER_OPEN, 10, 0, now);
    tc_breaker *view = watcher_of(open_store("store", TC_STORE_VIEW, ""), "api");
    tc_settings none = changes_from(""), some = changes_from("probes=2");
    tc_history_note_override(tc_circuit_of(view), &none, &some);
    assert_int_equal(tc_fleet_probe(view, 0, 0), 0);
    assert_int_equal(state_of(breaker), TC_OPEN);
    tc_read_history(view, &history);
    assert_int_equal(history.count, 1);
}

TEST(an_entry_of_a_state_or_kind_that_this_release_lacks_is_left_out)
{
    static const uint64_t unknown[] = {7 << 5, 15 << 8};
    tc_breaker *breaker = breaker_with(FIXED);
    tc_force_open(breaker);
    uint64_t control = tc_circuit_of(breaker)->shared->control;
    for (int i = 0; i < 2; i++) {
        tc_draft draft = tc_history_draft(tc_circuit_of(breaker), control, TC_REASON_RESET, now);
        draft.event |= unknown[i];
        tc_history_commit(tc_circuit_of(breaker), &draft, control, now);
    }
    tc_read_history(breaker, &history);
    assert_int_equal(history.count, 1);
    assert_int_equal(history.entries[0].new, TC_FORCED_OPEN);
}

TEST(a_view_of_a_name_whose_slot_was_reused_shows_nothing_of_the_new_one)
{
    tc_settings settings;
    tc_store *store = open_store("store", TC_STORE_CREATE, "capacity=1");
    assert_true(parse_settings(&settings, TC_FOR_BREAKER, ""));
    tc_breaker_release(tc_breaker_new("old", 3, &settings, store, &error));
    tc_breaker *view = watcher_of(open_store("store", TC_STORE_VIEW, ""), "old");
    assert_true(tc_store_remove(store, "old", 3, &error));
    tc_force_open(breaker_in(store, "new", FIXED));
    tc_read_history(view, &history);
    assert_int_equal(history.count, 0);
    assert_int_equal(state_of(view), TC_CLOSED);
    assert_true(tc_breaker_removed(view));
}

int main(void)
{
    return run_every_test();
}
