#include "support.h"

#include <string.h>

TEST(a_name_is_any_text_up_to_255_bytes)
{
    char name[256];
    size_t length;
    tc_settings settings = settings_for(TC_FOR_BREAKER, "");
    memset(name, 'n', sizeof name);
    name[3] = '\0';
    tc_breaker *breaker = keep(tc_breaker_new(name, 255, &settings, NULL, &error));
    assert_memory_equal(tc_breaker_name(breaker, &length), name, 255);
    assert_int_equal(length, 255);
    assert_string_equal(tc_breaker_name(breaker, NULL), "nnn");
    assert_null(tc_breaker_new(name, 256, &settings, NULL, &error));
    assert_message("at most 255 bytes, not 256");
    assert_false(tc_name_check("", 0, &error));
    assert_message("empty");
}

TEST(malformed_text_is_no_name)
{
    static const char *const bad[] = {"\x80",         "\xff",     "\xc0\xaf",        "\xe2\x82",
                                      "\xed\xa0\x80", "\xc3\x28", "\xf4\x90\x80\x80"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_false(tc_name_check(bad[i], strlen(bad[i]), &error));
        assert_message("UTF-8");
    }
    const char *good = "é€😀\xef\xbf\xbd";
    assert_true(tc_name_check(good, strlen(good), &error));
}

TEST(quoting_leaves_nothing_that_acts_on_a_terminal)
{
    char out[64];
    const char *text = "é\"\\\n\x1b\x7f\xc2\x9b\xff\xe2\x80\xa8\xe2\x81\xa9€";
    assert_string_equal(tc_quote(out, sizeof out, text, strlen(text)),
                        "\"é\\\"\\\\\\n\\x1b\\x7f\\u009b\\xff\\u2028\\u2069€\"");
    assert_string_equal(tc_quote(out, 11, "éééééé", 12), "\"éé...\"");
}

TEST(a_member_is_named_after_its_parent_and_key)
{
    char out[TC_NAME_MAX], key[252];
    assert_int_equal(tc_member_name(out, "api", 3, "eu", 2, &error), 7);
    assert_memory_equal(out, "api[eu]", 7);
    memset(key, 'k', sizeof key);
    assert_int_equal(tc_member_name(out, "api", 3, key, 250, &error), 255);
    assert_int_equal(tc_member_name(out, "api", 3, key, 251, &error), 0);
    assert_message("too long");
    assert_int_equal(tc_member_name(out, "api", 3, "\xff", 1, &error), 0);
}

int main(void)
{
    return run_every_test();
}
