/* The self-tuning rule, one behaviour at a time. tests/simulation/ scores the whole. */
#include "breaker/handle.h"
#include "circuit/transitions.h"
#include "support.h"

#include <string.h>

enum { PENDING_MAX = 4096 };

static tc_permit pending[PENDING_MAX];

static tc_result offer(tc_breaker *breaker, tc_permit *permit)
{
    return tc_admit(breaker, permit, 0, 0, now);
}

static tc_result one_call(tc_breaker *breaker, double seconds, tc_outcome outcome)
{
    tc_permit permit = admitted(breaker);
    now += seconds;
    return tc_record(breaker, &permit, outcome, now);
}

/* Offers ten calls a second, and returns how many were rejected. With `queues` the dependency
 * serves one at a time. Calls that would take longer than `timeout` fail then. */
static int serve_until(tc_breaker *breaker, int seconds, double service, bool queues,
                       double timeout)
{
    static double due[PENDING_MAX];
    static bool late[PENDING_MAX];
    int first = 0, next = 0, rejected = 0;
    double free_at = now;
    for (int i = 0; i < 10 * seconds || first < next; i++) {
        now += 0.1;
        for (int at; at = first % PENDING_MAX, first < next && due[at] <= now; first++)
            tc_record(breaker, &pending[at], late[at] ? TC_FAILURE : TC_SUCCESS, due[at]);
        if (i >= 10 * seconds)
            continue;
        if (tc_refused(offer(breaker, &pending[next % PENDING_MAX]))) {
            rejected++;
            continue;
        }
        free_at = (queues ? fmax(free_at, now) : now) + service;
        late[next % PENDING_MAX] = free_at > now + timeout;
        due[next++ % PENDING_MAX] = fmin(free_at, now + timeout);
    }
    return rejected;
}

static int serve(tc_breaker *breaker, int seconds, double service)
{
    return serve_until(breaker, seconds, service, false, INFINITY);
}

/* A breaker that has seen ten calls a second, of 50 ms. */
static tc_breaker *taught(const char *settings)
{
    tc_breaker *breaker = breaker_with(settings);
    serve(breaker, 60, 0.05);
    return breaker;
}

static int failures_to_open_after(tc_breaker *breaker, double seconds)
{
    int failures = 0;
    for (; failures < 1000 && state_of(breaker) == TC_CLOSED; failures++)
        one_call(breaker, seconds, TC_FAILURE);
    return failures;
}

static int failures_to_open(tc_breaker *breaker)
{
    return failures_to_open_after(breaker, 0.01);
}

/* Offers ten calls a second, which fail at once, and returns how many were sent. */
static int outage(tc_breaker *breaker, int seconds)
{
    int sent = 0;
    for (int i = 0; i < 10 * seconds; i++) {
        tc_permit permit;
        now += 0.1;
        sent += !tc_refused(offer(breaker, &permit));
        tc_record(breaker, &permit, TC_FAILURE, now);
    }
    return sent;
}

static void recover(tc_breaker *breaker)
{
    now += stat_of(breaker, TC_STAT_RETRY_AFTER) + 0.01;
    one_call(breaker, 0.05, TC_SUCCESS);
    assert_int_equal(reason_of(breaker), TC_REASON_RECOVERED);
}

/* Starts calls that get no answer, `gap` apart, until one is rejected or `most` are out. */
static int pile_up(tc_breaker *breaker, double gap, int most)
{
    int sent = 0;
    for (; sent < most && !tc_refused(offer(breaker, &pending[sent])); sent++)
        now += gap;
    return sent;
}

/* A few threads get calls at the usual pace, which now take 15 s. Returns the round in which one is
 * first rejected, or 0. */
static int round_of_first_rejection(tc_breaker *breaker, int threads, double gap)
{
    double began = now;
    assert_int_equal(pile_up(breaker, gap, threads), threads);
    for (int round = 1; round < 20; round++) {
        for (int i = 0; i < threads; i++) {
            now = began + 15 * round + gap * i;
            tc_record(breaker, &pending[i], TC_SUCCESS, now);
            if (tc_refused(offer(breaker, &pending[i])))
                return round;
        }
    }
    return 0;
}

