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
    assert_true(tc_default_store(" \"/run/app/store\"\r", "0", path, &error));
    assert_string_equal(path, "/run/app/store");
    assert_true(tc_default_store("/run/app/store", "1", path, &error));
    assert_string_equal(path, "");
    assert_true(tc_default_store(NULL, NULL, path, &error));
    assert_string_equal(path, "");
}

TEST(a_default_store_that_is_no_path_is_refused)
{
    char path[TC_PATH_MAX];
    assert_false(tc_default_store("redis://127.0.0.1:1", NULL, path, &error));
    assert_message("not a URL");
    assert_false(tc_default_store("true", NULL, path, &error));
    assert_message("must be a file's path");
    assert_false(tc_default_store("~other/store", NULL, path, &error));
    assert_message("TRIPCOIL_STORE");
}

int main(void)
{
    return run_every_test();
}
