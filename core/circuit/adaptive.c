/* A call is rejected only on evidence of harm. It is admitted while the calls that wait are under a
 * limit. At first there is none, and one that falls below 1 opens the breaker. Two kinds of
 * evidence set a limit.
 *
 * Failures. Each adds to `doubt`, a costly one more, and any success clears it. At full doubt the
 * limit closes in on the calls still in flight, and if those fail too it reaches 0.
 *
 * Stalls. A spell is a stretch of calls that timely answers have not made up for. If calls pile up
 * in it, at the caller's usual pace, until they are hopelessly late, the limit falls to the usual
 * crowd. A burst, or a small pile that grows far more slowly, is the caller's own doing, and its
 * answers become the usual.
 *
 * Under a limit, a quick answer raises it, and a slow answer or a costly failure lowers it. "Slow"
 * grows more lenient with the time since the last harm, and a limit that refuses nothing is lifted.
 */
#include "circuit/adaptive.h"

#include "circuit/in_flight.h"

#include <float.h>

/* Failures. Times are in seconds. */
static const double QUICK_RUN = 13.5; /* 14 quick failures: more than one bad item's retries */
static const double COSTLY_RUN = 6.5; /* 7 costly ones: rare even where a third of calls hang */
static const double OUTRUN = 8;       /* more for each call still out, as errors come back first */
static const double ALARM = 0.5;      /* this much doubt is harm, though too little to act on */
static const double MOMENT = 1;       /* a wait that a person notices, and the shortest rest */
static const double STALE = 1800;     /* an outage unseen for so long says nothing about now */

/* The limit. */
static const double ROOM = 1.5; /* more than this times the usual crowd or pace is a change */
static const double SLOW = 2;   /* times the usual latency: a costly failure, a queued answer */
static const double CUT = 0.5;  /* the most that one call takes off: a bad round halves it */
static const double RELAX = 30; /* each such time without harm allows as much latency again */
static const double HASTE = 6;  /* how much sooner it doubles while calls run alone, in no queue */
static const double UNUSED = 5; /* a limit that has refused nothing for so long is lifted */

/* Stalls. */
static const double LATE_SECONDS = 5; /* shorter pauses are ordinary, however quick the calls */
static const double LATE = 10;        /* times the expected latency: no queue jumps so far */
static const double FEW = 3;          /* so few waiting calls harm nobody, and prove nothing */
static const double PROOF = 10;       /* calls in a spell: more than one user's long requests */
static const double TEAM = 32;    /* so many may be workers that start slowly; more are a pile */
static const double CREDIT = 4;   /* calls that a timely answer makes up for */
static const double RESIGN = 600; /* answers that are late for so long are the new normal */
static const double LAPSE = TC_LAPSE; /* also the longest rest */

/* Learning. */
static const double INSTANT = 0.001; /* differences between shorter calls are noise */
static const double GUESS = 0.05;    /* the latency for each call that is out, until one is timed */
static const double RECENT = TC_RECENT; /* calls in a quick average, which follows a queue */
static const double HABIT = 64;         /* calls in a slow one, which one burst does not move */
static const double CREEP = 0.02;       /* the growth of `usual` in a round: less than a queue's */

/* Pools and fleets. */
static const double RATED = 32; /* calls in a host's merit: enough that luck seldom moves it far */
static const double SPARED = 2; /* times as long a rest for a host, as its peers serve */
static const double FLEET_BACKOFF = 1.05; /* so a fleet notices a recovery a twentieth late */

/* The rule at one moment. */
typedef struct {
    tc_learned is, was;
    double now, flying; /* the calls that wait, without the one at hand */
    double patience;    /* slow_call, or 0 */
    bool pooled;
} rule;

/* Unlike fmin and fmax, these compile to one instruction. A NaN in `a` gives `b`. */
static double lesser(double a, double b)
{
    return a < b ? a : b;
}