/* ---- Failures ----------------------------------------------------------------------------- */

TEST(learns_what_is_usual_until_a_reset)
{
    tc_breaker *breaker = breaker_with("");
    assert_true(isnan(stat_of(breaker, TC_STAT_USUAL_LATENCY)));
    assert_true(isnan(stat_of(breaker, TC_STAT_USUAL_FAILURE_RATE)));
    for (int i = 0; i < 2000; i++)
        one_call(breaker, i % 5 ? 0.05 : 0.001, i % 5 ? TC_SUCCESS : TC_FAILURE);
    assert_near(stat_of(breaker, TC_STAT_USUAL_LATENCY), 0.05);
    assert_true(fabs(stat_of(breaker, TC_STAT_USUAL_FAILURE_RATE) - 0.2) < 0.01);
    assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
    tc_reset(breaker);
    assert_true(isnan(stat_of(breaker, TC_STAT_USUAL_LATENCY)));
}

TEST(opens_for_a_second_on_a_clock_that_stands_still)
{
    tc_breaker *breaker = breaker_with("");
    assert_int_equal(failures_to_open_after(breaker, 0), 14);
    assert_int_equal(reason_of(breaker), TC_REASON_FAILURE_RUN);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 1);
}

TEST(an_outage_is_not_the_usual_rate_of_failures)
{
    tc_breaker *breaker = taught("");
    outage(breaker, 10);
    recover(breaker);
    serve(breaker, 1, 0.05);
    assert_near(stat_of(breaker, TC_STAT_USUAL_FAILURE_RATE), 0);
}

TEST(a_run_is_shorter_if_its_failures_keep_someone_waiting)
{
    assert_int_equal(failures_to_open_after(taught(""), 0.5), 14);
    assert_int_equal(failures_to_open_after(taught(""), 5), 7);
    assert_int_equal(failures_to_open_after(breaker_with(""), 5), 7);
}

TEST(a_run_must_be_longer_where_failures_are_usual)
{
    tc_breaker *noisy = breaker_with("");
    for (int i = 0; i < 1000; i++)
        one_call(noisy, 0.05, i % 2 ? TC_SUCCESS : TC_FAILURE);
    assert_in_range(failures_to_open(noisy), 26, 28);
}

TEST(fast_errors_do_not_outvote_calls_that_are_still_running)
{
    tc_breaker *breaker = breaker_with("");
    for (int i = 0; i < 1000; i++) {
        pending[i] = admitted(breaker);
        if (i % 5 == 0)
            one_call(breaker, 0.001, TC_FAILURE);
    }
    assert_int_equal(state_of(breaker), TC_CLOSED);
}

TEST(bursts_that_all_fail_add_up_to_a_run)
{
    tc_breaker *breaker = taught("");
    for (int burst = 0; burst < 3; burst++, now += 10) {
        assert_int_equal(pile_up(breaker, 0, 30), 30);
        for (int i = 0; i < 30; i++)
            tc_record(breaker, &pending[i], TC_FAILURE, now + 0.01);
    }
    assert_int_equal(stat_of(breaker, TC_STAT_OPENED), 1);
}

TEST(slow_errors_do_not_outvote_the_first_calls_of_a_new_breaker)
{
    tc_breaker *breaker = breaker_with("");
    for (int i = 0; i < 100; i += 4) {
        for (int j = i; j < i + 4; j++)
            pending[j] = admitted(breaker);
        now += 3;
        tc_record(breaker, &pending[i], TC_FAILURE, now);
    }
    assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
}

TEST(a_cancelled_call_fails_only_once_nothing_is_answered)
{
    tc_breaker *breaker = taught("");
    int ignored = 0;
    while (one_call(breaker, 1, TC_CANCELLED) == 0)
        ignored++;
    assert_int_equal(ignored, 5);
    one_call(breaker, 0.05, TC_SUCCESS);
    assert_int_equal(one_call(breaker, 4, TC_CANCELLED), 0);
    assert_int_equal(one_call(breaker, 30, TC_CANCELLED), TC_FAILED);
}

