/* From the settings that were named to those in force. The constructor, `configure` and overrides
 * all come through tc_settings_resolve, and so agree.
 *
 * A combination can be wrong in two ways, and each blames one setting that was named: that one has
 * no effect, or it conflicts with another. The blamed setting is left out and the rest are resolved
 * again, so there is always a result, and one wrong setting never costs the others.
 */
#include "values/settings.h"
#include "values/text.h"

#define BIT(setting) (UINT64_C(1) << (setting))

/* One attempt to fill in the settings, and its first objection. */
typedef struct {
    tc_settings *settings;
    tc_setting blamed;
    bool conflicts;
    tc_error *error;
} attempt;

/* Returns the error, for tc_fail to word. */
static tc_error *blame(attempt *trial, tc_setting setting, bool conflicts)
{
    trial->blamed = setting;
    trial->conflicts = conflicts;
    return trial->error;
}

/* Turns off a default that would have no effect, and objects to a value that was named. */
static bool needs(attempt *trial, tc_setting setting, bool met, const char *why)
{
    double *value = &trial->settings->value[setting];
    if (!met && tc_given(trial->settings, setting) && *value != 0)
        return tc_fail(blame(trial, setting, false), TC_ERROR_VALUE, "%s=%.15g has no effect %s",
                       tc_setting_name(setting), *value, why);
    *value = met ? *value : 0;
    return true;
}

static bool on_if(attempt *trial, tc_setting setting, bool needed, const char *by)
{
    return !needed || trial->settings->value[setting] != 0 ||
           tc_fail(blame(trial, setting, false), TC_ERROR_VALUE, "%s cannot be off: %s needs it",
                   tc_setting_name(setting), by);
}

/* Lowers a default to `limit`, if that is on, and objects to a named value above it. */
static bool at_most(attempt *trial, tc_setting setting, tc_setting limit)
{
    double *value = trial->settings->value;
    if (value[limit] == 0 || value[setting] <= value[limit])
        return true;
    if (tc_given(trial->settings, setting))
        return tc_fail(blame(trial, setting, true), TC_ERROR_VALUE,
                       "%s=%.15g must not be more than %s=%.15g", tc_setting_name(setting),
                       value[setting], tc_setting_name(limit), value[limit]);
    value[setting] = value[limit];
    return true;
}

static bool is_on(const tc_settings *settings, tc_setting setting)
{
    return tc_given(settings, setting) && settings->value[setting] != 0;
}

/* A pool's outlier rule reads a window under either kind of rule. */
static bool only_fixed(tc_setting setting, const tc_settings *of)
{
    bool for_outliers = setting == TC_WINDOW || setting == TC_WINDOW_CALLS;
    return tc_setting_is_fixed(setting) && !(for_outliers && is_on(of, TC_OUTLIER_STDEV));
}

/* Whether `named` asks for the fixed rules. Naming as off what is off anyway asks for nothing. */
static bool asks_for_fixed(const tc_settings *named, const tc_settings *of)
{
    for (tc_setting i = 0; i < TC_BREAKER_SETTINGS; i++) {
        if (only_fixed(i, of) && tc_given(named, i) &&
            (named->value[i] != 0 || tc_setting_default(i, TC_FOR_BREAKER) != 0))
            return true;
    }
    return false;
}

/* slow_call and ramp serve both kinds, and go with the fixed rules unless `adaptive` is named. So
 * does a window beside the outlier rule. */
