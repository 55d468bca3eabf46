/* The metrics that every exporter shows, read from the counters at scrape time. */
#include "breaker/stats.h"
#include "metrics/scrapes.h"
#include "values/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STATE, CALLS, UNSHARED = TC_METRICS - 4, BUCKETS, DURATION_SUM, DURATION_COUNT };

#define DURATION "tripcoil_call_duration_seconds"
#define DURATION_HELP "Time until a timed call was answered."

/* Exporters add a unit to the name, unless it is in braces or the name ends with it. So a rate's is
 * not "1", which OpenTelemetry's collector adds as _ratio. */
const tc_metric tc_metrics[TC_METRICS] = {
    [STATE] = {"tripcoil_state", "1 for the breaker's state, 0 for the others.", "state", false,
               "{breaker}", NULL},
    [CALLS] = {"tripcoil_calls_total", "Admitted calls that have ended.", "outcome", true, "{call}",
               NULL},
    {"tripcoil_slow_calls_total", "Calls that took longer than slow_call.", NULL, true, "{call}",
     NULL},
    {"tripcoil_rejected_total", "Calls rejected, or in shadow mode due to be.", NULL, true,
     "{call}", NULL},
    {"tripcoil_opened_total", "Times the breaker opened.", NULL, true, "{opening}", NULL},
    {"tripcoil_shadow_failures_total", "Calls due to be rejected that ran in shadow, and failed.",
     NULL, true, "{call}", NULL},
    {"tripcoil_shadow_successes_total",
     "Calls due to be rejected that ran in shadow, and succeeded.", NULL, true, "{call}", NULL},
    {"tripcoil_shadow_failure_seconds_total", "Time that those failures in shadow took.", NULL,
     true, "{second}", NULL},
    {"tripcoil_calls_in_window", "Calls in the window.", NULL, false, "{call}", NULL},
    {"tripcoil_failure_rate", "Fraction of the window that failed.", NULL, false, "{fraction}",
     NULL},
    {"tripcoil_slow_rate", "Fraction of the window that was slow.", NULL, false, "{fraction}",
     NULL},
    {"tripcoil_retry_after_seconds", "Time to the next probe, while open.", NULL, false, "s", NULL},
    {"tripcoil_in_flight", "Calls running now.", NULL, false, "{call}", NULL},
    {"tripcoil_stalled", "Calls still running past slow_call.", NULL, false, "{call}", NULL},
    {"tripcoil_sync_age_seconds", "Time since the last exchange with the fleet.", NULL, false, "s",
     NULL},
    {"tripcoil_limit", "Calls that an adaptive breaker lets wait, while it limits them.", "reason",
     false, "{call}", NULL},
    {"tripcoil_usual_latency_seconds", "Mean latency that an adaptive breaker takes as usual.",
     NULL, false, "s", NULL},
    {"tripcoil_usual_failure_rate", "Fraction of failures that an adaptive breaker takes as usual.",
     NULL, false, "{fraction}", NULL},
    {"tripcoil_overridden_settings", "Settings that tripcoil set overrides, while there are any.",
     NULL, false, "{setting}", NULL},
    {"tripcoil_ignored_overrides", "Overrides that are not in force, while there are any.", NULL,
     false, "{setting}", NULL},
    [UNSHARED] = {"tripcoil_unshared",
                  "1 while a worker finds no room for the breaker in its store.", NULL, false,
                  "{breaker}", NULL},
    [BUCKETS] = {DURATION "_bucket", DURATION_HELP, "le", false, "{call}", DURATION},
    [DURATION_SUM] = {DURATION "_sum", DURATION_HELP, NULL, false, "{second}", DURATION},
    [DURATION_COUNT] = {DURATION "_count", DURATION_HELP, NULL, false, "{call}", DURATION},
};

/* How separate states of one name combine. */
typedef enum { SUM, MAX, MEAN_BY_CALLS } merging;

