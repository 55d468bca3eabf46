/* A call is rejected only on evidence of harm. It is admitted while the calls that wait are under a
 * limit. At first there is none, and one that falls below 1 opens the breaker. Two kinds of
 * evidence set a limit.
 *
 * Failures. Each adds to `doubt`, a costly one more, and any success clears it. At full doubt the
 * limit closes in on the calls still in flight, and if those fail too it reaches 0.
 *
 * Stalls. If calls pile up in a spell, at the caller's usual pace, until they are hopelessly late,
 * the limit falls to the usual crowd. A burst, or any other change of pace, is the caller's own
 * doing, and its answers become the usual.
 *
 * Under a limit, a quick success raises it, and a slow success or a costly failure lowers it.
 * "Slow" grows more lenient with the time since the last harm, and a limit that refuses nothing is
 * lifted.
 */
#include "circuit/adaptive.h"

#include "circuit/in_flight.h"

/* Failures. Times are in seconds. */
static const double QUICK_RUN = 13.5; /* 14 quick failures: more than one bad item's retries */
static const double COSTLY_RUN = 6.5; /* 7 costly ones: rare even where a third of calls hang */
static const double ALARM = 0.5;      /* this much doubt is harm, though too little to act on */
static const double MOMENT = 1;       /* a wait that a person notices, and the shortest rest */

/* The limit. */
static const double ROOM = 1.5; /* more than this times the usual crowd or pace is a change */
static const double SLOW = 2;   /* times the usual latency: a costly failure, a queued success */
static const double CUT = 0.5;  /* the most that one call takes off: a bad round halves it */
static const double RELAX = 15; /* each such time without harm allows as much latency again */
static const double UNUSED = 5; /* a limit that has refused nothing for so long is lifted */

/* Stalls. */
static const double LATE_SECONDS = 5; /* shorter pauses are ordinary, however quick the calls */
static const double LATE = 10;        /* times the expected latency: no queue jumps so far */
static const double FEW = 3;          /* so few waiting calls harm nobody, and prove nothing */
static const double PROOF = 10;       /* calls in a spell: more than one user's long requests */
static const double CREDIT = 4;       /* a timely answer makes up for this many calls */
static const double RESIGN = 600;     /* answers that are late for so long are the new normal */
static const double LAPSE = 120;      /* a call out for so long may never end; the longest rest */

/* Learning. */
static const double INSTANT = 0.001;    /* differences between shorter calls are noise */
static const double RECENT = TC_RECENT; /* calls in a quick average, which follows a queue */
static const double HABIT = 64;         /* calls in a slow one, which one burst does not move */
static const double CREEP = 0.02;       /* the growth of `usual` in a round: less than a queue's */

/* Pools and fleets. */
static const double PAR = 0.7;     /* of the best merit keeps a host's turns */
static const double FORGET = 0.98; /* the best merit fades, so that luck does not set the bar */
static const double PARDON = 500;  /* passed turns in which a host's merit drifts back */
static const double BUSIER = 2;    /* times the last host's waiting calls: more than chance */
static const double FLEET_BACKOFF = 1.05; /* so a fleet notices a recovery a twentieth late */

/* The rule at one moment. */
typedef struct {
    tc_learned is, was;
    double now, flying; /* the calls that wait, without the one at hand */
    double patience;    /* slow_call, or 0 */
} rule;

static rule read_rule(const tc_circuit *circuit, int64_t time)
{
    rule r = {.now = tc_seconds(time), .patience = tc_seconds(circuit->slow_call)};
    r.is = r.was = tc_learned_read(&circuit->shared->adaptive);
    tc_learned *is = &r.is;
    if (is->calls < 1) {
        is->since = is->harmed = is->refused = is->answered = is->asked = r.now;
        is->gap = is->pace = MOMENT;
        is->crowd = 1;
    }
    is->limit = is->limit >= 1 ? is->limit : INFINITY;
    is->usual = is->usual > 0 ? is->usual : MOMENT;
    return r;
}

/* A limit below 1 has opened the breaker, which comes back from 1. */
static void write_rule(const tc_circuit *circuit, rule *r)
{
    r->is.limit = isinf(r->is.limit) ? 0 : fmax(r->is.limit, 1);
    tc_learned_write(&circuit->shared->adaptive, &r->was, &r->is);
}

/* The wait that is hopeless. */
static double late(const rule *r)
{
    if (r->patience > 0)
        return r->patience;
    return r->is.expected > 0 ? fmax(LATE_SECONDS, LATE * r->is.expected) : LAPSE;
}

