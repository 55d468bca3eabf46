#include "support.h"

#include <string.h>

static void refused(tc_scope scope, const char *text, tc_error_kind kind, const char *message)
{
    tc_settings settings;
    if (parse_settings(&settings, scope, text))
        fail_msg("accepted: %s", text);
    assert_message(message);
    assert_int_equal(error.kind, kind);
}

TEST(defaults_follow_the_settings_given)
{
    static const struct {
        const char *text;
        tc_setting setting;
        double value;
    } cases[] = {
        {FIXED, TC_FAILURE_RATE, 0.5},
        {FIXED, TC_MIN_CALLS, 20},
        {FIXED, TC_WINDOW_CALLS, 100},
        {FIXED, TC_SLOW_RATE, 0},
        {FIXED, TC_COOLDOWN_MAX, 300},
        {"failure_threshold=3", TC_FAILURE_RATE, 0},
        {FIXED "failure_threshold=off", TC_FAILURE_RATE, 0.5},
        {"failure_threshold=3 failure_rate=0.2", TC_MIN_CALLS, 20},
        {"failure_threshold=3 slow_call=2s", TC_SLOW_RATE, 0.5},
        {"window_calls=7", TC_MIN_CALLS, 7},
        {"window=10 min_calls=500", TC_WINDOW_CALLS, 0},
        {"cooldown=600", TC_COOLDOWN_MAX, 600},
        {"shadow=true clock=fake", TC_SHADOW, 1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_near(settings_for(TC_FOR_BREAKER, cases[i].text).value[cases[i].setting],
                    cases[i].value);
    assert_near(settings_for(TC_FOR_POOL, FIXED).value[TC_COOLDOWN_FACTOR], 2);
    assert_near(settings_for(TC_FOR_POOL, "cooldown=300").value[TC_COOLDOWN_FACTOR], 1);
    assert_near(settings_for(TC_FOR_POOL, "cooldown_factor=3").value[TC_COOLDOWN_FACTOR], 3);
    assert_near(
        settings_for(TC_FOR_POOL, "outlier_stdev=2 window_calls=30").value[TC_OUTLIER_MIN_CALLS],
        30);
    assert_near(settings_for(TC_FOR_GROUP, "").value[TC_MAX_SIZE], 1000);
}

TEST(a_bad_value_is_refused_by_name_and_value)
{
    static const char *const cases[][2] = {
        {"failure_rate=50", "at most 1, not 50; did you mean 0.5?"},
        {"failure_rate=500", "failure_rate must be a fraction above 0 and at most 1, not 500"},
        {"failure_rate=0", "not 0"},
        {"failure_rate=nan", "not nan"},
        {"cooldown=inf", "cooldown must be a number of seconds"},
        {"probes=65", "probes must be a whole number from 1 to 64, not 65"},
        {"probes=1.5", "not 1.5"},
        {"window_calls=10001", "from 1 to 10000"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        refused(TC_FOR_BREAKER, cases[i][0], TC_ERROR_VALUE, cases[i][1]);
    refused(TC_FOR_STORE, "mode=600", TC_ERROR_VALUE, "octal 600");
}

TEST(a_wrong_type_or_name_is_refused)
{
    static const char *const cases[][2] = {
        {"cooldown=off", "not off"},
        {"cooldown='30'\x1b", "not '30'\\x1b"},
        {"probes=true", "not true"},
        {"probes=2s", "not 2s"},
        {"shadow=1", "shadow must be true or false, not 1"},
        {"failure_treshold=1", "\"failure_treshold\"; did you mean failure_threshold?"},
        {"reset_timeout=1", "\"reset_timeout\"; did you mean cooldown?"},
        {"max_fails=1", "did you mean failure_threshold?"},
        {"fail_timeout=1", "did you mean cooldown?"},
        {"max_conns=1", "did you mean max_concurrent?"},
        {"slow_start=1", "did you mean ramp?"},
        {"fail_max=1", "\"fail_max\"; did you mean failure_threshold?"},
        {"max_size=1", "unknown setting \"max_size\"; only a group takes it"},
        {"max_ejected=1", "only a pool takes it, when it is made"},
        {"a_name_that_is_far_too_long_to_be_a_slip=1", "unknown setting"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        refused(TC_FOR_BREAKER, cases[i][0], TC_ERROR_TYPE, cases[i][1]);
    tc_setting_refuse(TC_CLOCK, "5", &error);
    assert_string_equal(error.message, "clock must be a function that returns seconds, not 5");
}

TEST(settings_that_conflict_or_do_nothing_are_refused)
{
    static const char *const cases[][2] = {
        {"slow_rate=0.5", "slow_rate=0.5 has no effect without slow_call"},
        {"stall_threshold=2", "stall_threshold=2 has no effect"},
        {"slow_call=1 stall_threshold=3 max_concurrent=2", "more than max_concurrent=2"},
        {"window=5 window_calls=5", "give one of the two"},
        {"failure_threshold=2 min_calls=5", "min_calls=5 has no effect"},
        {"failure_threshold=2 window_calls=5", "window_calls=5 has no effect"},
        {"failure_rate=off window=5", "window=5 has no effect"},
        {"min_calls=101", "more than window_calls=100"},
        {"min_calls=off", "min_calls cannot be off"},
        {"window_calls=off", "window_calls cannot be off"},
        {FIXED "cooldown_max=5", "less than cooldown=30"},
        {"cooldown=300 cooldown_factor=2", "cooldown_factor=2 has no effect"},
        {"probe_tolerance=1", "less than probes=1"},
        {"clock=fake store=path", "clock cannot be used with store"},
        {"outlier_min_hosts=3", "without outlier_stdev"},
        {"outlier_min_calls=3", "without outlier_stdev"},
        {"outlier_stdev=2 outlier_min_hosts=off", "cannot be off"},
        {"outlier_stdev=2 outlier_min_calls=off", "cannot be off"},
        {FIXED "outlier_stdev=2 outlier_min_calls=101", "more than window_calls"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        refused(TC_FOR_POOL, cases[i][0], TC_ERROR_VALUE, cases[i][1]);
}

TEST(settings_round_trip)
{
    static const char *const cases[] = {"", FIXED, "failure_threshold=2",
                                        "failure_rate=off shadow=true",
                                        "window=3 slow_call=1 stall_threshold=2 jitter=0.1"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tc_settings first = settings_for(TC_FOR_BREAKER, cases[i]), second;
        tc_settings_init(&second, TC_FOR_BREAKER);
        for (tc_setting each = 0; each < TC_BREAKER_SETTINGS; each++) {
            const char *name = tc_setting_name(each);
            assert_true(
                !tc_setting_listed(&first, each) ||
                tc_settings_set(&second, name, strlen(name), tc_setting_get(&first, each), &error));
        }
        assert_true(tc_settings_finish(&second, &error));
        assert_true(tc_settings_equal(&first, &second));
        assert_true(tc_settings_equal(&first, tc_breaker_settings(breaker_with(cases[i]))));
        second = settings_for(TC_FOR_BREAKER, "probes=2");
        assert_false(tc_settings_equal(&first, &second));
    }
    tc_settings store = settings_for(TC_FOR_STORE, "");
    assert_int_equal(tc_setting_get(&store, TC_MODE).type, TC_VALUE_INTEGER);
}

TEST(a_refusal_names_the_setting_that_is_meant_or_in_the_way)
{
    refused(TC_FOR_BREAKER, "max_size=3", TC_ERROR_TYPE, "only a group takes it");
    refused(TC_FOR_BREAKER, "max_ejected=1", TC_ERROR_TYPE, "only a pool takes it");
    refused(TC_FOR_STORE, "cooldown=1", TC_ERROR_TYPE, "unknown setting");
    assert_null(strstr(error.message, "only a"));
    refused(TC_FOR_POOL, "share_hosts=true", TC_ERROR_VALUE, "no effect without store");
    refused(TC_FOR_BREAKER, "clock=f store=path", TC_ERROR_VALUE, "cannot be used with store");
    assert_near(settings_for(TC_FOR_BREAKER, "clock=f").value[TC_CLOCK], 1);
    refused(TC_FOR_BREAKER, "failure_threshold=3 window_calls=9", TC_ERROR_VALUE,
            "window_calls=9 has no effect without failure_rate");
    refused(TC_FOR_BREAKER, "failure_count=10 window_calls=9", TC_ERROR_VALUE,
            "failure_count=10 must not be more than window_calls=9");
    refused(TC_FOR_BREAKER, "adaptive=true cooldown=9", TC_ERROR_VALUE, "no effect with adaptive");
}

TEST(a_window_is_listed_only_if_a_rule_of_the_breaker_reads_it)
{
    static const struct {
        const char *text;
        double window;
    } cases[] = {
        {"failure_threshold=3 window=10", 10},
        {"failure_count=3 window=10", 10},
        {"failure_threshold=3", 0},
        {"failure_threshold=3 window=10 outlier_stdev=2", 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tc_settings settings = settings_for(TC_FOR_POOL, cases[i].text);
        assert_near(tc_setting_get(&settings, TC_WINDOW).number, cases[i].window);
    }
}

TEST(naming_a_setting_of_the_fixed_rules_selects_them)
{
    static const char *const fixed[] = {
        "adaptive=false",   "adaptive=off",    "failure_threshold=5", "failure_rate=0.5",
        "failure_rate=off", "failure_count=5", "min_calls=20",        "window_calls=100",
        "window=10",        "slow_call=1",     "cooldown=30",         "cooldown_factor=1",
        "jitter=0.1",       "probes=1",        "probe_timeout=60",    "ramp=5"};
    static const char *const self_tuning[] = {"",
                                              "adaptive=true",
                                              "max_concurrent=5",
                                              "shadow=true",
                                              "timed=true",
                                              "retry_budget=0.1",
                                              "cooldown_max=5",
                                              "failure_threshold=off",
                                              "slow_call=off",
                                              "adaptive=true slow_call=1",
                                              "adaptive=true ramp=5",
                                              "store=path",
                                              "clock=f"};
    for (tc_scope scope = TC_FOR_BREAKER; scope <= TC_FOR_POOL; scope *= 2) {
        for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
            assert_near(settings_for(scope, fixed[i]).value[TC_ADAPTIVE], 0);
        for (size_t i = 0; i < sizeof self_tuning / sizeof *self_tuning; i++)
            assert_near(settings_for(scope, self_tuning[i]).value[TC_ADAPTIVE], 1);
    }
    assert_near(settings_for(TC_FOR_POOL, "outlier_stdev=2 max_ejected=0.3").value[TC_ADAPTIVE], 1);
    assert_near(
        settings_for(TC_FOR_POOL, "adaptive=true outlier_stdev=2 window=9").value[TC_WINDOW], 9);
}

TEST(retry_after_needs_a_failing_status_that_names_a_delay)
{
    tc_statuses statuses = {0};
    assert_true(tc_statuses_add(&statuses, TC_FAILURE, 500, &error));
    assert_false(tc_statuses_allow_retry_after(&statuses, &error));
    assert_true(tc_statuses_add(&statuses, TC_FAILURE, 503, &error));
    assert_true(tc_statuses_allow_retry_after(&statuses, &error));
}

int main(void)
{
    return run_every_test();
}
