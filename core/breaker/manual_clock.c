/* A clock that users' tests move by hand. It takes the place of the system's behind the pointer
 * that every reading goes through anyway, so it costs nothing while it is not there. */
#include "breaker/handle.h"
#include "circuit/transitions.h"
#include "values/text.h"

#include <stdlib.h>

static _Atomic int64_t manual_time, manual_start;
static atomic_bool taken;

static int64_t read_manual_time(bool coarse)
{
    (void)coarse;
    return atomic_load(&manual_time);
}

bool tc_manual_clock_start(tc_error *error)
{
    if (atomic_exchange(&taken, true))
        return tc_fail(error, TC_ERROR_VALUE, "a manual clock is already in use in this process");
    manual_time = manual_start = tc_os_time(false);
    atomic_store(&tc_process_clock, read_manual_time);
    return true;
}

bool tc_manual_clock_advance(double seconds, tc_error *error)
{
    int64_t step = tc_micros(seconds), time = atomic_load(&manual_time);
    do {
        /* Deadlines wrap round a little further on. */
        if (tc_seconds(time + step - manual_start) > TC_SECONDS_MAX)
            return tc_fail(error, TC_ERROR_VALUE,
                           "a manual clock cannot advance by more than %.0f seconds in all",
                           TC_SECONDS_MAX);
    } while (!atomic_compare_exchange_weak(&manual_time, &time, time + step));
    return true;
}

double tc_manual_clock_read(void)
{
    return tc_seconds(atomic_load(&manual_time));
}

static int by_state(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)tc_circuit_of(*(tc_breaker *const *)a)->shared;
    uintptr_t second = (uintptr_t)tc_circuit_of(*(tc_breaker *const *)b)->shared;
    return (first > second) - (first < second);
}

void tc_manual_clock_stop(tc_breaker **breakers, size_t count)
{
    if (atomic_exchange(&tc_process_clock, tc_os_time) == tc_os_time)
        return;
    int64_t shift = tc_os_time(false) - atomic_load(&manual_time);
    if (count)
        qsort((void *)breakers, count, sizeof(tc_breaker *), by_state);
    const tc_shared *moved = NULL;
    for (size_t i = 0; i < count; i++) {
        tc_circuit *circuit = tc_circuit_of(breakers[i]);
        if (circuit->shared == moved || circuit->read_only ||
            circuit->settings.value[TC_CLOCK] != 0)
            continue;
        moved = circuit->shared;
        tc_control_shift(circuit, shift);
    }
    atomic_store(&taken, false);
}