static double greater(double a, double b)
{
    return a > b ? a : b;
}

static void read_rule(rule *r, const tc_circuit *circuit, int64_t time)
{
    tc_learned *is = &r->is;
    *is = r->was = tc_learned_read(&circuit->shared->adaptive);
    r->now = tc_seconds(time);
    r->flying = 0;
    r->patience = tc_seconds(circuit->slow_call);
    r->pooled = circuit->settings.scope == TC_FOR_POOL;
    if (is->pace <= 0) {
        is->since = is->harmed = is->refused = is->answered = is->asked = r->now;
        is->gap = is->pace = MOMENT;
        is->crowd = 1;
    }
    is->limit = is->limit >= 1 ? is->limit : INFINITY;
    is->usual = greater(is->usual, INSTANT); /* from 0 it could never grow */
}

/* A limit below 1 has opened the breaker, which comes back from 1. */
static void write_rule(rule *r, const tc_circuit *circuit)
{
    r->is.limit = isinf(r->is.limit) ? 0 : greater(r->is.limit, 1);
    tc_learned_write(&circuit->shared->adaptive, &r->was, &r->is);
}

/* The wait that is hopeless for calls of that latency. */
static double hopeless(const rule *r, double latency)
{
    return r->patience > 0 ? r->patience : greater(LATE * latency, LATE_SECONDS);
}

/* Without slow_call, no call is late until we know what to expect. Quick answers come first, and
 * so may mislead; but by Little's law the crowd also times the calls that are still out. */
static double late(const rule *r)
{
    double latency = greater((r->is.crowd - 1) * r->is.pace, r->is.expected);
    return hopeless(r, r->is.expected > 0 ? latency : INFINITY);
}

static void restrict_to(rule *r, double limit)
{
    if (isinf(r->is.limit))
        r->is.since = r->now;
    r->is.limit = lesser(limit, r->is.limit);
    r->is.harmed = r->now;
    r->is.recovering = 0;
}

/* ---- Before a call ------------------------------------------------------------------------ */

/* Whether one count of arrivals exceeds another by more than ROOM and chance. The root of such a
 * count strays by about a half, whatever the count. */
static bool outruns(double count, double other)
{
    return count > FEW && sqrt(count) > sqrt(ROOM * other) + 1;
}

/* Follows the caller's traffic, to tell a pile of its own making from the dependency's. */
static void watch_caller(rule *r)
{
    tc_learned *is = &r->is;
    double idle = greater(r->now - is->asked, 0);
    double gap = lesser(idle, MOMENT + FEW * is->gap); /* any more is a pause */
    is->asked = r->now;
    is->quiet += lesser(gap, MOMENT);
    is->unanswered++;
    is->gap += (gap - is->gap) / lesser(is->timed + is->unanswered, HABIT);
    if (is->sent > 0 && r->flying > 0) {
        is->sent++;
        is->due += gap / is->pace;
    } else {
        is->sent = 1;
        is->due = is->peak = 0;
        is->behind = r->now;
    }
    if (isinf(is->limit) && (is->sent == 1 || is->timed < RECENT))
        is->pace = greater(is->gap, DBL_EPSILON);
    if (r->flying < is->peak)
        return;
    is->peak = r->flying + 1;
    /* A caller that had room for more calls, and made none, may have been frozen. */
    if (r->patience == 0)
        is->behind = lesser(is->behind + idle - gap, r->now);
    /* While a pile goes on growing, most calls have yet to show how they end. */
    if (is->sent > PROOF && r->now - is->behind > MOMENT)
        is->doubt = 0;
    bool surge = outruns(is->sent, is->due);
    bool lull = is->sent <= TEAM && outruns(is->due / SLOW, is->sent);
    is->piled = is->peak > greater(ROOM * is->crowd, FEW) && !surge && !lull;
}

