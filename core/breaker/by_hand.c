/* The transitions that an operator makes. */
#include "breaker/handle.h"
#include "circuit/transitions.h"

tc_result tc_trip(tc_breaker *breaker, double seconds, double now)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    tc_result result = 0;
    for (;;) {
        uint64_t control = atomic_load(&circuit->shared->control);
        tc_state state = tc_reason_state(tc_control_due(control, now));
        if (state == TC_FORCED_OPEN || state == TC_DISABLED ||
            tc_control_hold(circuit, control, TC_REASON_TRIP, seconds, now, &result))
            return result;
    }
}

tc_result tc_force_open(tc_breaker *breaker)
{
    return tc_control_impose(tc_circuit_of(breaker), TC_REASON_FORCE_OPEN);
}

tc_result tc_disable(tc_breaker *breaker)
{
    return tc_control_impose(tc_circuit_of(breaker), TC_REASON_DISABLE);
}

tc_result tc_reset(tc_breaker *breaker)
{
    return tc_control_impose(tc_circuit_of(breaker), TC_REASON_RESET);
}