/* Offers a call each 20 ms for a minute, each of which ends so after that many such steps. */
static int rejected_among(tc_breaker *breaker, int steps_taken, tc_outcome outcome)
{
    int rejected = 0;
    for (int i = 0; i < 3000 + steps_taken; i++) {
        now += 0.02;
        if (i >= steps_taken)
            tc_record(breaker, &pending[i - steps_taken], outcome, now);
        if (i < 3000)
            rejected += tc_refused(offer(breaker, &pending[i]));
    }
    return rejected;
}

TEST(calls_that_count_as_nothing_are_no_stall)
{
    for (int steps = 10; steps <= 30; steps += 10) {
        tc_breaker *breaker = breaker_with("");
        rejected_among(breaker, 5, TC_SUCCESS);
        assert_int_equal(rejected_among(breaker, steps, TC_IGNORED), 0);
    }
}

TEST(callers_who_leave_before_an_answer_is_due_are_no_harm)
{
    tc_breaker *breaker = breaker_with("");
    rejected_among(breaker, 15, TC_SUCCESS);
    assert_int_equal(rejected_among(breaker, 3, TC_CANCELLED), 0);
    assert_int_equal(stat_of(breaker, TC_STAT_FAILURES), 0);
}

/* ---- Stalls ------------------------------------------------------------------------------- */

TEST(opens_on_a_pile_before_any_call_returns)
{
    tc_breaker *breaker = taught("");
    assert_in_range(pile_up(breaker, 0.1, 1000), 50, 52);
    assert_int_equal(reason_of(breaker), TC_REASON_NO_ANSWERS);
}

TEST(sees_a_pile_although_its_first_calls_came_at_once)
{
    tc_breaker *breaker = breaker_with("");
    serve(breaker, 60, 0.35);
    assert_in_range(pile_up(breaker, 0.1, 1000), 50, 52);
}

TEST(a_new_breaker_waits_for_its_first_answers)
{
    assert_int_equal(pile_up(breaker_with(""), 0.1, 4000), 4000);
}

TEST(a_pile_at_another_pace_is_the_callers_own)
{
    assert_int_equal(pile_up(taught(""), 0.02, 4000), 4000);
    assert_int_equal(pile_up(taught(""), 1, 32), 32);
}

TEST(a_slower_pace_excuses_only_a_small_pile)
{
    assert_int_equal(pile_up(taught(""), 1, 1000), 32);
    assert_in_range(pile_up(taught(""), 0.2, 1000), 25, 27);
}

TEST(a_frozen_caller_does_not_blame_the_dependency)
{
    tc_breaker *breaker = taught("");
    assert_int_equal(pile_up(breaker, 0.1, 8), 8);
    now += 20;
    assert_int_equal(pile_up(breaker, 0, 200), 200);
}

TEST(a_slow_dependency_is_seen_behind_few_threads_but_a_batch_is_spared)
{
    assert_int_equal(round_of_first_rejection(taught(""), 16, 0.1), 1);
    assert_int_equal(round_of_first_rejection(taught(""), 8, 0.1), 1);
    assert_int_equal(round_of_first_rejection(taught(""), 4, 0.1), 2);
    for (int threads = 1; threads <= 64; threads *= 2)
        assert_int_equal(round_of_first_rejection(taught(""), threads, 0.001), 0);
}

TEST(answers_that_stay_late_become_the_usual_after_ten_minutes)
{
    tc_breaker *breaker = taught("");
    int rejected = serve(breaker, 1200, 12);
    assert_in_range(rejected, 5500, 7000);
    assert_near(stat_of(breaker, TC_STAT_USUAL_LATENCY), 12);
}

TEST(a_lasting_change_of_latency_is_no_harm)
{
    tc_breaker *breaker = taught("");
    assert_int_equal(serve(breaker, 60, 4), 0);
    assert_near(stat_of(breaker, TC_STAT_USUAL_LATENCY), 4);
}

