/* Making the file, and refusing files that are not stores. */
#define _GNU_SOURCE
#include "support.h"

#include "store/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char good[1 << 21];

static size_t read_file(const char *file, char *bytes)
{
    int fd = open(path_of(file), O_RDONLY);
    ssize_t size = read(fd, bytes, sizeof good);
    assert_true(size >= 0);
    close(fd);
    return (size_t)size;
}

static void write_file(const char *file, const void *bytes, size_t size)
{
    int fd = open(path_of(file), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(fd, bytes, size), size);
    close(fd);
}

static size_t make_good(void)
{
    open_store("good", TC_STORE_CREATE, "capacity=1");
    return read_file("good", good);
}

static void refused(const char *file, tc_access access, const char *cause)
{
    assert_null(tc_store_open(path_of(file), access, NULL, NULL, &error));
    assert_message(path_of(file));
    assert_message(cause);
}

static void refused_untouched(const void *bytes, size_t size, const char *cause)
{
    static char after[sizeof good];
    write_file("bad", bytes, size);
    for (tc_access access = TC_STORE_CREATE; access <= TC_STORE_VIEW; access++)
        refused("bad", access, cause);
    assert_int_equal(error.kind, TC_ERROR_FORMAT);
    assert_int_equal(read_file("bad", after), size);
    assert_memory_equal(after, bytes, size);
}

static struct stat status_of(const char *file)
{
    struct stat status;
    assert_int_equal(stat(path_of(file), &status), 0);
    return status;
}

TEST(a_new_file_is_private_reserved_and_under_18_KiB_a_breaker)
{
    open_store("store", TC_STORE_CREATE, "");
    struct stat status = status_of("store");
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_in_range(status.st_size, 1024 * 4096, 1024 * 18432);
    assert_true(status.st_blocks * 512 >= status.st_size);
}

TEST(the_mode_and_group_are_set_whatever_the_umask)
{
    char group[16];
    gid_t gid = geteuid() == 0 ? 54321 : getegid();
    snprintf(group, sizeof group, "%u", gid);
    tc_settings settings = settings_for(TC_FOR_STORE, "mode=432 capacity=1");
    mode_t mask = umask(077);
    tc_store_release(tc_store_open(path_of("store"), TC_STORE_CREATE, &settings, group, &error));
    umask(mask);
    assert_int_equal(status_of("store").st_mode & 0777, 0660);
    assert_int_equal(status_of("store").st_gid, gid);

    tc_store *named = tc_store_open(path_of("store"), TC_STORE_ATTACH, NULL, "root", &error);
    assert_non_null(named);
    tc_store_release(named);
    static const char *const unknown[] = {"no such group", "12x", "99999999999"};
    for (int i = 0; i < 3; i++) {
        assert_null(tc_store_open(path_of("new"), TC_STORE_CREATE, NULL, unknown[i], &error));
        assert_message("unix_group must be a group on this host");
    }
}

TEST(a_file_that_is_no_store_is_refused_and_left_alone)
{
    size_t size = make_good();
    refused_untouched("", 0, "is an empty file");
    refused_untouched("SQLite format 3", 15, "is not a tripcoil store");
    refused_untouched(good, 5, "is truncated");
    refused_untouched(good, size - 1, "is truncated");
    refused_untouched(good, size + 1, "is too long");

    tc_preamble *preamble = (tc_preamble *)memcpy(&(tc_preamble){0}, good, sizeof(tc_preamble));
    static const struct {
        size_t offset;
        char flip;
        const char *cause;
    } damage[] = {
        {offsetof(tc_preamble, version), 7, "format version 4, from a newer tripcoil"},
        {offsetof(tc_preamble, version), 3, "damaged header"},
        {offsetof(tc_preamble, version) + 3, 1, "damaged header"},
        {offsetof(tc_preamble, layout), 1, "another kind of machine"},
        {offsetof(tc_preamble, capacity), 2, "damaged header"},
    };
    for (size_t i = 0; i < sizeof damage / sizeof *damage; i++) {
        good[damage[i].offset] = (char)(good[damage[i].offset] ^ damage[i].flip);
        refused_untouched(good, size, damage[i].cause);
        memcpy(good, preamble, sizeof *preamble);
    }
    static const uint64_t capacities[] = {0, UINT64_C(1) << 32 | 1};
    for (int i = 0; i < 2; i++) {
        preamble->capacity = capacities[i];
        preamble->checksum = tc_mix(tc_mix(preamble->capacity) ^ preamble->seed);
        refused_untouched(memcpy(good, preamble, sizeof *preamble), size, "damaged header");
    }
}

TEST(a_path_that_is_no_file_is_refused)
{
    assert_int_equal(mkdir(path_of("folder"), 0700), 0);
    refused("folder", TC_STORE_CREATE, "Is a directory");
    refused("folder", TC_STORE_VIEW, "Is a directory");
    assert_int_equal(mkfifo(path_of("fifo"), 0600), 0);
    refused("fifo", TC_STORE_VIEW, "not a regular file");
    assert_int_equal(symlink("target", path_of("link")), 0);
    refused("link", TC_STORE_CREATE, "symbolic link");
    refused("target", TC_STORE_ATTACH, "No such file");
    assert_int_equal(error.number, ENOENT);
    refused("missing/store", TC_STORE_CREATE, "cannot be created: No such file");
    assert_null(tc_store_open("", TC_STORE_CREATE, NULL, NULL, &error));
}

TEST(a_file_spoiled_while_open_is_refused_at_the_next_open)
{
    size_t size = make_good();
    open_store("other", TC_STORE_CREATE, "capacity=1");
    write_file("other", good, size);
    refused("other", TC_STORE_ATTACH, "was overwritten");
    write_file("other", good, 100);
    refused("other", TC_STORE_ATTACH, "is truncated");
}

TEST(running_out_of_room_is_an_error_at_open_and_leaves_no_file)
{
    struct rlimit before, small = {65536, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &before);
    small.rlim_max = before.rlim_max;
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    tc_store *store = tc_store_open(path_of("store"), TC_STORE_CREATE, NULL, NULL, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_null(store);
    assert_int_equal(error.number, EFBIG);
    glob_t found;
    assert_int_equal(glob(path_of("store"), 0, NULL, &found), GLOB_NOMATCH);
    assert_int_equal(glob(path_of(".tripcoil*"), 0, NULL, &found), GLOB_NOMATCH);
}

TEST(a_sparse_copy_gets_its_disk_space_at_open)
{
    size_t size = make_good();
    write_file("sparse", good, sizeof(tc_preamble));
    assert_int_equal(truncate(path_of("sparse"), (off_t)size), 0);
    open_store("sparse", TC_STORE_ATTACH, "");
    assert_true((size_t)status_of("sparse").st_blocks * 512 >= size);
}

TEST(deleting_the_file_splits_old_users_from_new)
{
    tc_breaker *old = breaker_in(open_store("store", TC_STORE_CREATE, ""), "api", FIXED);
    unlink(path_of("store"));
    tc_trip(old, -1, now);
    assert_int_equal(state_of(old), TC_OPEN);
    assert_int_equal(state_of(breaker_in(open_store("store", TC_STORE_CREATE, ""), "api", FIXED)),
                     TC_CLOSED);
}

int main(void)
{
    return run_every_test();
}
