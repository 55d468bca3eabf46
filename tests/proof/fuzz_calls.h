/* Any sequence of a worker's and an operator's calls, checked for what holds in any state. */
#ifndef TRIPCOIL_PROOF_FUZZ_CALLS_H
#define TRIPCOIL_PROOF_FUZZ_CALLS_H

#include "fuzz_input.h"

enum { HANDLES_MAX = 8 };

/* Runs until the input ends, on these handles, which it releases, and on the members of a group
 * and of two workers' pools, named "g" and "p". The store may be NULL, a view, or damaged. Without
 * one, the counts of the first handle must also balance. */
void run_calls(input *in, tc_store *store, tc_breaker **handles, unsigned count);

#endif
