#ifndef TRIPCOIL_STATS_H
#define TRIPCOIL_STATS_H

#include "breaker/handle.h"

/* Whether the metrics leave the breaker out, as one that will get no more calls. */
bool tc_breaker_retired(const tc_breaker *breaker);

#endif
