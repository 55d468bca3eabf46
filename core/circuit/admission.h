#ifndef TRIPCOIL_ADMISSION_H
#define TRIPCOIL_ADMISSION_H

#include "circuit/circuit.h"

/* More flags for tc_admit, which a pool uses. */
enum {
    TC_PICKED = 1 << 8,       /* the pool applies the ramp, and counts a rejection with tc_reject */
    TC_OVER_THE_CAP = 1 << 9, /* if the state would reject it, it runs and decides nothing */
    TC_NO_PROBE = 1 << 10,    /* with that: a checker stands in for the probes */
    TC_LAST_RESORT = 1 << 11  /* like TC_OVER_THE_CAP, also past a limit; its success closes it */
};

/* More results, which tc_admit turns into a warning: this caller added that to the history. */
enum { TC_LIMIT_SET = 1 << 9, TC_LIMIT_LIFTED = 1 << 10 };

/* As tc_admit. */
tc_result tc_circuit_admit(tc_circuit *circuit, tc_permit *permit, unsigned how, uint64_t site,
                           double now);

/* Counts a rejection. In shadow, adds TC_SHADOWED to it and makes the permit that of the call. */
tc_result tc_reject(tc_circuit *circuit, tc_permit *permit, unsigned how, tc_result result,
                    double now);

#endif
