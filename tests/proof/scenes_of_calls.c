/* Scenes of admitting and recording, on a private breaker or in a store. */
#include "circuit/in_flight.h"
#include "scenes.h"

static tc_breaker *tester(void)
{
    return world.thread[TESTER].handle;
}

/* In a store the threads race to make the breaker, unless the tester has. */
static tc_breaker *join(unsigned thread)
{
    struct actor *self = &world.thread[thread];
    self->handle = self->store ? open_handle(thread, "b") : tc_breaker_retain(tester());
    const tc_shared *shared = tc_circuit_of(self->handle)->shared;
    REQUIRE(!world.watched || world.watched == shared);
    world.watched = shared;
    return self->handle;
}

static void observe(unsigned thread)
{
    uint64_t control = world.watched ? world.watched->control : 0;
    tc_state old = tc_control_state(world.control), new = tc_control_state(control);
    world.control = control;
    if (old == new)
        return;
    REQUIRE(!world.thread[thread].event);
    world.thread[thread].event =
        TC_CHANGED | old << TC_OLD_SHIFT | tc_control_reason(control) << TC_REASON_SHIFT;
    world.counted[TC_STAT_OPENED] += new == TC_OPEN;
}

/* A transition is announced by the call that made it, and by no other. */
static void check_event(unsigned thread, tc_result result)
{
    REQUIRE((result & (TC_CHANGED | ~0U << TC_OLD_SHIFT)) == world.thread[thread].event);
    world.thread[thread].event = 0;
}

static void check_limits(void)
{
    const double *value = world.settings.value;
    /* The self-tuning rule awaits a probe for longer than this. */
    double timeout = value[TC_ADAPTIVE] > 0 ? 0.5 : value[TC_PROBE_TIMEOUT];
    double running = 0, probes = 0;
    for (unsigned i = 0; i < world.threads * PERMITS; i++) {
        const call *c = &world.thread[i / PERMITS].calls[i % PERMITS];
        running += c->running;
        probes += c->running && (c->permit.flags & TC_PERMIT_PROBE) &&
                  c->permit.period == world.control &&
                  (double)(scheduler_time - c->asked) < timeout * SECOND;
    }
    REQUIRE(probes <= value[TC_PROBES]);
    REQUIRE(value[TC_MAX_CONCURRENT] == 0 || running <= value[TC_MAX_CONCURRENT]);
}

static void admit(unsigned thread, call *c)
{
    c->asked = scheduler_time;
    tc_result result = tc_admit(world.thread[thread].handle, &c->permit, 0, 0, TC_NOW);
    check_event(thread, result);
    c->running = !(result & TC_REJECTED);
    world.counted[TC_STAT_REJECTED] += !c->running;
    check_limits();
}

static void record(unsigned thread, call *c, tc_outcome outcome)
{
    static const tc_stat stats[] = {TC_STAT_SUCCESSES, TC_STAT_FAILURES, TC_STAT_IGNORED};
    if (!c->running)
        return;
    bool late = c->permit.period != world.control;
    c->running = false;
    tc_result result = tc_record(world.thread[thread].handle, &c->permit, outcome, TC_NOW);
    REQUIRE(!late || !(result & TC_CHANGED));
    check_event(thread, result);
    world.counted[stats[outcome]]++;
}

/* A probe gives up its cell before the permit says so. */
static void answer(unsigned thread, call *c)
{
    c->asked = INT32_MIN * (int64_t)SECOND;
    check_event(thread, tc_answered(world.thread[thread].handle, &c->permit, TC_NOW));
}

static tc_result call_for(int64_t micros, tc_outcome outcome)
{
    tc_permit permit;
    tc_result result = tc_admit(tester(), &permit, 0, 0, TC_NOW);
    scheduler_time += micros;
    return result | tc_record(tester(), &permit, outcome, TC_NOW);
}

static void set_up(const double *values)
{
    world.settings = settings_from(TC_FOR_BREAKER, values);
    if (one_in(2))
        share_a_store(1, !one_in(3));
    else
        open_handle(TESTER, "b");
}

