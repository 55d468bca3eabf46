/* Every setting's name, range and default, and the messages that refuse one. */
#include "values/settings.h"

#include "values/text.h"

#include <stdio.h>
#include <string.h>

typedef enum { COUNT, FRACTION, SECONDS, NUMBER, FLAG, MODE, OBJECT } setting_kind;

enum {
    ANY_BREAKER = TC_FOR_BREAKER | TC_FOR_GROUP | TC_FOR_POOL,
    MAY_BE_OFF = 1 << 8,
    ABOVE_LEAST = 1 << 9, /* `least` itself is refused */
    FIXED = 1 << 10,      /* only the fixed rules have it */
    OPTIONAL = ANY_BREAKER | MAY_BE_OFF,
    MILLION = 1000000,
    BILLION = 1000000000,
    SPELLING_MAX = 32
};

static const struct setting {
    const char *name;
    setting_kind kind;
    unsigned flags; /* the scopes that take it, and the flags above */
    double least, most, fallback;
    const char *expected; /* where the kind and the range do not say it */
} table[TC_SETTINGS] = {
    [TC_FAILURE_THRESHOLD] = {"failure_threshold", COUNT, OPTIONAL | FIXED, 1, BILLION, 0, NULL},
    [TC_FAILURE_RATE] = {"failure_rate", FRACTION, OPTIONAL | FIXED | ABOVE_LEAST, 0, 1, 0.5, NULL},
    [TC_MIN_CALLS] = {"min_calls", COUNT, OPTIONAL | FIXED, 1, BILLION, 20, NULL},
    [TC_WINDOW_CALLS] = {"window_calls", COUNT, OPTIONAL | FIXED, 1, TC_WINDOW_CALLS_MAX, 100,
                         NULL},
    [TC_WINDOW] = {"window", SECONDS, OPTIONAL | FIXED | ABOVE_LEAST, 0, TC_SECONDS_MAX, 0, NULL},
    [TC_SLOW_CALL] = {"slow_call", SECONDS, OPTIONAL | ABOVE_LEAST, 0, TC_SECONDS_MAX, 0, NULL},
    [TC_SLOW_RATE] = {"slow_rate", FRACTION, OPTIONAL | FIXED | ABOVE_LEAST, 0, 1, 0.5, NULL},
    [TC_STALL_THRESHOLD] = {"stall_threshold", COUNT, OPTIONAL | FIXED, 1, MILLION, 0, NULL},
    [TC_COOLDOWN] = {"cooldown", SECONDS, ANY_BREAKER | FIXED | ABOVE_LEAST, 0, TC_SECONDS_MAX, 30,
                     NULL},
    [TC_COOLDOWN_FACTOR] = {"cooldown_factor", NUMBER, ANY_BREAKER | FIXED, 1, MILLION, 1, NULL},
    [TC_COOLDOWN_MAX] = {"cooldown_max", SECONDS, ANY_BREAKER | ABOVE_LEAST, 0, TC_SECONDS_MAX, 300,
                         NULL},
    [TC_JITTER] = {"jitter", FRACTION, OPTIONAL | FIXED, 0, 1, 0, NULL},
    [TC_PROBES] = {"probes", COUNT, ANY_BREAKER | FIXED, 1, TC_PROBES_MAX, 1, NULL},
    [TC_PROBE_TOLERANCE] = {"probe_tolerance", COUNT, ANY_BREAKER | FIXED, 0, TC_PROBES_MAX - 1, 0,
                            NULL},
    [TC_PROBE_TIMEOUT] = {"probe_timeout", SECONDS, ANY_BREAKER | FIXED | ABOVE_LEAST, 0,
                          TC_SECONDS_MAX, 60, NULL},
    [TC_MAX_CONCURRENT] = {"max_concurrent", COUNT, OPTIONAL, 1, MILLION, 0, NULL},
    [TC_SHADOW] = {"shadow", FLAG, OPTIONAL, 0, 1, 0, "true or false"},
    [TC_ADAPTIVE] = {"adaptive", FLAG, OPTIONAL, 0, 1, 0, "true or false"},
    [TC_FAILURE_COUNT] = {"failure_count", COUNT, OPTIONAL | FIXED, 1, BILLION, 0, NULL},
    [TC_RAMP] = {"ramp", SECONDS, OPTIONAL | ABOVE_LEAST, 0, TC_SECONDS_MAX, 0, NULL},
    [TC_RETRY_BUDGET] = {"retry_budget", FRACTION, OPTIONAL | ABOVE_LEAST, 0, 1, 0, NULL},
    [TC_TIMED] = {"timed", FLAG, OPTIONAL, 0, 1, 0, "true or false"},
    [TC_MAX_SIZE] = {"max_size", COUNT, TC_FOR_GROUP, 1, BILLION, 1000, NULL},
    [TC_MAX_EJECTED] = {"max_ejected", FRACTION, TC_FOR_POOL, 0, 1, 1, NULL},
    [TC_OUTLIER_STDEV] = {"outlier_stdev", NUMBER, TC_FOR_POOL | MAY_BE_OFF | ABOVE_LEAST, 0, 100,
                          0, NULL},
    [TC_OUTLIER_MIN_HOSTS] = {"outlier_min_hosts", COUNT, TC_FOR_POOL | MAY_BE_OFF, 2, TC_HOSTS_MAX,
                              5, NULL},
    [TC_OUTLIER_MIN_CALLS] = {"outlier_min_calls", COUNT, TC_FOR_POOL | MAY_BE_OFF, 1, BILLION, 100,
                              NULL},
    [TC_SHARE_HOSTS] = {"share_hosts", FLAG, TC_FOR_POOL | MAY_BE_OFF, 0, 1, 0, "true or false"},
    [TC_POLICY] = {"policy", OBJECT, TC_FOR_POOL, 0, 0, 0, "\"round_robin\" or \"least_busy\""},
    [TC_CAPACITY] = {"capacity", COUNT, TC_FOR_STORE, 1, TC_CAPACITY_MAX, 1024, NULL},
    [TC_MODE] = {"mode", MODE, TC_FOR_STORE, 0600, 0777, 0600,
                 "permission bits that let the owner read and write, such as octal 600 or 660"},
    [TC_TIMEOUT] = {"timeout", SECONDS, MAY_BE_OFF | ABOVE_LEAST, 0, TC_SECONDS_MAX, 0, NULL},
    [TC_SECONDS] = {"seconds", SECONDS, MAY_BE_OFF, 0, TC_SECONDS_MAX, 0, NULL},
    [TC_ERRORS] = {"errors", OBJECT, OPTIONAL, 0, 0, 0,
                   "an error class, a predicate, or a list of them"},
    [TC_IGNORE] = {"ignore", OBJECT, OPTIONAL, 0, 0, 0,
                   "an error class, a predicate, or a list of them"},
    [TC_IS_FAILURE] = {"is_failure", OBJECT, OPTIONAL, 0, 0, 0, "a function of the call's result"},
    [TC_STORE] = {"store", OBJECT, OPTIONAL, 0, 0, 0, "a path or a store"},
    [TC_CLOCK] = {"clock", OBJECT, OPTIONAL, 0, 0, 0, "a function that returns seconds"},
    [TC_UNIX_GROUP] = {"unix_group", OBJECT, TC_FOR_STORE | MAY_BE_OFF, 0, 0, 0,
                       "a group's name or number"},
};