static bool choose_rule(attempt *trial)
{
    tc_settings *settings = trial->settings;
    double *value = settings->value;
    if (!tc_given(settings, TC_ADAPTIVE))
        value[TC_ADAPTIVE] = !asks_for_fixed(settings, &(tc_settings){0}) &&
                             !is_on(settings, TC_SLOW_CALL) && !is_on(settings, TC_RAMP);
    else if (value[TC_ADAPTIVE] == 0 && !tc_given(settings, TC_MAX_EJECTED))
        value[TC_MAX_EJECTED] /= 2; /* adaptive=False is the classic breaker, and pool, whole */
    if (value[TC_ADAPTIVE] == 0)
        return true;
    /* Those that cannot be off keep their defaults, which time a trip by hand. */
    for (tc_setting i = 0; i < TC_BREAKER_SETTINGS; i++) {
        if (only_fixed(i, settings) && (tc_given(settings, i) || tc_setting_listed(settings, i)) &&
            !needs(trial, i, false, "with adaptive, which works that out for itself"))
            return false;
    }
    return at_most(trial, TC_COOLDOWN, TC_COOLDOWN_MAX);
}

static bool fill_rules(attempt *trial)
{
    double *value = trial->settings->value;
    if (!tc_given(trial->settings, TC_FAILURE_RATE) &&
        (value[TC_FAILURE_THRESHOLD] != 0 || value[TC_FAILURE_COUNT] != 0))
        value[TC_FAILURE_RATE] = 0;
    bool timed = value[TC_SLOW_CALL] != 0, outliers = value[TC_OUTLIER_STDEV] != 0;
    return needs(trial, TC_SLOW_RATE, timed, "without slow_call") &&
           needs(trial, TC_STALL_THRESHOLD, timed, "without slow_call") &&
           at_most(trial, TC_STALL_THRESHOLD, TC_MAX_CONCURRENT) &&
           needs(trial, TC_OUTLIER_MIN_HOSTS, outliers, "without outlier_stdev") &&
           needs(trial, TC_OUTLIER_MIN_CALLS, outliers, "without outlier_stdev") &&
           on_if(trial, TC_OUTLIER_MIN_HOSTS, outliers, "outlier_stdev") &&
           on_if(trial, TC_OUTLIER_MIN_CALLS, outliers, "outlier_stdev");
}

static bool fill_window(attempt *trial)
{
    static const char no_rate[] =
        "without failure_rate or slow_rate (failure_threshold turns the default failure_rate off, "
        "and so does failure_count)";
    const double *value = trial->settings->value;
    bool rated = value[TC_FAILURE_RATE] != 0 || value[TC_SLOW_RATE] != 0;
    bool read = rated || value[TC_OUTLIER_STDEV] != 0 || value[TC_FAILURE_COUNT] != 0;
    bool counted = value[TC_WINDOW] == 0;
    return needs(trial, TC_WINDOW_CALLS, counted, "with window: give one of the two") &&
           needs(trial, TC_MIN_CALLS, rated, no_rate) &&
           needs(trial, TC_WINDOW_CALLS, read, no_rate) &&
           needs(trial, TC_WINDOW, read || value[TC_FAILURE_THRESHOLD] != 0, no_rate) &&
           on_if(trial, TC_MIN_CALLS, rated, "a rate") &&
           on_if(trial, TC_WINDOW_CALLS, read && counted,
                 rated ? "without window, a rate" : "without window, the rule") &&
           at_most(trial, TC_FAILURE_COUNT, TC_WINDOW_CALLS) &&
           at_most(trial, TC_MIN_CALLS, TC_WINDOW_CALLS) &&
           at_most(trial, TC_OUTLIER_MIN_CALLS, TC_WINDOW_CALLS);
}

