/* Pools across processes: lists that workers share, and calls that they leave behind. */
#define _GNU_SOURCE
#include "members/pool.h"
#include "store/document.h"
#include "support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tc_settings settings;
static tc_parent parent = {"pool", 4, &settings, NULL};
static tc_pool *pools[3];

static void start(const char *store_settings)
{
    parent =
        (tc_parent){"pool", 4, &settings, open_store("store", TC_STORE_CREATE, store_settings)};
    assert_true(parse_settings(&settings, TC_FOR_POOL, FIXED "share_hosts=true store=1"));
}

static void finish(void)
{
    for (int i = 0; i < 3; i++) {
        tc_pool_free(pools[i]);
        pools[i] = NULL;
    }
}

static bool replace(int worker, tc_pool *made)
{
    if (made) {
        tc_pool_free(pools[worker]);
        pools[worker] = made;
    }
    return made;
}

/* Each letter is a host. */
static bool set_hosts(int worker, const char *letters, double weight)
{
    return replace(worker, pool_of_letters(&parent, pools[worker], letters, weight));
}

static const char *hosts_of(int worker)
{
    static char letters[27];
    if (tc_pool_outdated(pools[worker]))
        assert_true(replace(worker, tc_pool_follow(&parent, pools[worker], &error)));
    size_t count = tc_pool_size(pools[worker]);
    for (size_t i = 0; i < count; i++)
        letters[i] = tc_pool_host(pools[worker], i).name[0];
    letters[count] = '\0';
    return letters;
}

TEST(a_list_reaches_every_worker_and_outlasts_their_restarts)
{
    start("");
    set_hosts(0, "", 1);
    set_hosts(1, "ab", 1);
    assert_string_equal(hosts_of(0), "ab");
    set_hosts(0, "cb", TC_WEIGHT_MAX);
    assert_string_equal(hosts_of(1), "cb");
    assert_near(tc_pool_host(pools[1], 1).weight, TC_WEIGHT_MAX);
    assert_int_equal(tc_pool_host(pools[1], 1).was, 1);
    set_hosts(0, "cb", TC_WEIGHT_MAX);
    assert_false(tc_pool_outdated(pools[0]) || tc_pool_outdated(pools[1]));
    finish();
    set_hosts(0, "ba", 1);
    assert_string_equal(hosts_of(0), "cb");
    set_hosts(1, "ab", 2);
    assert_string_equal(hosts_of(0), "ab");
    parent.name = "else";
    set_hosts(2, "z", 1);
    assert_false(tc_pool_outdated(pools[0]));
    parent.name = "pool";
    set_hosts(0, "", 1);
    assert_string_equal(hosts_of(1), "");
    finish();
}

static const char *const lists[] = {"abcdefghijklmnopqrstuvwxyz", "zyx", "mnopqrstuvwabc"};

static bool write_for_ever(void)
{
    for (int i = 0; set_hosts(0, lists[i % 3], 1 + i % 3); i = (i + 1) % 3) {
    }
    return false;
}

static void assert_whole(void)
{
    const char *found = hosts_of(0);
    double weight = tc_pool_host(pools[0], 0).weight;
    assert_string_equal(found, lists[(int)weight - 1]);
    assert_near(tc_pool_host(pools[0], strlen(found) - 1).weight, weight);
}

TEST(no_worker_sees_half_of_a_list_while_writers_race_pause_and_die)
{
    start("capacity=64");
    set_hosts(0, lists[0], 1);
    for (int round = 0; round < 20; round++) {
        pid_t paused = spawn(write_for_ever), killed = spawn(write_for_ever);
        for (int i = 0; i < 40; i++) {
            kill(paused, i % 2 ? SIGCONT : SIGSTOP);
            tc_os_sleep(100);
            assert_whole();
        }
        kill_9(killed);
        kill_9(paused);
        assert_whole();
        assert_true(set_hosts(0, lists[1], 2));
        assert_string_equal(hosts_of(0), lists[1]);
    }
    finish();
}

static int publisher;

/* Of 1,000 hosts, whose names have that length. */
static bool set_many_hosts(int worker, int length, double weight)
{
    static char names[TC_HOSTS_MAX][TC_NAME_MAX];
    static tc_host hosts[TC_HOSTS_MAX];
    for (int i = 0; i < TC_HOSTS_MAX; i++) {
        snprintf(names[i], sizeof names[i], "%0*d", length, i);
        hosts[i] = (tc_host){names[i], (size_t)length, weight, false, 0};
    }
    return replace(worker, tc_pool_of_hosts(&parent, pools[worker], hosts, TC_HOSTS_MAX, &error));
}

static bool publish_when_woken(void)
{
    return raise(SIGSTOP) == 0 && set_many_hosts(0, 200, 2 + publisher % 2);
}

