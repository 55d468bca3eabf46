/* The core alone. Prints each case's name, a tab, and its nanoseconds for an admit and a record.
 * The argument is a folder for stores. */
#define _GNU_SOURCE
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 31, CALLS = 200000, PATTERN = 1 << 16, LOOKUPS = 20000, CASES_MAX = 16 };

typedef struct bench {
    char name[64];
    double (*run)(const struct bench *);
    tc_breaker *breaker;
    const unsigned char *outcomes;
    tc_store *store;
    double samples[ROUNDS];
} bench;

static unsigned char healthy[PATTERN], a_tenth_failing[PATTERN];

static tc_settings settings_with(tc_scope scope, const char *name, double number)
{
    tc_settings settings;
    tc_settings_init(&settings, scope);
    check(tc_settings_set(&settings, name, strlen(name), (tc_value){TC_VALUE_NUMBER, number, NULL},
                          &error));
    check(tc_settings_finish(&settings, &error));
    return settings;
}

static tc_store *store_of(const char *folder, int breakers)
{
    char text[512];
    tc_settings size = settings_with(TC_FOR_STORE, "capacity", breakers);
    snprintf(text, sizeof text, "%s/core-%d", folder, breakers);
    tc_store *store = tc_store_open(text, TC_STORE_CREATE, &size, NULL, &error);
    check(store);
    return store;
}

static double run_calls(const bench *self)
{
    tc_result seen = 0;
    double began = nanoseconds();
    for (int i = 0; i < CALLS; i++) {
        tc_permit permit;
        seen |= tc_admit(self->breaker, &permit, 0, 0, TC_NOW);
        tc_record(self->breaker, &permit, self->outcomes[i % PATTERN], TC_NOW);
    }
    snprintf(error.message, sizeof error.message, "%s opened", self->name);
    check(!seen);
    return (nanoseconds() - began) / CALLS;
}

static void name_of(char name[16], unsigned number)
{
    snprintf(name, 16, "breaker-%05u", number % 100000);
}

/* Looks up 100 names spread over the store, so that both sizes touch as much memory. */
static double run_lookups(const bench *self)
{
    char names[100][16];
    for (unsigned i = 0; i < 100; i++)
        name_of(names[i], i * (tc_store_capacity(self->store) / 100));
    double began = nanoseconds();
    for (int i = 0; i < LOOKUPS; i++) {
        tc_breaker *found = tc_store_get(self->store, names[i % 100], strlen(names[0]), &error);
        check(found);
        tc_breaker_release(found);
    }
    return (nanoseconds() - began) / LOOKUPS;
}

static bench *add_calls(bench *next, tc_store *store, const char *name, int window,
                        const unsigned char *outcomes)
{
    tc_settings settings = settings_with(TC_FOR_BREAKER, "window_calls", window);
    *next = (bench){.run = run_calls, .outcomes = outcomes};
    snprintf(next->name, sizeof next->name, "%s %s", store ? "shared" : "private", name);
    next->breaker = tc_breaker_new(name, strlen(name), &settings, store, &error);
    check(next->breaker);
    return next + 1;
}

static bench *add_lookups(bench *next, const char *folder, int breakers)
{
    tc_settings settings = settings_with(TC_FOR_BREAKER, "probes", 1);
    *next = (bench){.run = run_lookups, .store = store_of(folder, breakers)};
    snprintf(next->name, sizeof next->name, "find among %d", breakers);
    for (int i = 0; i < breakers; i++) {
        char name[16];
        name_of(name, (unsigned)i);
        tc_breaker_release(tc_breaker_new(name, strlen(name), &settings, next->store, &error));
    }
    return next + 1;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    static bench cases[CASES_MAX];
    const char *folder = argc > 1 ? argv[1] : ".";
    unsigned seed = 1;
    for (int i = 0; i < PATTERN; i++)
        a_tenth_failing[i] = rand_r(&seed) % 10 ? TC_SUCCESS : TC_FAILURE;

    bench *end = cases;
    tc_store *const stores[] = {NULL, store_of(folder, 8)};
    for (int i = 0; i < 2; i++) {
        end = add_calls(end, stores[i], "default", 100, healthy);
        end = add_calls(end, stores[i], "failing", 100, a_tenth_failing);
        end = add_calls(end, stores[i], "long", 10000, healthy);
    }
    end = add_lookups(add_lookups(end, folder, 100), folder, 10000);

    for (int round = 0; round < ROUNDS; round++) {
        for (bench *each = cases; each < end; each++)
            each->samples[round] = each->run(each);
    }
    for (bench *each = cases; each < end; each++) {
        qsort(each->samples, ROUNDS, sizeof(double), compare);
        printf("%s\t%.2f\n", each->name, each->samples[ROUNDS / 2]);
    }
}
