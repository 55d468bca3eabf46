/* Processes that fork, race, stop and die. A child reports by its exit status. */
#define _GNU_SOURCE
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, CALLS = 50000 };

static tc_breaker *breaker;
static tc_permit inherited;

static void share(const char *settings)
{
    breaker = breaker_in(open_store("store", TC_STORE_CREATE, ""), "api", settings);
}

/* Searches for the dead are spaced out, by 50 ms at most. */
static tc_result try_after_a_pause(void)
{
    usleep(51000);
    return try_call(breaker);
}

static bool hold_a_call(void)
{
    tc_permit permit;
    return !tc_refused(tc_admit(breaker, &permit, 0, 0, now)) && raise(SIGSTOP) == 0;
}

static bool hold_a_call_and_close_the_file(void)
{
    tc_permit permit;
    tc_admit(breaker, &permit, 0, 0, now);
    close(open(path_of("store"), O_RDONLY));
    return raise(SIGSTOP) == 0;
}

static bool lose_access(void)
{
    return geteuid() == 0 ? setuid(NOBODY) == 0 : chmod(path_of("store"), 0) == 0;
}

static bool hold_a_call_as_a_worker(void)
{
    if (!lose_access())
        return false;
    tc_store *again = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    tc_permit permit;
    tc_admit(breaker, &permit, 0, 0, now);
    tc_store_release(again);
    return again && raise(SIGSTOP) == 0;
}

TEST(a_stopped_process_keeps_its_place_and_a_killed_one_gives_it_back)
{
    bool (*const holders[])(void) = {hold_a_call, hold_a_call_and_close_the_file,
                                     hold_a_call_as_a_worker};
    share(FIXED "max_concurrent=1");
    for (int i = 0; i < 3; i++) {
        pid_t pid = stopped(spawn(holders[i]));
        assert_int_equal(try_after_a_pause(), TC_REJECTED_FULL);
        assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 1);
        kill_9(pid);
        assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
        assert_int_equal(try_after_a_pause(), 0);
    }
}

static bool stay_idle(void)
{
    return raise(SIGSTOP) == 0;
}

TEST(a_killed_workers_calls_do_not_pass_to_the_one_that_takes_its_place)
{
    share("max_concurrent=1");
    kill_9(stopped(spawn(hold_a_call)));
    pid_t pid = stopped(spawn(stay_idle));
    assert_int_equal(try_call(breaker), 0);
    kill_9(pid);
}

TEST(a_killed_process_causes_no_stall)
{
    share("slow_call=1 stall_threshold=1");
    kill_9(stopped(spawn(hold_a_call)));
    now += 5;
    assert_int_equal(try_call(breaker), 0);
    pid_t pid = stopped(spawn(hold_a_call));
    now += 5;
    assert_true(try_call(breaker) & TC_CHANGED);
    kill_9(pid);
}

TEST(a_killed_probe_is_replaced_without_waiting_for_its_timeout)
{
    unsigned running, reported, failed;
    share(FIXED);
    tc_trip(breaker, 0, now);
    pid_t pid = stopped(spawn(hold_a_call));
    for (int i = 0; i < 100; i++)
        assert_int_equal(try_call(breaker), TC_REJECTED_OPEN);
    kill_9(pid);
    tc_fleet_probes(breaker, &running, &reported, &failed, now);
    assert_int_equal(running, 0);
    assert_int_equal(try_after_a_pause(), TC_PROBE);
}

static bool has_the_copy_to_itself(void)
{
    tc_permit own, extra;
    bool admitted_own = !tc_refused(tc_admit(breaker, &own, 0, 0, now));
    tc_record(breaker, &inherited, TC_IGNORED, now);
    return admitted_own && tc_refused(tc_admit(breaker, &extra, 0, 0, now));
}

TEST(a_fork_during_a_call_does_not_leave_the_child_rejecting)
{
    for (int probing = 0; probing < 2; probing++) {
        breaker = breaker_with("max_concurrent=1 slow_call=1");
        if (probing)
            tc_trip(breaker, 0, now);
        inherited = admitted(breaker);
        join(spawn(has_the_copy_to_itself));
    }
}

static bool report_the_inherited_call(void)
{
    tc_record(breaker, &inherited, TC_SUCCESS, now);
    return true;
}

TEST(a_child_cannot_settle_its_parents_shared_probe)
{
    share(FIXED "max_concurrent=1");
    tc_trip(breaker, 0, now);
    inherited = admitted(breaker);
    join(spawn(report_the_inherited_call));
    assert_int_equal(state_of(breaker), TC_HALF_OPEN);
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 1);
}

static bool is_denied(void)
{
    return lose_access() && !tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error) &&
           error.number == EACCES && strstr(error.message, path_of("store"));
}