TEST(slow_call_is_the_callers_patience)
{
    tc_breaker *hasty = breaker_with("adaptive=true slow_call=0.5");
    assert_in_range(pile_up(hasty, 0.1, 1000), 8, 10);
    assert_int_equal(reason_of(hasty), TC_REASON_NO_ANSWERS);
    assert_int_equal(serve(taught("adaptive=true slow_call=120"), 300, 60), 0);

    tc_breaker *crept = taught("adaptive=true slow_call=2");
    for (int i = 0; state_of(crept) == TC_CLOSED; i++) {
        assert_in_range(i, 0, 206);
        one_call(crept, 0.005 + 0.01 * i, TC_SUCCESS);
    }
}

TEST(slow_call_holds_for_a_burst_too_but_not_for_a_few_calls)
{
    tc_breaker *burst = taught("adaptive=true slow_call=2");
    pile_up(burst, 0, 4);
    now += 3;
    assert_true(tc_refused(try_call(burst)));

    tc_breaker *few = taught("adaptive=true slow_call=2");
    pile_up(few, 0, 3);
    now += 3;
    assert_int_equal(pile_up(few, 0, 100), 100);
}

TEST(overdue_calls_among_many_timely_ones_reject_nothing)
{
    tc_breaker *breaker = taught("adaptive=true slow_call=1");
    for (int i = 0; i < 1000; i++) {
        pending[i] = admitted(breaker);
        for (int j = 0; j < 20; j++)
            one_call(breaker, 0.01, TC_SUCCESS);
    }
}

/* ---- The limit ---------------------------------------------------------------------------- */

TEST(limits_calls_only_while_the_dependency_cannot_keep_up)
{
    tc_breaker *breaker = taught("");
    assert_int_equal(serve_until(breaker, 10, 0.2, true, 30), 0);
    serve(breaker, 10, 0.05);
    /* Half of the calls can be served, and are. */
    assert_in_range(serve_until(breaker, 200, 0.2, true, 2), 950, 1100);
    assert_in_range((int)stat_of(breaker, TC_STAT_LIMIT), 1, 10);
    serve(breaker, 10, 0.05);
    assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
}

TEST(comes_back_gradually_and_then_lifts_the_limit)
{
    tc_breaker *breaker = breaker_with("");
    serve(breaker, 60, 0.95);
    outage(breaker, 30);
    now += stat_of(breaker, TC_STAT_RETRY_AFTER) + 0.01;
    one_call(breaker, 0.95, TC_SUCCESS);
    char text[TC_EXPLANATION_MAX];
    tc_explain(breaker, TC_REJECTED_FULL | TC_LIMITED, text);
    assert_non_null(strstr(text, "limit 1 while the dependency is recovering, usual latency 0.9"));
    assert_in_range(serve(breaker, 20, 0.95), 10, 50);
    assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
}

TEST(a_dependency_that_comes_back_slower_is_not_starved)
{
    for (int factor = 2; factor <= 32; factor *= 2) {
        tc_breaker *breaker = taught("");
        outage(breaker, 10);
        recover(breaker);
        serve(breaker, 60, 0.05 * factor);
        assert_int_equal(serve(breaker, 10, 0.05 * factor), 0);
    }
}

TEST(calls_that_never_return_do_not_keep_the_limit_full)
{
    tc_breaker *breaker = taught("");
    pile_up(breaker, 0.1, 1000);
    recover(breaker);
    assert_int_equal(serve(breaker, 10, 0.05), 0);
    assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
}

TEST(a_limit_that_is_full_of_lost_calls_opens_and_so_probes)
{
    tc_breaker *breaker = taught("");
    outage(breaker, 30);
    recover(breaker);
    pile_up(breaker, 0, 10);
    for (int i = 0; i < 5; i++, now += 1.1)
        assert_int_equal(try_call(breaker) & ~TC_WARNING, TC_REJECTED_FULL | TC_LIMITED);
    assert_true(try_call(breaker) & TC_CHANGED);
    recover(breaker);
}

/* ---- Streams ------------------------------------------------------------------------------ */

