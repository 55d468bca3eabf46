/* The environment's variables, as people type them in shells, unit files and containers. */
#include "values/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *text;
    size_t length;
} span;

typedef enum { NO, YES, NEITHER } answer;

static span without_spaces(span value)
{
    static const char spaces[] = " \t\r\n";
    while (value.length && strchr(spaces, value.text[value.length - 1]))
        value.length--;
    for (; value.length && strchr(spaces, *value.text); value.length--)
        value.text++;
    return value;
}

/* Docker's --env-file keeps quotes, and a file from Windows a carriage return. */
static span bare(const char *text)
{
    span value = without_spaces((span){text, text ? strlen(text) : 0});
    bool quoted = value.length >= 2 && (*value.text == '"' || *value.text == '\'') &&
                  value.text[value.length - 1] == *value.text;
    return quoted ? without_spaces((span){value.text + 1, value.length - 2}) : value;
}

/* In any case, whatever the locale. */
static bool is_word(span value, const char *word)
{
    bool same = strlen(word) == value.length;
    for (size_t i = 0; same && i < value.length; i++)
        same = value.text[i] == word[i] || (word[i] >= 'a' && value.text[i] == word[i] - 'a' + 'A');
    return same;
}

static answer answer_in(span value)
{
    static const char *const words[][2] = {
        {"0", "1"}, {"false", "true"}, {"no", "yes"}, {"off", "on"}, {"n", "y"}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (is_word(value, words[i][NO]) || is_word(value, words[i][YES]))
            return is_word(value, words[i][YES]) ? YES : NO;
    }
    return value.length ? NEITHER : NO;
}

static bool read_switch(const char *variable, const char *text, bool *on, tc_error *error)
{
    char quoted[TC_QUOTED];
    answer found = answer_in(bare(text));
    *on = found == YES;
    return found != NEITHER ||
           tc_fail(error, TC_ERROR_VALUE,
                   "%s must be 1, true, yes or on, or else 0, false, no, off or empty, not %s",
                   variable, tc_quote(quoted, sizeof quoted, text, strlen(text)));
}

bool tc_settings_switch(tc_settings *settings, const char *shadow, const char *disabled,
                        tc_error *error)
{
    return read_switch("TRIPCOIL_SHADOW", shadow, &settings->all_in_shadow, error) &&
           read_switch("TRIPCOIL_DISABLED", disabled, &settings->all_disabled, error) &&
           (!settings->all_in_shadow || tc_settings_put(settings, TC_SHADOW, 1));
}

bool tc_store_variable(const char *text, char path[TC_PATH_MAX], tc_error *error)
{
    char quoted[TC_QUOTED];
    span value = bare(text);
    *path = '\0';
    if (!value.length)
        return true;
    /* Not repeated, since it may hold a password. */
    if (strstr(value.text, "://"))
        return tc_fail(error, TC_ERROR_VALUE, "TRIPCOIL_STORE must be a file's path, not a URL");
    tc_quote(quoted, sizeof quoted, value.text, value.length);
    if (answer_in(value) != NEITHER)
        return tc_fail(error, TC_ERROR_VALUE,
                       "TRIPCOIL_STORE must be a file's path, or empty for none, not %s", quoted);
    const char *home = "";
    if (*value.text == '~') {
        home = value.text[1] == '/' ? getenv("HOME") : NULL;
        value = (span){value.text + 1, value.length - 1};
    }
    if (!home || *value.text == '$')
        return tc_fail(error, TC_ERROR_VALUE,
                       "TRIPCOIL_STORE is %s, which no shell has expanded: give the whole path",
                       quoted);
    if (strlen(home) + value.length >= TC_PATH_MAX)
        return tc_fail(error, TC_ERROR_VALUE, "TRIPCOIL_STORE must be shorter than %d bytes",
                       TC_PATH_MAX);
    snprintf(path, TC_PATH_MAX, "%s%.*s", home, (int)value.length, value.text);
    return true;
}

bool tc_settings_default_store(tc_settings *settings, const char *text, const char *disabled,
                               char path[TC_PATH_MAX], tc_error *error)
{
    double *value = settings->value;
    bool shunned = answer_in(bare(disabled)) == YES && value[TC_SHARE_HOSTS] == 0;
    if (!tc_store_variable(shunned ? NULL : text, path, error))
        return false;
    if (value[TC_STORE] != 0 || value[TC_CLOCK] != 0)
        *path = '\0';
    return !*path || tc_settings_set(settings, "store", strlen("store"),
                                     (tc_value){TC_VALUE_OBJECT, 0, NULL}, error);
}
