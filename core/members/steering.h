/* How a pool with no settings moves calls away from a host that is worse than its peers. */
#ifndef TRIPCOIL_STEERING_H
#define TRIPCOIL_STEERING_H

#include "circuit/circuit.h"

/* One process's view of a pool. Any value that a thread wrote will do. */
typedef struct {
    _Atomic double best; /* the highest merit seen lately */
    _Atomic double load; /* unanswered calls for each unit of weight, on the host last picked */
} tc_steering;

/* Whether a closed host whose turn has come takes it, or leaves it to a better one. */
bool tc_steering_keeps_turn(tc_steering *steering, tc_circuit *host, uint32_t weight, double now);

#endif