TEST(streams_count_until_their_first_answer)
{
    tc_breaker *breaker = taught("");
    outage(breaker, 10);
    recover(breaker);
    for (int i = 0; i < 200; i++) {
        pending[i] = admitted(breaker);
        tc_answered(breaker, &pending[i], now += 0.05);
        now += 0.05;
    }
    assert_near(stat_of(breaker, TC_STAT_IN_FLIGHT), 200);
    now += 600;
    for (int i = 0; i < 200; i++)
        tc_record(breaker, &pending[i], TC_SUCCESS, now);
    assert_near(stat_of(breaker, TC_STAT_USUAL_LATENCY), 0.05);
}

TEST(streams_that_begin_well_and_are_all_cut_open_it)
{
    tc_breaker *breaker = taught("");
    for (int i = 0; i < 14; i++) {
        tc_permit stream = admitted(breaker);
        tc_answered(breaker, &stream, now += 0.05);
        tc_record(breaker, &stream, TC_FAILURE, now += 1);
    }
    assert_int_equal(reason_of(breaker), TC_REASON_FAILURE_RUN);
}

TEST(a_probe_that_only_begins_well_buys_no_new_run_of_cut_streams)
{
    tc_breaker *breaker = taught("");
    int sent = 0;
    for (int i = 0; i < 300; i++) {
        tc_permit stream;
        sent += !tc_refused(offer(breaker, &stream));
        tc_answered(breaker, &stream, now += 0.05);
        tc_record(breaker, &stream, TC_FAILURE, now += 0.05);
    }
    assert_in_range(sent, 14, 50);
    recover(breaker);
    one_call(breaker, 0.05, TC_FAILURE);
    assert_int_equal(state_of(breaker), TC_CLOSED);
}

TEST(streams_that_are_flowing_end_a_run_of_refusals)
{
    tc_breaker *breaker = taught("");
    for (int i = 0; i < 200; i++) {
        pending[i] = admitted(breaker);
        tc_answered(breaker, &pending[i], now += 0.05);
        one_call(breaker, 0.01, TC_FAILURE);
    }
    assert_int_equal(state_of(breaker), TC_CLOSED);
}

/* ---- Probes ------------------------------------------------------------------------------- */

TEST(probes_that_hang_give_way_to_others_but_to_few)
{
    tc_breaker *breaker = taught("");
    failures_to_open(breaker);
    int sent = 0;
    for (int i = 0; i < 36000; i++) {
        now += 0.1;
        sent += (offer(breaker, &pending[sent]) & TC_PROBE) != 0;
        if (i == 15)
            assert_int_equal(sent, 1);
    }
    assert_in_range(sent, 32, 36);
    assert_int_equal(state_of(breaker), TC_HALF_OPEN);
}

TEST(an_outage_that_nobody_has_seen_for_half_an_hour_is_forgotten)
{
    tc_breaker *breaker = taught(""), *tripped = taught("");
    outage(breaker, 10);
    outage(tripped, 10);
    tc_trip(tripped, 7200, now);
    now += 3600;
    assert_int_equal(pile_up(tripped, 0, 100), 0);
    assert_int_equal(pile_up(breaker, 0, 100), 100);
}

TEST(probes_grow_rarer_as_an_outage_ages)
{
    tc_breaker *breaker = taught("");
    assert_in_range(outage(breaker, 10), 18, 21);
    outage(breaker, 1000);
    assert_in_range(outage(breaker, 100), 8, 10);
    tc_breaker *bounded = taught("cooldown_max=2 adaptive=true");
    outage(bounded, 1000);
    assert_in_range(outage(bounded, 100), 47, 51);
}

/* ---- Pools -------------------------------------------------------------------------------- */

static tc_pool *three_hosts(void)
{
    static tc_settings settings;
    static const tc_parent parent = {"pool", 4, &settings, NULL};
    settings = settings_for(TC_FOR_POOL, "");
    return pool_of_letters(&parent, NULL, "abc", 1);
}

static size_t pick(tc_pool *pool, const bool *tried, tc_permit *permit)
{
    size_t host;
    tc_result result;
    do
        result = tc_pool_pick(pool, NULL, 0, tried, &host, permit, now);
    while (result & TC_AGAIN);
    assert_false(tc_refused(result));
    return host;
}

/* How many of 3,000 calls go to the first host, whose every `period`th call goes that way. Others
 * take 20 ms, and a call of infinite length never ends. */
