#include "breaker/handle.h"

#include "circuit/history.h"
#include "circuit/transitions.h"
#include "circuit/window.h"
#include "store/directory.h"
#include "store/overrides.h"
#include "store/registry.h"
#include "store/slot.h"
#include "store/unshared.h"
#include "values/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { /* microseconds */
       JOIN_EVERY = 1000000,
       WARN_EVERY = 60000000,
       LOCK_PAUSE = 50
};

/* No revision and count of forks add up to this. */
#define NEVER_FRESH UINT64_MAX

/* The state of a breaker that no store has. Its ring serves the usual windows. */
enum { SMALL_RING = 16 };
typedef struct {
    tc_shared shared;
    tc_word flight;
    tc_word ring[SMALL_RING];
} own_state;

/* Without the padding at its end, which would take a breaker past 4,000 bytes. */
enum { OWN_STATE_SIZE = offsetof(own_state, ring) + SMALL_RING * sizeof(tc_word) };

/* An earlier warning that has not been taken follows it, if there is room. */
void tc_handle_warn(tc_breaker *breaker, const char *what, const tc_error *cause)
{
    static const char also[] = "; it also ";
    char *earlier = atomic_exchange(&breaker->warning, NULL);
    size_t size = strlen(what) + strlen(cause->message) + 1;
    size_t more = earlier ? strlen(also) + strlen(earlier) : 0;
    more = size + more <= sizeof cause->message ? more : 0;
    char *text = malloc(size + more);
    if (text)
        snprintf(text, size + more, "%s%s%s%s", what, cause->message, more ? also : "",
                 more ? earlier : "");
    free(earlier);
    free(atomic_exchange(&breaker->warning, text));
}

bool tc_breaker_warning(tc_breaker *breaker, tc_error *warning)
{
    char *text = atomic_exchange(&breaker->warning, NULL);
    if (!text)
        return false;
    tc_fail(warning, TC_ERROR_VALUE, "%s", text);
    free(text);
    return true;
}

/* ---- Making a circuit --------------------------------------------------------------------- */

/* The coarse clock costs a fraction of the precise one, and is used where its tick is at most a
 * hundredth of the window. */
static void derive(tc_circuit *circuit)
{
    const double *value = circuit->settings.value;
    circuit->adaptive = value[TC_ADAPTIVE] != 0;
    circuit->slow_call = tc_duration(value[TC_SLOW_CALL]);
    circuit->window = tc_duration(value[TC_WINDOW]);
    circuit->has_budget = value[TC_RETRY_BUDGET] != 0;
    circuit->times_calls = circuit->adaptive || circuit->slow_call || value[TC_TIMED] != 0;
    bool counts_each =
        circuit->slow_call || value[TC_MAX_CONCURRENT] != 0 || value[TC_POLICY] == TC_LEAST_BUSY;
    circuit->counts_flight = circuit->adaptive || counts_each;
    circuit->may_sample = !counts_each && value[TC_CLOCK] == 0;
    circuit->coarse_clock = !circuit->window || circuit->window >= 100 * tc_os_coarse_tick();
    circuit->hints.settled = TC_UNSETTLED;
}

static bool allocate_once(void **memory, size_t size, tc_error *error)
{
    *memory = *memory ? *memory : tc_allocate(size, error);
    return *memory != NULL;
}

static bool place_in_process(tc_breaker *breaker, tc_circuit *circuit, tc_error *error)
{
    bool grows = !breaker->own_ring &&
                 tc_window_calls(&circuit->settings) > (uint64_t)(SMALL_RING - 1) * TC_BLOCK;
    if (!allocate_once(&breaker->own_state, TC_LINE + OWN_STATE_SIZE, error) ||
        ((circuit->window || circuit->slow_call) &&
         !allocate_once(&breaker->own_timed, sizeof(tc_timed_cells), error)) ||
        (grows && !allocate_once(&breaker->own_ring, TC_RING_CELLS * sizeof(tc_word), error)))
        return false;
    own_state *state = tc_line_in(breaker->own_state);
    if (grows)
        tc_ring_move(&state->shared, state->ring, SMALL_RING, breaker->own_ring, TC_RING_CELLS);
    circuit->shared = &state->shared;
    circuit->own_flight = &state->flight;
    circuit->timed = breaker->own_timed;
    circuit->ring = breaker->own_ring ? breaker->own_ring : state->ring;
    circuit->ring_cells = breaker->own_ring ? TC_RING_CELLS : SMALL_RING;
    return true;
}

