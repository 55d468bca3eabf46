/* Slots that go back to the store, and names that are removed. */
#define _GNU_SOURCE
#include "breaker/stats.h"
#include "store/directory.h"

#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static tc_store *store;
static tc_settings of_keys;
static tc_breaker *breaker;

static void start(const char *store_settings, const char *key_settings)
{
    store = open_store("store", TC_STORE_CREATE, store_settings);
    of_keys = settings_for(TC_FOR_GROUP, key_settings);
}

static tc_breaker *if_shared(tc_breaker *made)
{
    if (made->hold.slot != TC_NONE)
        return made;
    tc_breaker_release(made);
    return NULL;
}

/* NULL if the store has no room for it. */
static tc_breaker *key(long number)
{
    char name[32];
    size_t length = (size_t)snprintf(name, sizeof name, "keys[%ld]", number);
    return if_shared(tc_breaker_new(name, length, &of_keys, store, &error));
}

static void pass(long first, long last)
{
    for (long number = first; number <= last; number++) {
        tc_breaker *passing = key(number);
        assert_non_null(passing);
        tc_breaker_release(passing);
    }
}

static bool listed(const char *name)
{
    tc_breaker *found = tc_store_get(store, name, strlen(name), &error);
    tc_breaker_release(found);
    return found != NULL;
}

TEST(idle_closed_keys_go_first_and_an_operators_state_never)
{
    start("capacity=6", "");
    tc_breaker *keys[6];
    for (int i = 0; i < 6; i++)
        keys[i] = key(i);
    tc_force_open(keys[0]);
    tc_disable(keys[1]);
    tc_trip(keys[2], 1000, TC_NOW);
    tc_trip(keys[3], 0, TC_NOW);
    for (int i = 0; i < 6; i++)
        tc_breaker_release(keys[i]);
    pass(4, 4);
    static const char *const in_order[] = {"keys[5]", "keys[4]", "keys[3]", "keys[2]"};
    for (int i = 0; i < 4; i++) {
        tc_breaker *newcomer = keep(key(10 + i));
        assert_int_equal(state_of(newcomer), TC_CLOSED);
        assert_false(listed(in_order[i]));
        assert_int_equal(names_in(store), 6);
    }
    assert_null(key(20));
    assert_int_equal(state_of(keep(key(0))), TC_FORCED_OPEN);
    assert_int_equal(state_of(keep(key(1))), TC_DISABLED);
}

TEST(a_key_is_idle_from_when_it_was_let_go)
{
    start("capacity=2", "");
    breaker = key(0);
    pass(1, 1);
    tc_breaker_release(breaker);
    pass(2, 2);
    assert_true(listed("keys[0]") && !listed("keys[1]"));
}

TEST(a_large_store_keeps_its_newest_keys_and_its_plain_breakers)
{
    start("", "");
    tc_breaker_release(
        tc_breaker_new("plain[x]", 8, tc_breaker_settings(breaker_with(FIXED)), store, &error));
    pass(0, 5000);
    assert_true(listed("plain[x]") && listed("keys[4600]") && !listed("keys[3000]"));
    assert_int_equal(names_in(store), 1024);
}

TEST(keys_in_use_do_not_crowd_out_a_plain_breaker)
{
    start("capacity=2", "");
    keep(key(1));
    keep(key(2));
    assert_null(key(3));
    tc_breaker *plain = breaker_in(store, "a", FIXED);
    breaker_in(store, "b", FIXED);
    assert_null(if_shared(tc_breaker_new("c", 1, tc_breaker_settings(plain), store, &error)));
}

TEST(passing_keys_hand_on_their_windows_empty)
{
    start("capacity=1", "");
    for (long number = 0; number < 200; number++) {
        of_keys = settings_for(TC_FOR_GROUP,
                               number % 4 < 2 ? "window=9 slow_call=1" : "window_calls=5000");
        tc_breaker *passing = key(number);
        assert_non_null(passing);
        calls(passing, 3, number % 2 ? TC_FAILURE : TC_SUCCESS);
        assert_near(stat_of(passing, TC_STAT_FAILURE_RATE), number % 2);
        tc_breaker_release(passing);
    }
}

