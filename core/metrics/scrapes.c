/* Keeps a name's counters from falling when one of its states goes and another stays.
 *
 * Prometheus takes any fall for a restart from zero, and would count the calls of the state that
 * stays once more. So the counts of the one that went are carried on. If no state stays, the
 * counters do restart and nothing is carried, so workers that share a store always agree. */
#include "metrics/scrapes.h"

#include "breaker/handle.h"
#include "values/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    COUNTERS = TC_STAT_SHADOW_FAILURE_SECONDS + 1
};                  /* the statistics that only rise come first */
enum { ENDED = 0 }; /* the identity of a name's ended states, added up */

typedef struct tc_scraped {
    uint64_t identity;
    tc_breaker
        *held; /* a private state, kept for its last counts and so its address is not reused */
    double counters[COUNTERS];
    tc_durations durations;
    size_t name_length;
    char name[TC_NAME_MAX];
} scraped;

/* The readings of one name. */
typedef struct {
    tc_reading *first;
    size_t count;
} namesakes;

static int compare_name(const char *name, size_t length, const tc_breaker *breaker)
{
    size_t other = breaker->hold.length;
    int order = memcmp(name, breaker->name, length < other ? length : other);
    return order ? order : (length > other) - (length < other);
}

bool tc_reading_same_name(const tc_reading *a, const tc_reading *b)
{
    return compare_name(a->breaker->name, a->breaker->hold.length, b->breaker) == 0;
}

static int compare_identity(const void *identity, const void *reading)
{
    uint64_t a = *(const uint64_t *)identity, b = ((const tc_reading *)reading)->identity;
    return (a > b) - (a < b);
}

int tc_reading_compare(const void *left, const void *right)
{
    const tc_reading *a = left, *b = right;
    int order = compare_name(a->breaker->name, a->breaker->hold.length, b->breaker);
    return order ? order : compare_identity(&a->identity, b);
}

static void add(double *total, const double *counters)
{
    for (int i = 0; i < COUNTERS; i++)
        total[i] += counters[i];
}

void tc_durations_add(tc_durations *total, const tc_durations *more)
{
    for (int i = 0; i < TC_DURATION_BUCKETS; i++)
        total->calls[i] += more->calls[i];
    total->seconds += more->seconds;
}

static const tc_reading *reading_of(const scraped *state, namesakes now)
{
    return bsearch(&state->identity, now.first, now.count, sizeof *now.first, compare_identity);
}

/* A name that was removed from its store and made again has the same identity, and lower counts. */
static bool goes_on(const scraped *state, namesakes now)
{
    const tc_reading *reading = reading_of(state, now);
    for (int i = 0; reading && i < COUNTERS; i++) {
        if (reading->stats.value[i] < state->counters[i])
            return false;
    }
    return reading != NULL;
}

static scraped *remember(scraped *next, scraped state)
{
    if (state.held)
        tc_breaker_retain(state.held);
    *next = state;
    return next + 1;
}

static scraped *remember_readings(scraped *next, namesakes now)
{
    for (size_t i = 0; i < now.count; i++) {
        tc_breaker *breaker = now.first[i].breaker;
        scraped state = {.identity = now.first[i].identity,
                         .held = tc_circuit_of(breaker)->store ? NULL : breaker,
                         .durations = now.first[i].durations,
                         .name_length = breaker->hold.length};
        memcpy(state.counters, now.first[i].stats.value, sizeof state.counters);
        memcpy(state.name, breaker->name, state.name_length);
        next = remember(next, state);
    }
    return next;
}

/* A state that was not read may be read again, if it is in a store or someone else still holds it.
 * It must not count twice then, so it is remembered by itself. */
static scraped *carry(scraped *next, const scraped *before, size_t count, namesakes now)
{
    scraped ended = {.identity = ENDED, .name_length = before->name_length};
    memcpy(ended.name, before->name, ended.name_length);
    double carried[COUNTERS] = {0};
    for (size_t i = 0; i < count; i++) {
        if (goes_on(&before[i], now))
            continue;
        scraped state = before[i];
        bool over = state.identity == ENDED || reading_of(&state, now);
        if (state.held) {
            over |= atomic_load(&state.held->references) == 1;
            tc_stats last;
            tc_read_stats(state.held, &last, TC_NOW);
            memcpy(state.counters, last.value, sizeof state.counters);
            tc_latency_durations(tc_circuit_of(state.held), &state.durations);
        }
        add(carried, state.counters);
        tc_durations_add(&now.first->durations, &state.durations);
        if (over) {
            add(ended.counters, state.counters);
            tc_durations_add(&ended.durations, &state.durations);
        } else {
            next = remember(next, state);
        }
    }
    add(now.first->stats.value, carried);
    return remember(next, ended);
}

bool tc_scrapes_add(tc_scrapes *scrapes, tc_reading *readings, size_t count, tc_error *error)
{
    scraped *states = tc_allocate((2 * count + scrapes->count + 1) * sizeof *states, error);
    if (!states)
        return false;
    scraped *next = states;
    size_t old = 0;
    for (namesakes now = {readings, 0}; now.first < readings + count; now.first += now.count) {
        now.count = 1;
        while (now.first + now.count < readings + count &&
               tc_reading_same_name(now.first, now.first + now.count))
            now.count++;

        size_t known = 0, staying = 0;
        for (; old < scrapes->count; old++) {
            const scraped *state = &scrapes->states[old];
            int order = compare_name(state->name, state->name_length, now.first->breaker);
            if (order > 0)
                break;
            known += order == 0;
            staying += order == 0 && goes_on(state, now);
        }
        next = remember_readings(next, now);
        if (staying && staying < known)
            next = carry(next, &scrapes->states[old - known], known, now);
    }
    tc_scrapes_clear(scrapes);
    *scrapes = (tc_scrapes){states, (size_t)(next - states)};
    return true;
}

void tc_scrapes_clear(tc_scrapes *scrapes)
{
    for (size_t i = 0; i < scrapes->count; i++)
        tc_breaker_release(scrapes->states[i].held);
    free(scrapes->states);
    *scrapes = (tc_scrapes){NULL, 0};
}