const char *tc_setting_name(tc_setting setting)
{
    return table[setting].name;
}

bool tc_setting_is_fixed(tc_setting setting)
{
    return table[setting].flags & FIXED;
}

/* Whether a rule of the breaker's own reads the window. A rate does if there is a min_calls. */
static bool reads_window(const double *value)
{
    bool run_ages =
        value[TC_FAILURE_THRESHOLD] != 0 && value[TC_WINDOW] != 0 && value[TC_OUTLIER_STDEV] == 0;
    return value[TC_MIN_CALLS] != 0 || value[TC_FAILURE_COUNT] != 0 || run_ages;
}

tc_value tc_setting_value(tc_setting setting, double number)
{
    const struct setting *about = &table[setting];
    tc_value value = {TC_VALUE_NUMBER, number, NULL};
    if (about->kind == FLAG)
        value.type = TC_VALUE_BOOLEAN;
    else if (value.number == 0 && (about->least > 0 || (about->flags & ABOVE_LEAST)))
        value.type = TC_VALUE_OFF;
    else if (about->kind == COUNT || about->kind == MODE)
        value.type = TC_VALUE_INTEGER;
    return value;
}

tc_value tc_setting_get(const tc_settings *settings, tc_setting setting)
{
    /* A window that only a pool's outlier rule reads is the pool's: a breaker would refuse it. */
    bool hidden =
        (setting == TC_WINDOW || setting == TC_WINDOW_CALLS) && !reads_window(settings->value);
    return tc_setting_value(setting, hidden ? 0 : settings->value[setting]);
}