/* The series of every metric but the state, in the order of tc_metrics. */
static const struct series {
    tc_stat stat;
    merging merging;
    const char *label_value;
} series[] = {
    {TC_STAT_SUCCESSES, SUM, "success"},
    {TC_STAT_FAILURES, SUM, "failure"},
    {TC_STAT_IGNORED, SUM, "ignored"},
    {TC_STAT_SLOW, SUM, NULL},
    {TC_STAT_REJECTED, SUM, NULL},
    {TC_STAT_OPENED, SUM, NULL},
    {TC_STAT_SHADOW_FAILURES, SUM, NULL},
    {TC_STAT_SHADOW_SUCCESSES, SUM, NULL},
    {TC_STAT_SHADOW_FAILURE_SECONDS, SUM, NULL},
    {TC_STAT_CALLS_IN_WINDOW, SUM, NULL},
    {TC_STAT_FAILURE_RATE, MEAN_BY_CALLS, NULL},
    {TC_STAT_SLOW_RATE, MEAN_BY_CALLS, NULL},
    {TC_STAT_RETRY_AFTER, MAX, NULL},
    {TC_STAT_IN_FLIGHT, SUM, NULL},
    {TC_STAT_STALLED, SUM, NULL},
    {TC_STAT_SYNC_AGE, MAX, NULL},
    {TC_STAT_LIMIT, SUM, NULL},
    {TC_STAT_USUAL_LATENCY, MAX, NULL},
    {TC_STAT_USUAL_FAILURE_RATE, MAX, NULL},
    {TC_STAT_OVERRIDDEN, MAX, NULL},
    {TC_STAT_IGNORED_OVERRIDES, MAX, NULL},
    {TC_STAT_UNSHARED, MAX, NULL},
};
enum { SERIES = sizeof series / sizeof *series, OUTCOMES = 3 };
_Static_assert(SERIES - OUTCOMES + 2 == BUCKETS, "one series for each unlabelled metric");

/* Another handle on the same state adds only what the first one's settings left off. */
static void merge(tc_reading *into, const tc_reading *from)
{
    bool same = into->identity == from->identity;
    double calls = from->stats.value[TC_STAT_CALLS_IN_WINDOW];
    double all_calls = calls + into->stats.value[TC_STAT_CALLS_IN_WINDOW];
    for (int i = 0; i < TC_STATES && !same; i++)
        into->in_state[i] += from->in_state[i];
    if (from->timed && !(same && into->timed))
        tc_durations_add(&into->durations, &from->durations);
    into->timed |= from->timed;
    into->in_shadow |= from->in_shadow;
    if (isnan(into->stats.value[TC_STAT_LIMIT]))
        into->stats.value[TC_STAT_LIMIT_REASON] = from->stats.value[TC_STAT_LIMIT_REASON];
    for (int i = 0; i < SERIES; i++) {
        double *total = &into->stats.value[series[i].stat];
        double value = from->stats.value[series[i].stat];
        if (isnan(*total) || (series[i].merging == MAX && value > *total))
            *total = value;
        else if (!same && series[i].merging == SUM && !isnan(value))
            *total += value;
        else if (!same && series[i].merging == MEAN_BY_CALLS && calls > 0)
            *total += (value - *total) * calls / all_calls;
    }
}

/* Leaves one reading for each name, or for each state, and returns how many. */
static size_t merge_all(tc_reading *readings, size_t count, bool by_state)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (left && tc_reading_same_name(&readings[left - 1], &readings[i]) &&
            (!by_state || readings[left - 1].identity == readings[i].identity))
            merge(&readings[left - 1], &readings[i]);
        else
            readings[left++] = readings[i];
    }
    return left;
}

