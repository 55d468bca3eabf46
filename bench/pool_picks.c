/* What a pick and its record cost in a pool of 1,000 hosts, as more of them are ejected. */
#define _GNU_SOURCE
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HOSTS = TC_HOSTS_MAX, ROUNDS = 15, PICKS = 20000 };

typedef struct {
    const char *name;
    int heaviest;
    tc_policy policy;
    bool keyed;
} kind;

/* The first `count` hosts of every `stride` are open. */
typedef struct {
    const char *name;
    int count, stride;
    double max_ejected;
} outage;

static const kind kinds[] = {
    {"round robin", 1, TC_ROUND_ROBIN, false},
    {"weighted", 5, TC_ROUND_ROBIN, false},
    {"least_busy", 1, TC_LEAST_BUSY, false},
    {"sticky keys", 1, TC_ROUND_ROBIN, true},
};

static const outage outages[] = {
    {"healthy", 0, HOSTS, 0.5}, {"first 500", 500, HOSTS, 0.5},   {"every other", 1, 2, 0.5},
    {"999", 999, HOSTS, 1},     {"800, capped", 800, HOSTS, 0.5}, {"all", HOSTS, HOSTS, 1},
};

enum { OUTAGES = sizeof outages / sizeof *outages };

static tc_pool *pool_of(const kind *of, const outage *in)
{
    static char names[HOSTS][8];
    static tc_host hosts[HOSTS];
    for (int i = 0; i < HOSTS; i++) {
        size_t length = (size_t)snprintf(names[i], sizeof names[i], "%d", i);
        hosts[i] = (tc_host){.name = names[i], .length = length, .weight = 1 + i % of->heaviest};
    }
    tc_settings settings;
    tc_settings_init(&settings, TC_FOR_POOL);
    check(tc_settings_finish(&settings, &error));
    settings.value[TC_MAX_EJECTED] = in->max_ejected;
    settings.value[TC_POLICY] = of->policy;
    tc_pool *pool =
        tc_pool_of_hosts(&(tc_parent){"p", 1, &settings, NULL}, NULL, hosts, HOSTS, &error);
    check(pool);
    for (int i = 0; i < HOSTS; i++) {
        if (i % in->stride < in->count)
            tc_trip(tc_pool_breaker(pool, (size_t)i), 3600, TC_NOW);
    }
    return pool;
}

static double time_picks(tc_pool *pool, bool keyed, int picks)
{
    double began = nanoseconds();
    for (int i = 0; i < picks; i++) {
        size_t host;
        tc_permit permit;
        tc_pool_pick(pool, keyed ? (const char *)&i : NULL, sizeof i, NULL, &host, &permit, TC_NOW);
        tc_record(tc_pool_breaker(pool, host), &permit, TC_SUCCESS, TC_NOW);
    }
    return (nanoseconds() - began) / picks;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *samples)
{
    qsort(samples, ROUNDS, sizeof *samples, ascending);
    return samples[ROUNDS / 2];
}

/* The dearest pick is the first after a transition. */
static void measure(const kind *of)
{
    tc_pool *pools[OUTAGES];
    double means[OUTAGES][ROUNDS], firsts[OUTAGES][ROUNDS], dearest = 0;
    for (int i = 0; i < OUTAGES; i++)
        pools[i] = pool_of(of, &outages[i]);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < OUTAGES; i++) {
            tc_reset(tc_pool_breaker(pools[0], 0));
            firsts[i][round] = time_picks(pools[i], of->keyed, 1);
            means[i][round] = time_picks(pools[i], of->keyed, of->keyed ? PICKS / 20 : PICKS);
        }
    }
    printf("| %s | %.0f ns |", of->name, median(means[0]));
    for (int i = 0; i < OUTAGES; i++) {
        if (i > 0)
            printf(" %.1f× |", median(means[i]) / median(means[0]));
        dearest = median(firsts[i]) > dearest ? median(firsts[i]) : dearest;
        tc_pool_free(pools[i]);
    }
    printf(" %.0f µs |\n", dearest / 1000);
}

int main(void)
{
    printf("| pick |");
    for (int i = 0; i < OUTAGES; i++)
        printf(" %s |", outages[i].name);
    printf(" after a transition |\n|---|---|");
    for (int i = 0; i < OUTAGES; i++)
        printf("---|");
    printf("\n");
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        measure(&kinds[i]);
    return 0;
}
