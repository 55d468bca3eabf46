/* The store's lock, whose holder may be killed or stopped. The linker routes sleeps and flushes
 * through wrappers here. */
#define _GNU_SOURCE
#include "breaker/handle.h"
#include "store/lock.h"
#include "store/overrides.h"

#include "support.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static tc_store *store;
static tc_settings of_hosts;
static tc_parent parent = {"p", 1, &of_hosts, NULL};
static int64_t slept;
static bool lock_changes_hands;
static int flushes_to_stop;
static uint64_t revision_at_flush[2];
static unsigned flushes;

/* Sleeps are only added up. */
void __wrap_tc_os_sleep(int64_t micros)
{
    slept += micros;
    if (lock_changes_hands)
        store->header->lock += UINT64_C(1) << TC_TICKET_BITS;
}

void __wrap_tc_os_flush(void *start, size_t size)
{
    (void)start, (void)size;
    revision_at_flush[flushes++ % 2] = store->header->revisions[TC_OVERRIDES];
    if (flushes_to_stop && --flushes_to_stop == 0)
        raise(SIGSTOP);
}

static tc_breaker *start(const char *settings)
{
    parent.store = store = open_store("store", TC_STORE_CREATE, "capacity=8");
    of_hosts = settings_for(TC_FOR_POOL, "share_hosts=true store=path");
    slept = 0;
    return breaker_in(store, "api", settings);
}

static bool stop_with_the_lock(void)
{
    return tc_store_lock(store, true, &error) && raise(SIGSTOP) == 0;
}

TEST(a_stopped_holder_delays_a_new_name_once_and_never_a_call)
{
    tc_breaker *known = start("max_concurrent=1");
    tc_pool *pool = pool_of_letters(&parent, NULL, "a", 1);
    assert_true(override_in(store, "api", "max_concurrent=2"));
    pid_t holder = stopped(spawn(stop_with_the_lock));
    assert_near(setting_of(breaker_in(store, "api", "max_concurrent=1"), TC_MAX_CONCURRENT), 2);
    assert_false(tc_pool_outdated(pool));
    calls(known, 100, TC_SUCCESS);
    tc_trip(known, 5, now);
    assert_int_equal(names_in(store), 2);
    assert_int_equal(slept, 0);

    tc_breaker *new = breaker_in(store, "new", "max_concurrent=1");
    assert_in_range(slept, 1000000, 1010000);
    assert_true(tc_breaker_warning(new, &error));
    assert_message("may be stopped");
    slept = 0;
    assert_false(override_in(store, "api", "max_concurrent=3"));
    assert_int_equal(error.number, EBUSY);
    assert_null(pool_of_letters(&parent, pool, "a", 2));
    tc_pool_free(pool);
    pool = pool_of_letters(&parent, NULL, "b", 1);
    assert_non_null(pool);
    tc_pool_free(pool);
    assert_true(reconfigure(known, "shadow=true"));

    store->stuck_lock = 0;
    new->next_join = 1;
    admitted(new);
    assert_int_equal(try_call(new), TC_REJECTED_FULL);
    assert_int_equal(slept, 0);

    kill_9(holder);
    new->next_join = 1;
    store->next_search = 0;
    assert_true(isnan(stat_of(new, TC_STAT_UNSHARED)));
    assert_true(override_in(store, "api", "max_concurrent=3"));
    assert_int_equal(slept, 0);
}

static bool stop_with_the_lock_twice(void)
{
    stop_with_the_lock();
    tc_store_unlock(store);
    return stop_with_the_lock();
}

TEST(a_holder_that_was_stuck_once_is_waited_for_the_next_time)
{
    start("");
    pid_t holder = spawn(stop_with_the_lock_twice);
    for (int round = 0; round < 2; round++, slept = 0) {
        stopped(holder);
        assert_false(override_in(store, "api", "probes=2"));
        assert_true(slept >= 1000000);
        kill(holder, SIGCONT);
    }
    join(holder);
}