static int share_of_first(tc_pool *pool, int period, double seconds, tc_outcome outcome)
{
    int share = 0;
    for (int i = 0; i < 3000; i++) {
        tc_permit *permit = &pending[share];
        size_t host = pick(pool, NULL, permit);
        bool odd = host == 0 && ++share % period == 0;
        if (odd && isinf(seconds))
            continue;
        now += odd ? seconds : 0.02;
        tc_record(tc_pool_breaker(pool, host), permit, odd ? outcome : TC_SUCCESS, now);
    }
    return share;
}

TEST(a_host_that_is_slow_or_failing_loses_its_turns_until_it_heals)
{
    tc_pool *pool = three_hosts();
    assert_int_equal(share_of_first(pool, 1, 0.03, TC_SUCCESS), 1000);
    assert_in_range(share_of_first(pool, 1, 0.2, TC_SUCCESS), 20, 150);
    assert_in_range(share_of_first(pool, 1, 0.02, TC_SUCCESS), 950, 1000);
    assert_in_range(share_of_first(pool, 2, 0.001, TC_FAILURE), 20, 200);
    assert_in_range(share_of_first(pool, 1, 0.02, TC_SUCCESS), 950, 1000);
    tc_pool_free(pool);
}

TEST(a_host_that_hangs_gets_a_few_calls_and_later_another_chance)
{
    tc_pool *pool = three_hosts();
    assert_int_equal(share_of_first(pool, 1, INFINITY, TC_SUCCESS), 3);
    now += 120;
    assert_in_range(share_of_first(pool, 1, 0.02, TC_SUCCESS), 950, 1000);
    tc_pool_free(pool);
}

TEST(a_host_that_is_down_is_ejected_and_not_merely_avoided)
{
    tc_pool *pool = three_hosts();
    assert_in_range(share_of_first(pool, 1, 0.001, TC_FAILURE), 14, 40);
    assert_int_not_equal(state_of(tc_pool_breaker(pool, 0)), TC_CLOSED);
    tc_pool_free(pool);
}

TEST(a_host_that_cuts_every_stream_loses_its_turns)
{
    tc_pool *pool = three_hosts();
    int cut = 0;
    for (int i = 0; i < 90; i++) {
        size_t host = pick(pool, NULL, pending);
        cut += host == 0;
        tc_answered(tc_pool_breaker(pool, host), pending, now += 0.02);
        tc_record(tc_pool_breaker(pool, host), pending, host ? TC_SUCCESS : TC_FAILURE, now);
    }
    assert_in_range(cut, 1, 10);
    tc_pool_free(pool);
}

TEST(calls_that_counted_as_nothing_leave_the_shares_equal)
{
    tc_pool *pool = three_hosts();
    for (int i = 0; i < 3000; i++)
        tc_record(tc_pool_breaker(pool, pick(pool, NULL, pending)), pending, TC_IGNORED, now);
    assert_in_range(share_of_first(pool, 1, 0.02, TC_SUCCESS), 990, 1010);
    tc_pool_free(pool);
}

TEST(a_retry_passes_the_limit_of_the_only_host_left)
{
    tc_pool *pool = three_hosts();
    outage(tc_pool_breaker(pool, 0), 30);
    recover(tc_pool_breaker(pool, 0));
    for (int i = 0; i < 10; i++)
        assert_int_equal(pick(pool, (bool[]){false, true, true}, &pending[i]), 0);
    tc_pool_free(pool);
}

/* ---- With the rest of a breaker ----------------------------------------------------------- */

TEST(max_concurrent_and_shadow_still_apply)
{
    tc_breaker *bounded = breaker_with("max_concurrent=1");
    pending[0] = admitted(bounded);
    assert_int_equal(try_call(bounded), TC_REJECTED_FULL);
    tc_breaker *shadow = taught("shadow=true");
    assert_int_equal(outage(shadow, 10), 100);
    assert_true(stat_of(shadow, TC_STAT_REJECTED) > 70);
}

