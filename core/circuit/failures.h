/* The last failure's cause, and the failures since the last success. */
#ifndef TRIPCOIL_FAILURES_H
#define TRIPCOIL_FAILURES_H

#include "circuit/circuit.h"

/* Takes in a failure, before any transition that it leads to. `cause` is an id, or 0. */
void tc_failures_add(tc_circuit *circuit, uint32_t cause);

/* The failures since the last success, or since the breaker last closed. */
uint32_t tc_failures_in_a_row(const tc_circuit *circuit);

/* Fills in TC_STAT_LAST_ERROR and TC_STAT_CONSECUTIVE_FAILURES. */
void tc_failures_read(const tc_circuit *circuit, tc_stats *stats);

#endif