TEST(a_removed_name_starts_afresh_and_its_handles_follow)
{
    start("capacity=1", "");
    tc_breaker *old = breaker_in(store, "old", "window=9");
    calls(old, 3, TC_FAILURE);
    tc_force_open(old);
    assert_true(tc_store_remove(store, "old", 3, &error));
    assert_false(tc_store_remove(store, "old", 3, &error));
    assert_int_equal(error.kind, TC_ERROR_MISSING);
    assert_int_equal(state_of(old), TC_CLOSED);
    assert_true(tc_breaker_removed(old) && tc_breaker_retired(old) && names_in(store) == 0);

    tc_breaker *other = breaker_in(store, "other", FIXED);
    tc_trip(other, 9, now);
    calls(old, 1, TC_SUCCESS);
    assert_true(listed("old") && !tc_breaker_removed(old));
    assert_near(stat_of(old, TC_STAT_FAILURES) + stat_of(old, TC_STAT_OPENED), 0);
    assert_near(stat_of(old, TC_STAT_CALLS_IN_WINDOW), 1);
    assert_near(stat_of(other, TC_STAT_SUCCESSES), 0);

    assert_true(tc_store_remove(store, "old", 3, &error));
    tc_breaker *again = breaker_in(store, "old", FIXED);
    tc_trip(again, 9, now);
    assert_int_equal(state_of(old), TC_OPEN);
}

TEST(removing_names_makes_room_for_ever)
{
    start("capacity=1", "");
    const tc_settings *plain = tc_breaker_settings(breaker_with(FIXED "max_concurrent=1"));
    for (int i = 0; i < 1000; i++) {
        char name = (char)('a' + i % 26);
        tc_breaker *made = tc_breaker_new(&name, 1, plain, store, &error);
        assert_non_null(if_shared(made));
        admitted(made);
        tc_breaker_release(made);
        assert_true(tc_store_remove(store, &name, 1, &error));
    }
    assert_int_equal(names_in(store), 0);
}

TEST(a_view_never_shows_the_next_name_in_its_slot)
{
    start("capacity=1", FIXED);
    pass(1, 1);
    tc_store *view = open_store("store", TC_STORE_VIEW, "");
    tc_breaker *seen = watcher_of(view, "keys[1]");
    assert_true(tc_breaker_unserved(seen));
    assert_false(tc_store_remove(view, "keys[1]", 7, &error));
    calls(keep(key(2)), 20, TC_FAILURE);
    assert_true(tc_breaker_removed(seen));
    assert_int_equal(state_of(seen), TC_CLOSED);
    assert_near(stat_of(seen, TC_STAT_FAILURES), 0);
}

static bool hold_key_1(void)
{
    return key(1) && raise(SIGSTOP) == 0;
}

static bool hold_what_it_inherited_as_a_daemon(void)
{
    for (int fd = 3; fd < 64; fd++)
        close(fd);
    return raise(SIGSTOP) == 0;
}

TEST(a_stopped_process_keeps_its_slot_and_a_killed_one_does_not)
{
    start("capacity=1", "");
    pid_t pid = stopped(spawn(hold_key_1));
    assert_null(key(2));
    kill_9(pid);
    tc_os_sleep(3000); /* A process that was seen alive is taken to be so for a moment. */
    breaker = key(2);
    assert_non_null(breaker);
    tc_breaker_release(breaker);
}

TEST(a_child_keeps_the_slots_that_its_parent_lets_go)
{
    start("capacity=1", "");
    breaker = key(1);
    pid_t pid = stopped(spawn(hold_key_1));
    tc_breaker_release(breaker);
    assert_null(key(2));
    kill_9(pid);
}

TEST(a_daemon_that_closes_its_descriptors_keeps_its_slots)
{
    char path[64]; /* On overlayfs, where the tests' folder may be, a mapping keeps no lock. */
    snprintf(path, sizeof path, "/dev/shm/tripcoil-test-%d", getpid());
    tc_settings small;
    assert_true(parse_settings(&small, TC_FOR_STORE, "capacity=1"));
    assert_true(parse_settings(&of_keys, TC_FOR_GROUP, ""));
    store = tc_store_open(path, TC_STORE_CREATE, &small, NULL, &error);
    unlink(path);
    breaker = key(1);
    pid_t pid = stopped(spawn(hold_what_it_inherited_as_a_daemon));
    tc_breaker_release(breaker);
    assert_null(key(2));
    kill_9(pid);
    tc_store_release(store);
}

/* Registered before the core's handler, so it runs first. */
static bool child_is_late;

static void stop_if_late(void)
{
    if (child_is_late)
        raise(SIGSTOP);
}

