/* How long a timed breaker's calls take: over its lifetime for the exporters, and lately. */
#ifndef TRIPCOIL_LATENCY_H
#define TRIPCOIL_LATENCY_H

#include "circuit/circuit.h"

/* The histogram as the metrics show it. Counts only rise, until the name is removed. */
typedef struct {
    double calls[TC_DURATION_BUCKETS]; /* in each bucket alone */
    double seconds;
} tc_durations;

/* Takes in a duration that ended at `time`. Both are microseconds. */
void tc_latency_add(const tc_circuit *circuit, int64_t took, int64_t time);

/* Empties the histogram. */
void tc_latency_forget(tc_shared *shared);

/* False, with every count 0, unless the settings time the calls. */
bool tc_latency_durations(const tc_circuit *circuit, tc_durations *durations);

/* Fills in TC_STAT_LATENCY_P50 and TC_STAT_LATENCY_P99. */
void tc_latency_read(const tc_circuit *circuit, tc_stats *stats, double now);

#endif
