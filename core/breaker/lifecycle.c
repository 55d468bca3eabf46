/* Making handles. */
#include "breaker/lifecycle.h"

#include "store/directory.h"
#include "store/file.h"
#include "store/slot.h"
#include "values/text.h"

tc_breaker *tc_breaker_new(const char *name, size_t length, const tc_settings *settings,
                           tc_store *store, tc_error *error)
{
    if (settings->all_disabled)
        store = NULL;
    if (store && !tc_store_writable(store, error))
        return NULL;
    tc_breaker *breaker = tc_handle_allocate(name, length, store, error);
    if (breaker && store) {
        breaker->hold.bits |= TC_SERVED;
        tc_handle_join(breaker, settings, true);
    }
    if (breaker && tc_handle_start(breaker, settings, error))
        return breaker;
    tc_breaker_release(breaker);
    return NULL;
}

tc_breaker *tc_handle_watch(tc_store *store, const char *name, size_t length, bool needs_settings,
                            tc_error *error)
{
    tc_breaker *breaker = tc_handle_allocate(name, length, store, error);
    if (!breaker)
        return NULL;
    breaker->watches = true;
    tc_settings settings;
    char quoted[TC_QUOTED];
    bool found = tc_directory_find(&breaker->hold, error);
    if (found && !tc_slot_settings(store, breaker->hold.slot, &settings)) {
        tc_settings_init(&settings, TC_FOR_BREAKER);
        found =
            needs_settings
                ? tc_fail(error, tc_handle_outdated(breaker) ? TC_ERROR_MISSING : TC_ERROR_FORMAT,
                          "store %s has damaged settings for %s; opening it with its settings "
                          "mends them",
                          store->quoted_path, tc_quote(quoted, sizeof quoted, name, length))
                : tc_settings_finish(&settings, error);
    }
    if (found && tc_handle_start(breaker, &settings, error))
        return breaker;
    tc_breaker_release(breaker);
    return NULL;
}

tc_breaker *tc_store_get(tc_store *store, const char *name, size_t length, tc_error *error)
{
    return tc_handle_watch(store, name, length, true, error);
}
