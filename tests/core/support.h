/* What the core's tests share: breakers from "name=value" text, and a fake clock. */
#ifndef TRIPCOIL_TEST_SUPPORT_H
#define TRIPCOIL_TEST_SUPPORT_H

#include "tripcoil.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

/* Reset before each test, after which its breakers, stores and files are freed. */
extern double now;
extern tc_error error;

int set_up(void **state);
int tear_down(void **state);

/* Runs every TEST of the program, or those that match the pattern in the variable ONLY. */
int run_every_test(void);
void add_test(struct CMUnitTest test);

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define TEST(name)                                                                                 \
    static void name(void **state);                                                                \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        add_test((struct CMUnitTest)CASE(name));                                                   \
    }                                                                                              \
    static void name(void **state __attribute__((unused)))

/* The fixed rules, with their defaults. More settings may follow. */
#define FIXED "adaptive=false "

/* Added to a store's `boot`, it gives another time and another id. */
#define REBOOT ((UINT64_C(1000) << 32) + 2000)

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-6)
#define assert_message(part)                                                                       \
    do {                                                                                           \
        if (!strstr(error.message, part))                                                          \
            fail_msg("no '%s' in: %s", part, error.message);                                       \
    } while (0)

/* `text` is like "failure_threshold=3 failure_rate=off shadow=true". */
bool parse_settings(tc_settings *settings, tc_scope scope, const char *text);
tc_settings settings_for(tc_scope scope, const char *text);
tc_settings changes_from(const char *text);

/* These three leave a refusal's cause in `error`. An empty text ends an override. */
bool reconfigure(tc_breaker *breaker, const char *text);
bool override_in(tc_store *store, const char *name, const char *text);
bool fleet_override_in(tc_store *store, const char *name, const char *text);
double setting_of(const tc_breaker *breaker, tc_setting setting);

/* Each letter is a host. The caller frees the pool; NULL on error. */
tc_pool *pool_of_letters(const tc_parent *parent, const tc_pool *old, const char *letters,
                         double weight);

/* These assert that they succeed, and tear_down releases what they return. */
tc_breaker *breaker_with(const char *text);
tc_breaker *breaker_in(tc_store *store, const char *name, const char *text);
tc_breaker *watcher_of(tc_store *store, const char *name);
tc_breaker *keep(tc_breaker *breaker);
tc_store *open_store(const char *file, tc_access access, const char *text);

/* A path in the test's own folder, valid until the next call. */
const char *path_of(const char *file);

/* Puts at "store" a file that an earlier release made: see make_version_2.py. */
void unpack_old_store(int format);

unsigned names_in(const tc_store *store);

/* The number in that variable of the environment, which makes a test longer. */
long asked_or(const char *variable, long fallback);

/* A child reports by its exit status, which join asserts. `stopped` waits until it has stopped, and
 * kill_9 leaves a zombie, which must count as dead too. */
pid_t spawn(bool (*body)(void));
void join(pid_t pid);
pid_t stopped(pid_t pid);
void kill_9(pid_t pid);

tc_permit admitted(tc_breaker *breaker);
tc_result try_call(tc_breaker *breaker);
tc_result calls(tc_breaker *breaker, int count, tc_outcome outcome);
tc_state state_of(tc_breaker *breaker);
tc_reason reason_of(tc_breaker *breaker);
double stat_of(tc_breaker *breaker, tc_stat stat);

#endif