TEST(handles_in_a_store_learn_together)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *first = breaker_in(store, "x", ""), *second = breaker_in(store, "x", "");
    serve(first, 60, 0.05);
    assert_near(stat_of(second, TC_STAT_USUAL_LATENCY), 0.05);
    assert_in_range(pile_up(second, 0.1, 1000), 50, 52);
    assert_int_equal(reason_of(first), TC_REASON_NO_ANSWERS);
}

TEST(sampling_on_the_real_clock_misses_no_outage)
{
    tc_breaker *breaker = breaker_with("");
    now = TC_NOW;
    calls(breaker, 100000, TC_SUCCESS);
    assert_int_equal(calls(breaker, 13, TC_FAILURE) & TC_CHANGED, 0);
    assert_int_equal(tc_new_reason(calls(breaker, 1, TC_FAILURE)), TC_REASON_FAILURE_RUN);
}

TEST(any_bits_in_its_state_are_safe_and_a_reset_mends_them)
{
    tc_settings settings = settings_for(TC_FOR_BREAKER, "");
    for (uint64_t seed = 0; seed < 200; seed++) {
        tc_breaker *breaker = tc_breaker_new("x", 1, &settings, NULL, &error);
        tc_word *figures = tc_circuit_of(breaker)->shared->adaptive.figures;
        for (uint64_t i = 0; i < TC_FIGURES; i++) {
            uint64_t bits = tc_mix(seed * 64 + i + 1);
            if (bits % 4 < seed % 4)
                figures[i] = bits >> 8 & 1 ? bits : bits >> (bits >> 9) % 64;
        }
        char text[TC_EXPLANATION_MAX];
        assert_true(tc_explain(breaker, TC_LIMITED, text) < sizeof text);
        outage(breaker, 10);
        assert_false(stat_of(breaker, TC_STAT_RETRY_AFTER) > 120);
        now += 300;
        serve(breaker, 10, 0.05);
        tc_reset(breaker);
        assert_int_equal(serve(breaker, 2, 0.05), 0);
        tc_breaker_release(breaker);
    }
}

TEST(refuses_the_settings_that_it_would_ignore)
{
    static const char *const ignored[] = {"adaptive=true failure_threshold=5",
                                          "adaptive=true failure_rate=0.5",
                                          "adaptive=true min_calls=20",
                                          "adaptive=true window_calls=100",
                                          "adaptive=true window=10",
                                          "adaptive=true slow_rate=0.5",
                                          "adaptive=true stall_threshold=5",
                                          "adaptive=true cooldown=30",
                                          "adaptive=true cooldown_factor=2",
                                          "adaptive=true jitter=0.1",
                                          "adaptive=true probes=1",
                                          "adaptive=true probe_tolerance=1",
                                          "adaptive=true probe_timeout=60"};
    tc_settings settings;
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++) {
        assert_false(parse_settings(&settings, TC_FOR_BREAKER, ignored[i]));
        assert_message("has no effect with adaptive");
    }
    assert_true(parse_settings(&settings, TC_FOR_POOL, "adaptive=true cooldown_max=0.5"));
    assert_true(parse_settings(&settings, TC_FOR_POOL, "adaptive=true outlier_stdev=2"));
}

TEST(an_explanation_says_only_what_is_known)
{
    char text[TC_EXPLANATION_MAX];
    assert_int_equal(tc_explain(breaker_with(FIXED), TC_REJECTED_OPEN, text), 0);
    size_t length = tc_explain(breaker_with(""), TC_REJECTED_OPEN, text);
    assert_string_equal(text, "usual latency unknown, usual failure rate unknown");
    assert_int_equal(length, strlen(text));
}

TEST(a_fleet_trips_only_on_a_long_outage_of_every_host)
{
    tc_breaker *breaker = breaker_with("");
    tc_counts hosts[] = {{50, 50, 0}, {49, 49, 0}};
    assert_int_equal(tc_fleet_judge(breaker, hosts, 2), TC_NO_RULE);
    hosts[1] = (tc_counts){50, 50, 0};
    assert_int_equal(tc_fleet_judge(breaker, hosts, 2), TC_REASON_FAILURE_RUN);
    assert_true(tc_fleet_may_trip(breaker, hosts, 1));
    hosts[1].calls++;
    assert_int_equal(tc_fleet_judge(breaker, hosts, 2), TC_NO_RULE);
    assert_false(tc_fleet_may_trip(breaker, hosts + 1, 1));
    assert_int_equal(tc_fleet_judge(breaker, &(tc_counts){500, 500, 0}, 1), TC_NO_RULE);
}