static void restrict_to(rule *r, double limit)
{
    if (isinf(r->is.limit)) {
        r->is.since = r->now;
        r->is.recovering = 0;
    }
    r->is.limit = fmin(r->is.limit, limit);
    r->is.harmed = r->now;
}

/* ---- Before a call ------------------------------------------------------------------------ */

/* Follows the caller's traffic, to tell a pile of its own making from the dependency's. */
static void watch_caller(rule *r)
{
    tc_learned *is = &r->is;
    double idle = fmax(r->now - is->asked, 0), gap = fmin(idle, MOMENT + FEW * is->gap);
    is->asked = r->now;
    is->quiet += fmin(gap, MOMENT);
    is->calls = fmin(is->calls + 1, HABIT);
    is->gap += (gap - is->gap) / is->calls;
    if (is->sent > 0 && r->flying > 0) {
        is->sent++;
        is->due += gap / is->pace;
    } else {
        is->sent = 1;
        is->due = is->peak = 0;
        is->behind = r->now;
        is->pace = isinf(is->limit) ? fmax(is->gap, 1e-9) : is->pace;
    }
    if (r->flying < is->peak)
        return;
    if (r->patience > 0)
        is->behind = is->peak <= FEW ? r->now : is->behind;
    else /* A caller that had room for more calls, and made none, may have been frozen. */
        is->behind = fmin(r->now, is->behind + idle - gap);
    /* The root of a count of chance arrivals strays by about a half, whatever the count. */
    bool surge = sqrt(is->sent) > sqrt(ROOM * is->due) + 1;
    bool lull = sqrt(is->due) > sqrt(ROOM * is->sent) + 1 && r->now - is->behind < LAPSE;
    is->peak = r->flying + 1;
    is->piled = is->peak > fmax(FEW, ROOM * is->crowd) && !surge && !lull;
}

static bool is_stalled(const rule *r)
{
    if (r->now - r->is.behind <= late(r))
        return false;
    if (r->patience > 0)
        return r->flying > FEW;
    return r->is.piled != 0 && r->is.sent > PROOF && r->flying > r->is.crowd;
}

tc_reason tc_adaptive_admit(tc_circuit *circuit, const tc_permit *permit, uint64_t control,
                            bool *limited)
{
    rule r = read_rule(circuit, permit->started);
    tc_learned *is = &r.is;
    if (r.now - is->asked > LAPSE)
        atomic_fetch_add(&circuit->shared->adaptive.epoch, 1);
    tc_flight_sweep(circuit, permit->started);
    r.flying = (double)tc_flight_waiting(circuit, control);
    if (r.flying + 1 > is->limit && tc_flight_drop_dead(circuit))
        r.flying = (double)tc_flight_waiting(circuit, control);
    if (r.now - fmax(is->harmed, is->refused) > UNUSED + is->recent && r.flying <= is->limit / ROOM)
        is->limit = INFINITY;
    watch_caller(&r);
    if (is_stalled(&r))
        restrict_to(&r, fmin(is->crowd + 1, r.flying));
    bool full = r.flying + 1 > is->limit;
    bool silent = full && r.now - is->answered > fmax(late(&r), SLOW * is->recent);
    is->refused = full ? r.now : is->refused;
    write_rule(circuit, &r);
    *limited = full && !silent;
    return silent ? TC_REASON_NO_ANSWERS : TC_NO_RULE;
}

/* ---- After a call ------------------------------------------------------------------------- */

/* A timely answer makes up for its share of the spell, and for CREDIT calls more. */
static void credit_answer(rule *r)
{
    double wait = fmin(r->now - r->is.behind, SLOW * late(r)); /* bounded, so soon made up for */
    r->is.behind = r->now - wait * r->flying / (r->flying + 1) + CREDIT * r->is.pace;
    if (r->is.behind >= r->now)
        r->is.sent = r->is.piled = 0;
}

static void rate_host(rule *r, double worth)
{
    r->is.merit += r->is.merit > 0 ? (worth - r->is.merit) / (2 * RECENT) : worth;
}