static tc_stats run(void (*body)(unsigned))
{
    scheduler_run(world.threads, world.apart, body, observe);
    tc_stats stats = stats_of(tester() ? tester() : open_handle(TESTER, "b"));
    for (tc_stat i = 0; i <= TC_STAT_OPENED && !world.halted; i++)
        REQUIRE(i == TC_STAT_SLOW || stats.value[i] == world.counted[i]);
    return stats;
}

/* ---- Anything at all ---------------------------------------------------------------------- */

static tc_result meddle(tc_breaker *handle)
{
    unsigned reported = below(3);
    if (tc_control_reason(world.control) == TC_REASON_FLEET_TRIP)
        return tc_fleet_probe(handle, reported, below(2));
    if (one_in(3))
        return tc_fleet_order(handle, TC_ORDER_OPEN, 2, 2, TC_NOW);
    return one_in(2) ? tc_reset(handle) : tc_trip(handle, below(2), TC_NOW);
}

static void do_anything(unsigned thread)
{
    tc_breaker *handle = join(thread);
    may_halt(thread, 12 * world.calls_each);
    for (unsigned i = 0; i < 2 * world.calls_each; i++) {
        call *c = &world.thread[thread].calls[below(PERMITS)];
        if (one_in(4))
            scheduler_time += (int64_t)below(5) * SECOND / 4;
        if (one_in(world.calls_each + 12))
            check_event(thread, meddle(handle));
        else if (!c->running)
            admit(thread, c);
        else if (one_in(8))
            answer(thread, c);
        else
            record(thread, c, one_in(6) ? TC_IGNORED : some_outcome());
    }
    for (unsigned i = 0; i < PERMITS; i++)
        record(thread, &world.thread[thread].calls[i], TC_IGNORED);
}

/* A thread that has halted but is alive keeps its places, and its calls stall. */
static unsigned places_kept(void)
{
    tc_stats stats = stats_of(tester());
    unsigned most = world.halted && !world.dead ? PERMITS : 0;
    REQUIRE(!(stats.value[TC_STAT_IN_FLIGHT] > most) && !(stats.value[TC_STAT_STALLED] > most));
    return most;
}

/* Whatever was left, healthy calls close it, every place is there, and failing calls open it. */
void limits_and_events_hold(void)
{
    double value[TC_SETTINGS] = {[TC_COOLDOWN] = 0.5, [TC_FAILURE_RATE] = 0.5};
    value[TC_FAILURE_THRESHOLD] = below(4);
    value[one_in(2) ? TC_WINDOW : TC_WINDOW_CALLS] = between(3, 6);
    value[TC_MIN_CALLS] = between(1, 3);
    value[TC_PROBES] = between(1, 3);
    value[TC_PROBE_TOLERANCE] = below((unsigned)value[TC_PROBES]);
    value[TC_PROBE_TIMEOUT] = between(1, 4);
    value[TC_MAX_CONCURRENT] = one_in(2) ? between(1, PERMITS + 2) : 0;
    value[TC_SLOW_CALL] = below(3);
    value[TC_STALL_THRESHOLD] = value[TC_SLOW_CALL] > 0 && one_in(2);
    set_up(value);
    run(do_anything);
    unsigned kept = places_kept(), limit = (unsigned)value[TC_MAX_CONCURRENT];
    if (limit && limit <= kept)
        return;

    for (int i = 0; i < 8; i++) {
        scheduler_time += (int64_t)10 * SECOND;
        call_for(0, TC_SUCCESS);
    }
    tc_permit permits[PERMITS + 2];
    for (unsigned i = kept; i < limit; i++)
        REQUIRE(tc_admit(tester(), &permits[i], 0, 0, TC_NOW) == 0);
    for (unsigned i = kept; i < limit; i++)
        tc_record(tester(), &permits[i], TC_IGNORED, TC_NOW);
    REQUIRE(stats_of(tester()).state == TC_CLOSED);
    for (int i = 0; i < 12; i++)
        call_for(0, TC_FAILURE);
    REQUIRE(stats_of(tester()).state == TC_OPEN);
}