/* Completes a circuit that has only its settings. */
static bool complete(tc_breaker *breaker, tc_circuit *circuit, tc_error *error)
{
    derive(circuit);
    tc_store *store = breaker->hold.store;
    uint32_t slot = breaker->hold.slot;
    if (slot == TC_NONE)
        return place_in_process(breaker, circuit, error);
    circuit->store = store;
    circuit->slot = slot;
    circuit->read_only = store->read_only;
    circuit->shared = &store->slots[slot].shared;
    circuit->timed = &store->cells[slot].timed;
    circuit->ring = store->cells[slot].ring;
    circuit->ring_cells = TC_RING_CELLS;
    return true;
}

/* Nobody uses a slot before it is stamped with this boot, and the control word is read before the
 * stamp is checked. So a process that pauses here cannot undo a transition made since. */
static void clear_earlier_boot(tc_circuit *circuit)
{
    tc_shared *shared = circuit->shared;
    uint64_t control = atomic_load(&shared->control);
    if (tc_from_earlier_boot(circuit)) {
        /* A power cut may have saved cells whose tags are newer than the saved counter. */
        atomic_fetch_add(&shared->serials, 1021);
        shared->history.since = 0;
        tc_result unannounced = 0;
        if (!tc_control_manual(control))
            tc_control_begin(circuit, control, TC_REASON_CREATED, TC_NOW, &unannounced);
        tc_clear(&shared->adaptive, &shared->adaptive + 1);
        tc_clear(circuit->timed, circuit->timed + 1);
        shared->latency.span = 1; /* long ago */
        shared->retry_balance = 0;
        shared->taken_at = 0;
        shared->synced_at = 0;
    }
    tc_word *boot = &circuit->store->slots[circuit->slot].boot;
    if (atomic_load(boot) != circuit->store->boot)
        atomic_store(boot, circuit->store->boot);
}

/* For a handle's first circuit on some state. */
static void begin_on_state(const tc_breaker *breaker, tc_circuit *circuit)
{
    if (circuit->read_only)
        return;
    if (circuit->settings.all_disabled)
        atomic_store(&circuit->shared->control, TC_REASON_DISABLE);
    if (circuit->store)
        clear_earlier_boot(circuit);
    if (!breaker->watches)
        tc_control_revive(circuit);
    /* An operator's state that has outlasted a reboot goes on ageing by the wall clock. */
    if (!tc_control_manual(atomic_load(&circuit->shared->control)))
        tc_history_start(circuit, TC_NOW);
}

/* A breaker that joins its store late keeps its place in its pool. It also stays open or disabled,
 * unless the others are in a state of their own. */
static void carry_into_store(const tc_circuit *own, tc_circuit *joined)
{
    uint64_t role = atomic_load(&own->shared->role), control = atomic_load(&own->shared->control);
    uint64_t found = atomic_load(&joined->shared->control);
    tc_reason reason = tc_control_reason(control);
    tc_result unannounced = 0;
    if (role)
        atomic_store(&joined->shared->role, role);
    if (tc_control_manual(control) && !tc_control_manual(found))
        tc_control_begin(joined, found, reason, TC_NOW, &unannounced);
    else if (tc_reason_state(tc_control_due(control, TC_NOW)) == TC_OPEN &&
             tc_control_closed(found))
        tc_control_hold(joined, found, reason, tc_control_retry_after(control, TC_NOW), TC_NOW,
                        &unannounced);
}

static bool same_place(const tc_circuit *a, const tc_circuit *b)
{
    return a->shared == b->shared && a->ring == b->ring && a->timed == b->timed;
}

static bool same_circuit(const tc_circuit *a, const tc_circuit *b)
{
    return same_place(a, b) && tc_changes_equal(&a->settings, &b->settings) &&
           a->overridden == b->overridden && a->left_out == b->left_out;
}

/* Gives a circuit of the handle's that is like `wanted`. They are listed from `first`, and after
 * that the last used first. */
static tc_circuit *keep(tc_breaker *breaker, const tc_circuit *wanted, tc_error *error)
{
    tc_circuit **reused = NULL;
    size_t alike = 0;
    if (same_circuit(&breaker->first, wanted))
        return &breaker->first;
    for (tc_circuit **link = &breaker->first.older; *link; link = &(*link)->older) {
        if (same_circuit(*link, wanted) ||
            (same_place(*link, wanted) && ++alike > TC_CIRCUITS_MAX)) {
            reused = link;
            break;
        }
    }
    tc_circuit *kept = reused ? *reused : tc_allocate(sizeof *kept, error);
    if (!kept)
        return NULL;
    if (reused)
        *reused = kept->older;
    if (!same_circuit(kept, wanted))
        memcpy(kept, wanted, sizeof *kept);
    kept->older = breaker->first.older;
    breaker->first.older = kept;
    return kept;
}