static void take_success(rule *r, double took)
{
    tc_learned *is = &r->is;
    is->usual_failing = is->failing -= is->failing / RECENT;
    is->doubt = is->quiet = 0;
    is->answered = r->now;
    rate_host(r, 1 / cbrt(took));
    is->timed = fmin(is->timed + 1, HABIT);
    is->recent += (took - is->recent) / fmin(is->timed, RECENT);
    bool is_late = took > late(r);
    double slow = SLOW * is->usual * (1 + (r->now - is->harmed) / RELAX);
    is->limit = fmax(is_late ? is->crowd + 1 : 1, is->limit + fmax(-CUT, 1 - took / slow));
    if (is->recent > late(r) && r->now - is->since > RESIGN && !isinf(is->limit)) {
        is->limit = INFINITY;
        is->piled = 0;
        is->usual = is->recent;
    }
    /* Trouble teaches nothing about what is usual. */
    if (isinf(is->limit) && !(is->piled != 0 && (is_late || is->sent > FEW))) {
        if (is->sent > ROOM * is->crowd + FEW || is_late) /* a burst was the caller's own doing */
            is->crowd = fmax(is->crowd, fmin(is->sent, r->flying + 1));
        is->expected = is->timed >= RECENT ? is->recent : 0;
        is->crowd += (r->flying + 1 - is->crowd) / is->timed;
        is->usual *= 1 + CREEP / (r->flying + 1);
    }
    is->usual = is->timed >= RECENT ? fmin(is->usual, is->recent) : is->recent;
    if (!(is_late && is->piled != 0))
        credit_answer(r);
}

static void take_failure(rule *r, double took)
{
    tc_learned *is = &r->is;
    is->failing += (1 - is->failing) / RECENT;
    rate_host(r, 0);
    bool costly = took > fmin(SLOW * is->usual, late(r));
    if (costly)
        is->limit -= CUT;
    else
        credit_answer(r);
    if (costly && (r->flying > 0 || took >= MOMENT))
        is->doubt += 1 / COSTLY_RUN;
    else /* Runs are longer where failures are common, and errors outrun the other answers. */
        is->doubt += 1 / (QUICK_RUN / (1 - is->usual_failing) + r->flying);
    if (is->doubt >= ALARM)
        is->harmed = r->now;
    if (is->doubt >= 1)
        restrict_to(r, ROOM * r->flying / is->doubt);
}

static tc_reason take_outcome(tc_circuit *circuit, const tc_permit *permit, bool failed,
                              int64_t time)
{
    rule r = read_rule(circuit, time);
    double took = fmax(tc_seconds(permit->took), INSTANT);
    bool harm = failed || (permit->flags & TC_PERMIT_SLOW), probe = permit->flags & TC_PERMIT_PROBE;
    r.flying = probe ? 0 : (double)tc_flight_waiting(circuit, permit->period);
    if (!harm && (permit->flags & TC_PERMIT_OPEN_ENDED))
        r.is.doubt = 0;
    else if (!harm)
        take_success(&r, took);
    else if (probe)
        r.is.harmed = r.now;
    else
        take_failure(&r, took);
    bool opens = r.is.limit < 1;
    write_rule(circuit, &r);
    return opens ? TC_REASON_FAILURE_RUN : TC_NO_RULE;
}

void tc_adaptive_answered(tc_circuit *circuit, const tc_permit *permit)
{
    take_outcome(circuit, permit, false, permit->started + permit->took);
}

tc_reason tc_adaptive_record(tc_circuit *circuit, const tc_permit *permit, bool failed, double now)
{
    if (!(permit->flags & TC_PERMIT_ANSWERED))
        return take_outcome(circuit, permit, failed, permit->started + permit->took);
    bool is_news = failed || (permit->flags & TC_PERMIT_OPEN_ENDED);
    return is_news ? take_outcome(circuit, permit, failed, tc_time(now)) : TC_NO_RULE;
}

/* Callers may leave, unless nothing is answered. */
bool tc_adaptive_left_late(const tc_circuit *circuit, const tc_permit *permit)
{
    return !(permit->flags & TC_PERMIT_ANSWERED) &&
           tc_learned_read(&circuit->shared->adaptive).quiet > LATE_SECONDS;
}

/* ---- Opening and closing ------------------------------------------------------------------ */

void tc_adaptive_prepare(tc_circuit *circuit, uint64_t from, tc_reason reason, double now)
{
    tc_adaptive *state = &circuit->shared->adaptive;
    if (!tc_in_period(circuit, from))
        return;
    if (reason == TC_REASON_RESET || reason == TC_REASON_CREATED)
        tc_clear(state, state + 1);
    if (!circuit->adaptive || reason == TC_REASON_RESET || reason == TC_REASON_CREATED)
        return;
    rule r = read_rule(circuit, tc_time(now));
    r.is.probes = 0;
    if (reason == TC_REASON_FLEET_TRIP)
        restrict_to(&r, 1);
    else if (tc_control_closed(from) && isinf(r.is.limit))
        r.is.since = r.now;
    if (tc_reason_state(reason) == TC_CLOSED) {
        if (!isinf(r.is.limit))
            r.is.limit = 2 + r.is.crowd / fmax(MOMENT, r.now - r.is.since);
        r.is.recovering = 1;
        r.is.refused = r.is.answered = r.now;
        r.is.doubt = r.is.quiet = r.is.failing = r.is.usual_failing = 0;
    }
    write_rule(circuit, &r);
}

