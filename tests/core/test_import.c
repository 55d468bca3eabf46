/* Files that earlier releases made. tests/sharing/test_import.py runs those releases. The linker
 * routes the steps of writing a new file through wrappers here. */
#define _GNU_SOURCE
#include "store/format2.h"
#include "store/store.h"

#include "support.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CAPACITY = 8, NOBODY = 65534 };

/* The samples, as words. */
static uint64_t image[1 << 16];
static size_t image_size;

static size_t read_store(void *bytes)
{
    FILE *file = fopen(path_of("store"), "rb");
    size_t size = fread(bytes, 1, sizeof image, file);
    fclose(file);
    return size;
}

static void write_image(void)
{
    remove(path_of("store"));
    FILE *file = fopen(path_of("store"), "wb");
    assert_int_equal(fwrite(image, 1, image_size, file), image_size);
    fclose(file);
}

static old_slot *slot_named(const char *name)
{
    old_slot *slot = (old_slot *)((char *)image + sizeof(old_header) + (size_t)16 * CAPACITY);
    while (strcmp(slot->name, name) != 0)
        slot++;
    return slot;
}

/* Begins a test afresh. Without their stamps, the breakers keep what a reboot would clear. */
static void unpack(int format)
{
    assert_int_equal(tear_down(NULL), 0);
    assert_int_equal(set_up(NULL), 0);
    unpack_old_store(format);
    image_size = read_store(image);
    for (int i = 0; i < CAPACITY; i++)
        slot_named("payments")[i].boot = 0;
    write_image();
}

static void assert_untouched(void)
{
    static uint64_t after[sizeof image / sizeof *image];
    assert_int_equal(read_store(after), image_size);
    assert_memory_equal(after, image, image_size);
}

static void assert_first_four(tc_store *store)
{
    static const double counts[] = {30, 5, 2, 3, 4, 1};
    tc_breaker *payments = watcher_of(store, "payments");
    for (tc_stat stat = TC_STAT_SUCCESSES; stat <= TC_STAT_OPENED; stat++)
        assert_near(stat_of(payments, stat), counts[stat]);
    assert_near(stat_of(payments, TC_STAT_CALLS_IN_WINDOW), 35);
    assert_near(stat_of(payments, TC_STAT_FAILURE_RATE), 5 / 35.0);
    tc_settings expected =
        settings_for(TC_FOR_BREAKER,
                     "failure_threshold=5 failure_rate=0.9 min_calls=11 window_calls=2000 "
                     "slow_call=2 slow_rate=0.8 stall_threshold=6 cooldown=7 cooldown_factor=1.5 "
                     "cooldown_max=70 jitter=0.1 probes=3 probe_tolerance=1 probe_timeout=9 "
                     "max_concurrent=8");
    assert_true(tc_changes_equal(tc_breaker_settings(payments), &expected));
    expected = settings_for(TC_FOR_BREAKER, FIXED);
    assert_true(tc_changes_equal(tc_breaker_settings(watcher_of(store, "search")), &expected));
    assert_int_equal(state_of(watcher_of(store, "search")), TC_FORCED_OPEN);
    assert_int_equal(state_of(watcher_of(store, "mail")), TC_DISABLED);
    assert_near(setting_of(watcher_of(store, "café[\"eu\"]"), TC_WINDOW), 30);
}