TEST(a_denied_permission_is_named)
{
    tc_store_release(tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error));
    join(spawn(is_denied));
}

static bool counts_with_no_descriptor_to_spare(void)
{
    tc_permit permit;
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0 &&
           tc_admit(breaker, &permit, 0, 0, now) == 0 && (permit.flags & TC_PERMIT_IN_FLIGHT);
}

TEST(a_process_out_of_descriptors_still_counts_its_calls)
{
    share(FIXED "max_concurrent=1");
    join(spawn(counts_with_no_descriptor_to_spare));
}

static bool log_with_no_standard_streams(void)
{
    tc_permit permit;
    tc_settings settings;
    parse_settings(&settings, TC_FOR_BREAKER, FIXED "max_concurrent=1");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    tc_admit(tc_breaker_new("api", 3, &settings, store, &error), &permit, 0, 0, now);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dprintf(fd, "a line for the log\n");
    return true;
}

TEST(the_file_never_takes_the_place_of_a_closed_standard_stream)
{
    join(spawn(log_with_no_standard_streams));
    open_store("store", TC_STORE_ATTACH, "");
}

enum { DESCRIPTORS = 64 };

static bool become_a_daemon_and_call(void)
{
    int log = open(path_of("log"), O_RDWR | O_CREAT, 0600);
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
        dup2(log, fd);
    tc_permit permit;
    bool sound = tc_admit(breaker, &permit, 0, 0, now) == TC_REJECTED_FULL &&
                 !tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error) &&
                 strstr(error.message, "closed its descriptor");
    tc_breaker_release(breaker);
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        sound = sound && fcntl(fd, F_GETFD) >= 0;
    return sound;
}

TEST(a_process_that_reuses_the_descriptor_harms_neither_the_others_nor_its_new_file)
{
    tc_settings settings = settings_for(TC_FOR_BREAKER, FIXED "max_concurrent=1");
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    breaker = keep(tc_breaker_new("api", 3, &settings, store, &error));
    tc_store_release(store);
    admitted(breaker);
    join(spawn(become_a_daemon_and_call));
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 1);
}

static bool create_and_fail_once(void)
{
    tc_settings small;
    raise(SIGSTOP);
    parse_settings(&small, TC_FOR_STORE, "capacity=1");
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, &small, NULL, &error);
    tc_breaker *mine =
        store ? tc_breaker_new("api", 3, tc_breaker_settings(breaker), store, &error) : NULL;
    tc_permit permit;
    return mine && tc_admit(mine, &permit, 0, 0, now) == 0 &&
           tc_record(mine, &permit, TC_FAILURE, now);
}

TEST(thirty_two_creators_get_one_file_and_one_slot_even_if_their_turns_never_come)
{
    breaker = breaker_with("failure_threshold=100");
    for (int blocked = 0; blocked < 2; blocked++) {
        pid_t pids[32];
        int folder = open(path_of(""), O_RDONLY);
        if (blocked)
            assert_int_equal(flock(folder, LOCK_EX), 0);
        for (int i = 0; i < 32; i++)
            pids[i] = stopped(spawn(create_and_fail_once));
        for (int i = 0; i < 32; i++)
            kill(pids[i], SIGCONT);
        for (int i = 0; i < 32; i++)
            join(pids[i]);
        close(folder);
        tc_store *store = open_store("store", TC_STORE_ATTACH, "");
        assert_near(stat_of(watcher_of(store, "api"), TC_STAT_FAILURES), 32);
        unlink(path_of("store"));
    }
}

static void *call_in_turn(void *unused)
{
    for (int i = 0; i < CALLS; i++) {
        tc_permit permit;
        tc_admit(breaker, &permit, 0, 0, now);
        tc_record(breaker, &permit, i % 5 ? TC_SUCCESS : TC_FAILURE, now);
    }
    return unused;
}

static bool call_from_four_threads(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, call_in_turn, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return true;
}

TEST(lifetime_counts_are_exact_over_four_processes_of_four_threads)
{
    pid_t pids[4];
    share("failure_rate=0.9");
    for (int i = 0; i < 4; i++)
        pids[i] = spawn(call_from_four_threads);
    for (int i = 0; i < 4; i++)
        join(pids[i]);
    assert_near(stat_of(breaker, TC_STAT_SUCCESSES), 16 * CALLS * 0.8);
    assert_near(stat_of(breaker, TC_STAT_FAILURES), 16 * CALLS * 0.2);
}

