/* The buckets of the latency histogram. */
#ifndef TRIPCOIL_BUCKETS_H
#define TRIPCOIL_BUCKETS_H

#include "tripcoil.h"

enum { TC_LATENCY_BUCKETS = 56 };

/* The longest duration in each, in microseconds. Each is at most half as much again as the one
 * before, so one value is within a fifth of all in a bucket. The last bucket has no end. */
extern const int64_t tc_bucket_ends[TC_LATENCY_BUCKETS];

unsigned tc_bucket_of(int64_t micros);

/* The metrics show fewer, each of which ends where one of those does. */
typedef struct {
    int64_t micros;
    const char *label;
} tc_bound;

extern const tc_bound tc_duration_bounds[TC_DURATION_BUCKETS];

#endif
