#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char text[16384];
static tc_scrapes *scrapes;

static void scrape(tc_breaker *const *breakers, size_t count)
{
    size_t length;
    const double times[] = {now, now, now, now, now};
    char *made =
        tc_metrics_text(scrapes, breakers, isnan(now) ? NULL : times, count, &length, &error);
    assert_in_range(length, 0, sizeof text - 1);
    memcpy(text, made, length + 1);
    free(made);
}

static void shows_once(const char *line)
{
    const char *found = strstr(text, line);
    if (!found || strstr(found + 1, line))
        fail_msg("'%s' is not once in:\n%s", line, text);
}

TEST(names_are_escaped_and_what_does_not_apply_is_left_out)
{
    tc_breaker *breakers[] = {breaker_in(NULL, "é\"\\\n", FIXED), breaker_in(NULL, "é", FIXED)};
    now = TC_NOW;
    calls(breakers[0], 3, TC_SUCCESS);
    calls(breakers[0], 1, TC_FAILURE);
    scrape(breakers, 2);
    shows_once("# TYPE tripcoil_calls_total counter\n");
    shows_once("tripcoil_calls_total{breaker=\"é\\\"\\\\\\n\",outcome=\"success\"} 3\n");
    shows_once("tripcoil_failure_rate{breaker=\"é\\\"\\\\\\n\"} 0.250000\n");
    shows_once("tripcoil_state{breaker=\"é\",state=\"closed\"} 1\n");
    assert_null(strstr(text, "tripcoil_in_flight"));
    scrape(breakers, 0);
    assert_string_equal(text, "");
}

TEST(a_shared_state_counts_once_and_separate_states_add_up)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breakers[] = {breaker_in(store, "api", FIXED), breaker_in(NULL, "api", FIXED),
                              breaker_in(store, "api", "slow_call=1"),
                              breaker_in(NULL, "api", FIXED),
                              watcher_of(open_store("store", TC_STORE_VIEW, ""), "api")};
    calls(breakers[0], 6, TC_SUCCESS);
    calls(breakers[1], 2, TC_FAILURE);
    admitted(breakers[2]);
    tc_trip(breakers[1], 5, now);
    tc_trip(breakers[3], TC_SECONDS_MAX, now);
    scrape(breakers, 5);
    shows_once("tripcoil_state{breaker=\"api\",state=\"closed\"} 1\n");
    shows_once("tripcoil_state{breaker=\"api\",state=\"open\"} 2\n");
    shows_once("tripcoil_calls_in_window{breaker=\"api\"} 8\n");
    shows_once("tripcoil_failure_rate{breaker=\"api\"} 0.250000\n");
    shows_once("tripcoil_retry_after_seconds{breaker=\"api\"} 1000000000\n");
    shows_once("tripcoil_in_flight{breaker=\"api\"} 1\n");
}

static void shows_successes(int count)
{
    char line[80];
    snprintf(line, sizeof line, "tripcoil_calls_total{breaker=\"api\",outcome=\"success\"} %d\n",
             count);
    shows_once(line);
}

static tc_breaker *with_successes(int count)
{
    tc_settings settings = settings_for(TC_FOR_BREAKER, FIXED);
    tc_breaker *breaker = tc_breaker_new("api", 3, &settings, NULL, &error);
    calls(breaker, count, TC_SUCCESS);
    return breaker;
}

TEST(a_state_that_ends_still_counts_while_a_namesake_stays)
{
    tc_scrapes kept = {0};
    scrapes = &kept;
    tc_breaker *breakers[] = {breaker_in(NULL, "a", FIXED), breaker_in(NULL, "z", FIXED),
                              with_successes(1), NULL};
    for (int round = 0; round < 5; round++) {
        breakers[3] = with_successes(10);
        scrape(breakers, 4);
        shows_successes(1 + 12 * round + 10);
        calls(breakers[3], 2, TC_SUCCESS);
        tc_breaker_release(breakers[3]);
    }
    scrape(breakers, 3);
    shows_successes(61);
    assert_int_equal(kept.count, 4);

    tc_breaker_release(breakers[2]);
    breakers[2] = with_successes(3);
    scrape(breakers, 3);
    shows_successes(3);
    tc_breaker_release(breakers[2]);
    tc_scrapes_clear(&kept);
    scrapes = NULL;
}

TEST(a_state_that_a_scrape_missed_counts_once)
{
    tc_scrapes kept = {0};
    scrapes = &kept;
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breakers[] = {keep(with_successes(1)), keep(with_successes(10)),
                              breaker_in(store, "api", FIXED)};
    calls(breakers[2], 100, TC_SUCCESS);
    for (size_t round = 0; round < 6; round++) {
        scrape(breakers, 3 - round % 3);
        shows_successes(111);
    }
    tc_scrapes_clear(&kept);
    scrapes = NULL;
}

TEST(a_breaker_without_room_and_an_override_that_is_left_out_each_have_a_metric)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "capacity=1");
    tc_breaker *breakers[] = {breaker_in(store, "a", ""), breaker_in(store, "b", "")};
    assert_true(fleet_override_in(store, "a", "slow_rate=0.1 max_concurrent=5"));
    scrape(breakers, 2);
    shows_once("tripcoil_unshared{breaker=\"b\"} 1\n");
    shows_once("tripcoil_ignored_overrides{breaker=\"a\"} 1\n");
    assert_null(strstr(text, "tripcoil_unshared{breaker=\"a\"} 1"));
}

int main(void)
{
    return run_every_test();
}
