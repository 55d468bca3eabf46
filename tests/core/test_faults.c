/* Library calls that fail. The linker routes each through a wrapper here. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "store/liveness.h"

#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int calls_made, calls_before_closing, failing_call;
static bool locks_fail;

static const char *failing_name;
static int failing_errno, failures_left;

/* The next so many calls of that name fail. */
static void fail_named(const char *name, int number, int times)
{
    failing_name = name;
    failing_errno = number;
    failures_left = times;
}

static bool fails_by_name(const char *name)
{
    if (failures_left == 0 || strcmp(name, failing_name) != 0)
        return false;
    failures_left--;
    errno = failing_errno;
    return true;
}

static int mend_and_tear_down(void **state)
{
    failing_call = failures_left = 0;
    locks_fail = false;
    return tear_down(state);
}

#undef CASE
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, mend_and_tear_down)

/* For calls whose failure need not be an error, and which are therefore not counted. */
#define WRAP_BY_NAME(type, name, parameters, arguments)                                            \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails_by_name(#name) ? -1 : __real_##name arguments;                                \
    }

#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (fails_by_name(#name))                                                                  \
            return failure;                                                                        \
        if ((locks_fail && strcmp(#name, "fstat64") == 0) || ++calls_made != failing_call)         \
            return __real_##name arguments;                                                        \
        errno = ENOSPC;                                                                            \
        return failure;                                                                            \
    }

/* clang-format off */
WRAP(void *, calloc, NULL, (size_t a, size_t b), (a, b))
WRAP(int, fchmod, -1, (int a, mode_t b), (a, b))
WRAP(int, fchown, -1, (int a, uid_t b, gid_t c), (a, b, c))
WRAP(int, fsync, -1, (int a), (a))
WRAP(int, getentropy, -1, (void *a, size_t b), (a, b))
WRAP(int, link, -1, (const char *a, const char *b), (a, b))
WRAP(int, fstat64, -1, (int a, void *b), (a, b))
WRAP(int, fallocate64, -1, (int a, int b, off_t c, off_t d), (a, b, c, d))
WRAP(ssize_t, pread64, -1, (int a, void *b, size_t c, off_t d), (a, b, c, d))
WRAP(void *, mmap64, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f),
     (a, b, c, d, e, f))
WRAP_BY_NAME(int, open64, (const char *a, int b, mode_t c), (a, b, c))
WRAP_BY_NAME(ssize_t, read, (int a, void *b, size_t c), (a, b, c))
WRAP_BY_NAME(ssize_t, write, (int a, const void *b, size_t c), (a, b, c))
WRAP_BY_NAME(int, flock, (int a, int b), (a, b))
/* clang-format on */

int __real_fcntl64(int fd, int command, void *lock);
int __wrap_fcntl64(int fd, int command, void *lock)
{
    errno = ENOLCK;
    return locks_fail || fails_by_name("fcntl64") ? -1 : __real_fcntl64(fd, command, lock);
}

static bool use_everything(void)
{
    char group[16];
    size_t length;
    tc_settings small, settings;
    snprintf(group, sizeof group, "%u", getegid());
    assert_true(parse_settings(&small, TC_FOR_STORE, "capacity=1"));
    assert_true(parse_settings(&settings, TC_FOR_POOL, "window=9 window_calls=off"));
    tc_breaker *hosts[2] = {NULL, NULL};
    locks_fail = true; /* A failure in taking the lock is no error, and has its own test. */
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, &small, group, &error);
    hosts[0] = store ? tc_breaker_new("a", 1, &settings, store, &error) : NULL;
    locks_fail = false;
    hosts[1] = hosts[0] ? tc_breaker_new("b", 1, &settings, NULL, &error) : NULL;
    tc_pool *pool =
        hosts[1] ? pool_of_letters(&(tc_parent){"p", 1, &settings, NULL}, NULL, "a", 1) : NULL;
    tc_scrapes scrapes = {0};
    char *text = pool ? tc_metrics_text(&scrapes, hosts, NULL, 2, &length, &error) : NULL;
    tc_name *names = text ? tc_store_names(store, &length, &error) : NULL;
    tc_name *unshared = names ? tc_store_unshared(store, &length, &error) : NULL;
    tc_settings of_keys = settings_for(TC_FOR_GROUP, "");
    tc_group *keys = unshared ? tc_group_new(&of_keys, &error) : NULL;
    bool done = keys != NULL;
    tc_group_free(keys);
    free(unshared);
    free(names);
    calls_before_closing = calls_made;
    free(text);
    tc_scrapes_clear(&scrapes);
    tc_pool_free(pool);
    tc_breaker_release(hosts[0]);
    tc_breaker_release(hosts[1]);
    tc_store_release(store);
    unlink(path_of("store"));
    return done;
}