static bool fail_once_on_a_new_breaker(void)
{
    tc_permit permit;
    return !tc_refused(tc_admit(breaker, &permit, 0, 0, now)) &&
           (permit.flags & TC_PERMIT_IN_FLIGHT) &&
           tc_record(breaker, &permit, TC_FAILURE, now) == TC_FAILED;
}

TEST(a_child_that_wakes_to_find_its_slot_reused_moves_out)
{
    start("capacity=2", FIXED "max_concurrent=1");
    for (int room = 1; room >= 0; room--) {
        breaker = key(1);
        child_is_late = true;
        pid_t pid = stopped(spawn(fail_once_on_a_new_breaker));
        child_is_late = false;
        tc_breaker_release(breaker);
        tc_breaker *newcomers[2] = {key(2), key(3)};
        tc_trip(newcomers[1], 1000, TC_NOW);
        if (room)
            tc_breaker_release(newcomers[0]);
        kill(pid, SIGCONT);
        join(pid);
        assert_near(stat_of(newcomers[1], TC_STAT_FAILURES), 0);
        assert_int_equal(listed("keys[1]"), room);
        tc_reset(newcomers[1]);
        tc_breaker_release(newcomers[1]);
        if (!room)
            tc_breaker_release(newcomers[0]);
    }
}

static long first_key, key_count;

/* Each of its keys must be new, and hold its own call and nothing else until it is dropped. */
static bool pass_keys_through_50_places(void)
{
    tc_breaker *held[50] = {0};
    for (long i = 0; i < key_count; i++) {
        tc_stats stats;
        tc_permit permit;
        tc_breaker **place = &held[i % 50];
        if (*place) {
            tc_read_stats(*place, &stats, now);
            if (stats.value[TC_STAT_FAILURES] != 1 || stats.value[TC_STAT_IN_FLIGHT] != 1)
                return false;
            tc_breaker_release(*place);
        }
        *place = key(first_key + i);
        if (!*place || tc_admit(*place, &permit, 0, 0, now) != 0 ||
            tc_record(*place, &permit, TC_FAILURE, now) != TC_FAILED ||
            tc_admit(*place, &permit, 0, 0, now) != 0)
            return false;
    }
    return true;
}

/* KEYS in the environment sets their number. No worker gives anything back when it exits. */
TEST(a_default_store_serves_endless_keys_while_16_workers_come_and_go)
{
    pid_t pids[16];
    start("", "max_concurrent=1 failure_threshold=2");
    key_count = 500;
    long workers = asked_or("KEYS", 32000) / key_count;
    for (long i = 0; i < workers + 16; i++, first_key += key_count) {
        if (i >= 16)
            join(pids[i % 16]);
        if (i < workers)
            pids[i % 16] = spawn(pass_keys_through_50_places);
    }
    assert_int_equal(names_in(store), 1024);
    assert_true(isnan(stat_of(breaker_in(store, "payments", ""), TC_STAT_UNSHARED)));
}

/* Even keys only ever succeed, and odd ones fail. */
static bool keeps_to_itself(long number)
{
    tc_stats stats;
    tc_permit permit;
    tc_breaker *member = key(number);
    if (!member)
        return true;
    tc_admit(member, &permit, 0, 0, now);
    tc_record(member, &permit, number % 2 ? TC_FAILURE : TC_SUCCESS, now);
    tc_read_stats(member, &stats, now);
    tc_breaker_release(member);
    return stats.value[number % 2 ? TC_STAT_SUCCESSES : TC_STAT_FAILURES] == 0;
}

static bool churn(void)
{
    unsigned seed = (unsigned)getpid();
    raise(SIGSTOP);
    for (long round = 0; round < 10000000 && keeps_to_itself(rand_r(&seed) % 12); round++) {
        if (round % 5 == 0)
            tc_store_remove(store, round % 2 ? "keys[1]" : "keys[2]", 7, &error);
    }
    return false;
}

/* KILLS in the environment sets the number of rounds. The sleeper wakes in every round, to a store
 * in which every slot that it did not hold has been reused. */
