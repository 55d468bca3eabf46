/* A breaker's last transitions and changes of settings or limit, and the age of its state. */
#ifndef TRIPCOIL_HISTORY_H
#define TRIPCOIL_HISTORY_H

#include "circuit/circuit.h"
#include "circuit/window.h"

/* An entry that waits for its transition to be made. */
typedef struct {
    uint64_t event, window;
    uint32_t cause, order;
} tc_draft;

/* Before an attempt to replace `from` with another state, while the window is still there. */
tc_draft tc_history_draft(tc_circuit *circuit, uint64_t from, tc_reason reason, double now);

/* After an attempt that succeeded. */
void tc_history_commit(tc_circuit *circuit, const tc_draft *draft, uint64_t from, double now);

/* Adds the difference between two overrides, such as "cooldown=5 probes=2". */
void tc_history_note_override(tc_circuit *circuit, const tc_settings *old, const tc_settings *new);

/* After the self-tuning rule has judged a call at `time`: adds that its limit was set or lifted, if
 * that is news. Says whether this caller added an entry, and of which kind. */
bool tc_history_note_limit(tc_circuit *circuit, uint64_t control, bool refuses, int64_t time,
                           tc_entry_kind *kind);

/* Starts the age of a state that has none: a new breaker's, or one entered without the time. */
void tc_history_start(tc_circuit *circuit, double now);

void tc_history_read(const tc_circuit *circuit, tc_history *history);

/* The window that a reader shows for `control`: while open or half-open, the one it opened with. */
tc_counts tc_history_window(const tc_circuit *circuit, uint64_t control, double now);

/* TC_STAT_STATE_AGE, for the state that a reader shows for `control`. */
double tc_history_state_age(const tc_circuit *circuit, uint64_t control, tc_state shown,
                            double now);

#endif