static int lowest_free_descriptor(void)
{
    int fd = dup(0);
    close(fd);
    return fd;
}

TEST(each_failed_call_becomes_an_error_and_leaks_nothing)
{
    int descriptor = lowest_free_descriptor();
    calls_made = 0;
    assert_true(use_everything());
    assert_true(calls_before_closing >= 15);
    for (failing_call = calls_before_closing; failing_call > 0; failing_call--) {
        calls_made = 0;
        error = (tc_error){0};
        assert_false(use_everything());
        assert_message(error.kind == TC_ERROR_MEMORY ? "out of memory" : "No space left");
        assert_int_equal(lowest_free_descriptor(), descriptor);
    }
}

TEST(admit_and_record_allocate_nothing)
{
    tc_breaker *breaker = breaker_with("slow_call=1 max_concurrent=2 window=5");
    calls_made = 0;
    calls(breaker, 20, TC_FAILURE);
    now += 30;
    calls(breaker, 100, TC_SUCCESS);
    assert_int_equal(calls_made, 0);
}

TEST(in_a_file_that_cannot_be_locked_a_breaker_protects_its_own_process_and_says_why)
{
    locks_fail = true;
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breaker = breaker_in(store, "api", "max_concurrent=1");
    assert_true(tc_breaker_warning(breaker, &error));
    assert_message("cannot be locked");
    admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    assert_false(override_in(store, "api", "cooldown=5"));
    assert_int_equal(error.number, ENOLCK);
    assert_true(tc_anyone_alive(store)); /* when in doubt */
}

static void fail_call(int number)
{
    calls_made = 0;
    failing_call = number;
}

static tc_store *create_store(void)
{
    return open_store("store", TC_STORE_CREATE, "capacity=4");
}

TEST(a_change_without_memory_leaves_the_settings_as_they_were)
{
    tc_settings changes = changes_from("window_calls=5000");
    for (int round = 0; round < 6; round++) {
        bool (*change)(tc_breaker *, const tc_settings *, tc_error *) =
            round < 3 ? tc_breaker_configure : tc_fleet_override;
        tc_breaker *breaker = breaker_with(FIXED);
        fail_call(1 + round % 3);
        assert_false(change(breaker, &changes, &error));
        assert_int_equal(error.kind, TC_ERROR_MEMORY);
        assert_near(setting_of(breaker, TC_WINDOW_CALLS), 100);
        assert_true(change(breaker, &changes, &error));
        assert_near(setting_of(breaker, TC_WINDOW_CALLS), 5000);
    }
}

TEST(overrides_are_set_listed_and_applied_whole_or_not_at_all_without_memory)
{
    size_t count = 0;
    tc_store *store = create_store();
    tc_breaker *breaker = breaker_in(store, "api", FIXED);
    assert_true(override_in(store, "api", "cooldown=4"));
    for (int call = 1; fail_call(call), !override_in(store, "api", "cooldown=5"); call++) {
        assert_int_equal(error.kind, TC_ERROR_MEMORY);
        assert_near(setting_of(breaker, TC_COOLDOWN), 4);
    }
    for (int call = 1; call <= 2; call++) {
        fail_call(call);
        assert_null(tc_store_overrides(store, &count, &error));
        fail_call(call);
        assert_near(setting_of(breaker, TC_COOLDOWN), 4);
    }
    assert_near(setting_of(breaker, TC_COOLDOWN), 5);
}

