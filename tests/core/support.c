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

enum { KEPT_MAX = 4096 };

double now;
tc_error error;

static tc_breaker *breakers[KEPT_MAX];
static tc_store *stores[KEPT_MAX];
static int breaker_count, store_count;
static char folder[64];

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
    if (strcmp(text, "true") == 0)
        return (tc_value){TC_VALUE_BOOLEAN, 1, text};
    if (strcmp(end, "s") == 0)
        return (tc_value){TC_VALUE_DURATION, number, text};
    return *end ? (tc_value){TC_VALUE_OBJECT, 0, text} : (tc_value){TC_VALUE_NUMBER, number, NULL};
}

bool parse_settings(tc_settings *settings, tc_scope scope, const char *text)
{
    char name[64], value[64];
    tc_settings_init(settings, scope);
    for (int used; sscanf(text, " %63[^=]=%63s%n", name, value, &used) == 2; text += used) {
        if (!tc_settings_set(settings, name, strlen(name), parse_value(value), &error))
            return false;
    }
    return tc_settings_finish(settings, &error);
}

tc_breaker *keep(tc_breaker *breaker)
{
    if (!breaker || breaker_count == KEPT_MAX)
        fail_msg("no breaker: %s", error.message);
    return breakers[breaker_count++] = breaker;
}

tc_breaker *breaker_in(tc_store *store, const char *name, const char *text)
{
    tc_settings settings;
    if (!parse_settings(&settings, TC_FOR_BREAKER, text))
        fail_msg("%s", error.message);
    return keep(tc_breaker_new(name, strlen(name), &settings, store, &error));
}

tc_breaker *breaker_with(const char *text)
{
    return breaker_in(NULL, "test", text);
}

tc_store *open_store(const char *file, tc_access access, const char *text)
{
    tc_settings settings;
    assert_true(parse_settings(&settings, TC_FOR_STORE, text));
    tc_store *store = tc_store_open(path_of(file), access, &settings, NULL, &error);
    if (!store)
        fail_msg("%s", error.message);
    return stores[store_count++] = store;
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
    if (pid == 0)
        _exit(!body());
    return pid;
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