static bool is_stalled(const rule *r, const tc_circuit *circuit, const tc_permit *permit,
                       uint64_t control)
{
    if (r->now - r->is.behind <= late(r))
        return false;
    if (r->patience > 0)
        return (double)tc_flight_overdue(circuit, control, permit->started) > FEW;
    return r->is.piled != 0 && r->is.sent > PROOF && r->flying > r->is.crowd;
}

tc_reason tc_adaptive_admit(tc_circuit *circuit, const tc_permit *permit, uint64_t control,
                            bool *limited)
{
    rule r;
    tc_learned *is = &r.is;
    read_rule(&r, circuit, permit->started);
    if (r.now - is->asked > LAPSE)
        atomic_fetch_add(&circuit->shared->adaptive.epoch, 1);
    tc_flight_sweep(circuit, permit->started);
    r.flying = (double)tc_flight_waiting(circuit, control);
    if (r.flying + 1 > is->limit && tc_flight_drop_dead(circuit))
        r.flying = (double)tc_flight_waiting(circuit, control);
    if (r.now - greater(is->harmed, is->refused) > UNUSED + is->recent &&
        ROOM * r.flying <= is->limit)
        is->limit = INFINITY;
    watch_caller(&r);
    if (is_stalled(&r, circuit, permit, control))
        restrict_to(&r, lesser(is->crowd + 1, r.flying));
    bool full = r.flying + 1 > is->limit;
    bool silent = full && r.now - is->answered > hopeless(&r, is->recent);
    is->refused = full ? r.now : is->refused;
    write_rule(&r, circuit);
    *limited = full && !silent;
    return silent ? TC_REASON_NO_ANSWERS : TC_NO_RULE;
}

/* ---- After a call ------------------------------------------------------------------------- */

/* A timely answer makes up for its share of the spell, and for CREDIT calls more. The spell is
 * over when what is left is an ordinary wait. */
static void credit_answer(rule *r)
{
    double wait = lesser(r->now - r->is.behind, SLOW * late(r)); /* bounded, so soon made up for */
    r->is.behind = r->now - wait * r->flying / (r->flying + 1) + CREDIT * r->is.pace;
    if (r->now - r->is.behind <= r->is.expected)
        r->is.sent = r->is.piled = 0;
}

static void rate_host(rule *r, double worth)
{
    r->is.rated = lesser(r->is.rated + 1, RATED);
    r->is.merit += (worth - r->is.merit) / r->is.rated;
}

static void steer_limit(rule *r, double took)
{
    tc_learned *is = &r->is;
    double leniency = 1 + (r->now - is->harmed) / RELAX, slow = SLOW * is->usual * leniency;
    double step = greater(1 - took / slow, -CUT);
    /* Late answers show no queue that fewer calls would shorten. */
    is->limit = greater(is->limit + step, took > late(r) ? is->crowd + 1 : 1);
    if (step <= -CUT)
        is->recovering = 0;
    if (is->limit < 2 && took > slow)
        is->harmed -= HASTE * took * leniency;
    if (is->recent > late(r) && r->now - is->since > RESIGN) {
        is->limit = INFINITY;
        is->piled = 0;
        is->usual = is->recent;
    }
}

static void learn_what_is_usual(rule *r)
{
    tc_learned *is = &r->is;
    if (is->piled == 0 && is->sent > FEW) /* The caller's own burst must not pass for a pile. */
        is->crowd = greater((r->flying + 1) / ROOM, is->crowd);
    is->crowd += (r->flying + 1 - is->crowd) / is->timed;
    is->expected = is->timed >= RECENT ? is->recent : 0;
    is->usual *= 1 + CREEP / (r->flying + 1);
}