TEST(kills_and_stops_at_random_points_never_mix_two_names_or_lose_a_slot)
{
    start("capacity=4", "max_concurrent=9 failure_threshold=1000000");
    unsigned seed = 1;
    pid_t sleeper = stopped(spawn(churn));
    for (long round = asked_or("KILLS", 50); round > 0; round--) {
        pid_t victim = stopped(spawn(churn));
        kill(victim, SIGCONT);
        kill(sleeper, SIGCONT);
        usleep(500 + (unsigned)rand_r(&seed) % 3000);
        kill(sleeper, SIGSTOP);
        kill(victim, SIGKILL);
        int status;
        assert_int_equal(waitpid(victim, &status, 0), victim);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        stopped(sleeper);
        /* The sleeper may have the lock, and a new name would then wait a second. */
        uint64_t lock = store->header->lock;
        store->stuck_lock = lock;
        for (long number = 0; number < 12; number++)
            assert_true(keeps_to_itself(number));
        if (!tc_alive(store, lock % (UINT64_C(1) << TC_TICKET_BITS)))
            pass(100, 104);
    }
    kill_9(sleeper);
    tc_os_sleep(3000);
    for (long number = 200; number < 204; number++)
        assert_near(stat_of(keep(key(number)), TC_STAT_IN_FLIGHT), 0);
    assert_int_equal(names_in(store), 4);
}

static tc_pool *pool_of(const tc_pool *old, const char *letters)
{
    tc_settings settings = settings_for(TC_FOR_POOL, "");
    return pool_of_letters(&(tc_parent){"p", 1, &settings, store}, old, letters, 1);
}

static bool retired(const char *name)
{
    return tc_breaker_retired(watcher_of(store, name));
}

TEST(a_pool_dismisses_only_its_own_hosts)
{
    static const char *const names[] = {"p[a]", "ps[a]", "q[a]", "p"};
    tc_settings settings = settings_for(TC_FOR_POOL, "");
    start("", "");
    for (int i = 0; i < 4; i++)
        tc_breaker_release(tc_breaker_new(names[i], strlen(names[i]), &settings, store, &error));
    tc_breaker *plain = breaker_in(store, "p[plain]", "");
    tc_pool_free(pool_of(NULL, "b"));
    for (int i = 0; i < 4; i++)
        assert_int_equal(retired(names[i]), i == 0);
    assert_false(tc_directory_left(store, plain->hold.slot));
}

TEST(a_name_stays_of_the_kind_that_made_it_until_it_is_removed)
{
    start("capacity=1", "");
    tc_settings plain = settings_for(TC_FOR_BREAKER, "");
    for (int removed = 0; removed < 2; removed++) {
        pass(1, 1);
        assert_true(!removed || tc_store_remove(store, "keys[1]", 7, &error));
        tc_breaker_release(tc_breaker_new("keys[1]", 7, &plain, store, &error));
        tc_breaker_release(key(2));
        assert_int_equal(listed("keys[1]"), removed);
    }
}

static bool pass_six_keys_for_ever(void)
{
    for (long number = 0;; number++)
        tc_breaker_release(key(number % 6));
    return true;
}

TEST(names_that_come_and_go_are_never_listed_twice_nor_a_steady_one_missed)
{
    start("capacity=5", "");
    breaker_in(store, "a", "");
    pid_t churner = spawn(pass_six_keys_for_ever);
    for (int reads = 0; reads < 20000 || store->header->uses < 20000; reads++) {
        size_t count;
        tc_name *names = tc_store_names(store, &count, &error);
        assert_true(count > 0 && names[0].length == 1);
        for (size_t i = 1; i < count; i++)
            assert_true(names[i].length == 7 &&
                        (i == 1 || names[i].text[5] > names[i - 1].text[5]));
        free(names);
    }
    kill_9(churner);
}

TEST(hosts_that_left_their_pool_leave_the_metrics)
{
    start("", "");
    tc_pool_free(pool_of(NULL, "ab"));
    assert_false(retired("p[a]"));
    tc_pool *masters = pool_of(NULL, "bc"), *first = pool_of(NULL, "bcd");
    tc_pool *second = pool_of(first, "c");
    assert_true(retired("p[a]") && !retired("p[b]") && !retired("p[c]") && retired("p[d]"));
    tc_trip(tc_pool_breaker(masters, 0), 0, TC_NOW);
    assert_true(retired("p[b]"));
    tc_pool *third = pool_of(second, "abd");
    assert_false(retired("p[a]") || retired("p[b]") || retired("p[d]"));
    tc_pool *const pools[] = {masters, first, second, third};
    for (int i = 0; i < 4; i++)
        tc_pool_free(pools[i]);

    breaker = key(1);
    tc_trip(breaker, 0, TC_NOW);
    assert_false(retired("keys[1]"));
    tc_breaker_release(breaker);
    assert_true(retired("keys[1]"));
}

int main(void)
{
    pthread_atfork(NULL, NULL, stop_if_late);
    return run_every_test();
}