static void assert_whole(tc_store *store, int format)
{
    assert_int_equal(tc_store_capacity(store), CAPACITY);
    assert_int_equal(names_in(store), 4 * format);
    assert_first_four(store);
    if (format == 1)
        return;
    tc_role role;
    tc_history history;
    tc_breaker *timed = watcher_of(store, "timed");
    assert_near(setting_of(timed, TC_MAX_CONCURRENT), 7);
    assert_near(stat_of(timed, TC_STAT_CALLS_IN_WINDOW), 8);
    assert_near(stat_of(timed, TC_STAT_FAILURE_RATE), 0.25);
    assert_near(stat_of(timed, TC_STAT_CONSECUTIVE_FAILURES), 2);
    tc_read_history(timed, &history);
    assert_int_equal(history.count, 1);
    assert_string_equal(history.entries[0].cause, "max_concurrent=7");
    assert_true(fabs(stat_of(watcher_of(store, "learned"), TC_STAT_USUAL_LATENCY) - 0.012) < 0.003);
    assert_true(tc_breaker_role(watcher_of(store, "p[a]"), &role) && role.weight == 3);
}

TEST(a_view_reads_either_format_whole_and_changes_no_file)
{
    for (int format = 1; format <= 2; format++) {
        unpack(format);
        assert_whole(open_store("store", TC_STORE_VIEW, ""), format);
        assert_untouched();
    }
}

TEST(a_worker_or_a_command_replaces_either_format_with_a_whole_store)
{
    for (int round = 0; round < 4; round++) {
        unpack(1 + round % 2);
        tc_store *store = open_store("store", round < 2 ? TC_STORE_CREATE : TC_STORE_ATTACH, "");
        assert_whole(store, 1 + round % 2);
        assert_whole(open_store("store", TC_STORE_VIEW, ""), 1 + round % 2);
        assert_int_equal(store->header->preamble.version, TC_FORMAT);
        now = 9e6; /* past the deadline, and within the first tick of the time window */
        assert_true(calls(watcher_of(store, "payments"), 3, TC_SUCCESS) & TC_CHANGED);
        assert_true(tc_store_remove(store, "mail", 4, &error));
    }
}

TEST(a_worker_takes_the_shared_hosts_and_one_with_another_window_leaves_the_old_one)
{
    unpack(2);
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_settings settings = settings_for(TC_FOR_POOL, "share_hosts=true store=path");
    tc_pool *pool = pool_of_letters(&(tc_parent){"p", 1, &settings, store}, NULL, "a", 1);
    assert_int_equal(tc_pool_size(pool), 2);
    assert_near(tc_pool_host(pool, 0).weight, 3);
    tc_pool_free(pool);

    tc_breaker *timed = watcher_of(store, "timed");
    calls(breaker_in(store, "timed", "window=5"), 1, TC_SUCCESS);
    assert_near(stat_of(timed, TC_STAT_CALLS_IN_WINDOW), 9);
}

TEST(an_old_name_that_looks_like_a_member_gives_way_unless_a_worker_claims_it)
{
    tc_settings settings = settings_for(TC_FOR_GROUP, ""), plain = settings_for(TC_FOR_BREAKER, "");
    const char *name = "café[\"eu\"]";
    for (int claimed = 0; claimed < 2; claimed++) {
        unpack(1);
        tc_store *store = open_store("store", TC_STORE_CREATE, "");
        if (claimed)
            tc_breaker_release(tc_breaker_new(name, strlen(name), &plain, store, &error));
        for (const char *key = "abcdefgh"; *key; key++)
            keep(tc_member_new(&(tc_parent){"g", 1, &settings, store}, key, 1, &error));
        tc_breaker *found = tc_store_get(store, name, strlen(name), &error);
        assert_int_equal(found != NULL, claimed);
        tc_breaker_release(found);
        assert_int_equal(state_of(watcher_of(store, "search")), TC_FORCED_OPEN);
    }
}

TEST(what_was_timed_before_a_reboot_is_cleared)
{
    unpack(1);
    slot_named("payments")->boot = 2;
    write_image();
    tc_breaker *payments = watcher_of(open_store("store", TC_STORE_CREATE, ""), "payments");
    assert_int_equal(state_of(payments), TC_CLOSED);
    assert_near(stat_of(payments, TC_STAT_SUCCESSES), 30);
}