static void take_answer(rule *r, double took)
{
    tc_learned *is = &r->is;
    bool is_late = took > late(r);
    is->answered = r->now;
    is->quiet = 0;
    if (is->cut == 0) /* An answer that begins proves nothing while they are being cut short. */
        is->doubt = is->unanswered = 0;
    is->timed = lesser(is->timed + 1, HABIT);
    is->recent += (took - is->recent) / lesser(is->timed, RECENT);
    if (r->pooled) /* The root keeps one odd call from counting for much. */
        rate_host(r, 1 / cbrt(took));
    if (!isinf(is->limit))
        steer_limit(r, took);
    /* Trouble teaches nothing, and a pile may be its beginning once habits are known. */
    bool suspect = is->piled != 0 && (is_late || (is->sent > FEW && is->timed >= HABIT));
    if (isinf(is->limit) && !suspect)
        learn_what_is_usual(r);
    is->usual = is->timed >= RECENT ? lesser(is->usual, is->recent) : is->recent;
    if (!(is_late && is->piled != 0))
        credit_answer(r);
}

static void take_success(rule *r)
{
    r->is.usual_failing = r->is.failing -= r->is.failing / HABIT;
    r->is.doubt = r->is.unanswered = r->is.cut = 0;
}

static void take_failure(rule *r, double took)
{
    tc_learned *is = &r->is;
    is->failing += (1 - is->failing) / HABIT;
    if (r->pooled)
        rate_host(r, 0);
    double usual = is->timed > 0 ? is->usual : lesser(GUESS * (r->flying + 1), MOMENT);
    bool costly = took > lesser(SLOW * usual, late(r));
    if (costly)
        is->limit -= CUT;
    else
        credit_answer(r);
    if (costly && (r->flying > 0 || took >= MOMENT))
        is->doubt += 1 / COSTLY_RUN;
    else /* Runs are longer where failures are common, and errors outrun the other answers. */
        is->doubt += 1 / (QUICK_RUN / (1 - is->usual_failing) + OUTRUN * r->flying);
    if (is->doubt >= ALARM)
        is->harmed = r->now;
    if (is->doubt >= 1)
        restrict_to(r, ROOM * r->flying / is->doubt);
}

/* Gives how long the call waited. */
static double read_for_call(rule *r, const tc_circuit *circuit, const tc_permit *permit,
                            int64_t time)
{
    read_rule(r, circuit, time);
    if (!(permit->flags & TC_PERMIT_PROBE))
        r->flying = (double)tc_flight_waiting(circuit, permit->period);
    return greater(tc_seconds(permit->took), INSTANT);
}

/* An answer past slow_call is a failure, when its call ends. */
void tc_adaptive_answered(tc_circuit *circuit, const tc_permit *permit)
{
    if (permit->flags & TC_PERMIT_SLOW)
        return;
    rule r;
    take_answer(&r, read_for_call(&r, circuit, permit, permit->started + permit->took));
    write_rule(&r, circuit);
}

tc_reason tc_adaptive_record(tc_circuit *circuit, const tc_permit *permit, bool failed, double now)
{
    rule r;
    bool answered = permit->flags & TC_PERMIT_ANSWERED;
    int64_t time = answered ? tc_time(now) : permit->started + permit->took;
    double took = read_for_call(&r, circuit, permit, time);
    if (!failed && !(permit->flags & TC_PERMIT_SLOW)) {
        if (!answered)
            take_answer(&r, took);
        take_success(&r);
    } else if (!(permit->flags & TC_PERMIT_PROBE)) {
        r.is.cut = answered;
        take_failure(&r, took);
    }
    bool opens = r.is.limit < 1;
    write_rule(&r, circuit);
    return opens ? TC_REASON_FAILURE_RUN : TC_NO_RULE;
}

/* A call that counts as nothing no longer waits, so it takes its share of the spell with it. */
void tc_adaptive_ignored(tc_circuit *circuit, const tc_permit *permit)
{
    rule r;
    read_for_call(&r, circuit, permit, permit->started);
    r.is.behind += greater(r.is.asked - r.is.behind, 0) / (r.flying + 1);
    write_rule(&r, circuit);
}

/* Callers may leave. That is harm only if the answer was overdue, and nothing is answered: while
 * they go on calling, or during one late call. */