/* Its figures may be any mixture of what the threads wrote. A private one begins by sampling. */
void the_self_tuning_rule_is_left_working(void)
{
    world.calls_each *= 3;
    set_up((double[TC_SETTINGS]){[TC_ADAPTIVE] = 1, [TC_SLOW_CALL] = one_in(4)});
    for (int i = 0; tester() && i < 130; i++, world.counted[TC_STAT_SUCCESSES]++)
        call_for(0, TC_SUCCESS);
    run(do_anything);

    int clear = 0, failures = 0;
    for (int i = 0; i < 2000 && clear < 50; i++) {
        bool passed = (call_for(SECOND / 4, TC_SUCCESS) & ~(tc_result)TC_WARNING) == TC_SUCCEEDED;
        clear = passed && isnan(stats_of(tester()).value[TC_STAT_LIMIT]) ? clear + 1 : 0;
    }
    REQUIRE(clear == 50);
    places_kept();
    while (!(call_for(SECOND / 4, TC_FAILURE) & TC_CHANGED))
        REQUIRE(++failures < 100);
}

/* ---- The fixed rules ---------------------------------------------------------------------- */

/* All the calls together take under two seconds. */
static void make_calls(unsigned thread)
{
    join(thread);
    for (unsigned i = 0; i < world.calls_each; i++) {
        admit(thread, world.thread[thread].calls);
        scheduler_time += below(20) * (int64_t)1000;
        record(thread, world.thread[thread].calls, some_outcome());
    }
}

/* So that the threads race to take one over. */
static void use_up_the_timelines(void)
{
    for (int i = 1; i <= TC_TIMELINES; i++) {
        tc_circuit *circuit = tc_circuit_of(tester() ? tester() : open_handle(TESTER, "b"));
        circuit->timed->timelines[i - 1].length = (uint64_t)i * SECOND;
    }
}

void a_rate_is_exact(void)
{
    double calls = world.threads * world.calls_each, value[TC_SETTINGS] = {0};
    bool timed = one_in(2), turns_over = !timed && one_in(2);
    value[TC_WINDOW] = timed ? 20 : 0;
    value[TC_WINDOW_CALLS] = timed ? 0 : turns_over ? between(1, (unsigned)calls) : 800;
    value[TC_MIN_CALLS] = turns_over ? value[TC_WINDOW_CALLS] : between(1, (unsigned)calls);
    value[TC_FAILURE_RATE] = between(1, 10) / 10.0;
    set_up(value);
    if (timed && one_in(2))
        use_up_the_timelines();
    tc_stats stats = run(make_calls);

    double failures = world.counted[TC_STAT_FAILURES], seen = stats.value[TC_STAT_CALLS_IN_WINDOW];
    if (stats.state == TC_OPEN) {
        REQUIRE(failures / value[TC_MIN_CALLS] >= value[TC_FAILURE_RATE]);
        return;
    }
    REQUIRE(seen == (turns_over ? value[TC_WINDOW_CALLS] : calls));
    REQUIRE(turns_over || stats.value[TC_STAT_FAILURE_RATE] == failures / calls);
    REQUIRE(stats.value[TC_STAT_FAILURE_RATE] < value[TC_FAILURE_RATE]);
}

/* No call is overdue, so none may be taken for a stall. */
void a_threshold_is_exact(void)
{
    bool met = one_in(2), timed = one_in(2);
    world.failing = 100;
    set_up((double[TC_SETTINGS]){[TC_FAILURE_THRESHOLD] = world.threads * world.calls_each + !met,
                                 [TC_SLOW_CALL] = timed ? 2 : 0,
                                 [TC_STALL_THRESHOLD] = timed});
    REQUIRE(run(make_calls).reason == (met ? TC_REASON_FAILURE_THRESHOLD : TC_REASON_CREATED));
}

static void leave_one_hanging(unsigned thread)
{
    tc_breaker *handle = join(thread);
    for (unsigned i = 0; i < world.calls_each; i++) {
        call *c = &world.thread[thread].calls[below(PERMITS)];
        record(thread, c, TC_SUCCESS);
        scheduler_time += (int64_t)below(3) * 16 * SECOND; /* so that calls meet in one cell */
        if (one_in(8))
            tc_reset(handle);
        admit(thread, c);
    }
    record(thread, world.thread[thread].calls, TC_SUCCESS);
}