static bool read_overrides(const tc_breaker *breaker, const tc_own *own, tc_settings *changes,
                           tc_error *error)
{
    tc_document document;
    *changes = own->from_fleet;
    if (!breaker->hold.store)
        return true;
    if (!tc_document_read(breaker->hold.store, TC_OVERRIDES, &document, error))
        return false;
    tc_overrides_gather(&document, breaker->name, breaker->hold.length, changes);
    free(document.bytes);
    return true;
}

/* Gives the handle the circuit that these settings, its overrides and its hold call for. */
static bool resolve(tc_breaker *breaker, const tc_own *own, bool keeps_overrides, tc_error *error)
{
    tc_circuit wanted = {0}, *old = atomic_load(&breaker->circuit);
    tc_settings changes;
    tc_error misfit;
    uint64_t revision = atomic_load(breaker->revision);
    if (!read_overrides(breaker, own, &changes, error))
        return false;
    bool fits =
        tc_settings_resolve(&wanted.settings, &own->settings, &changes, &wanted.left_out, &misfit);
    wanted.overridden = changes.given;
    if (keeps_overrides && (wanted.left_out & ~old->left_out))
        return tc_fail(error, TC_ERROR_VALUE,
                       "this would cancel an override that tripcoil set has made: %.500s",
                       misfit.message);
    tc_circuit *new = complete(breaker, &wanted, error) ? keep(breaker, &wanted, error) : NULL;
    if (!new)
        return false;
    if (new != old) {
        if (new->shared != old->shared)
            begin_on_state(breaker, new);
        if (new->store && !old->store)
            carry_into_store(old, new);
        /* If it was used before, the calls that it knew of have ended under another. */
        new->hints.settled = TC_UNSETTLED;
        new->hints.uncounted = 0;
        atomic_store(&breaker->circuit, new);
        atomic_fetch_add(&breaker->changes, 1);
    }
    /* Only now, or a child that was forked in between would keep the old circuit. */
    breaker->resolved_at = revision;
    if (new != old && !fits && !breaker->watches)
        tc_handle_warn(
            breaker,
            "runs without one setting, since its own and its overrides conflict: ", &misfit);
    return true;
}

/* ---- Keeping it up to date ---------------------------------------------------------------- */

static bool is_unshared(const tc_breaker *breaker)
{
    return breaker->hold.store && breaker->hold.slot == TC_NONE;
}

static bool try_lock(tc_breaker *breaker)
{
    uint32_t updater = atomic_load(&breaker->updater);
    return updater != tc_forks + 1 &&
           atomic_compare_exchange_strong(&breaker->updater, &updater, tc_forks + 1);
}

void tc_handle_lock(tc_breaker *breaker)
{
    while (!try_lock(breaker))
        tc_os_sleep(LOCK_PAUSE);
}

void tc_handle_unlock(tc_breaker *breaker)
{
    atomic_store(&breaker->updater, 0);
}

tc_own tc_handle_own(const tc_breaker *breaker)
{
    return breaker->changed ? *breaker->changed : (tc_own){.settings = breaker->first.settings};
}

/* A full store may turn away a group's every key, and so there is one warning a minute. */
void tc_handle_join(tc_breaker *breaker, const tc_settings *settings, bool waits)
{
    tc_store *store = breaker->hold.store;
    tc_error cause;
    if (tc_directory_claim(&breaker->hold, settings, waits, &cause)) {
        if (!breaker->watches)
            tc_slot_sign(&breaker->hold, settings, waits);
        tc_unshared_remove(store, breaker->note);
        breaker->note = TC_NONE;
        return;
    }
    int64_t time = tc_os_time(true);
    /* A full group drops a member only once it has the new one, which may then get that room. */
    if (settings->scope == TC_FOR_GROUP && !atomic_load(&breaker->circuit))
        return;
    bool is_new = breaker->next_join == 0;
    breaker->next_join = time + JOIN_EVERY;
    if (breaker->note == TC_NONE)
        breaker->note = tc_unshared_add(store, breaker->name, breaker->hold.length);
    if (is_new && time >= atomic_load(&store->next_warning)) {
        atomic_store(&store->next_warning, time + WARN_EVERY);
        tc_handle_warn(breaker,
                       "protects this process alone until it can join its store: ", &cause);
    }
}

static void join_again(tc_breaker *breaker)
{
    tc_store *store = breaker->hold.store;
    int64_t began = tc_os_time(true);
    if (breaker->next_join &&
        (began < breaker->next_join || !tc_search_begin(store, &store->next_search, &began)))
        return;
    tc_own own = tc_handle_own(breaker);
    tc_handle_join(breaker, &own.settings, false);
    tc_search_end(store, &store->next_search, began);
}