static bool refuse(tc_setting setting, tc_error_kind kind, tc_value value, tc_error *error)
{
    static const char *const nouns[OBJECT + 1] = {"a whole number", "a fraction",
                                                  "a number of seconds", "a number"};
    const struct setting *about = &table[setting];
    char expected[96], shown[200], hint[64] = "";
    if (!about->expected)
        snprintf(expected, sizeof expected,
                 about->flags & ABOVE_LEAST ? "%s above %.0f and at most %.0f"
                                            : "%s from %.0f to %.0f",
                 nouns[about->kind], about->least, about->most);
    if (value.shown)
        tc_printable(shown, sizeof shown, value.shown);
    else
        snprintf(shown, sizeof shown, value.type == TC_VALUE_OFF ? "off" : "%.15g", value.number);
    bool above_one = kind == TC_ERROR_VALUE && about->kind == FRACTION && value.number > 1;
    if (above_one && setting == TC_MAX_EJECTED)
        snprintf(hint, sizeof hint, "; it is a share of the hosts, so 1 lets all be ejected");
    else if (above_one && value.number <= 100)
        snprintf(hint, sizeof hint, "; did you mean %g?", value.number / 100);
    return tc_fail(error, kind, "%s must be %s, not %s%s", about->name,
                   about->expected ? about->expected : expected, shown, hint);
}

void tc_setting_refuse(tc_setting setting, const char *shown, tc_error *error)
{
    refuse(setting, TC_ERROR_TYPE, (tc_value){TC_VALUE_OBJECT, 0, shown}, error);
}

static bool takes_type(const struct setting *about, tc_value_type type)
{
    switch (type) {
    case TC_VALUE_OFF:
        return about->flags & MAY_BE_OFF;
    case TC_VALUE_BOOLEAN:
        return about->kind == FLAG;
    case TC_VALUE_DURATION:
        return about->kind == SECONDS;
    case TC_VALUE_OBJECT:
        return false;
    default:
        return about->kind != FLAG;
    }
}

static bool in_range(const struct setting *about, double number)
{
    if (!(number >= about->least && number <= about->most) ||
        (number == about->least && (about->flags & ABOVE_LEAST)))
        return false;
    return (about->kind != COUNT && about->kind != MODE) || number == (double)(int64_t)number;
}

bool tc_setting_check(tc_setting setting, tc_value value, tc_error *error)
{
    const struct setting *about = &table[setting];
    if (about->kind == OBJECT)
        return true;
    if (!takes_type(about, value.type))
        return refuse(setting, TC_ERROR_TYPE, value, error);
    if (value.type != TC_VALUE_OFF && !in_range(about, value.number))
        return refuse(setting, TC_ERROR_VALUE, value, error);
    return true;
}

/* The insertions, deletions and replacements that turn `typed` into `known`. */
static size_t edits(const char *typed, size_t length, const char *known)
{
    size_t row[SPELLING_MAX + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *known; known++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replace = diagonal + (typed[i - 1] != *known);
            size_t shift = (row[i] < row[i - 1] ? row[i] : row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = replace < shift ? replace : shift;
        }
    }
    return row[length];
}

/* What pybreaker, circuitbreaker and nginx call a setting. By its spelling alone, their cool-down
 * would be taken for probe_timeout. */
static const struct {
    const char *name;
    tc_setting ours;
} foreign[] = {
    {"reset_timeout", TC_COOLDOWN},      {"recovery_timeout", TC_COOLDOWN},
    {"fail_max", TC_FAILURE_THRESHOLD},  {"success_threshold", TC_PROBES},
    {"expected_exception", TC_ERRORS},   {"exclude", TC_IGNORE},
    {"max_fails", TC_FAILURE_THRESHOLD}, {"fail_timeout", TC_COOLDOWN},
    {"max_conns", TC_MAX_CONCURRENT},    {"slow_start", TC_RAMP},
};

