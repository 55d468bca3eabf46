/* Passing a turn loses no call, so weak evidence will do: a low merit, which the self-tuning rule
 * keeps for each host, or a few calls without an answer. Each turn that a host passes forgives it a
 * little, so that it is tried again and can show that it has healed.
 */
#include "members/steering.h"

#include "circuit/adaptive.h"
#include "circuit/in_flight.h"

static const double FEW = 3;        /* calls: fewer say nothing of a host */
static const double PAR = 0.7;      /* of the best merit: 30% more failures, or 3 times as slow */
static const double FORGET = 0.98;  /* the best merit fades, so that luck does not set the bar */
static const double PARDON = 0.001; /* of par, for each turn passed: a failure costs some 30 */
static const double DEEPEST = 0.9;  /* of par: so any host is tried again within 100 turns */
static const double BUSIER = 2;     /* times the last host's unanswered calls: more than chance */
static const double RETRIAL = 8;    /* turns that a host passes for each failure in a run */

/* A merit from few calls counts for less, for the host and against it. */
static bool is_below_par(tc_steering *steering, tc_learned *host)
{
    double trust = host->rated < FEW ? 0 : sqrt(fmin(host->rated / TC_RECENT, 1));
    double best = fmax(trust * host->merit, FORGET * atomic_load(&steering->best));
    double par = trust * PAR * best;
    TC_STORE_ESTIMATE(&steering->best, best);
    if (host->merit >= par)
        return false;
    host->merit = fmax(host->merit, DEEPEST * par) + PARDON * par;
    return true;
}

static double still_waiting(tc_circuit *circuit, const tc_learned *host, double now)
{
    int64_t time = tc_time_on(true, now);
    if (tc_seconds(time) - host->asked > TC_LAPSE)
        return 0;
    tc_flight_sweep(circuit, time);
    return (double)tc_flight_waiting(circuit, atomic_load(&circuit->shared->control));
}

bool tc_steering_keeps_turn(tc_steering *steering, tc_circuit *host, uint32_t weight, double now)
{
    tc_learned was = tc_learned_read(&host->shared->adaptive), is = was;
    /* A run of failures is followed to its end, so that a host that is down gets ejected. */
    if (is.doubt > 0 || !is_below_par(steering, &is)) {
        double most = FEW + BUSIER * atomic_load(&steering->load) * weight;
        if (is.unanswered < most) {
            TC_STORE_ESTIMATE(&steering->load, fmax(is.unanswered, 0) / weight);
            return true;
        }
        /* Only calls that have ended are forgiven, so a host that hangs gets no more. */
        is.unanswered = fmax(fmin(is.unanswered, most + 1) - 1 / RETRIAL,
                             fmin(is.unanswered, still_waiting(host, &is, now)));
    }
    tc_learned_write(&host->shared->adaptive, &was, &is);
    return false;
}
