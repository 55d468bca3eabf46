/* The ramp: after a breaker has recovered, or a host has joined its pool, the share of calls that
 * it admits grows to all. */
#ifndef TRIPCOIL_RAMP_H
#define TRIPCOIL_RAMP_H

#include "circuit/circuit.h"

/* In `closed_at`: a ramp begins when the next caller looks. */
#define TC_RAMP_DUE (UINT64_C(1) << 63)

/* The share of its calls that a breaker admits now: from 0.1 up while it ramps, and 1 at any other
 * time, open too. It reads the clock only if a ramp may be running. A pool applies
 * this to its picks, and so rejects no call for a ramp. */
double tc_ramp_share(const tc_circuit *circuit, double now);

/* The seconds that are left of the ramp of that closed period, or 0. */
double tc_ramp_left(const tc_circuit *circuit, uint64_t control, double now);

/* Whether a call that comes with `left` seconds to go is admitted. If not, sets `*retry_after`. */
bool tc_ramp_admits(tc_circuit *circuit, double left, double *retry_after);

#endif
