#define _GNU_SOURCE
#include "support.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CALLS_MAX = 10000 };

static const char *play(tc_breaker *breaker, const char *verb, tc_permit *permit)
{
    if (strcmp(verb, "acquire") == 0)
        return tc_refused(tc_admit(breaker, permit, 0, 0, now)) ? "rejected" : "admitted";
    tc_outcome outcome = strcmp(verb, "succeed") == 0 ? TC_SUCCESS
                         : strcmp(verb, "fail") == 0  ? TC_FAILURE
                                                      : TC_IGNORED;
    tc_record(breaker, permit, outcome, now);
    return tc_state_name(state_of(breaker));
}

static int replay(const char *path, tc_store *store)
{
    static tc_permit permits[CALLS_MAX];
    char line[512], first[32], second[128], third[32], expected[32];
    int cases = 0, used;
    tc_breaker *breaker = NULL;
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    for (int number = 1; fgets(line, sizeof line, file); number++) {
        if (sscanf(line, "case %127s%n", second, &used) == 1) {
            char settings[600];
            snprintf(settings, sizeof settings, FIXED "%s", line + used);
            breaker = breaker_in(store, second, settings);
            cases++;
        } else if (sscanf(line, "%31s %127s %31s %31s", first, second, third, expected) == 4) {
            long call = strtol(third, NULL, 10);
            assert_in_range(call, 0, CALLS_MAX - 1);
            now = strtod(first, NULL) / 1000;
            const char *got = play(breaker, second, &permits[call]);
            if (strcmp(got, expected) != 0)
                fail_msg("%s:%d: %s, not %s", path, number, got, expected);
        } else {
            assert_string_equal(line, "\n");
        }
    }
    fclose(file);
    return cases;
}

static void replay_all(tc_store *store)
{
    glob_t files;
    int cases = 0;
    assert_int_equal(glob("tests/traces/*.txt", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        cases += replay(files.gl_pathv[i], store);
    globfree(&files);
    assert_true(cases >= 70);
}

TEST(private_breakers_decide_as_recorded)
{
    replay_all(NULL);
}

TEST(shared_breakers_decide_as_recorded)
{
    replay_all(open_store("store", TC_STORE_CREATE, ""));
}

int main(void)
{
    return run_every_test();
}