bool tc_adaptive_left_late(const tc_circuit *circuit, const tc_permit *permit)
{
    rule r;
    read_rule(&r, circuit, permit->started + permit->took);
    double took = tc_seconds(permit->took), silence = lesser(took, r.now - r.is.answered);
    return !(permit->flags & TC_PERMIT_ANSWERED) && took > SLOW * r.is.usual &&
           (r.is.quiet > LATE_SECONDS || silence > late(&r));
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
    rule r;
    tc_learned *is = &r.is;
    read_rule(&r, circuit, tc_time(now));
    if (tc_control_closed(from) || tc_reason_state(reason) == TC_CLOSED)
        is->sent = 0;
    if (reason == TC_REASON_FLEET_TRIP || reason == TC_REASON_NO_ANSWERS)
        restrict_to(&r, 1);
    else if (tc_control_closed(from) && isinf(is->limit))
        is->since = r.now;
    if (tc_reason_state(reason) == TC_OPEN) {
        is->harmed = r.now;
        is->failing = is->usual_failing; /* An outage is not the usual rate of failures. */
    }
    if (tc_reason_state(reason) == TC_CLOSED) {
        if (r.now - is->harmed > STALE)
            is->limit = INFINITY;
        /* The shorter the outage, the less the dependency has cooled. */
        is->limit = greater(1 + is->crowd / greater(r.now - is->since, MOMENT), is->limit);
        is->recovering = 1;
        is->refused = is->answered = r.now;
        is->quiet = is->unanswered = is->rated = 0;
        is->doubt = is->cut != 0 ? is->doubt : 0;
    }
    write_rule(&r, circuit);
}

bool tc_adaptive_is_stale(const tc_circuit *circuit, double now)
{
    return now - tc_learned_read(&circuit->shared->adaptive).harmed > STALE &&
           tc_adaptive_finds_down(circuit, now);
}

void tc_adaptive_probe_sent(tc_circuit *circuit, const tc_permit *probe)
{
    rule r;
    read_rule(&r, circuit, probe->started);
    r.is.sent++;
    r.is.harmed = r.now; /* it may never come back */
    write_rule(&r, circuit);
}

/* The root balances probes wasted in an outage against calls refused after it. Each probe that is
 * still out may be holding a thread, so the next waits much longer. */
static double rest(const tc_circuit *circuit, int64_t time, bool probing)
{
    rule r;
    read_rule(&r, circuit, time);
    double root = sqrt(greater((r.now - r.is.since) * r.is.pace, 0)) * (r.pooled ? SPARED : 1);
    double probes = probing ? greater(lesser(r.is.sent, (double)tc_flight_running(circuit)), 1) : 0;
    double least = probing ? (MOMENT + SLOW * r.is.usual) * probes : MOMENT;
    return lesser(least + root * (1 + probes) * (1 + probes),
                  lesser(circuit->settings.value[TC_COOLDOWN_MAX], LAPSE));
}

double tc_adaptive_cooldown(const tc_circuit *circuit, int64_t time)
{
    return rest(circuit, time, false);
}

double tc_adaptive_probe_timeout(const tc_circuit *circuit, int64_t time)
{
    return rest(circuit, time, true);
}

double tc_adaptive_fleet_cooldown(const tc_circuit *circuit, unsigned step)
{
    return lesser(MOMENT * pow(FLEET_BACKOFF, step), circuit->settings.value[TC_COOLDOWN_MAX]);
}

/* ---- For sampling, fleets and people ------------------------------------------------------ */

bool tc_adaptive_is_calm(const tc_circuit *circuit)
{
    tc_learned learned = tc_learned_read(&circuit->shared->adaptive);
    return learned.limit == 0 && learned.doubt == 0;
}

bool tc_adaptive_finds_down(const tc_circuit *circuit, double now)
{
    rule r;
    read_rule(&r, circuit, tc_time(now));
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
