#include "fuzz_input.h"

#include "require.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

uint64_t take_bytes(input *in, size_t count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < count && in->left; i++, in->left--)
        value |= (uint64_t)*in->data++ << 8 * i;
    return value;
}

unsigned take_below(input *in, unsigned limit)
{
    return (unsigned)take_bytes(in, limit > 256 ? 3 : 1) % limit;
}

double take_number(input *in)
{
    static const double edges[] = {-0.0, -1,   5e-324, 1e-7,  1e-6,     1e-3,     0.28,  64,
                                   65,   100,  240,    241,   10000,    10001,    86400, 1e6,
                                   1e9,  2e9,  1e11,   -1e11, 0x1p63,   1e308,    NAN,   0600,
                                   1e-5, -1e9, 300,    255,   INFINITY, -INFINITY};
    unsigned kind = take_below(in, 256);
    if (kind < 128)
        return kind % 32;
    if (kind < 192)
        return (kind - 127) / 64.0;
    if (kind < 252)
        return edges[(kind - 192) % COUNT_OF(edges)];
    uint64_t bits = take_bytes(in, 8);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

char *take_text(input *in, size_t *length)
{
    size_t given = take_below(in, 24), padding = take_below(in, 8) == 7 ? take_below(in, 300) : 0;
    *length = given + padding;
    char *text = malloc(*length ? *length : 1);
    REQUIRE(text);
    for (size_t i = 0; i < *length; i++)
        text[i] = (char)(i < given ? take_bytes(in, 1) : 'x');
    return text;
}

void require_printable(const char *text)
{
    static const char *locale;
    if (!locale)
        locale = setlocale(LC_CTYPE, "C.UTF-8");
    REQUIRE(locale && *text);
    mbstate_t state = {0};
    for (size_t left = strlen(text), size; left; text += size, left -= size) {
        wchar_t code;
        size = mbrtowc(&code, text, left, &state);
        REQUIRE(size <= left && code >= 0x20 && (code < 0x7f || code >= 0xa0));
    }
}

static void set_anything(input *in, tc_settings *settings)
{
    size_t length, shown_length;
    char *name = take_text(in, &length), *shown = take_text(in, &shown_length);
    tc_value value = {take_below(in, TC_VALUE_OBJECT + 1), take_number(in), NULL};
    if (value.type == TC_VALUE_BOOLEAN)
        value.number = value.number != 0;
    if (shown_length) {
        shown[shown_length - 1] = '\0';
        value.shown = shown;
    }
    const char *known = take_below(in, 2) ? tc_setting_name(take_below(in, TC_SETTINGS)) : NULL;
    tc_error error;
    if (!tc_settings_set(settings, known ? known : name, known ? strlen(known) : length, value,
                         &error))
        require_printable(error.message);
    free(name);
    free(shown);
}

tc_settings take_changes(input *in, tc_scope scope)
{
    tc_settings settings;
    tc_error error;
    tc_settings_init(&settings, scope);
    for (unsigned count = take_below(in, 12); count > 0; count--) {
        tc_setting setting = take_below(in, TC_SETTINGS + 1);
        if (setting == TC_SETTINGS) {
            set_anything(in, &settings);
            continue;
        }
        const char *name = tc_setting_name(setting);
        if (!tc_settings_set(&settings, name, strlen(name),
                             tc_setting_value(setting, take_number(in)), &error))
            require_printable(error.message);
    }
    return settings;
}

/* What does not fit is left out, or the fuzzer would seldom get far from the defaults. */
tc_settings take_settings(input *in, tc_scope scope)
{
    tc_settings settings = take_changes(in, scope);
    tc_error error;
    if (!tc_settings_finish(&settings, &error))
        require_printable(error.message);
    REQUIRE(tc_settings_finish(&settings, &error));
    return settings;
}
