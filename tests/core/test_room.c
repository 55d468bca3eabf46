/* What a store has room for, and the breakers that find none. */
#define _GNU_SOURCE
#include "breaker/handle.h"
#include "store/processes.h"

#include "support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tc_store *store;
static tc_breaker *breaker;

static bool is_unshared(tc_breaker *handle)
{
    return stat_of(handle, TC_STAT_UNSHARED) == 1;
}

static size_t unshared_names(void)
{
    size_t count;
    free(tc_store_unshared(open_store("store", TC_STORE_VIEW, ""), &count, &error));
    return count;
}

/* Spares a test the second between two tries. */
static bool joins_now(tc_breaker *handle)
{
    handle->next_join = 1;
    store->next_search = 0;
    memset((void *)store->seen_alive, 0, sizeof store->seen_alive);
    return !is_unshared(handle);
}

enum { NAMES = 1000, WORKERS = 128, BULKHEAD = 50 };

static const char *numbered(int number)
{
    static char name[32];
    snprintf(name, sizeof name, "dependency %d", number);
    return name;
}

static bool leave_a_call_on_every_name(void)
{
    for (int i = 0; i < NAMES; i++) {
        tc_permit permit;
        tc_breaker *each = breaker_in(store, numbered(i), i % 2 ? "max_concurrent=50" : "");
        if (tc_admit(each, &permit, 0, 0, now) & TC_WARNING)
            return false;
    }
    return raise(SIGSTOP) == 0;
}

TEST(a_default_store_serves_128_workers_with_1000_names_each_and_all_room_returns)
{
    pid_t pids[WORKERS];
    store = open_store("store", TC_STORE_CREATE, "");
    for (int i = 0; i < WORKERS; i++)
        pids[i] = stopped(spawn(leave_a_call_on_every_name));
    assert_int_equal(names_in(store), NAMES);
    assert_int_equal(unshared_names(), 0);
    tc_breaker *handles[NAMES];
    for (int i = 0; i < NAMES; i++) {
        handles[i] = watcher_of(store, numbered(i));
        assert_near(stat_of(handles[i], TC_STAT_IN_FLIGHT), i % 2 ? BULKHEAD : WORKERS);
    }
    assert_true(override_in(store, numbered(0), "max_concurrent=1"));
    assert_int_equal(try_call(handles[0]), TC_REJECTED_FULL);

    for (int i = 0; i < WORKERS; i++)
        kill_9(pids[i]);
    kill_9(stopped(spawn(leave_a_call_on_every_name)));
    for (int i = 0; i < NAMES; i++) {
        assert_near(stat_of(handles[i], TC_STAT_IN_FLIGHT), 0);
        assert_true(i == 0 || try_call(handles[i]) == 0);
    }
    assert_int_equal(tc_rows_used(store), WORKERS + 1);
}

/* Fills a store with the name "first", and makes a breaker that finds no room. */
static void overfill(const char *settings)
{
    store = open_store("store", TC_STORE_CREATE, "capacity=1");
    breaker_in(store, "first", "");
    breaker = breaker_in(store, "api", settings);
}

static void make_room(void)
{
    assert_true(tc_store_remove(store, "first", 5, &error));
}

TEST(a_breaker_without_room_protects_its_own_process_says_so_and_joins_when_it_can)
{
    overfill("failure_threshold=2 max_concurrent=1");
    assert_true(tc_breaker_warning(breaker, &error));
    assert_message("protects this process alone");
    assert_message("capacity of 1");
    tc_permit running = admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    assert_false(joins_now(breaker) || tc_breaker_warning(breaker, &error));
    assert_int_equal(names_in(store), 1);
    assert_int_equal(unshared_names(), 1);

    make_room();
    for (int waits = 0; is_unshared(breaker); waits++) {
        assert_true(waits < 3000);
        tc_os_sleep(10000);
    }
    assert_int_equal(unshared_names(), 0);
    tc_record(breaker, &running, TC_SUCCESS, now);
    admitted(breaker);
    assert_int_equal(try_call(watcher_of(store, "api")), TC_REJECTED_FULL);
    assert_near(setting_of(watcher_of(store, "api"), TC_FAILURE_THRESHOLD), 2);
}

TEST(overrides_reach_a_key_without_room_and_one_that_is_left_out_hides_no_warning)
{
    overfill("");
    assert_true(fleet_override_in(store, "api", "max_concurrent=1 slow_rate=0.5"));
    assert_true(fleet_override_in(store, "keys", "max_concurrent=1"));
    tc_settings settings = settings_for(TC_FOR_GROUP, "");
    tc_breaker *key =
        keep(tc_member_new(&(tc_parent){"keys", 4, &settings, store}, "k", 1, &error));
    tc_breaker *const both[] = {breaker, key};
    for (int i = 0; i < 2; i++) {
        admitted(both[i]);
        assert_true(is_unshared(both[i]) && (try_call(both[i]) & TC_REJECTED_FULL));
    }
    assert_int_equal(unshared_names(), 2);
    assert_false(tc_breaker_warning(key, &error)); /* one a minute */
    assert_true(tc_breaker_warning(breaker, &error));
    assert_message("slow_rate=0.5 has no effect");
    assert_message("protects this process alone");
}

