/* The probes of a half-open period: who may send one, and what they found. */
#ifndef TRIPCOIL_PROBES_H
#define TRIPCOIL_PROBES_H

#include "circuit/circuit.h"

/* Takes a free cell for the permit. Fails if there is none, or if the period is over. */
bool tc_probes_claim(tc_circuit *circuit, uint64_t control, tc_permit *permit, uint64_t site,
                     double now);

/* Frees the permit's cell, unless another call has been given it. */
void tc_probes_return(tc_circuit *circuit, const tc_permit *permit);

/* Counts the permit's result, if its period is not over. */
void tc_probes_report(tc_circuit *circuit, const tc_permit *permit, bool failed);

/* See tc_may_be_nested and tc_fleet_probes. */
bool tc_probes_may_be_nested(const tc_circuit *circuit, const tc_permit *permit);
void tc_probes_read(tc_circuit *circuit, unsigned *running, unsigned *reported, unsigned *failed,
                    double now);

/* Acts on TC_NESTED, and gives what to record: nothing, or a failure if the period is as wide as it
 * gets, so that a cool-down follows and the next period begins narrow. */
tc_outcome tc_probes_widen(tc_circuit *circuit, const tc_permit *permit);
bool tc_probes_widened(const tc_circuit *circuit, uint64_t control);

/* Gives the period `serial`, which is about to replace `from`, the results of other hosts' probes.
 */
void tc_probes_carry_over(tc_circuit *circuit, uint64_t from, uint64_t serial, unsigned reported,
                          unsigned failed);

/* TC_REASON_RECOVERED, TC_REASON_PROBE_FAILED, or TC_REASON_COOLDOWN while undecided. */
tc_reason tc_probes_verdict(const tc_circuit *circuit, uint64_t control);

#endif
