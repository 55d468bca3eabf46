/* Changing a breaker's control word. */
#ifndef TRIPCOIL_TRANSITIONS_H
#define TRIPCOIL_TRANSITIONS_H

#include "circuit/circuit.h"

/* Each of these replaces `from`, adds any transition to `*result`, and returns true; or returns
 * false because another caller changed the word first. */

/* For a reason without a deadline. */
bool tc_control_begin(tc_circuit *circuit, uint64_t from, tc_reason reason, double now,
                      tc_result *result);

/* For a reason with one: `seconds` from now, or after the cool-down if that is negative. */
bool tc_control_hold(tc_circuit *circuit, uint64_t from, tc_reason reason, double seconds,
                     double now, tc_result *result);

/* For half-open, going on from the probes that other hosts of the fleet have made. */
bool tc_control_resume_probing(tc_circuit *circuit, uint64_t from, unsigned reported,
                               unsigned failed, tc_result *result);

/* Makes the one transition that is due, if any: the end of a deadline, or the probes' verdict.
 * Anyone may make it, so the caller that brought it about may die first. Returns the word. */
uint64_t tc_control_settle(tc_circuit *circuit, double now, tc_result *result);

/* Replaces whatever the word is, for a reason without a deadline. */
tc_result tc_control_impose(tc_circuit *circuit, tc_reason reason);

/* For a change of clock, to one that reads `shift` microseconds more. A deadline and a ramp keep
 * the time that they had left. A time window, running probes and what was learned are dropped. */
void tc_control_shift(tc_circuit *circuit, int64_t shift);

/* See tc_cooldown. */
double tc_control_fleet_cooldown(tc_circuit *circuit, unsigned step);

/* Closes a breaker whose name was removed, which lists the name again. Says whether it was. */
bool tc_control_revive(tc_circuit *circuit);

/* Goes up after each transition of a pool's host in this store, or with NULL in this process. */
tc_half *tc_host_changes(const tc_store *store);

#endif
