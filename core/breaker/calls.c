/* What a binding does around each call. */
#include "breaker/handle.h"
#include "circuit/admission.h"
#include "circuit/in_flight.h"
#include "circuit/probes.h"
#include "circuit/recording.h"
#include "circuit/retry_budget.h"
#include "store/causes.h"

TC_NOINLINE static tc_result warn_of_limit(tc_breaker *breaker, tc_result result)
{
    tc_error known = {0};
    if (result & TC_LIMIT_SET)
        tc_explain(breaker, TC_LIMITED, known.message);
    const char *set = tc_circuit_of(breaker)->settings.value[TC_SHADOW] != 0
                          ? "is in shadow, and would limit its calls in flight: "
                          : "limits its calls in flight: ";
    tc_handle_warn(breaker, result & TC_LIMIT_SET ? set : "has lifted its limit", &known);
    return result & ~(tc_result)(TC_LIMIT_SET | TC_LIMIT_LIFTED);
}

tc_result tc_admit(tc_breaker *breaker, tc_permit *permit, unsigned how, uint64_t site, double now)
{
    tc_result result = tc_circuit_admit(tc_circuit_of(breaker), permit, how, site, now);
    if (TC_UNLIKELY(result & (TC_LIMIT_SET | TC_LIMIT_LIFTED)))
        result = warn_of_limit(breaker, result);
    return atomic_load(&breaker->warning) && result != TC_WANTS_SITE ? result | TC_WARNING : result;
}

tc_result tc_record(tc_breaker *breaker, tc_permit *permit, tc_outcome outcome, double now)
{
    return tc_circuit_record(tc_circuit_of(breaker), permit, outcome, 0, now);
}

tc_result tc_record_retry_after(tc_breaker *breaker, tc_permit *permit, double seconds, double now)
{
    return tc_circuit_record(tc_circuit_of(breaker), permit, TC_FAILURE, seconds, now);
}

tc_result tc_answered(tc_breaker *breaker, tc_permit *permit, double now)
{
    return tc_circuit_answered(tc_circuit_of(breaker), permit, now);
}

void tc_open_ended(tc_permit *permit)
{
    if ((permit->flags & (TC_PERMIT_LIVE | TC_PERMIT_ANSWERED)) != TC_PERMIT_LIVE)
        return;
    tc_flight_leave(permit, false);
    permit->flags |= TC_PERMIT_ANSWERED | TC_PERMIT_OPEN_ENDED;
}

bool tc_call_duration(tc_breaker *breaker, const tc_permit *permit, double *seconds, bool *slow)
{
    tc_circuit *circuit = tc_circuit_of(breaker);
    if (atomic_load(&circuit->hints.brief_run))
        TC_STORE_ESTIMATE(&circuit->hints.brief_run, 0);
    if (permit->flags || permit->took < 0)
        return false;
    *seconds = tc_seconds(permit->took);
    *slow = permit->slow;
    return true;
}

void tc_name_cause(const tc_breaker *breaker, tc_permit *permit, const char *text, size_t length)
{
    if (!(permit->flags & TC_PERMIT_LIVE) || (permit->flags & TC_PERMIT_HAS_CAUSE))
        return;
    permit->cause = tc_causes_put(tc_circuit_of(breaker)->store, text, length);
    permit->flags |= TC_PERMIT_HAS_CAUSE;
}

size_t tc_state_cause(const tc_breaker *breaker, tc_reason reason, tc_cause out)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    tc_state state = tc_reason_state(reason);
    bool blamed = state == TC_OPEN || state == TC_HALF_OPEN;
    return tc_causes_get(circuit->store, blamed ? circuit->shared->history.state_cause : 0, out);
}

bool tc_may_be_nested(const tc_breaker *breaker, const tc_permit *permit)
{
    return tc_probes_may_be_nested(tc_circuit_of(breaker), permit);
}

bool tc_rides(const tc_breaker *inner, const tc_breaker *outer, const tc_permit *permit)
{
    return (permit->flags & TC_PERMIT_PROBE) &&
           tc_circuit_of(inner)->shared == tc_circuit_of(outer)->shared &&
           tc_in_period(tc_circuit_of(inner), permit->period);
}

/* Pays first and then looks, so of two that race for the last retry at least one sees the other.
 * Only the sum of the balances counts, so any breaker may pay; they take turns. */
bool tc_allow_retry(tc_breaker *const *breakers, size_t count, bool is_call, double now)
{
    static atomic_size_t turn;
    tc_circuit *payer = tc_circuit_of(breakers[atomic_fetch_add(&turn, 1) % count]);
    if (!payer->has_budget || payer->read_only)
        return !payer->has_budget;
    tc_budget_spend(payer, now);
    int64_t balance = 0;
    bool all_disabled = true;
    for (size_t i = 0; i < count; i++) {
        tc_circuit *circuit = tc_circuit_of(breakers[i]);
        balance += tc_budget_balance(circuit, now);
        all_disabled &= tc_control_state(atomic_load(&circuit->shared->control)) == TC_DISABLED;
    }
    if (tc_budget_covers(balance)) {
        atomic_fetch_add(&payer->shared->retry_counted, is_call);
        return true;
    }
    tc_budget_refund(payer, now);
    return all_disabled || payer->settings.value[TC_SHADOW] != 0;
}