/* The parent's calls are not in flight in a child, and its note is not the child's. */
static void follow_fork(tc_breaker *breaker)
{
    if (breaker->own_state)
        atomic_store(&((own_state *)tc_line_in(breaker->own_state))->flight, 0);
    atomic_store(&atomic_load(&breaker->circuit)->hints.uncounted, 0);
    breaker->forks = tc_forks;
    breaker->note = TC_NONE;
    breaker->next_join = 0;
}

/* Out of line: it needs much stack. Without memory it is tried again at the next operation. */
TC_NOINLINE void tc_handle_update(tc_breaker *breaker)
{
    if (!try_lock(breaker))
        return;
    if (breaker->forks != tc_forks)
        follow_fork(breaker);
    if (is_unshared(breaker))
        join_again(breaker);
    const tc_circuit *circuit = atomic_load(&breaker->circuit);
    bool fresh = (circuit->store ? circuit->slot : TC_NONE) == breaker->hold.slot &&
                 breaker->resolved_at == atomic_load(breaker->revision);
    if (!fresh) {
        tc_own own = tc_handle_own(breaker);
        tc_error unreported;
        fresh = resolve(breaker, &own, false, &unreported);
    }
    atomic_store(&breaker->fresh_at,
                 fresh && !is_unshared(breaker) ? breaker->resolved_at + tc_forks : NEVER_FRESH);
    tc_handle_unlock(breaker);
}

bool tc_handle_change(tc_breaker *breaker, const tc_own *own, bool keeps_overrides, tc_error *error)
{
    tc_own *changed = breaker->changed ? breaker->changed : tc_allocate(sizeof *changed, error);
    if (!changed || !resolve(breaker, own, keeps_overrides, error)) {
        if (changed != breaker->changed)
            free(changed);
        return false;
    }
    *changed = *own;
    breaker->changed = changed;
    return true;
}

bool tc_breaker_overrides(const tc_breaker *breaker, tc_settings *changes, tc_error *error)
{
    tc_handle_lock((tc_breaker *)breaker);
    tc_own own = tc_handle_own(breaker);
    tc_handle_unlock((tc_breaker *)breaker);
    return read_overrides(breaker, &own, changes, error);
}

bool tc_handle_outdated(const tc_breaker *breaker)
{
    const tc_hold *hold = &breaker->hold;
    return hold->store && hold->store->read_only &&
           !tc_directory_current(hold->store, hold->slot, hold->name, hold->length);
}

/* ---- Its life ----------------------------------------------------------------------------- */

tc_breaker *tc_handle_allocate(const char *name, size_t length, tc_store *store, tc_error *error)
{
    static const tc_word no_overrides;
    tc_registry_init();
    tc_breaker *breaker = tc_name_check(name, length, error)
                              ? tc_allocate(sizeof *breaker + length + 1, error)
                              : NULL;
    if (!breaker)
        return NULL;
    memcpy(breaker->name, name, length);
    breaker->hold = (tc_hold){store, breaker->name, length, TC_NONE, TC_HELD, NULL};
    breaker->revision = store ? &store->header->revisions[TC_OVERRIDES] : &no_overrides;
    breaker->references = 1;
    breaker->forks = tc_forks;
    breaker->note = TC_NONE;
    breaker->fresh_at = NEVER_FRESH;
    if (store)
        tc_store_retain(store);
    return breaker;
}

bool tc_handle_start(tc_breaker *breaker, const tc_settings *settings, tc_error *error)
{
    breaker->first.settings = *settings;
    if (!complete(breaker, &breaker->first, error))
        return false;
    begin_on_state(breaker, &breaker->first);
    atomic_store(&breaker->circuit, &breaker->first);
    tc_own own = tc_handle_own(breaker);
    return !breaker->hold.store || resolve(breaker, &own, false, error);
}

tc_breaker *tc_breaker_retain(tc_breaker *breaker)
{
    atomic_fetch_add(&breaker->references, 1);
    return breaker;
}

void tc_breaker_release(tc_breaker *breaker)
{
    if (!breaker || atomic_fetch_sub(&breaker->references, 1) > 1)
        return;
    if (breaker->hold.store) {
        tc_unshared_remove(breaker->hold.store,
                           breaker->forks == tc_forks ? breaker->note : TC_NONE);
        tc_directory_let_go(&breaker->hold);
        tc_store_release(breaker->hold.store);
    }
    for (tc_circuit *circuit = breaker->first.older, *older; circuit; circuit = older) {
        older = circuit->older;
        free(circuit);
    }
    free(breaker->warning);
    free(breaker->changed);
    free(breaker->own_state);
    free(breaker->own_ring);
    free(breaker->own_timed);
    free(breaker);
}
