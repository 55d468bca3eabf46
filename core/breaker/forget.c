/* Making a breaker look new: when its name is removed, and in users' tests. */
#include "breaker/lifecycle.h"
#include "circuit/history.h"
#include "circuit/latency.h"
#include "circuit/transitions.h"
#include "store/file.h"
#include "store/slot.h"

#include <string.h>

/* Others may still have handles, so the slot is not cleared but made to look new. The window's
 * positions must never fall, and so the counts are noted and not zeroed. */
static void forget(tc_circuit *circuit, tc_reason reason)
{
    tc_shared *shared = circuit->shared;
    uint64_t counts[TC_LIFETIME_COUNTS];
    tc_control_impose(circuit, reason);
    tc_lifetime_counts(shared, counts);
    for (int i = 0; i < TC_LIFETIME_COUNTS; i++)
        atomic_store(&shared->forgotten[i], counts[i]);
    tc_clear(&shared->ramp_sum, &shared->latency);
    tc_latency_forget(shared);
    for (unsigned at = 0; at < TC_TRANSITIONS_KEPT; at++)
        atomic_store(&tc_entry_place(shared, at)->seal, 0);
    shared->run = 0;
    shared->last_error = 0;
    shared->checked = 0;
    shared->synced_at = 0;
    tc_history_start(circuit, TC_NOW);
}

bool tc_store_remove(tc_store *store, const char *name, size_t length, tc_error *error)
{
    tc_breaker *breaker =
        tc_store_writable(store, error) ? tc_handle_watch(store, name, length, false, error) : NULL;
    if (breaker)
        forget(tc_circuit_of(breaker), TC_REASON_REMOVED);
    tc_breaker_release(breaker);
    return breaker != NULL;
}

/* A member's own settings are its group's or its pool's, and so stay. */
static void undo_changes(tc_breaker *breaker)
{
    tc_error unreported;
    tc_handle_lock(breaker);
    tc_own own = {.settings = breaker->first.settings};
    if (own.settings.scope != TC_FOR_BREAKER)
        own.settings = tc_handle_own(breaker).settings;
    if (breaker->changed && tc_handle_change(breaker, &own, false, &unreported) &&
        breaker->hold.slot != TC_NONE && !breaker->watches)
        tc_slot_sign(&breaker->hold, &own.settings, true);
    tc_handle_unlock(breaker);
}

void tc_breaker_renew(tc_breaker *breaker)
{
    if (tc_circuit_of(breaker)->read_only || tc_breaker_removed(breaker))
        return;
    tc_override none = {.length = breaker->hold.length};
    tc_error unreported;
    memcpy(none.name, breaker->name, none.length);
    if (breaker->hold.store && tc_circuit_of(breaker)->overridden)
        tc_store_override(breaker->hold.store, &none, UINT64_MAX, &unreported);
    undo_changes(breaker);
    forget(tc_circuit_of(breaker), TC_REASON_CREATED);
}
