/* Any sequence of calls on some handles, checked for what holds whatever their state. */
#ifndef TRIPCOIL_PROOF_FUZZ_CALLS_H
#define TRIPCOIL_PROOF_FUZZ_CALLS_H

#include "fuzz_input.h"

enum { HANDLES_MAX = 8 };

/* What the results said had been counted on a handle. */
typedef struct {
    double successes, failures, ignored, rejected;
} ledger;

/* Runs until the input ends, and then records the permits that are still out. The handles also
 * form a pool with the given settings. */
void run_calls(input *in, tc_breaker *const *handles, unsigned count, const tc_settings *for_pool,
               ledger ledgers[HANDLES_MAX]);

#endif
