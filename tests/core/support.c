#define _GNU_SOURCE
#include "support.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_MAX = 4096, TESTS_MAX = 128 };

double now;
tc_error error;

static tc_breaker *breakers[KEPT_MAX];
static tc_store *stores[KEPT_MAX];
static int breaker_count, store_count;
static char folder[64];

static struct CMUnitTest tests[TESTS_MAX];
static size_t test_count;

void add_test(struct CMUnitTest test)
{
    if (test_count == TESTS_MAX)
        abort();
    tests[test_count++] = test;
}

int run_every_test(void)
{
    cmocka_set_test_filter(getenv("ONLY"));
    return _cmocka_run_group_tests("tests", tests, test_count, NULL, NULL);
}

long asked_or(const char *variable, long fallback)
{
    const char *asked = getenv(variable);
    return asked ? strtol(asked, NULL, 10) : fallback;
}

int set_up(void **state)
{
    (void)state;
    now = 1000;
    error = (tc_error){0};
    snprintf(folder, sizeof folder, "/tmp/tripcoil-test-XXXXXX");
    return mkdtemp(folder) ? chmod(folder, 0755) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int tear_down(void **state)
{
    (void)state;
    while (breaker_count)
        tc_breaker_release(breakers[--breaker_count]);
    while (store_count)
        tc_store_release(stores[--store_count]);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *path_of(const char *file)
{
    static char path[512];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return path;
}

static tc_value parse_value(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    if (strcmp(text, "off") == 0)
        return (tc_value){TC_VALUE_OFF, 0, NULL};
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        return (tc_value){TC_VALUE_BOOLEAN, text[0] == 't', text};
    if (strcmp(end, "s") == 0)
        return (tc_value){TC_VALUE_DURATION, number, text};
    return *end ? (tc_value){TC_VALUE_OBJECT, 0, text} : (tc_value){TC_VALUE_NUMBER, number, NULL};
}

static bool parse_changes(tc_settings *settings, tc_scope scope, const char *text)
{
    char name[64], value[64];
    tc_settings_init(settings, scope);
    for (int used; sscanf(text, " %63[^=]=%63s%n", name, value, &used) == 2; text += used) {
        if (!tc_settings_set(settings, name, strlen(name), parse_value(value), &error) ||
            (strcmp(name, "policy") == 0 &&
             !tc_settings_set_policy(settings, value, strlen(value), NULL, &error)))
            return false;
    }
    return true;
}

bool parse_settings(tc_settings *settings, tc_scope scope, const char *text)
{
    return parse_changes(settings, scope, text) && tc_settings_finish(settings, &error);
}

tc_settings settings_for(tc_scope scope, const char *text)
{
    tc_settings settings;
    if (!parse_settings(&settings, scope, text))
        fail_msg("%s: %s", text, error.message);
    return settings;
}

tc_settings changes_from(const char *text)
{
    tc_settings changes;
    if (!parse_changes(&changes, TC_FOR_BREAKER, text))
        fail_msg("%s: %s", text, error.message);
    return changes;
}

bool reconfigure(tc_breaker *breaker, const char *text)
{
    tc_settings changes = changes_from(text);
    return tc_breaker_configure(breaker, &changes, &error);
}

static bool override(tc_store *store, const char *name, const char *text, bool from_fleet)
{
    tc_override row = {"", strlen(name), from_fleet, changes_from(text)};
    memcpy(row.name, name, row.length);
    return tc_store_override(store, &row, *text ? 0 : UINT64_MAX, &error);
}

bool override_in(tc_store *store, const char *name, const char *text)
{
    return override(store, name, text, false);
}

bool fleet_override_in(tc_store *store, const char *name, const char *text)
{
    return override(store, name, text, true);
}

double setting_of(const tc_breaker *breaker, tc_setting setting)
{
    tc_settings settings;
    tc_settings_in_force(breaker, &settings);
    return settings.value[setting];
}

tc_pool *pool_of_letters(const tc_parent *parent, const tc_pool *old, const char *letters,
                         double weight)
{
    static tc_host hosts[TC_HOSTS_MAX + 1];
    size_t count = strlen(letters);
    for (size_t i = 0; i < count; i++)
        hosts[i] = (tc_host){.name = letters + i, .length = 1, .weight = weight};
    return tc_pool_of_hosts(parent, old, hosts, count, &error);
}

tc_breaker *keep(tc_breaker *breaker)
{
    if (!breaker || breaker_count == KEPT_MAX)
        fail_msg("no breaker: %s", error.message);
    return breakers[breaker_count++] = breaker;
}

tc_breaker *breaker_in(tc_store *store, const char *name, const char *text)
{
    tc_settings settings = settings_for(TC_FOR_BREAKER, text);
    return keep(tc_breaker_new(name, strlen(name), &settings, store, &error));
}

tc_breaker *breaker_with(const char *text)
{
    return breaker_in(NULL, "test", text);
}

tc_breaker *watcher_of(tc_store *store, const char *name)
{
    return keep(tc_store_get(store, name, strlen(name), &error));
}

tc_store *open_store(const char *file, tc_access access, const char *text)
{
    tc_settings settings = settings_for(TC_FOR_STORE, text);
    tc_store *store = tc_store_open(path_of(file), access, &settings, NULL, &error);
    if (!store)
        fail_msg("%s", error.message);
    return stores[store_count++] = store;
}

void unpack_old_store(int format)
{
    char sample[64];
    snprintf(sample, sizeof sample, "build/core/version-%d.store", format);
    remove(path_of("store"));
    FILE *from = fopen(sample, "rb"), *to = fopen(path_of("store"), "wb");
    assert_true(from && to);
    for (int byte; (byte = getc(from)) != EOF;)
        putc(byte, to);
    assert_int_equal(fclose(from) + fclose(to), 0);
}

unsigned names_in(const tc_store *store)
{
    size_t count = 0;
    tc_name *names = tc_store_names(store, &count, &error);
    assert_non_null(names);
    free(names);
    return (unsigned)count;
}

pid_t spawn(bool (*body)(void))
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid != 0)
        return pid;
    bool passed = body();
#ifdef COVERAGE
    void __gcov_dump(void);
    __gcov_dump();
#endif
    _exit(!passed);
}

void join(pid_t pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

pid_t stopped(pid_t pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    assert_true(WIFSTOPPED(status));
    return pid;
}

void kill_9(pid_t pid)
{
    siginfo_t info;
    kill(pid, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT), 0);
}

tc_permit admitted(tc_breaker *breaker)
{
    tc_permit permit;
    assert_false(tc_admit(breaker, &permit, 0, 0, now) & TC_REJECTED);
    return permit;
}

tc_result try_call(tc_breaker *breaker)
{
    tc_permit permit;
    tc_result result = tc_admit(breaker, &permit, 0, 0, now);
    tc_record(breaker, &permit, TC_IGNORED, now);
    return result;
}

tc_result calls(tc_breaker *breaker, int count, tc_outcome outcome)
{
    tc_result result = 0;
    while (count--) {
        tc_permit permit = admitted(breaker);
        result = tc_record(breaker, &permit, outcome, now);
    }
    return result;
}

tc_state state_of(tc_breaker *breaker)
{
    tc_state state;
    tc_read_state(breaker, &state, now);
    return state;
}

tc_reason reason_of(tc_breaker *breaker)
{
    tc_stats stats;
    tc_read_stats(breaker, &stats, now);
    return stats.reason;
}

double stat_of(tc_breaker *breaker, tc_stat stat)
{
    tc_stats stats;
    tc_read_stats(breaker, &stats, now);
    return stats.value[stat];
}
