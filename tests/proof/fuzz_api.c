/* Fuzzes the core's interface: any text, any settings, and any calls at any times. */
#include "fuzz_calls.h"
#include "require.h"

#include <string.h>

static void quote(input *in, const char *text, size_t length)
{
    size_t size = 8 + take_below(in, 64);
    char *out = malloc(size);
    REQUIRE(out);
    require_printable(tc_quote(out, size, text, length));
    REQUIRE(out[0] == '"' && out[strlen(out) - 1] == '"');
    free(out);
}

static void require_round_trip(const tc_settings *settings)
{
    tc_settings again;
    tc_error error;
    tc_settings_init(&again, settings->scope);
    for (tc_setting i = 0; i < TC_CAPACITY; i++) {
        const char *name = tc_setting_name(i);
        /* tc_setting_get gives a host's settings, which lack a window that is only the pool's. */
        tc_value value = settings->scope == TC_FOR_POOL ? tc_setting_value(i, settings->value[i])
                                                        : tc_setting_get(settings, i);
        /* Naming adaptive as false changes the default of max_ejected. */
        bool named =
            tc_given(settings, i) || (i == TC_MAX_EJECTED && settings->scope == TC_FOR_POOL);
        if (i < TC_BREAKER_SETTINGS ? tc_setting_listed(settings, i) : named)
            REQUIRE(tc_settings_set(&again, name, strlen(name), value, &error));
    }
    if (settings->value[TC_STORE] != 0) /* which share_hosts needs */
        REQUIRE(tc_settings_put(&again, TC_STORE, 1));
    REQUIRE(tc_settings_finish(&again, &error) && tc_settings_equal(settings, &again));
}

/* Named by the input, or else as a member with that key, or else plainly. */
static tc_breaker *take_breaker(input *in, const tc_settings *settings)
{
    tc_error error;
    size_t length;
    char *text = take_text(in, &length), member[TC_NAME_MAX];
    quote(in, text, length);
    tc_breaker *breaker = tc_breaker_new(text, length, settings, NULL, &error);
    if (breaker) {
        size_t kept;
        REQUIRE(memcmp(tc_breaker_name(breaker, &kept), text, length) == 0 && kept == length);
    } else {
        require_printable(error.message);
    }
    size_t member_length = tc_member_name(member, "pool", 4, text, length, &error);
    free(text);
    if (!member_length)
        require_printable(error.message);
    if (!breaker)
        breaker = tc_breaker_new(member_length ? member : "plain",
                                 member_length ? member_length : 5, settings, NULL, &error);
    REQUIRE(breaker);
    return breaker;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    tc_scope scope = 1U << take_below(&in, 4);
    tc_settings settings = take_settings(&in, scope);
    if (scope == TC_FOR_STORE)
        return 0;
    require_round_trip(&settings);
    tc_breaker *handles[HANDLES_MAX];
    unsigned count = 1 + take_below(&in, 2);
    for (unsigned i = 0; i < count; i++)
        handles[i] = take_breaker(&in, &settings);
    run_calls(&in, NULL, handles, count);
    return 0;
}