TEST(dozens_who_publish_a_large_list_at_once_all_succeed_with_one_write_each_at_most)
{
    enum { PUBLISHERS = 48 };
    pid_t pids[PUBLISHERS];
    start("");
    assert_true(set_many_hosts(0, 200, 1));
    for (publisher = 0; publisher < PUBLISHERS; publisher++)
        pids[publisher] = stopped(spawn(publish_when_woken));
    for (int i = 0; i < PUBLISHERS; i++)
        kill(pids[i], SIGCONT);
    for (int i = 0; i < PUBLISHERS; i++)
        join(pids[i]);
    assert_in_range(tc_document_revision(parent.store, TC_HOST_LISTS), 3, 1 + PUBLISHERS);
    assert_true(tc_pool_outdated(pools[0]) &&
                replace(0, tc_pool_follow(&parent, pools[0], &error)));
    assert_in_range(tc_pool_host(pools[0], 0).weight, 2, 3);
    assert_near(tc_pool_host(pools[0], TC_HOSTS_MAX - 1).weight, tc_pool_host(pools[0], 0).weight);
    finish();
}

TEST(a_list_without_room_changes_nothing_and_gets_the_room_of_pools_that_are_gone)
{
    start("capacity=4");
    set_hosts(0, "a", 1);
    parent.name = "gone";
    assert_true(set_hosts(1, "a", 1) && set_many_hosts(1, 30, 1));
    parent.name = "next";
    assert_true(set_hosts(2, "b", 1));
    uint64_t revision = tc_document_revision(parent.store, TC_HOST_LISTS);
    assert_false(set_many_hosts(2, 30, 1));
    assert_message("no room for a shared list");
    assert_int_equal(tc_document_revision(parent.store, TC_HOST_LISTS), revision);

    tc_pool_free(pools[1]);
    pools[1] = NULL;
    assert_true(set_many_hosts(2, 30, 1));
    parent.name = "pool";
    set_hosts(1, "", 1);
    assert_string_equal(hosts_of(1), "a");
    finish();
}

TEST(a_worker_starts_with_hosts_that_it_has_no_room_to_share)
{
    start("capacity=4");
    assert_true(set_many_hosts(0, 100, 1));
    assert_false(tc_pool_outdated(pools[0]));
    assert_int_equal(tc_pool_size(pools[0]), TC_HOSTS_MAX);
    assert_true(tc_breaker_warning(tc_pool_breaker(pools[0], 0), &error));
    assert_message("could not share its hosts");
    parent.store = open_store("store", TC_STORE_VIEW, "");
    assert_false(set_hosts(1, "a", 1));
    assert_message("through a view");
    finish();
}

static size_t pick(tc_permit *permit)
{
    size_t host;
    tc_pool_pick(pools[0], NULL, 0, NULL, &host, permit, TC_NOW);
    return host;
}

static bool stop_in_a_call(void)
{
    tc_permit permit;
    return pick(&permit) == 0 && raise(SIGSTOP) == 0;
}

static int calls_to_the_first_host(void)
{
    int count = 0;
    for (int i = 0; i < 4; i++) {
        tc_permit permit;
        size_t host = pick(&permit);
        tc_record(tc_pool_breaker(pools[0], host), &permit, TC_SUCCESS, TC_NOW);
        count += host == 0;
    }
    return count;
}

TEST(another_workers_calls_make_a_host_busy_until_that_worker_dies)
{
    start("");
    settings = settings_for(TC_FOR_POOL, FIXED "policy=least_busy");
    set_hosts(0, "ab", 1);
    pid_t worker = stopped(spawn(stop_in_a_call));
    assert_int_equal(calls_to_the_first_host(), 0);
    kill_9(worker);
    for (int waits = 0; calls_to_the_first_host() != 2; waits++) {
        assert_true(waits < 3000);
        tc_os_sleep(10000);
    }
    finish();
}

TEST(a_worker_refuses_a_shared_list_that_is_cut_short_or_has_a_bad_weight)
{
    static const char *const messages[] = {"damaged list of hosts", "must be a whole number"};
    start("");
    for (int bad_weight = 0; bad_weight < 2; bad_weight++) {
        tc_document all;
        tc_item list;
        unsigned char bytes[64];
        assert_true(set_hosts(0, "ab", 1));
        assert_true(tc_document_read(parent.store, TC_HOST_LISTS, &all, &error));
        assert_true(tc_document_next(&all, &(size_t){0}, &list));
        list.value = memcpy(bytes, list.value, list.value_size);
        bytes[8] = (unsigned char)!bad_weight;
        list.value_size -= !bad_weight;
        assert_true(tc_document_put(&all, list, &error));
        tc_document_write(parent.store, TC_HOST_LISTS, &all);
        free(all.bytes);
        assert_null(tc_pool_follow(&parent, pools[0], &error));
        assert_message(messages[bad_weight]);
        assert_true(pools[0]->next_follow > 0);
        pools[0]->next_follow = INT64_MAX;
        assert_string_equal(hosts_of(0), "ab");
    }
    finish();
}

TEST(a_pool_that_shares_no_list_is_never_outdated)
{
    start("");
    set_hosts(0, "a", 1);
    settings.value[TC_SHARE_HOSTS] = 0;
    set_hosts(1, "b", 1);
    set_hosts(1, "c", 1);
    assert_false(tc_pool_outdated(pools[1]));
    assert_string_equal(hosts_of(0), "a");
    finish();
}

int main(void)
{
    return run_every_test();
}
