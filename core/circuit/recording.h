#ifndef TRIPCOIL_RECORDING_H
#define TRIPCOIL_RECORDING_H

#include "circuit/circuit.h"

/* As tc_record, with the delay that a failure named, or 0. */
tc_result tc_circuit_record(tc_circuit *circuit, tc_permit *permit, tc_outcome outcome,
                            double delay, double now);

/* As tc_answered. */
tc_result tc_circuit_answered(tc_circuit *circuit, tc_permit *permit, double now);

#endif
