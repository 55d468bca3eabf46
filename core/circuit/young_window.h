/* Errors often come back sooner than successes, and so are the first to fill an empty window. While
 * a window is young, its calls are therefore numbered as they begin, and failure_rate is not met as
 * long as the calls that were overtaken, and are still out, could bring the rate below it.
 *
 * A window stops being young once its results can be trusted, and its calls are then not numbered:
 * see tc_settled. Calls that end in the order they began are never doubted.
 */
#ifndef TRIPCOIL_YOUNG_WINDOW_H
#define TRIPCOIL_YOUNG_WINDOW_H

#include "circuit/circuit.h"

/* Numbers the permit of a call that was just admitted. False if the window is no longer young. */
bool tc_young_admitted(tc_circuit *circuit, tc_permit *permit);

/* Takes in a numbered call that has ended: TC_SUCCESS, TC_FAILURE or TC_IGNORED. */
void tc_young_ended(tc_circuit *circuit, const tc_permit *permit, tc_outcome outcome);

/* Comes before a handle's first result in each tick of a time window, which is young again if it
 * has aged to nothing. */
void tc_young_review(tc_circuit *circuit, uint64_t control, double now);

/* Whether the failures so far may only be the quickest of the calls. */
bool tc_young_doubts(tc_circuit *circuit, uint64_t control, double now);

/* Whether they also meet failure_rate as they stand, and so would mislead a fleet. */
bool tc_young_misleads(tc_circuit *circuit, uint64_t control, double now);

#endif