TEST(a_breaker_that_joins_late_stays_open_unless_the_others_have_a_state_of_their_own)
{
    static const struct {
        tc_state own, others, joined;
    } cases[] = {
        {TC_OPEN, TC_CLOSED, TC_OPEN},         {TC_FORCED_OPEN, TC_OPEN, TC_FORCED_OPEN},
        {TC_DISABLED, TC_CLOSED, TC_DISABLED}, {TC_OPEN, TC_DISABLED, TC_DISABLED},
        {TC_CLOSED, TC_OPEN, TC_OPEN},         {TC_DISABLED, TC_FORCED_OPEN, TC_FORCED_OPEN}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(tear_down(NULL), 0);
        assert_int_equal(set_up(NULL), 0);
        now = TC_NOW;
        overfill("");
        make_room();
        breaker->next_join = INT64_MAX;
        tc_breaker *const both[] = {breaker, breaker_in(store, "api", "")};
        for (int who = 0; who < 2; who++) {
            tc_state wanted = who ? cases[i].others : cases[i].own;
            wanted == TC_OPEN          ? tc_trip(both[who], 1000, now)
            : wanted == TC_FORCED_OPEN ? tc_force_open(both[who])
            : wanted == TC_DISABLED    ? tc_disable(both[who])
                                       : 0;
        }
        assert_true(joins_now(breaker));
        assert_int_equal(state_of(breaker), cases[i].joined);
        assert_false(stat_of(breaker, TC_STAT_RETRY_AFTER) < 500);
    }
}

TEST(a_host_that_joins_late_is_shown_in_its_pool)
{
    tc_role role;
    overfill("");
    tc_settings settings = settings_for(TC_FOR_POOL, "");
    tc_pool *pool = pool_of_letters(&(tc_parent){"p", 1, &settings, store}, NULL, "a", 3);
    make_room();
    assert_true(joins_now(tc_pool_breaker(pool, 0)));
    assert_true(tc_breaker_role(watcher_of(store, "p[a]"), &role));
    assert_int_equal(role.weight, 3);
    tc_pool_free(pool);
}

static bool drop_the_breaker(void)
{
    tc_breaker_release(breaker);
    return true;
}

static bool stay_unshared(void)
{
    return is_unshared(breaker) && is_unshared(breaker_in(store, "child's", "")) &&
           raise(SIGSTOP) == 0;
}

TEST(a_breaker_is_listed_as_unshared_for_as_long_as_a_process_has_it)
{
    overfill("");
    join(spawn(drop_the_breaker));
    pid_t child = stopped(spawn(stay_unshared));
    assert_int_equal(unshared_names(), 2);
    kill_9(child);
    tc_breaker_release(tc_breaker_new("brief", 5, tc_breaker_settings(breaker), store, &error));
    assert_int_equal(unshared_names(), 1);
    for (int i = 0; i < 2 * TC_UNSHARED_LISTED; i++)
        assert_true(is_unshared(breaker_in(store, numbered(i), "")));
    assert_int_equal(unshared_names(), TC_UNSHARED_LISTED);
}

static bool take_a_row(void)
{
    return !is_unshared(breaker_in(store, "api", "max_concurrent=1")) && raise(SIGSTOP) == 0;
}

TEST(past_512_processes_a_worker_starts_unshared_a_command_works_and_the_next_row_is_taken)
{
    static pid_t pids[TC_PROCESSES_MAX];
    store = open_store("store", TC_STORE_CREATE, "capacity=4");
    for (int i = 0; i < TC_PROCESSES_MAX; i++)
        pids[i] = stopped(spawn(take_a_row));
    breaker = breaker_in(store, "api", "max_concurrent=1");
    assert_true(tc_breaker_warning(breaker, &error));
    assert_message("512 processes use it already");
    assert_int_equal(unshared_names(), 1);
    assert_true(override_in(store, "api", "max_concurrent=2"));
    assert_near(setting_of(breaker, TC_MAX_CONCURRENT), 2);
    tc_breaker *command = watcher_of(store, "api");
    calls(command, 1, TC_SUCCESS);
    tc_force_open(command);
    assert_false(joins_now(breaker));

    kill_9(pids[300]);
    assert_true(joins_now(breaker));
    assert_int_equal(state_of(breaker), TC_FORCED_OPEN);
    for (int i = 0; i < TC_PROCESSES_MAX; i++)
        kill_9(pids[i]);
}

int main(void)
{
    return run_every_test();
}