void stalls_are_exact(void)
{
    set_up((double[TC_SETTINGS]){[TC_SLOW_CALL] = 15, [TC_SLOW_RATE] = -1});
    run(leave_one_hanging);
    unsigned hanging = 0, of_this_period = 0;
    for (unsigned i = 0; i < world.threads; i++) {
        const call *c = &world.thread[i].calls[1];
        hanging += c->running;
        of_this_period += c->running && c->permit.period == world.control;
    }
    scheduler_time += (int64_t)16 * SECOND;
    tc_stats stats = stats_of(tester());
    REQUIRE(stats.value[TC_STAT_IN_FLIGHT] == hanging && stats.value[TC_STAT_STALLED] == hanging);
    REQUIRE(tc_flight_overdue(tc_circuit_of(tester()), world.control, scheduler_time) ==
            of_this_period);
}

static void name_a_delay(unsigned thread)
{
    struct actor *self = &world.thread[thread];
    tc_record_retry_after(self->handle, &self->calls->permit, thread + 1, TC_NOW);
}

void the_longest_delay_holds(void)
{
    set_up((double[TC_SETTINGS]){[TC_PROBES] = THREADS_MAX});
    if (one_in(2))
        tc_trip(join(0), 0, TC_NOW);
    for (unsigned i = 0; i < world.threads; i++)
        tc_admit(world.thread[i].handle ? world.thread[i].handle : join(i),
                 &world.thread[i].calls->permit, 0, 0, TC_NOW);
    scheduler_run(world.threads, world.apart, name_a_delay, NULL);
    REQUIRE(stats_of(world.thread[0].handle).value[TC_STAT_RETRY_AFTER] == world.threads);
}

/* ---- Pools -------------------------------------------------------------------------------- */

enum { FORCED, STEADY = 3, HOSTS = 6 };

static size_t pick(const char *key, tc_permit *permit)
{
    size_t host;
    tc_result result;
    do
        result = tc_pool_pick(world.thread[TESTER].pool, key, 1, NULL, &host, permit, TC_NOW);
    while (result & TC_AGAIN);
    REQUIRE(!(result & TC_REJECTED) && host < HOSTS && host != FORCED);
    return host;
}

static void pick_and_eject(unsigned thread)
{
    tc_pool *pool = world.thread[TESTER].pool;
    may_halt(thread, 300);
    for (unsigned i = 0; i < world.calls_each; i++) {
        tc_permit permit;
        size_t host = pick(one_in(3) ? &"abcd"[below(4)] : NULL, &permit);
        scheduler_time += (int64_t)below(3) * SECOND / 4;
        tc_record(tc_pool_breaker(pool, host), &permit,
                  host == STEADY ? TC_SUCCESS : some_outcome(), TC_NOW);
        if (one_in(3))
            tc_pool_report(pool, (STEADY + between(1, HOSTS - 1)) % HOSTS, one_in(2), TC_NOW);
    }
}

/* One host never fails, so no pick may. Afterwards each host has exactly its turns again. */
void a_pick_finds_the_host_that_is_up(void)
{
    world.settings =
        settings_from(TC_FOR_POOL, (double[TC_SETTINGS]){[TC_FAILURE_THRESHOLD] = 1,
                                                         [TC_COOLDOWN] = 0.5,
                                                         [TC_RAMP] = below(2),
                                                         [TC_MAX_EJECTED] = between(1, 4) / 4.0});
    tc_pool *pool = set_hosts(TESTER, HOSTS, one_in(2));
    tc_force_open(tc_pool_breaker(pool, FORCED));
    scheduler_run(world.threads, false, pick_and_eject, NULL);

    double owed[HOSTS], round = 0;
    for (size_t i = 0; i < HOSTS; i++) {
        round += owed[i] = i == FORCED ? 0 : tc_pool_host(pool, i).weight;
        if (i != FORCED)
            tc_reset(tc_pool_breaker(pool, i));
    }
    for (int i = 0; i < (int)round; i++) {
        tc_permit permit;
        REQUIRE(--owed[pick(NULL, &permit)] >= 0);
    }
}
