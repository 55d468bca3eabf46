/* Changing a store's overrides. */
#include "store/overrides.h"

#include "breaker/handle.h"
#include "circuit/history.h"
#include "store/directory.h"
#include "store/file.h"
#include "store/lock.h"
#include "store/slot.h"
#include "values/text.h"

#include <stdlib.h>

/* One change, and the store's overrides before and after it. */
typedef struct {
    tc_store *store;
    tc_override old, new;
    tc_document before, after;
} revision;

/* Goes on from `*slot` to the next breaker that the override is for, and gives its name. */
static bool next_covered(const revision *made, uint32_t *slot, tc_name *name)
{
    for (; *slot < made->store->slot_count; ++*slot) {
        name->length = tc_directory_name(made->store, *slot, name->text);
        if (tc_override_covers(made->new.name, made->new.length, name->text, name->length))
            return true;
    }
    return false;
}

/* Refuses a change that would not be in force, or would cost another setting its effect, under the
 * settings of any running worker. It is not to blame for a misfit that was there before. */
static bool suits_workers(const revision *made, uint32_t slot, const tc_name *name, tc_error *error)
{
    tc_variant variants[TC_VARIANTS_MAX];
    tc_settings before, after, in_force;
    tc_overrides_gather(&made->before, name->text, name->length, &before);
    tc_overrides_gather(&made->after, name->text, name->length, &after);
    for (size_t i = tc_slot_variants(made->store, slot, variants); i-- > 0;) {
        const tc_settings *own = &variants[i].settings;
        uint64_t out_before, out_after;
        bool fitted = tc_settings_resolve(&in_force, own, &before, &out_before, error);
        if (!tc_settings_resolve(&in_force, own, &after, &out_after, error) &&
            (fitted || (out_after & ~out_before)))
            return false;
    }
    return true;
}

/* The fleet's change is not the host's to refuse, and the end of an override is never refused. */
static bool check(const revision *made, bool adds, tc_error *error)
{
    char quoted[TC_QUOTED];
    bool known = made->old.changes.given || made->new.from_fleet;
    tc_name name;
    for (uint32_t slot = 0; next_covered(made, &slot, &name); slot++) {
        known = true;
        if (adds && !made->new.from_fleet && !suits_workers(made, slot, &name, error))
            return false;
    }
    if (!known)
        return tc_fail(error, TC_ERROR_MISSING, "store %s has no breaker named %s",
                       made->store->quoted_path,
                       tc_quote(quoted, sizeof quoted, made->new.name, made->new.length));
    return tc_document_fits(made->store, TC_OVERRIDES, &made->after) ||
           tc_fail(error, TC_ERROR_FULL,
                   "store %s has no room for more overrides; unset some, or set a whole group or "
                   "pool in place of its members",
                   made->store->quoted_path);
}

/* Needs the store's lock. Nothing is written before every check has passed. */
static bool revise(revision *made, const tc_settings *changes, uint64_t dropped, tc_error *error)
{
    if (!tc_document_read(made->store, TC_OVERRIDES, &made->before, error) ||
        !tc_document_read(made->store, TC_OVERRIDES, &made->after, error))
        return false;
    tc_overrides_find(&made->before, &made->old);
    made->new.changes = made->old.changes;
    made->new.changes.given &= ~dropped;
    tc_settings_merge(&made->new.changes, changes);
    if (!tc_overrides_put(&made->after, &made->new, error) ||
        !check(made, changes->given != 0, error))
        return false;
    if (!tc_changes_equal(&made->old.changes, &made->new.changes))
        tc_document_write(made->store, TC_OVERRIDES, &made->after);
    return true;
}

static void note_in_histories(const revision *made)
{
    tc_name name;
    tc_error gone_or_damaged;
    for (uint32_t slot = 0; next_covered(made, &slot, &name); slot++) {
        tc_breaker *breaker = tc_store_get(made->store, name.text, name.length, &gone_or_damaged);
        if (breaker)
            tc_history_note_override(tc_circuit_of(breaker), &made->old.changes,
                                     &made->new.changes);
        tc_breaker_release(breaker);
    }
}

bool tc_store_override(tc_store *store, const tc_override *row, uint64_t dropped, tc_error *error)
{
    if (!tc_store_writable(store, error) || !tc_name_check(row->name, row->length, error) ||
        !tc_changes_check(&row->changes, error) || !tc_store_lock(store, true, error))
        return false;
    revision made = {.store = store, .old = *row, .new = *row};
    bool done = revise(&made, &row->changes, dropped, error);
    tc_store_unlock(store);
    free(made.before.bytes);
    free(made.after.bytes);
    if (done && !tc_changes_equal(&made.old.changes, &made.new.changes))
        note_in_histories(&made);
    return done;
}