/* Cycles through every state, on a clock of its own that stays behind the test's. */
static bool churn(void)
{
    unsigned seed = (unsigned)getpid();
    double time = now;
    raise(SIGSTOP);
    for (long round = 0; round < 100000000; round++) {
        tc_permit permits[2];
        for (int i = 0; i < 2; i++)
            tc_admit(breaker, &permits[i], 0, 0, time += 0.3);
        for (int i = 0; i < 2; i++)
            tc_record(breaker, &permits[i], rand_r(&seed) % 3 ? TC_SUCCESS : TC_FAILURE, time);
        if (time > now + 1e5)
            time = now;
    }
    return false;
}

/* From wherever it was left, it must recover by itself, then open on exactly the right call. */
static void assert_decides_correctly(void)
{
    now += 2e5;
    for (int i = 0; i < 40; i++) {
        tc_permit permit;
        tc_admit(breaker, &permit, 0, 0, now += 2);
        tc_record(breaker, &permit, TC_SUCCESS, now);
    }
    assert_int_equal(state_of(breaker), TC_CLOSED);
    now += 100;
    calls(breaker, 10, TC_SUCCESS);
    assert_near(stat_of(breaker, TC_STAT_CALLS_IN_WINDOW), 10);
    assert_near(stat_of(breaker, TC_STAT_FAILURE_RATE), 0);
    bool timed = tc_breaker_settings(breaker)->value[TC_WINDOW] > 0;
    assert_false(calls(breaker, timed ? 9 : 4, TC_FAILURE) & TC_CHANGED);
    assert_true(calls(breaker, 1, TC_FAILURE) & TC_CHANGED);
}

/* KILLS in the environment sets the number of rounds for each kind of window. */
TEST(kills_and_stops_at_random_points_leave_it_deciding_correctly)
{
    static const char *const settings[] = {
        "window_calls=10 min_calls=4 cooldown=1 probes=2 probe_timeout=9 max_concurrent=9",
        "window=9 min_calls=4 cooldown=1 probes=2 probe_timeout=9 slow_call=2 stall_threshold=5"};
    long rounds = asked_or("KILLS", 25);
    unsigned seed = 1;
    for (long round = 0; round < 2 * rounds; round++) {
        if (round % rounds == 0)
            share(settings[round / rounds]);
        pid_t victim = stopped(spawn(churn)), sleeper = stopped(spawn(churn));
        kill(victim, SIGCONT);
        kill(sleeper, SIGCONT);
        usleep(500 + (unsigned)rand_r(&seed) % 3000);
        kill(sleeper, SIGSTOP);
        kill_9(victim);
        stopped(sleeper);
        assert_decides_correctly();
        kill_9(sleeper);
        assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 0);
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
}

/* Calls of 50 ms, in eights, with an outage now and then. */
static bool churn_adaptively(void)
{
    double time = now;
    raise(SIGSTOP);
    for (long round = 0; round < 100000000; round++) {
        tc_permit permits[8];
        for (int i = 0; i < 8; i++)
            tc_admit(breaker, &permits[i], 0, 0, time);
        time += 0.05;
        for (int i = 0; i < 8; i++)
            tc_record(breaker, &permits[i], round % 200 < 150 ? TC_SUCCESS : TC_FAILURE, time);
    }
    return false;
}

TEST(kills_and_stops_neither_wedge_an_adaptive_breaker_nor_poison_what_it_knows)
{
    unsigned seed = 1;
    share("adaptive=true");
    for (long round = asked_or("KILLS", 25); round > 0; round--) {
        pid_t victim = stopped(spawn(churn_adaptively)), sleeper = stopped(spawn(churn_adaptively));
        kill(victim, SIGCONT);
        kill(sleeper, SIGCONT);
        usleep(500 + (unsigned)rand_r(&seed) % 3000);
        kill(sleeper, SIGSTOP);
        kill_9(victim);
        stopped(sleeper);
        double latency = stat_of(breaker, TC_STAT_USUAL_LATENCY);
        assert_false(latency < 0.04 || latency > 0.06);

        /* A probe's verdict may have been left unapplied, and its cool-down begins when it is. */
        tc_permit permit;
        tc_result result = tc_admit(breaker, &permit, 0, 0, now += 1e6);
        tc_record(breaker, &permit, TC_IGNORED, now);
        now += 300;
        for (int i = 0; i < 1000; i++) {
            result = tc_admit(breaker, &permit, 0, 0, now);
            tc_record(breaker, &permit, TC_SUCCESS, now += 0.05);
            assert_true(i < 500 || (result & ~(tc_result)TC_WARNING) == 0);
        }
        assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
        for (int i = 0; i < 100 && !(result & TC_CHANGED); i++) {
            now += 0.05;
            result = calls(breaker, 1, TC_FAILURE);
        }
        assert_int_equal(tc_new_reason(result), TC_REASON_FAILURE_RUN);
        kill_9(sleeper);
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
}

int main(void)
{
    return run_every_test();
}