TEST(a_lock_that_keeps_changing_hands_is_waited_for_longer_but_not_for_ever)
{
    start("");
    pid_t holder = stopped(spawn(stop_with_the_lock));
    lock_changes_hands = true;
    bool done = override_in(store, "api", "probes=2");
    lock_changes_hands = false;
    kill_9(holder);
    assert_false(done);
    assert_in_range(slept, 10000000, 10010000);
}

static bool set_six(void)
{
    return override_in(store, "api", "cooldown=6");
}

TEST(a_change_counts_only_once_it_is_on_the_disk_whenever_its_writer_dies)
{
    tc_breaker *breaker = start(FIXED);
    for (int flush = 1; flush <= 2; flush++) {
        flushes = 0;
        assert_true(override_in(store, "api", "cooldown=5") &&
                    override_in(store, "api", "cooldown=4"));
        assert_int_equal(revision_at_flush[1], revision_at_flush[0] + 1);
        flushes_to_stop = flush;
        pid_t writer = stopped(spawn(set_six));
        flushes_to_stop = 0;
        assert_near(setting_of(breaker, TC_COOLDOWN), flush == 1 ? 4 : 6);
        kill_9(writer);
    }
    assert_true(override_in(store, "api", "cooldown=7"));
    assert_int_equal(slept, 0);
}

static tc_breaker *key(int number)
{
    char text[16];
    tc_settings settings = settings_for(TC_FOR_GROUP, number % 3 ? "" : "probes=2");
    size_t length = (size_t)snprintf(text, sizeof text, "%d", number);
    return tc_member_new(&(tc_parent){"keys", 4, &settings, store}, text, length, &error);
}

static bool do_all_that_takes_the_lock(void)
{
    raise(SIGSTOP);
    for (int i = 0;; i++) {
        override_in(store, "api", i % 2 ? "probes=2 cooldown=2" : "probes=3 cooldown=3");
        tc_breaker_release(key(i % 20));
        tc_pool_free(pool_of_letters(&parent, NULL, i % 2 ? "ab" : "c", 1 + i % 2));
    }
    return true;
}

static void assert_whole(tc_breaker *breaker)
{
    slept = 0;
    assert_near(setting_of(breaker, TC_PROBES), setting_of(breaker, TC_COOLDOWN));
    assert_int_equal(calls(breaker, 3, TC_SUCCESS), TC_SUCCEEDED);
    assert_int_equal(slept, 0);
    tc_pool *pool = pool_of_letters(&parent, NULL, "", 1);
    assert_near(tc_pool_host(pool, 0).weight, (double)tc_pool_size(pool));
    tc_pool_free(pool);
}

/* KILLS in the environment sets the number of rounds. */
TEST(a_holder_that_is_stopped_and_killed_at_random_points_leaves_all_whole_and_the_way_free)
{
    tc_breaker *breaker = start("probes=1 cooldown=1");
    tc_pool_free(pool_of_letters(&parent, NULL, "c", 1));
    unsigned seed = 1;
    long rounds = asked_or("KILLS", 50), with_the_lock = 0;
    for (long round = 0; with_the_lock < rounds; round++) {
        assert_true(round < 1000 * rounds);
        pid_t victim = stopped(spawn(do_all_that_takes_the_lock));
        kill(victim, SIGCONT);
        usleep(200 + (unsigned)rand_r(&seed) % 1000);
        kill(victim, SIGSTOP);
        stopped(victim);
        with_the_lock += store->header->lock % (UINT64_C(1) << TC_TICKET_BITS) != 0;
        assert_whole(breaker);
        kill(victim, SIGKILL);
        waitpid(victim, NULL, 0);
        assert_whole(breaker);
        assert_true(override_in(store, "api", "probes=4 cooldown=4"));
        assert_int_equal(slept, 0);
    }
    usleep(3000);
    for (int i = 0; i < 7; i++)
        assert_true(isnan(stat_of(keep(key(100 + i)), TC_STAT_UNSHARED)));
    assert_int_equal(names_in(store), 8);
}

int main(void)
{
    return run_every_test();
}