static bool fill_recovery(attempt *trial)
{
    const tc_settings *settings = trial->settings;
    double *value = trial->settings->value;
    if (!tc_given(settings, TC_COOLDOWN_MAX) && value[TC_COOLDOWN_MAX] < value[TC_COOLDOWN])
        value[TC_COOLDOWN_MAX] = value[TC_COOLDOWN];
    if (value[TC_COOLDOWN_MAX] < value[TC_COOLDOWN])
        return tc_fail(blame(trial, TC_COOLDOWN_MAX, true), TC_ERROR_VALUE,
                       "cooldown_max=%.15g must not be less than cooldown=%.15g",
                       value[TC_COOLDOWN_MAX], value[TC_COOLDOWN]);
    bool can_grow = value[TC_COOLDOWN_MAX] > value[TC_COOLDOWN];
    if (settings->scope == TC_FOR_POOL && !tc_given(settings, TC_COOLDOWN_FACTOR) && can_grow)
        value[TC_COOLDOWN_FACTOR] = 2;
    if (value[TC_COOLDOWN_FACTOR] > 1 && !can_grow)
        return tc_fail(blame(trial, TC_COOLDOWN_FACTOR, false), TC_ERROR_VALUE,
                       "cooldown_factor=%.15g has no effect unless cooldown_max is more than "
                       "cooldown=%.15g",
                       value[TC_COOLDOWN_FACTOR], value[TC_COOLDOWN]);
    return value[TC_PROBE_TOLERANCE] < value[TC_PROBES] ||
           tc_fail(blame(trial, TC_PROBE_TOLERANCE, true), TC_ERROR_VALUE,
                   "probe_tolerance=%.0f must be less than probes=%.0f", value[TC_PROBE_TOLERANCE],
                   value[TC_PROBES]);
}

static bool fill(attempt *trial)
{
    tc_settings *settings = trial->settings;
    for (tc_setting i = 0; i < TC_SETTINGS; i++) {
        if (!tc_given(settings, i))
            settings->value[i] = tc_setting_default(i, settings->scope);
    }
    if (settings->scope == TC_FOR_STORE)
        return true;
    if (settings->value[TC_CLOCK] != 0 && settings->value[TC_STORE] != 0)
        return tc_fail(blame(trial, TC_CLOCK, true), TC_ERROR_VALUE,
                       "clock cannot be used with store: processes that share a breaker must share "
                       "the host's clock");
    return needs(trial, TC_SHARE_HOSTS, settings->value[TC_STORE] != 0, "without store") &&
           choose_rule(trial) && fill_rules(trial) && fill_window(trial) && fill_recovery(trial);
}

void tc_settings_merge(tc_settings *older, const tc_settings *newer)
{
    uint64_t outdated = 0;
    if (is_on(newer, TC_WINDOW))
        outdated |= BIT(TC_WINDOW_CALLS);
    if (is_on(newer, TC_WINDOW_CALLS))
        outdated |= BIT(TC_WINDOW);
    if (is_on(older, TC_ADAPTIVE) && asks_for_fixed(newer, older))
        outdated |= BIT(TC_ADAPTIVE);
    for (tc_setting i = 0; i < TC_BREAKER_SETTINGS; i++)
        outdated |= is_on(newer, TC_ADAPTIVE) && only_fixed(i, older) ? BIT(i) : 0;
    older->given = (older->given & ~outdated) | newer->given;
    for (tc_setting i = 0; i < TC_SETTINGS; i++)
        older->value[i] = tc_given(newer, i)   ? newer->value[i]
                          : tc_given(older, i) ? older->value[i]
                                               : 0;
}

/* Each round leaves out a setting that was named, and with none named there is no objection. */
bool tc_settings_resolve(tc_settings *out, const tc_settings *own, const tc_settings *changes,
                         uint64_t *left_out, tc_error *error)
{
    tc_settings named = *own;
    tc_settings_merge(&named, changes);
    uint64_t wanted = changes->given;
    bool fit = true;
    for (tc_error later;;) {
        *out = named;
        attempt trial = {.settings = out, .error = fit ? error : &later};
        if (fill(&trial))
            break;
        fit = fit && !trial.conflicts && !(wanted & BIT(trial.blamed));
        named.given &= ~BIT(trial.blamed);
    }
    if (left_out)
        *left_out = wanted & ~named.given;
    return fit;
}

bool tc_settings_finish(tc_settings *settings, tc_error *error)
{
    tc_settings none;
    tc_settings_init(&none, settings->scope);
    return tc_settings_resolve(settings, &none, settings, NULL, error);
}