/* Gives one reading for each name, and sets `*count` to how many. */
static tc_reading *read_names(tc_scrapes *scrapes, tc_breaker *const *breakers, const double *now,
                              size_t *count, tc_error *error)
{
    tc_reading *readings = tc_allocate((*count + 1) * sizeof *readings, error);
    if (!readings)
        return NULL;
    size_t states = 0;
    for (size_t i = 0; i < *count; i++) {
        tc_breaker *breaker = breakers[i];
        tc_reading *reading = &readings[states];
        *reading = (tc_reading){.breaker = breaker};
        const tc_circuit *circuit = tc_circuit_of(breaker);
        reading->identity = circuit->store ? tc_store_id(circuit->store) : (uintptr_t)breaker;
        tc_read_stats(breaker, &reading->stats, now ? now[i] : TC_NOW);
        reading->timed = tc_latency_durations(circuit, &reading->durations);
        reading->in_shadow = circuit->settings.value[TC_SHADOW] != 0 ||
                             reading->stats.value[TC_STAT_SHADOW_FAILURES] > 0 ||
                             reading->stats.value[TC_STAT_SHADOW_SUCCESSES] > 0;
        reading->in_state[reading->stats.state] = 1;
        states += !tc_breaker_retired(breaker);
    }
    qsort(readings, states, sizeof *readings, tc_reading_compare);
    states = merge_all(readings, states, true);
    if (scrapes && !tc_scrapes_add(scrapes, readings, states, error)) {
        free(readings);
        return NULL;
    }
    *count = merge_all(readings, states, false);
    return readings;
}

static tc_sample *add_sample(tc_sample *next, int metric, const tc_reading *named,
                             const char *label_value, double value)
{
    if (!isnan(value))
        *next++ = (tc_sample){&tc_metrics[metric], named->breaker->name,
                              named->breaker->hold.length, label_value, value};
    return next;
}

static tc_sample *add_metric(tc_sample *next, int metric, const tc_reading *named)
{
    if (metric == STATE) {
        for (tc_state state = 0; state < TC_STATES; state++)
            next = add_sample(next, metric, named, tc_state_name(state), named->in_state[state]);
        return next;
    }
    int last = metric - CALLS + OUTCOMES - 1;
    if (series[last].stat >= TC_STAT_SHADOW_FAILURES &&
        series[last].stat <= TC_STAT_SHADOW_FAILURE_SECONDS && !named->in_shadow)
        return next;
    if (series[last].stat == TC_STAT_LIMIT) {
        const double *value = named->stats.value;
        const char *reason =
            tc_limit_reason_name(value[TC_STAT_LIMIT_REASON] == TC_LIMIT_RECOVERING);
        return add_sample(next, metric, named, reason, value[TC_STAT_LIMIT]);
    }
    for (int i = metric == CALLS ? 0 : last; i <= last; i++)
        next = add_sample(next, metric, named, series[i].label_value,
                          named->stats.value[series[i].stat]);
    return next;
}

static tc_sample *add_histogram(tc_sample *next, const tc_reading *named)
{
    double calls = 0;
    for (int i = 0; i < TC_DURATION_BUCKETS; i++) {
        calls += named->durations.calls[i];
        next = add_sample(next, BUCKETS, named, tc_duration_bounds[i].label, calls);
    }
    next = add_sample(next, DURATION_SUM, named, NULL, named->durations.seconds);
    return add_sample(next, DURATION_COUNT, named, NULL, calls);
}

/* One who watches a store is also told of the breakers that its workers could not put there. Lists
 * those of the first such store. */
static tc_name *find_unshared(const tc_reading *readings, size_t names, size_t *count,
                              tc_error *error)
{
    *count = 0;
    for (size_t i = 0; i < names; i++) {
        if (readings[i].breaker->watches)
            return tc_store_unshared(readings[i].breaker->hold.store, count, error);
    }
    return tc_allocate(1, error);
}

/* The names are copied to `kept`. One that has a reading is marked there instead. */
static size_t mark_unshared(tc_reading *readings, size_t names, const tc_name *unshared,
                            size_t count, tc_name *kept)
{
    size_t others = 0;
    for (const tc_name *name = unshared; name < unshared + count; name++) {
        size_t i = 0;
        while (i < names && (readings[i].breaker->hold.length != name->length ||
                             memcmp(readings[i].breaker->name, name->text, name->length) != 0))
            i++;
        if (i < names)
            readings[i].stats.value[TC_STAT_UNSHARED] = 1;
        else
            kept[others++] = *name;
    }
    return others;
}

