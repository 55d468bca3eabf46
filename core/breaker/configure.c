/* Reading and changing one handle's settings. */
#include "breaker/handle.h"
#include "circuit/history.h"
#include "store/file.h"
#include "store/slot.h"

const tc_settings *tc_breaker_settings(const tc_breaker *breaker)
{
    return &breaker->first.settings;
}

void tc_settings_in_force(const tc_breaker *breaker, tc_settings *settings)
{
    *settings = tc_circuit_of(breaker)->settings;
}

void tc_settings_own(const tc_breaker *breaker, tc_settings *settings)
{
    tc_handle_lock((tc_breaker *)breaker);
    *settings = tc_handle_own(breaker).settings;
    tc_handle_unlock((tc_breaker *)breaker);
}

uint64_t tc_settings_stamp(const tc_breaker *breaker)
{
    tc_circuit_of(breaker);
    return atomic_load(&breaker->changes);
}

size_t tc_breaker_variants(const tc_breaker *breaker, tc_variant out[TC_VARIANTS_MAX])
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    size_t count = circuit->store ? tc_slot_variants(circuit->store, circuit->slot, out) : 0;
    if (count)
        return count;
    out[0].processes = 1;
    tc_settings_own(breaker, &out[0].settings);
    return 1;
}

bool tc_breaker_configure(tc_breaker *breaker, const tc_settings *changes, tc_error *error)
{
    tc_store *store = breaker->hold.store;
    if ((store && !tc_store_writable(store, error)) || !tc_changes_check(changes, error))
        return false;
    tc_circuit_of(breaker); /* so that it knows which overrides are in force now */
    tc_handle_lock(breaker);
    tc_own own = tc_handle_own(breaker);
    bool done = tc_settings_resolve(&own.settings, &own.settings, changes, NULL, error) &&
                (!own.settings.all_in_shadow || tc_settings_put(&own.settings, TC_SHADOW, 1)) &&
                tc_handle_change(breaker, &own, true, error);
    if (done && breaker->hold.slot != TC_NONE && !breaker->watches)
        tc_slot_sign(&breaker->hold, &own.settings, true);
    tc_handle_unlock(breaker);
    return done;
}

bool tc_fleet_override(tc_breaker *breaker, const tc_settings *changes, tc_error *error)
{
    if (!tc_changes_check(changes, error))
        return false;
    tc_handle_lock(breaker);
    tc_own own = tc_handle_own(breaker);
    tc_settings old = own.from_fleet;
    own.from_fleet = *changes;
    bool done = tc_changes_equal(&old, changes) || tc_handle_change(breaker, &own, false, error);
    tc_handle_unlock(breaker);
    if (done)
        tc_history_note_override(tc_circuit_of(breaker), &old, changes);
    return done;
}
