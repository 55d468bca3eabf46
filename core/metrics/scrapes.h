#ifndef TRIPCOIL_SCRAPES_H
#define TRIPCOIL_SCRAPES_H

#include "circuit/latency.h"

/* What one scrape read of one state, or in the end of one name. */
typedef struct {
    tc_breaker *breaker;
    uint64_t identity; /* equal for handles of one name on one state */
    double in_state[TC_STATES];
    tc_stats stats;
    bool timed;
    bool in_shadow; /* now, or when some call ran */
    tc_durations durations;
} tc_reading;

void tc_durations_add(tc_durations *total, const tc_durations *more);

/* Orders readings by name, and then by identity, for qsort. */
int tc_reading_compare(const void *left, const void *right);

bool tc_reading_same_name(const tc_reading *a, const tc_reading *b);

/* Takes one reading for each state, in order, and remembers them. Adds to the counters of each
 * name's first reading what the states that the name has lost had counted. */
bool tc_scrapes_add(tc_scrapes *scrapes, tc_reading *readings, size_t count, tc_error *error);

#endif
