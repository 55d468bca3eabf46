/* A handle: one process's use of a breaker. It keeps a circuit that has the settings in force, and
 * replaces that when they change, after a fork, and when it finds room in its store.
 *
 * Calls read the circuit without a lock, so one that was replaced is not freed before the handle
 * is. It is used again if the same settings come back, and is overwritten only after
 * TC_CIRCUITS_MAX other changes.
 */
#ifndef TRIPCOIL_HANDLE_H
#define TRIPCOIL_HANDLE_H

#include "circuit/circuit.h"
#include "store/holds.h"
#include "store/liveness.h"

enum { TC_CIRCUITS_MAX = 64 };

/* What a handle resolves, once either has been changed. */
typedef struct {
    tc_settings settings;
    tc_settings from_fleet; /* changes; only without a store, which would keep them itself */
} tc_own;

struct tc_breaker {
    tc_circuit *_Atomic circuit;
    const tc_word *revision; /* of the store's overrides */
    tc_word fresh_at;        /* that revision plus tc_forks, while the circuit needs no update */
    char *_Atomic warning;   /* to be logged, or NULL */
    tc_word changes;         /* counts the circuits that it has had */
    atomic_size_t references;
    atomic_bool left_pool;
    bool watches; /* it took its settings from the store, and is no worker's */

    /* The rest belongs to the one thread that is updating the handle. */
    tc_half updater; /* tc_forks + 1 while one is, since a child lacks that thread */
    uint32_t forks;
    uint32_t note; /* store/unshared.h */
    uint64_t resolved_at;
    int64_t next_join;
    tc_own *changed;                        /* or NULL */
    tc_hold hold;                           /* with the name, and the store or NULL */
    void *own_state, *own_ring, *own_timed; /* allocated when they are first needed */
    tc_circuit first;                       /* with the settings that it was made with */
    char name[];
};

/* Never waits: while another thread is at it, the circuit stays as it is. */
void tc_handle_update(tc_breaker *breaker);

/* Every operation that reads settings or state begins with this. */
static inline tc_circuit *tc_circuit_of(const tc_breaker *breaker)
{
    if (TC_UNLIKELY(atomic_load(breaker->revision) + tc_forks != atomic_load(&breaker->fresh_at)))
        tc_handle_update((tc_breaker *)breaker);
    return atomic_load(&breaker->circuit);
}

/* A handle's life. Between the first two, a worker's or a watcher's hold is taken. */
tc_breaker *tc_handle_allocate(const char *name, size_t length, tc_store *store, tc_error *error);
bool tc_handle_start(tc_breaker *breaker, const tc_settings *settings, tc_error *error);

/* Takes a worker's hold. Without room, leaves a note in the store and a warning instead. */
void tc_handle_join(tc_breaker *breaker, const tc_settings *settings, bool waits);

/* These wait for a thread that is updating the handle. Between them, `own` may be read or changed.
 */
void tc_handle_lock(tc_breaker *breaker);
void tc_handle_unlock(tc_breaker *breaker);
tc_own tc_handle_own(const tc_breaker *breaker);

/* With `keeps_overrides`, refuses settings under which one would no longer be in force. */
bool tc_handle_change(tc_breaker *breaker, const tc_own *own, bool keeps_overrides,
                      tc_error *error);

/* Leaves a warning for tc_breaker_warning: `what`, and then the cause. */
void tc_handle_warn(tc_breaker *breaker, const char *what, const tc_error *cause);

/* Whether a view's slot has gone to another name, which makes whatever was just read of it void. */
bool tc_handle_outdated(const tc_breaker *breaker);

#endif
