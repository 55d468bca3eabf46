/* Races between threads. The tests assert after joining, as cmocka is not thread-safe. */
#define _GNU_SOURCE
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS_MAX = 50, CALLS = 20000 };

static tc_breaker *handles[4];
static tc_store *store;
static pthread_barrier_t barrier;
static atomic_int admissions, events, running, excess, numbers;

static void race(int count, void *(*body)(void *))
{
    pthread_t threads[THREADS_MAX];
    admissions = events = running = excess = numbers = 0;
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, body, handles[i % 4]), 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

static void share(const char *name, const char *settings)
{
    store = open_store("store", TC_STORE_CREATE, "");
    breaker_in(store, name, settings);
    for (int i = 0; i < 4; i++)
        handles[i] = keep(tc_store_get(store, name, strlen(name), &error));
}

static void *arrive_then_fail(void *breaker)
{
    tc_permit permit;
    pthread_barrier_wait(&barrier);
    tc_result result = tc_admit(breaker, &permit, 0, 0, now);
    admissions += !tc_refused(result);
    events += !!(result & TC_CHANGED);
    pthread_barrier_wait(&barrier);
    events += !!(tc_record(breaker, &permit, TC_FAILURE, now) & TC_CHANGED);
    return NULL;
}

TEST(of_fifty_at_half_open_exactly_the_probes_get_through)
{
    share("api", "probes=3");
    race(50, arrive_then_fail);
    assert_int_equal(events, 1);
    for (int round = 0; round < 10; round++) {
        now += 30;
        race(50, arrive_then_fail);
        assert_int_equal(admissions, 3);
        assert_int_equal(events, 2);
    }
}

static void *mixed_calls(void *breaker)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < CALLS; i++) {
        tc_permit permit;
        if (tc_refused(tc_admit(breaker, &permit, 0, 0, now)))
            continue;
        admissions++;
        excess += ++running > 3;
        running--;
        tc_record(breaker, &permit, i % 10 ? TC_SUCCESS : TC_FAILURE, now);
    }
    return NULL;
}

TEST(no_call_is_lost_from_either_kind_of_window)
{
    static const char *const windows[] = {"window=10", "window_calls=10000"};
    for (int i = 0; i < 2; i++) {
        share(windows[i], windows[i]);
        race(4, mixed_calls);
        assert_near(stat_of(handles[0], TC_STAT_SUCCESSES), 4 * CALLS * 0.9);
        assert_near(stat_of(handles[0], TC_STAT_FAILURES), 4 * CALLS * 0.1);
        assert_near(stat_of(handles[0], TC_STAT_CALLS_IN_WINDOW), i ? 10000 : 4 * CALLS);
        assert_true(fabs(stat_of(handles[0], TC_STAT_FAILURE_RATE) - 0.1) < (i ? 0.001 : 1e-9));
    }
}

TEST(the_bulkhead_is_never_overfull_and_ends_empty)
{
    share("api", "max_concurrent=3 slow_call=0.0001 slow_rate=off failure_rate=off");
    now = TC_NOW;
    race(12, mixed_calls);
    assert_int_equal(excess, 0);
    assert_near(stat_of(handles[0], TC_STAT_REJECTED) + admissions, 12 * CALLS);
    assert_near(stat_of(handles[0], TC_STAT_IN_FLIGHT), 0);
}

static atomic_int entered[TC_STATES];

static void note(tc_result result)
{
    if (result & TC_CHANGED) {
        entered[tc_old_state(result)]--;
        entered[tc_reason_state(tc_new_reason(result))]++;
    }
}

static void *do_everything(void *breaker)
{
    unsigned seed = (unsigned)++numbers;
    for (int i = 0; i < CALLS; i++) {
        tc_permit permit;
        tc_stats stats;
        int roll = rand_r(&seed) % 200;
        note(tc_admit(breaker, &permit, 0, 0, TC_NOW));
        note(tc_record(breaker, &permit, (tc_outcome)(roll % 4), TC_NOW));
        note(roll == 0   ? tc_force_open(breaker)
             : roll < 8  ? tc_reset(breaker)
             : roll < 12 ? tc_trip(breaker, 0, TC_NOW)
             : roll < 16 ? tc_fleet_order(breaker, (tc_order)(roll - 12), 0.00001, 0, TC_NOW)
             : roll < 18 ? tc_fleet_probe(breaker, 1, 0)
                         : 0);
        if (roll == 20) {
            tc_read_stats(breaker, &stats, TC_NOW);
            tc_fleet_take(breaker, 1, TC_NOW);
        }
    }
    return NULL;
}

TEST(the_events_account_for_every_transition)
{
    static const char *const settings[] = {
        "min_calls=2 cooldown=0.00001 probes=2 slow_call=0.00001 stall_threshold=2",
        "min_calls=2 cooldown=0.00001 window=0.0001", "cooldown_max=0.00001"};
    for (int i = 0; i < 3; i++) {
        share(settings[i], settings[i]);
        race(8, do_everything);
        note(tc_reset(handles[0]));
        for (int each = 0; each < TC_STATES; each++)
            assert_int_equal(entered[each], 0);
        assert_true(stat_of(handles[0], TC_STAT_OPENED) > 100);
    }
}

static void *call_or_change(void *breaker)
{
    static const char *const texts[] = {"max_concurrent=2 probes=2", "max_concurrent=3 probes=3"};
    int number = numbers++;
    tc_override row = {"api", 3, false, changes_from(texts[number % 2])};
    tc_error problem;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < (number < 2 ? 50 : CALLS); i++) {
        tc_permit permit;
        tc_settings seen;
        if (number < 2)
            excess += !tc_store_override(store, &row, 0, &problem) ||
                      !tc_breaker_configure(breaker, &row.changes, &problem);
        tc_admit(breaker, &permit, 0, 0, now);
        tc_settings_in_force(breaker, &seen);
        excess += seen.value[TC_PROBES] != seen.value[TC_MAX_CONCURRENT];
        tc_record(breaker, &permit, TC_SUCCESS, now);
    }
    return NULL;
}

TEST(calls_see_each_change_of_settings_whole)
{
    share("api", "max_concurrent=4 probes=4");
    race(8, call_or_change);
    assert_int_equal(excess, 0);
    assert_near(stat_of(handles[0], TC_STAT_IN_FLIGHT), 0);
}

static char racing_path[512];

static void *open_and_claim(void *model)
{
    tc_error problem;
    pthread_barrier_wait(&barrier);
    tc_store *opened = tc_store_open(racing_path, TC_STORE_CREATE, NULL, NULL, &problem);
    for (int i = 0; opened && i < 20; i++) {
        char name = (char)('a' + i);
        tc_breaker *breaker =
            tc_breaker_new(&name, 1, tc_breaker_settings(model), opened, &problem);
        admissions += breaker != NULL;
        tc_breaker_release(breaker);
    }
    tc_store_release(opened);
    return NULL;
}

TEST(threads_that_race_to_open_share_one_slot_a_name)
{
    share("model", "window_calls=5000 max_concurrent=2");
    snprintf(racing_path, sizeof racing_path, "%s", path_of("raced"));
    race(16, open_and_claim);
    assert_int_equal(admissions, 16 * 20);
    assert_int_equal(names_in(open_store("raced", TC_STORE_ATTACH, "")), 20);
}

int main(void)
{
    return run_every_test();
}