tc_sample *tc_metrics_read(tc_scrapes *scrapes, tc_breaker *const *breakers, const double *now,
                           size_t count, size_t *samples, tc_error *error)
{
    size_t names = count, others;
    tc_reading *readings = read_names(scrapes, breakers, now, &names, error);
    tc_name *unshared = readings ? find_unshared(readings, names, &others, error) : NULL;
    size_t most = unshared ? names * (TC_STATES + SERIES + TC_DURATION_BUCKETS + 2) + others : 0;
    tc_sample *first =
        unshared ? tc_allocate(most * sizeof *first + (others + 1) * sizeof(tc_name), error) : NULL;
    if (first) {
        tc_sample *next = first;
        tc_name *kept = (tc_name *)(first + most);
        others = mark_unshared(readings, names, unshared, others, kept);
        for (int metric = 0; metric < BUCKETS; metric++) {
            for (size_t i = 0; i < names; i++)
                next = add_metric(next, metric, &readings[i]);
        }
        for (size_t i = 0; i < others; i++)
            *next++ = (tc_sample){&tc_metrics[UNSHARED], kept[i].text, kept[i].length, NULL, 1};
        for (size_t i = 0; i < names; i++)
            next = readings[i].timed ? add_histogram(next, &readings[i]) : next;
        *samples = (size_t)(next - first);
    }
    free(unshared);
    free(readings);
    return first;
}

/* Appends as snprintf would, so that with no room it only measures. */
typedef struct {
    char *start;
    size_t room, length;
} writer;

TC_PRINTF(2, 3) static void append(writer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    out->length += (size_t)vsnprintf(out->room ? out->start + out->length : NULL,
                                     out->room ? out->room - out->length : 0, format, arguments);
    va_end(arguments);
}

static void append_byte(writer *out, char byte)
{
    if (out->room)
        out->start[out->length] = byte;
    out->length++;
}

static void write_sample(writer *out, const tc_sample *sample)
{
    append(out, "%s{breaker=\"", sample->metric->name);
    for (size_t i = 0; i < sample->breaker_length; i++) {
        char byte = sample->breaker[i];
        if (byte == '\\' || byte == '"' || byte == '\n')
            append_byte(out, '\\');
        append_byte(out, (char)(byte == '\n' ? 'n' : byte));
    }
    if (sample->label_value)
        append(out, "\",%s=\"%s", sample->metric->label, sample->label_value);
    /* As whole numbers, since printf's decimal point follows the locale. */
    int64_t micros = sample->value < TC_SECONDS_MAX ? tc_micros(sample->value) : 0;
    if (micros % 1000000)
        append(out, "\"} %" PRId64 ".%06" PRId64 "\n", micros / 1000000, micros % 1000000);
    else
        append(out, "\"} %.0f\n", sample->value);
}

static const char *family_of(const tc_metric *metric)
{
    return metric->histogram ? metric->histogram : metric->name;
}

static size_t write_samples(writer out, const tc_sample *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const tc_metric *metric = samples[i].metric;
        const char *family = family_of(metric), *type = metric->counter ? "counter" : "gauge";
        if (i == 0 || strcmp(family, family_of(samples[i - 1].metric)) != 0)
            append(&out, "# HELP %s %s\n# TYPE %s %s\n", family, metric->help, family,
                   metric->histogram ? "histogram" : type);
        write_sample(&out, &samples[i]);
    }
    return out.length;
}

char *tc_metrics_text(tc_scrapes *scrapes, tc_breaker *const *breakers, const double *now,
                      size_t count, size_t *length, tc_error *error)
{
    size_t total;
    tc_sample *samples = tc_metrics_read(scrapes, breakers, now, count, &total, error);
    if (!samples)
        return NULL;
    *length = write_samples((writer){0}, samples, total);
    char *text = tc_allocate(*length + 1, error);
    if (text)
        write_samples((writer){text, *length + 1, 0}, samples, total);
    free(samples);
    return text;
}