void tc_adaptive_probe_sent(tc_circuit *circuit)
{
    rule r = read_rule(circuit, 0);
    r.is = r.was;
    r.is.probes++;
    tc_learned_write(&circuit->shared->adaptive, &r.was, &r.is);
}

/* The root balances probes wasted in an outage against calls refused after it. */
static double rest(const tc_circuit *circuit, int64_t time, double least_probes)
{
    rule r = read_rule(circuit, time);
    double gap = MOMENT + sqrt(fmax(0, (r.now - r.is.since) * fmin(r.is.pace, MOMENT)));
    double probes = least_probes > 0 ? fmax(r.is.probes, least_probes) : 0;
    double longest = fmin(LAPSE, circuit->settings.value[TC_COOLDOWN_MAX]);
    return fmin(gap + (gap + fabs(r.is.expected)) * probes * probes, longest);
}

double tc_adaptive_cooldown(const tc_circuit *circuit, int64_t time)
{
    return rest(circuit, time, 0);
}

double tc_adaptive_probe_timeout(const tc_circuit *circuit, int64_t time)
{
    return rest(circuit, time, 1);
}

double tc_adaptive_fleet_cooldown(const tc_circuit *circuit, unsigned step)
{
    return fmin(MOMENT * pow(FLEET_BACKOFF, step), circuit->settings.value[TC_COOLDOWN_MAX]);
}

/* ---- For pools, fleets and people --------------------------------------------------------- */

bool tc_adaptive_keeps_turn(tc_circuit *host, uint32_t weight, tc_steering *steering, double now)
{
    rule r = read_rule(host, tc_time_on(true, now));
    double best = atomic_load(&steering->best), load = atomic_load(&steering->load);
    double merit = r.is.merit > 0 ? r.is.merit : best;
    best = fmax(merit, best * FORGET);
    TC_STORE_ESTIMATE(&steering->best, best);
    if (merit < PAR * best) {
        tc_learned pardoned = r.was;
        pardoned.merit = merit + (best - merit) / PARDON;
        tc_learned_write(&host->shared->adaptive, &r.was, &pardoned);
        return false;
    }
    uint64_t control = atomic_load(&host->shared->control);
    r.flying = r.now - r.is.asked <= LAPSE ? (double)tc_flight_waiting(host, control) : 0;
    if (load > 0 && fmin(r.flying, r.is.sent) > BUSIER * load * weight)
        return false;
    TC_STORE_ESTIMATE(&steering->load, (r.flying + 1) / weight);
    return true;
}

bool tc_adaptive_is_calm(const tc_circuit *circuit)
{
    tc_learned learned = tc_learned_read(&circuit->shared->adaptive);
    return learned.limit == 0 && learned.doubt == 0;
}

bool tc_adaptive_finds_down(const tc_circuit *circuit, double now)
{
    rule r = read_rule(circuit, tc_time(now));
    tc_reason reason = tc_control_reason(atomic_load(&circuit->shared->control));
    return !isinf(r.is.limit) && r.now - r.is.since >= MOMENT &&
           (reason == TC_REASON_FAILURE_RUN || reason == TC_REASON_NO_ANSWERS ||
            reason == TC_REASON_PROBE_FAILED || reason == TC_REASON_COOLDOWN);
}

void tc_adaptive_read(const tc_circuit *circuit, tc_stats *stats)
{
    tc_learned learned = tc_learned_read(&circuit->shared->adaptive);
    double *value = stats->value, ceiling = circuit->settings.value[TC_MAX_CONCURRENT];
    bool on = circuit->adaptive, limited = on && learned.limit >= 1 && stats->state == TC_CLOSED;
    value[TC_STAT_LIMIT] = limited ? fmin(floor(learned.limit), ceiling ? ceiling : INFINITY) : NAN;
    value[TC_STAT_LIMIT_REASON] = limited ? (double)(learned.recovering != 0) : NAN;
    value[TC_STAT_USUAL_LATENCY] = on && learned.expected > 0 ? learned.expected : NAN;
    value[TC_STAT_USUAL_FAILURE_RATE] =
        on && learned.timed > 0 ? fmin(fabs(learned.usual_failing), 1) : NAN;
}
