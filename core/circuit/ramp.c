/* A ramp is a function of the time since `closed_at`, so nobody has to end it. Each call adds the
 * present share to a shared sum, and is admitted if that passes a whole number. The admitted calls
 * are thus evenly spread, and their share is exact over all processes. */
#include "circuit/ramp.h"

#include "values/time.h"

/* Below this share, too few calls would show whether the dependency holds. */
#define LEAST_SHARE 0.1

enum { WHOLE_CALL = 1000000, RETRY_STEPS = 10 };

double tc_ramp_left(const tc_circuit *circuit, uint64_t control, double now)
{
    double length = circuit->settings.value[TC_RAMP];
    if (length == 0 || !tc_control_closed(control) || tc_settled(circuit, control))
        return 0;
    /* Loaded before the clock is read, so only another clock can have put it in the future. */
    uint64_t closed_at = atomic_load(&circuit->shared->closed_at);
    if (closed_at == TC_RAMP_DUE) {
        if (!circuit->read_only)
            atomic_compare_exchange_strong(&circuit->shared->closed_at, &closed_at,
                                           tc_closed_at(now));
        return length;
    }
    int64_t age = (int64_t)((uint64_t)tc_time(now) - closed_at), whole = tc_duration(length);
    if (closed_at == 0 || age >= whole || age < -whole)
        return 0;
    return tc_seconds(age > 0 ? whole - age : whole);
}

static double share_with(const tc_circuit *circuit, double left)
{
    double share = left > 0 ? 1 - left / circuit->settings.value[TC_RAMP] : 1;
    return share > LEAST_SHARE ? share : LEAST_SHARE;
}

double tc_ramp_share(const tc_circuit *circuit, double now)
{
    return share_with(circuit, tc_ramp_left(circuit, atomic_load(&circuit->shared->control), now));
}

bool tc_ramp_admits(tc_circuit *circuit, double left, double *retry_after)
{
    uint64_t share = (uint64_t)(share_with(circuit, left) * WHOLE_CALL + 0.5);
    /* The sum starts just short of a whole call, so the first call of a ramp is admitted. */
    uint64_t sum = atomic_fetch_add(&circuit->shared->ramp_sum, share) + WHOLE_CALL - 1;
    if (sum % WHOLE_CALL + share >= WHOLE_CALL)
        return true;
    /* Not the ramp's end, at which all who were turned away would come back together. */
    double step = circuit->settings.value[TC_RAMP] / RETRY_STEPS;
    *retry_after = step < left ? step : left;
    return false;
}
