/* The self-tuning rule, which a breaker with no settings has. */
#ifndef TRIPCOIL_ADAPTIVE_H
#define TRIPCOIL_ADAPTIVE_H

#include "circuit/circuit.h"

/* Before a call on a closed breaker. Gives the rule that opens it, or TC_NO_RULE; and then sets
 * `*limited` if the call is beyond the limit. */
tc_reason tc_adaptive_admit(tc_circuit *circuit, const tc_permit *permit, uint64_t control,
                            bool *limited);

/* Before a call on one that is not closed: whether it has been left alone for so long that it
 * closes without a probe. Otherwise last night's outage would cost all but one of a batch's calls.
 */
bool tc_adaptive_is_stale(const tc_circuit *circuit, double now);

void tc_adaptive_probe_sent(tc_circuit *circuit, const tc_permit *probe);

/* These two take a call of the present period, or a probe, that has stopped waiting. The second
 * gives the rule that opens a closed breaker, or TC_NO_RULE. */
void tc_adaptive_answered(tc_circuit *circuit, const tc_permit *permit);
tc_reason tc_adaptive_record(tc_circuit *circuit, const tc_permit *permit, bool failed, double now);

/* Takes such a call that ended as nothing, before any answer. */
void tc_adaptive_ignored(tc_circuit *circuit, const tc_permit *permit);

/* Whether a call that was cancelled is a failure. */
bool tc_adaptive_left_late(const tc_circuit *circuit, const tc_permit *permit);

/* Comes before an attempt at a transition, whatever the settings. */
void tc_adaptive_prepare(tc_circuit *circuit, uint64_t from, tc_reason reason, double now);

/* In seconds: until the first probe, until one that has not come back is followed by another, and
 * until a fleet's probe after `step` reopenings. */
double tc_adaptive_cooldown(const tc_circuit *circuit, int64_t time);
double tc_adaptive_probe_timeout(const tc_circuit *circuit, int64_t time);
double tc_adaptive_fleet_cooldown(const tc_circuit *circuit, unsigned step);

/* Whether it has no limit and no doubt, so that a sample of the calls will do. */
bool tc_adaptive_is_calm(const tc_circuit *circuit);

/* A fleet trips when this many calls in a row have failed, on several hosts. */
enum { TC_FLEET_RUN = 100 };

/* Whether it has found the dependency down, and for more than a moment. */
bool tc_adaptive_finds_down(const tc_circuit *circuit, double now);

/* Seconds without a call, after which those that still wait may never end, and are written off. */
enum { TC_LAPSE = 120 };

/* Fills in the limit and what is usual, for the state that `stats` already has. */
void tc_adaptive_read(const tc_circuit *circuit, tc_stats *stats);

#endif
