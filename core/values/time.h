/* Time, in microseconds. */
#ifndef TRIPCOIL_TIME_H
#define TRIPCOIL_TIME_H

#include "os/os.h"
#include "tripcoil.h"

#include <stdatomic.h>

/* What TC_NOW reads: the system's clock, unless a test has put a manual one in its place. */
typedef int64_t tc_time_source(bool coarse);
extern tc_time_source *_Atomic tc_process_clock;

static inline bool tc_clock_is_real(void)
{
    return atomic_load(&tc_process_clock) == tc_os_time;
}

/* Clamped so that ten times any difference of two times still fits. */
static inline int64_t tc_micros(double seconds)
{
    const double limit = 1e11;
    double clamped = seconds < limit ? (seconds > -limit ? seconds : -limit) : limit;
    return (int64_t)(clamped * 1e6 + (clamped < 0 ? -0.5 : 0.5));
}

/* A setting's duration: one that is on never rounds to off. */
static inline int64_t tc_duration(double seconds)
{
    int64_t micros = tc_micros(seconds);
    return micros == 0 && seconds > 0 ? 1 : micros;
}

static inline double tc_seconds(int64_t micros)
{
    return (double)micros / 1e6;
}

static inline int64_t tc_time_on(bool coarse, double now)
{
    return isnan(now) ? atomic_load(&tc_process_clock)(coarse) : tc_micros(now);
}

static inline int64_t tc_time(double now)
{
    return tc_time_on(false, now);
}

/* A time shifted left, with the low bit set to tell it from 0, which is "never". */
static inline uint64_t tc_stamp(double now)
{
    return (uint64_t)tc_time(now) << 1 | 1;
}

/* Seconds since the stamp, or NaN for never. */
static inline double tc_stamp_age(uint64_t stamp, double now)
{
    if (stamp == 0)
        return NAN;
    int64_t age = (int64_t)(tc_stamp(now) - stamp) / 2;
    return age > 0 ? tc_seconds(age) : 0;
}

/* Rounds down, also before the clock's zero. */
static inline int64_t tc_tick(int64_t time, int64_t width)
{
    return time / width - (time % width < 0);
}

#endif