TEST(an_old_workers_probe_is_not_waited_for)
{
    unpack(1);
    old_slot *slot = slot_named("search");
    slot->control = TC_REASON_COOLDOWN;
    slot->probes[0] = (uint64_t)(now * 1000); /* running, since this millisecond */
    write_image();
    assert_int_equal(try_call(watcher_of(open_store("store", TC_STORE_CREATE, ""), "search")),
                     TC_PROBE);
}

TEST(a_file_of_the_wrong_size_is_refused_and_left_alone)
{
    for (int format = 1; format <= 2; format++) {
        unpack(format);
        image_size -= 8;
        write_image();
        assert_null(tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error));
        assert_message("is truncated");
        assert_untouched();
    }
    /* An upgrade from format 1 to 2 that was killed had made the file longer. */
    unpack(2);
    size_t longer = image_size;
    unpack(1);
    image_size = longer;
    write_image();
    assert_whole(open_store("store", TC_STORE_CREATE, ""), 1);
}

TEST(a_torn_name_is_left_out_and_torn_settings_give_way_to_the_older_copy)
{
    unpack(1);
    old_slot *search = slot_named("search");
    search->settings[!search->newest] = search->settings[search->newest];
    search->settings[search->newest].values[TC_COOLDOWN]++;
    slot_named("mail")->name[0] = 'n';
    write_image();
    tc_store *store = open_store("store", TC_STORE_VIEW, "");
    assert_int_equal(names_in(store), 3);
    assert_near(setting_of(watcher_of(store, "search"), TC_COOLDOWN), 30);
}

TEST(damage_to_any_one_word_costs_at_most_one_name)
{
    unpack(2);
    write_image();
    FILE *file = fopen(path_of("store"), "r+b");
    for (size_t at = sizeof(tc_preamble) / 8; at < image_size / 8; at++) {
        /* The count of the slots in use is left alone. */
        for (int way = 0; image[at] && at != offsetof(old_header, slots_used) / 8 && way < 3;
             way++) {
            uint64_t word = way == 0 ? UINT64_MAX : way == 1 ? image[at] + 1 : image[at];
            fseek(file, (long)at * 8, SEEK_SET);
            assert_int_equal(fwrite(&word, 8, 1, file) + (size_t)fflush(file), 1);
            tc_store *view = tc_store_open(path_of("store"), TC_STORE_VIEW, NULL, NULL, &error);
            assert_in_range(names_in(view), 7, 8);
            tc_store_release(view);
        }
    }
    fclose(file);
}

TEST(a_command_leaves_the_file_to_old_workers_and_a_worker_does_not_wait_for_them)
{
    tc_file file;
    tc_os_life_lock old_worker;
    unpack(2);
    assert_true(tc_os_open(&file, path_of("store"), true));
    assert_true(tc_os_life_lock_take(&old_worker, &file, 1 << 30));
    assert_null(tc_store_open(path_of("store"), TC_STORE_ATTACH, NULL, NULL, &error));
    assert_message("in use by workers of an earlier release");
    assert_untouched();
    void *kept = tc_os_map(&file, image_size, false);
    assert_whole(open_store("store", TC_STORE_CREATE, ""), 2);
    assert_memory_equal(kept, image, image_size);
    tc_os_unmap(kept, image_size);
    tc_os_life_lock_drop(&old_worker);
    tc_os_close(&file);
}

static int steps_to_stop, steps_to_failure;

#define STEP(type, name, parameters, arguments)                                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (steps_to_stop && --steps_to_stop == 0)                                                 \
            raise(SIGSTOP);                                                                        \
        errno = ENOSPC;                                                                            \
        return steps_to_failure && --steps_to_failure == 0 ? -1 : __real_##name arguments;         \
    }