TEST(a_shared_list_of_hosts_outlasts_each_failed_call)
{
    static const tc_host hosts[] = {{"a", 1, 1, false, 0}, {"b", 1, 2, false, 0}};
    tc_settings settings = settings_for(TC_FOR_POOL, "store=path share_hosts=true");
    tc_parent parent = {"pool", 4, &settings, create_store()};
    breaker_in(parent.store, "api", FIXED); /* takes the lock */
    tc_pool *first = tc_pool_of_hosts(&parent, NULL, hosts, 1, &error), *pools[3] = {NULL};
    assert_non_null(first);
    /* One worker sets the hosts, one starts and adopts them, and one follows. */
    for (int way = 0; way < 3; way++) {
        int call = 0;
        while (!pools[way]) {
            assert_in_range(++call, 1, 100);
            fail_call(call);
            pools[way] = way == 0   ? tc_pool_of_hosts(&parent, first, hosts, 2, &error)
                         : way == 1 ? tc_pool_of_hosts(&parent, NULL, hosts, 1, &error)
                                    : tc_pool_follow(&parent, first, &error);
            if (!pools[way])
                assert_int_equal(error.kind, TC_ERROR_MEMORY);
        }
        assert_true(call > 2);
        assert_int_equal(tc_pool_size(pools[way]), 2);
        assert_near(tc_pool_host(pools[way], 1).weight, 2);
    }
    for (int way = 0; way < 3; way++)
        tc_pool_free(pools[way]);
    tc_pool_free(first);
}

TEST(a_full_disk_leaves_no_file_and_an_interrupted_write_is_repeated)
{
    fail_named("write", ENOSPC, 1);
    assert_null(tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error));
    assert_message("cannot be created: No space left");
    assert_int_equal(access(path_of("store"), F_OK), -1);
    fail_named("write", EINTR, 2);
    assert_int_equal(tc_store_capacity(create_store()), 4);
    assert_int_equal(failures_left, 0);
}

TEST(a_store_is_made_whether_or_not_its_folder_can_be_locked)
{
    fail_named("flock", ENOLCK, 1);
    assert_int_equal(tc_store_capacity(open_store("a", TC_STORE_CREATE, "capacity=2")), 2);
    fail_named("flock", EWOULDBLOCK, 3);
    assert_int_equal(tc_store_capacity(open_store("b", TC_STORE_CREATE, "capacity=3")), 3);
    assert_int_equal(failures_left, 0);
}

TEST(a_racer_that_makes_the_file_first_is_no_error)
{
    bool in_group;
    tc_new_file contents = {"x", 1, 1, 0600, -1};
    fail_named("link", EEXIST, 1);
    assert_true(tc_os_create(path_of("store"), &contents, &in_group));
    assert_int_equal(access(path_of("store"), F_OK), -1); /* The loser's file is dropped. */
}

TEST(a_file_with_holes_opens_where_they_cannot_be_filled)
{
    tc_store *store = create_store();
    assert_true(truncate(path_of("store"), (off_t)store->size + (1 << 24)) == 0);
    fail_named("fallocate64", EOPNOTSUPP, 1);
    assert_true(tc_os_reserve(&store->file));
    fail_named("fallocate64", ENOSPC, 1);
    assert_false(tc_os_reserve(&store->file));
    fail_named("fstat64", EIO, 1);
    assert_false(tc_os_reserve(&store->file));
    assert_int_equal(errno, EIO);
}

TEST(a_store_works_on_a_system_that_does_not_tell_its_boot)
{
    uint64_t id[4];
    fail_named("open64", ENOENT, 1);
    assert_false(tc_os_boot(id));
    fail_named("read", EIO, 1);
    tc_store *store = create_store();
    assert_int_equal((uint32_t)store->boot, 0);
    tc_breaker *breaker = breaker_in(store, "api", "failure_threshold=1");
    calls(breaker, 1, TC_FAILURE);
    assert_int_equal(state_of(breaker_in(store, "api", "failure_threshold=1")), TC_OPEN);
}

