/* Seeded choices, and the loop that gives each case of a test its own seed. */
#ifndef TRIPCOIL_PROOF_RANDOM_H
#define TRIPCOIL_PROOF_RANDOM_H

#include <stdbool.h>

unsigned below(unsigned limit);
unsigned between(unsigned least, unsigned most);
bool one_in(unsigned count);

/* The arguments are the number of cases and, optionally, the first one's seed. If a case aborts,
 * its seed is printed. Returns the number of cases. */
unsigned long run_cases(int argc, char **argv, void (*run_case)(void));

#endif
