/* Calls in flight: the bulkhead, the calls that wait for an answer, and those past slow_call. */
#ifndef TRIPCOIL_IN_FLIGHT_H
#define TRIPCOIL_IN_FLIGHT_H

#include "circuit/circuit.h"

/* Counts the permit's call in, or fails if `limit` (0 for none) calls are running. */
bool tc_flight_enter(tc_circuit *circuit, tc_permit *permit, uint32_t limit);

/* The call no longer waits, and so cannot stall. With `finished` it leaves the bulkhead too. */
void tc_flight_leave(tc_permit *permit, bool finished);

/* These two count a dead process's calls until it is noticed. Calls wait only for the closed period
 * that they began in, and until the self-tuning rule writes them off. */
uint64_t tc_flight_running(const tc_circuit *circuit);
uint64_t tc_flight_waiting(const tc_circuit *circuit, uint64_t control);

/* The same for one cell, such as a dead process has left. */
uint64_t tc_flight_waiting_in(const tc_circuit *circuit, uint64_t control, uint64_t cell);

/* The same for the dead processes of a store that nobody has replaced. */
uint64_t tc_flight_waiting_of_dead(const tc_circuit *circuit, uint64_t control);

/* Drops the calls of processes that have died, and says whether there were any. That takes system
 * calls, so it does nothing if it has been done very lately. Call it before a rejection. */
bool tc_flight_drop_dead(tc_circuit *circuit);

/* The same ten times a second, for counts that steer without rejecting. */
void tc_flight_sweep(tc_circuit *circuit, int64_t time);

/* The waiting calls that are past their slow_call. It never counts too many, but for the dead. */
uint64_t tc_flight_overdue(const tc_circuit *circuit, uint64_t control, int64_t time);

/* Whether stall_threshold calls are overdue. Counts once in each fifteenth of slow_call. */
bool tc_flight_stalled(tc_circuit *circuit, uint64_t control, int64_t time);

/* Fills in TC_STAT_IN_FLIGHT and TC_STAT_STALLED, without writing. */
void tc_flight_read(const tc_circuit *circuit, tc_stats *stats, double now);

#endif