TEST(a_worker_that_may_not_reopen_the_file_still_shows_that_it_lives)
{
    tc_store *store = create_store();
    for (int refusals = 0; refusals <= 2; refusals++) {
        tc_os_life_lock lock;
        uint64_t byte = 7 + (uint64_t)refusals;
        assert_false(tc_os_life_locked(&store->file, byte, 1));
        fail_named("open64", EACCES, refusals);
        assert_true(tc_os_life_lock_take(&lock, &store->file, byte));
        assert_int_equal(failures_left, 0);
        assert_true(tc_os_life_locked(&store->file, byte, 1));
        tc_os_life_lock_drop(&lock);
    }
}

TEST(a_lock_that_was_refused_is_not_taken_in_a_form_that_two_can_have)
{
    tc_os_life_lock lock;
    tc_store *store = create_store();
    fail_named("fcntl64", EAGAIN, 1);
    assert_false(tc_os_life_lock_take(&lock, &store->file, 7));
    assert_int_equal(errno, EAGAIN);
}

TEST(a_descriptor_that_now_belongs_to_another_file_is_not_trusted)
{
    tc_os_life_lock lock;
    tc_store *store = create_store();
    tc_file stale = store->file;
    stale.id.device++;
    assert_false(tc_os_life_lock_take(&lock, &stale, 7));
    assert_int_equal(errno, EBADF);
    assert_true(tc_os_life_locked(&stale, 7, 1));
    tc_os_close(&stale);
    assert_true(tc_os_is_open(&store->file));

    fail_named("fstat64", EBADF, 1);
    assert_null(tc_store_open(path_of("store"), TC_STORE_ATTACH, NULL, NULL, &error));
    assert_message("open it only after becoming a daemon");
}

TEST(opening_waits_while_another_process_has_the_file_to_itself)
{
    create_store();
    fail_named("open64", EAGAIN, 3);
    assert_int_equal(tc_store_capacity(open_store("store", TC_STORE_VIEW, "")), 4);
    assert_int_equal(failures_left, 0);
}

TEST(a_store_never_takes_the_place_of_a_closed_standard_stream)
{
    create_store();
    int input = dup(STDIN_FILENO);
    close(STDIN_FILENO);
    tc_store *view = open_store("store", TC_STORE_VIEW, "");
    assert_int_equal(dup(input), STDIN_FILENO);
    close(input);
    assert_true(view->file.handle > STDERR_FILENO);
}

TEST(a_path_without_a_folder_is_in_the_working_one)
{
    int before = open(".", O_RDONLY);
    assert_true(before >= 0);
    assert_int_equal(chdir(path_of("")), 0);
    tc_store *store = tc_store_open("store", TC_STORE_CREATE, NULL, NULL, &error);
    assert_int_equal(fchdir(before), 0);
    close(before);
    assert_ptr_equal(open_store("store", TC_STORE_ATTACH, ""), store);
    tc_store_release(store);
}

TEST(an_import_that_meets_a_failed_call_leaks_nothing_and_can_be_repeated)
{
    unpack_old_store(2);
    int descriptor = lowest_free_descriptor(), call = 0;
    tc_store *store = NULL;
    while (!store) {
        assert_in_range(++call, 1, 100);
        assert_int_equal(lowest_free_descriptor(), descriptor);
        fail_call(call);
        store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    }
    fail_call(0);
    assert_int_equal(names_in(store), 8);
    tc_store_release(store);
}

TEST(no_file_is_made_for_a_group_that_it_cannot_be_given_to)
{
    char group[16];
    snprintf(group, sizeof group, "%u", getegid());
    fail_named("fchown", EPERM, 1);
    assert_null(tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, group, &error));
    assert_message("cannot be given to unix_group");
    assert_int_equal(access(path_of("store"), F_OK), -1);
}

TEST(a_creator_does_not_wait_for_good_for_one_that_is_stopped)
{
    fail_named("flock", EWOULDBLOCK, 1000000);
    assert_int_equal(tc_store_capacity(create_store()), 4);
}

int main(void)
{
    return run_every_test();
}