static bool refuse_name(tc_scope scope, const char *name, size_t length, tc_error *error)
{
    const char *nearest = NULL, *owner = NULL;
    size_t fewest = length / 4 + 2;
    for (int i = 0; i < TC_SETTINGS && length <= SPELLING_MAX; i++) {
        size_t count = edits(name, length, table[i].name);
        if ((table[i].flags & scope) && count < fewest) {
            fewest = count;
            nearest = table[i].name;
        }
        unsigned takers = table[i].flags & ANY_BREAKER;
        if (count == 0 && takers)
            owner = takers == TC_FOR_GROUP ? "group" : takers == TC_FOR_POOL ? "pool" : NULL;
    }
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++) {
        const struct setting *ours = &table[foreign[i].ours];
        if ((ours->flags & scope) && length <= SPELLING_MAX &&
            !edits(name, length, foreign[i].name))
            nearest = ours->name;
    }
    char quoted[80];
    tc_quote(quoted, sizeof quoted, name, length);
    if (owner)
        return tc_fail(error, TC_ERROR_TYPE,
                       "unknown setting %s; only a %s takes it, when it is made", quoted, owner);
    if (nearest)
        return tc_fail(error, TC_ERROR_TYPE, "unknown setting %s; did you mean %s?", quoted,
                       nearest);
    return tc_fail(error, TC_ERROR_TYPE, "unknown setting %s", quoted);
}

void tc_settings_init(tc_settings *settings, tc_scope scope)
{
    *settings = (tc_settings){.scope = scope};
}

bool tc_settings_set(tc_settings *settings, const char *name, size_t length, tc_value value,
                     tc_error *error)
{
    for (tc_setting i = 0; i < TC_SETTINGS; i++) {
        if (!(table[i].flags & settings->scope) || strlen(table[i].name) != length ||
            memcmp(table[i].name, name, length) != 0)
            continue;
        if (!tc_setting_check(i, value, error))
            return false;
        settings->given |= UINT64_C(1) << i;
        settings->value[i] = value.type == TC_VALUE_OFF ? 0
                             : table[i].kind == OBJECT  ? 1
                                                        : value.number;
        return true;
    }
    return refuse_name(settings->scope, name, length, error);
}

bool tc_settings_set_policy(tc_settings *settings, const char *word, size_t length,
                            const char *shown, tc_error *error)
{
    static const char *const words[TC_POLICIES] = {"round_robin", "least_busy"};
    for (int policy = 0; word && policy < TC_POLICIES; policy++) {
        if (strlen(words[policy]) == length && memcmp(words[policy], word, length) == 0) {
            settings->value[TC_POLICY] = policy;
            return true;
        }
    }
    return refuse(TC_POLICY, word ? TC_ERROR_VALUE : TC_ERROR_TYPE,
                  (tc_value){TC_VALUE_OBJECT, 0, shown ? shown : word}, error);
}

bool tc_settings_put(tc_settings *settings, tc_setting setting, double number)
{
    tc_error unreported;
    if (!tc_setting_check(setting, tc_setting_value(setting, number), &unreported))
        return false;
    settings->given |= UINT64_C(1) << setting;
    settings->value[setting] = number;
    return true;
}

double tc_setting_default(tc_setting setting, tc_scope scope)
{
    return table[setting].flags & scope ? table[setting].fallback : 0;
}

bool tc_setting_listed(const tc_settings *settings, tc_setting setting)
{
    return settings->value[TC_ADAPTIVE] == 0 || !tc_setting_is_fixed(setting) ||
           (table[setting].flags & MAY_BE_OFF);
}

bool tc_changes_check(const tc_settings *changes, tc_error *error)
{
    for (tc_setting i = TC_BREAKER_SETTINGS; i < TC_SETTINGS; i++) {
        if (tc_given(changes, i))
            return tc_fail(error, TC_ERROR_TYPE, "%s cannot be changed once a breaker is made",
                           table[i].name);
    }
    return true;
}

bool tc_changes_equal(const tc_settings *a, const tc_settings *b)
{
    return a->given == b->given && tc_settings_equal(a, b);
}

bool tc_settings_equal(const tc_settings *a, const tc_settings *b)
{
    for (int i = 0; i < TC_SETTINGS; i++) {
        if ((table[i].kind != OBJECT || i == TC_POLICY) && a->value[i] != b->value[i])
            return false;
    }
    return true;
}
