/* The values of the environment's variables, as people type them. */
#include "support.h"

#include <string.h>

static bool switched(const char *shadow, const char *disabled, tc_settings *settings)
{
    *settings = settings_for(TC_FOR_BREAKER, "");
    return tc_settings_switch(settings, shadow, disabled, &error);
}

TEST(a_switch_is_on_or_off_or_refused)
{
    static const char *const on[] = {"1", "TRUE", " yes\r", "\"on\"", "' y '"};
    static const char *const off[] = {NULL, "", "0", "False", "no", "''"};
    tc_settings settings;
    for (size_t i = 0; i < sizeof on / sizeof *on; i++) {
        assert_true(switched(on[i], on[i], &settings));
        assert_true(settings.all_in_shadow && settings.all_disabled);
    }
    for (size_t i = 0; i < sizeof off / sizeof *off; i++) {
        assert_true(switched(off[i], off[i], &settings));
        assert_false(settings.all_in_shadow || settings.all_disabled);
    }
    assert_false(switched("2", NULL, &settings));
    assert_message("TRIPCOIL_SHADOW must be");
    assert_false(switched(NULL, "\"on", &settings));
    assert_message("TRIPCOIL_DISABLED must be");
}

TEST(the_default_store_is_a_path_or_none)
{
    char path[TC_PATH_MAX];
    assert_true(tc_store_variable(" \"/run/app/store\"\r", path, &error));
    assert_string_equal(path, "/run/app/store");
    assert_true(tc_store_variable(NULL, path, &error));
    assert_string_equal(path, "");
}

static bool gets_default_store(tc_setting named, const char *disabled)
{
    char path[TC_PATH_MAX];
    tc_settings settings;
    tc_settings_init(&settings, TC_FOR_POOL);
    settings.value[named] = 1;
    assert_true(tc_settings_default_store(&settings, "/run/app/store", disabled, path, &error));
    assert_int_equal(tc_given(&settings, TC_STORE), *path != '\0');
    return *path != '\0';
}

TEST(a_store_a_clock_or_being_disabled_keeps_the_default_store_away_but_not_from_shared_hosts)
{
    assert_true(gets_default_store(TC_SHADOW, "0"));
    assert_false(gets_default_store(TC_STORE, "0"));
    assert_false(gets_default_store(TC_CLOCK, "0"));
    assert_false(gets_default_store(TC_SHADOW, "1"));
    assert_true(gets_default_store(TC_SHARE_HOSTS, "1"));
}

TEST(a_default_store_that_is_no_path_is_refused)
{
    char path[TC_PATH_MAX];
    assert_false(tc_store_variable("redis://127.0.0.1:1", path, &error));
    assert_message("not a URL");
    assert_false(tc_store_variable("true", path, &error));
    assert_message("must be a file's path");
    assert_false(tc_store_variable("~other/store", path, &error));
    assert_message("TRIPCOIL_STORE");
}

int main(void)
{
    return run_every_test();
}