#ifdef _WIN32
TEST(a_worker_finishes_an_import_that_was_killed_after_it_moved_the_old_file_away)
{
    char next[600];
    unpack(2);
    tc_store_release(tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error));
    snprintf(next, sizeof next, "%s", path_of("store.tripcoil-next"));
    assert_int_equal(rename(path_of("store"), next), 0);
    assert_whole(open_store("store", TC_STORE_CREATE, ""), 2);
}
#else
/* clang-format off */
STEP(ssize_t, write, (int a, const void *b, size_t c), (a, b, c))
STEP(int, fsync, (int a), (a))
STEP(int, rename, (const char *a, const char *b), (a, b))
/* clang-format on */

static size_t drafts(void)
{
    glob_t found = {0};
    size_t count = glob(path_of(".tripcoil*"), 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

TEST(an_import_that_cannot_write_says_why_and_changes_nothing)
{
    unpack(2);
    tc_store *store = NULL;
    for (int step = 1; !store; step++) {
        assert_untouched();
        steps_to_failure = step;
        store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
        assert_message("No space left");
        assert_int_equal(drafts(), 0);
    }
    steps_to_failure = 0;
    assert_whole(store, 2);
    tc_store_release(store);
}

static bool import_and_count(void)
{
    tc_permit permit;
    raise(SIGSTOP);
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    tc_breaker *mail = store ? tc_store_get(store, "mail", 4, &error) : NULL;
    return mail && tc_admit(mail, &permit, 0, 0, now) == 0 &&
           tc_record(mail, &permit, TC_FAILURE, now);
}

TEST(sixteen_that_wait_for_an_import_that_is_killed_all_share_one_whole_store)
{
    /* The last is the rename. */
    unpack(2);
    steps_to_stop = 1000;
    open_store("store", TC_STORE_CREATE, "");
    int steps = 1000 - steps_to_stop;
    for (int step = steps; step > 0; step -= step > steps - 2 ? 1 : 6) {
        pid_t pids[16];
        steps_to_stop = 0;
        unpack(2);
        steps_to_stop = step;
        pid_t first = stopped(spawn(import_and_count));
        steps_to_stop = 0;
        kill(first, SIGCONT);
        stopped(first);
        for (int i = 0; i < 16; i++)
            kill(pids[i] = stopped(spawn(import_and_count)), SIGCONT);
        assert_untouched();
        kill_9(first);
        for (int i = 0; i < 16; i++)
            join(pids[i]);
        tc_store *store = open_store("store", TC_STORE_ATTACH, "");
        assert_near(stat_of(watcher_of(store, "mail"), TC_STAT_FAILURES), 16);
        assert_whole(store, 2);
    }
}

TEST(the_new_file_has_the_owner_the_group_and_the_mode_of_the_old)
{
    struct stat before, after;
    unpack(1);
    assert_true(geteuid() != 0 || chown(path_of("store"), NOBODY, 54321) == 0);
    assert_int_equal(chmod(path_of("store"), 0664) + stat(path_of("store"), &before), 0);
    open_store("store", TC_STORE_CREATE, "mode=384");
    assert_int_equal(stat(path_of("store"), &after), 0);
    assert_int_not_equal(after.st_ino, before.st_ino);
    assert_true(after.st_uid == before.st_uid && after.st_gid == before.st_gid);
    assert_int_equal(after.st_mode, before.st_mode);
}

static bool is_refused_but_can_look(void)
{
    return (geteuid() != 0 || setuid(NOBODY) == 0) &&
           !tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error) &&
           error.number == EACCES && strstr(error.message, "a new file in its folder") &&
           tc_store_open(path_of("store"), TC_STORE_VIEW, NULL, NULL, &error);
}

TEST(a_folder_that_cannot_be_written_is_named_as_the_cause)
{
    unpack(2);
    assert_int_equal(chmod(path_of("store"), 0666) + chmod(path_of(""), 0555), 0);
    join(spawn(is_refused_but_can_look));
    assert_int_equal(chmod(path_of(""), 0755), 0);
    assert_untouched();
}
#endif

int main(void)
{
    return run_every_test();
}