TEST(a_fleets_waits_grow_by_a_twentieth_up_to_cooldown_max)
{
    tc_breaker *breaker = breaker_with("adaptive=true cooldown_max=2");
    assert_near(tc_cooldown(breaker, 0), 1);
    assert_near(tc_cooldown(breaker, 2), 1.05 * 1.05);
    assert_near(tc_cooldown(breaker, 100000), 2);
}

static uint64_t failures_for_the_fleet(tc_breaker *breaker, int rejections)
{
    while (rejections--)
        assert_true(tc_refused(try_call(breaker)));
    return tc_fleet_take(breaker, 60, now).counts.failed;
}

TEST(rejections_count_for_the_fleet_once_an_outage_outlasts_a_burst)
{
    tc_breaker *breaker = taught("");
    assert_int_equal(failures_for_the_fleet(breaker, 0), 0);
    failures_to_open(breaker);
    assert_int_equal(failures_for_the_fleet(breaker, 3), 14);
    now += 2;
    one_call(breaker, 0.01, TC_FAILURE);
    failures_for_the_fleet(breaker, 0);
    assert_int_equal(failures_for_the_fleet(breaker, 7), 7);
    assert_int_equal(failures_for_the_fleet(breaker, 0), 0);
    assert_int_equal(failures_for_the_fleet(breaker, 150), 100);
}

TEST(a_trip_by_hand_lasts_the_cooldown_and_is_no_outage_for_the_fleet)
{
    tc_breaker *breaker = taught("");
    tc_trip(breaker, -1, now);
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 30);
    failures_for_the_fleet(breaker, 0);
    now += 5;
    assert_int_equal(failures_for_the_fleet(breaker, 7), 0);
}

TEST(it_comes_back_under_a_limit_after_the_fleets_outage)
{
    tc_breaker *breaker = taught("");
    tc_fleet_order(breaker, TC_ORDER_OPEN, 10, 10, now);
    now += 5;
    tc_fleet_order(breaker, TC_ORDER_CLOSE, 0, 0, now);
    assert_near(stat_of(breaker, TC_STAT_LIMIT_REASON), TC_LIMIT_RECOVERING);
}

TEST(a_new_breaker_forgets_what_it_learned_and_a_disabled_one_does_not)
{
    tc_breaker *breaker = taught("");
    tc_fleet_order(breaker, TC_ORDER_DISABLE, 10, 10, now);
    tc_fleet_order(breaker, TC_ORDER_CLOSE, 0, 0, now);
    assert_near(stat_of(breaker, TC_STAT_USUAL_LATENCY), 0.05);
    assert_true(isnan(stat_of(breaker, TC_STAT_LIMIT)));
    tc_breaker_renew(breaker);
    assert_true(isnan(stat_of(breaker, TC_STAT_USUAL_LATENCY)));
}

TEST(an_outlier_is_ejected_for_the_cooldown)
{
    tc_result result = 0;
    tc_breaker *breaker = taught("");
    tc_circuit *circuit = tc_circuit_of(breaker);
    assert_true(
        tc_control_hold(circuit, circuit->shared->control, TC_REASON_OUTLIER, -1, now, &result));
    assert_near(stat_of(breaker, TC_STAT_RETRY_AFTER), 30);
}

TEST(a_transition_that_comes_too_late_forgets_nothing)
{
    tc_result result = 0;
    tc_breaker *breaker = taught("");
    tc_circuit *circuit = tc_circuit_of(breaker);
    uint64_t before = circuit->shared->control;
    tc_force_open(breaker);
    assert_false(tc_control_begin(circuit, before, TC_REASON_RESET, now, &result));
    assert_int_equal(state_of(breaker), TC_FORCED_OPEN);
    assert_near(stat_of(breaker, TC_STAT_USUAL_LATENCY), 0.05);
}

int main(void)
{
    return run_every_test();
}
