/* Random settings and random steps, on the core and on the reference, which must agree. */
#include "random.h"
#include "reference.h"
#include "require.h"
#include "scratch.h"

#include <string.h>

enum { HANDLES = 3, STEPS = 300, CASES_PER_STORE = 64, CALLS_MAX = 30000 };

static ref_breaker reference;
static tc_store *store, *store_of_case;
static tc_override row; /* has the breaker's name; its changes, if any, name every setting */
static double slow_call, windows[REF_LENGTHS];
static unsigned handle_count;
static struct {
    tc_breaker *core;
    ref_handle twin;
    tc_settings own;
} handles[HANDLES];
static struct {
    tc_permit permit;
    unsigned handle;
} calls[REF_CALLS];

/* So that the run can show that it reached every rule. */
static unsigned long comparisons, transitions[TC_REASONS], bulkhead_rejections, verdicts_put_off;

/* ---- Settings ----------------------------------------------------------------------------- */

/* Whole milliseconds, the resolution of probe_timeout; often round, so that times meet exactly. */
static double some_seconds(void)
{
    return one_in(2) ? between(1, 20) * 0.25 : between(10, 5000) / 1000.0;
}

static double some_rate(void)
{
    return one_in(2) ? between(1, 4) / 4.0 : between(1, 100) / 100.0;
}

static unsigned some_window_size(void)
{
    if (one_in(150))
        return one_in(2) ? 10000 : between(1000, 10000);
    if (one_in(20))
        return between(230, 260); /* where a private breaker needs a larger ring */
    return between(1, one_in(3) ? 130 : 20);
}

static void choose_rules(double *value)
{
    value[TC_FAILURE_THRESHOLD] = one_in(3) ? between(1, 8) : 0;
    value[TC_FAILURE_RATE] = one_in(4) ? -1 : some_rate();
    value[TC_MAX_CONCURRENT] = one_in(3) ? between(1, 8) : 0;
    if (one_in(2)) {
        value[TC_SLOW_CALL] = slow_call;
        value[TC_SLOW_RATE] = one_in(3) ? -1 : some_rate();
        unsigned most = value[TC_MAX_CONCURRENT] > 0 ? (unsigned)value[TC_MAX_CONCURRENT] : 6;
        value[TC_STALL_THRESHOLD] = one_in(2) ? between(1, most) : 0;
    }
    value[TC_FAILURE_COUNT] = one_in(4) ? between(1, 12) : 0;
    if (value[TC_FAILURE_RATE] < 0 && value[TC_SLOW_RATE] <= 0) {
        if (value[TC_FAILURE_THRESHOLD] + value[TC_FAILURE_COUNT] > 0 && one_in(2))
            value[TC_WINDOW] = windows[below(REF_LENGTHS)];
        return;
    }
    unsigned size = some_window_size();
    if (one_in(3))
        value[TC_WINDOW] = windows[below(REF_LENGTHS)];
    else
        value[TC_WINDOW_CALLS] = size;
    value[TC_FAILURE_COUNT] = fmin(value[TC_FAILURE_COUNT], size);
    value[TC_MIN_CALLS] = one_in(4) ? size : below(size + 1);
    if (one_in(15)) {
        /* Where rate * calls is not the whole number that it should be. */
        value[TC_FAILURE_RATE] = 0.28;
        value[TC_WINDOW] = 0;
        value[TC_WINDOW_CALLS] = value[TC_MIN_CALLS] = 25;
    }
}

static tc_settings some_settings(void)
{
    double value[TC_SETTINGS] = {0};
    choose_rules(value);
    value[TC_COOLDOWN] = some_seconds();
    value[TC_COOLDOWN_FACTOR] = one_in(2) ? between(2, 4) : 1;
    value[TC_COOLDOWN_MAX] = one_in(2) ? value[TC_COOLDOWN] * between(2, 20) : 0;
    value[TC_JITTER] = one_in(6) ? between(1, 9) / 10.0 : 0;
    value[TC_PROBES] = between(1, one_in(10) ? REF_PROBES : 4);
    value[TC_PROBE_TOLERANCE] = one_in(2) ? below((unsigned)value[TC_PROBES]) : 0;
    value[TC_PROBE_TIMEOUT] = one_in(3) ? 0 : some_seconds();
    value[TC_SHADOW] = one_in(8);
    return settings_from(TC_FOR_BREAKER, value);
}

/* ---- Comparing ---------------------------------------------------------------------------- */

static double now(void)
{
    return (double)reference.now / 1e6;
}

static void compare(const char *what, double found, double expected, double leeway)
{
    if (isnan(expected) ? isnan(found) : fabs(found - expected) <= leeway)
        return;
    fprintf(stderr, "at %.3f s, %s is %.12g; the reference has %.12g\n", now(), what, found,
            expected);
    abort();
}

static void compare_delay(double found, const tc_stats *expected)
{
    double delay = expected->value[TC_STAT_RETRY_AFTER];
    compare("retry_after", found, delay, reference.jitter ? delay * reference.jitter + 1e-6 : 0);
}

static void compare_stats(unsigned handle)
{
    tc_stats found, expected = ref_stats(&reference, &handles[handle].twin);
    tc_read_stats(handles[handle].core, &found, now());
    compare("state", found.state, expected.state, 0);
    compare("reason", found.reason, expected.reason, 0);
    compare_delay(found.value[TC_STAT_RETRY_AFTER], &expected);
    for (tc_stat i = 0; i <= TC_STAT_STALLED; i++) {
        if (i != TC_STAT_RETRY_AFTER)
            compare(tc_stat_name(i), found.value[i], expected.value[i], 0);
    }
}

static void compare_results(tc_result found, tc_result expected)
{
    compare("the result", found, expected, 0);
    comparisons++;
    transitions[tc_new_reason(found)] += !!(found & TC_CHANGED);
    bulkhead_rejections += !!(found & TC_REJECTED_FULL);
    /* Jitter is not seeded, so once it is checked, both are given one deadline. */
    if (reference.jitter > 0) {
        compare_stats(0);
        REQUIRE(tc_trip(handles[0].core, 1, now()) == ref_trip(&reference, &handles[0].twin, 1));
    }
}

/* ---- Steps -------------------------------------------------------------------------------- */

static void record(unsigned call, tc_outcome outcome, double delay)
{
    tc_breaker *breaker = handles[calls[call].handle].core;
    tc_permit *permit = &calls[call].permit;
    compare_results(delay != 0 ? tc_record_retry_after(breaker, permit, delay, now())
                               : tc_record(breaker, permit, outcome, now()),
                    ref_record(&reference, &reference.calls[call], outcome, delay));
}

static void record_anything(unsigned call)
{
    if (one_in(25))
        record(call, TC_FAILURE, one_in(4) ? -1 : some_seconds() * between(1, 10));
    else
        record(call, one_in(2) ? TC_SUCCESS : below(TC_NESTED + 1), 0);
}

static void admit(unsigned call, unsigned handle)
{
    if (reference.calls[call].running || reference.calls[call].shadowed)
        record_anything(call);
    tc_permit *permit = &calls[call].permit;
    memset(permit, 0xa5, sizeof *permit);
    calls[call].handle = handle;
    bool unrefusable = one_in(40);
    ref_handle *twin = &handles[handle].twin;
    tc_result expected = ref_admit(&reference, twin, &reference.calls[call], unrefusable);
    tc_result found =
        tc_admit(handles[handle].core, permit, unrefusable ? TC_UNREFUSABLE : 0, 0, now());
    if (found == expected && (found & TC_REJECTED)) {
        tc_stats stats = ref_stats(&reference, twin);
        compare("a rejection's reason", permit->reason, stats.reason, 0);
        compare_delay(permit->retry_after < 0 ? NAN : permit->retry_after, &stats);
    }
    compare_results(found, expected);
}

static void wait_for(double seconds)
{
    reference.now += llround(seconds * 1000) * 1000;
}

/* Often to within a millisecond of something that the settings measure. */
static void wait_a_while(const double *value)
{
    static const tc_setting spans[] = {TC_SLOW_CALL, TC_WINDOW, TC_COOLDOWN, TC_PROBE_TIMEOUT};
    double span = value[spans[below(COUNT_OF(spans))]];
    if (one_in(60))
        wait_for(below(3600));
    else if (one_in(4) && reference.state == TC_OPEN && reference.deadline > reference.now)
        reference.now = reference.deadline - (one_in(3) ? 1000 : 0);
    else if (one_in(3) && span > 0)
        wait_for(span + ((int)below(3) - 1) / 1000.0);
    else
        wait_for(span * below(20) / 100);
}

/* Enough calls to turn the window over, failing at up to a little more than its rate. */
static void run_traffic(unsigned call, const double *value)
{
    unsigned count = between(1, one_in(4) ? 2 * (unsigned)value[TC_WINDOW_CALLS] + 70 : 8);
    unsigned failing = below((unsigned)(value[TC_FAILURE_RATE] * 120) + 10);
    unsigned slow = one_in(3) ? below(60) : 0;
    for (; count > 0 && reference.calls_made < CALLS_MAX; count--) {
        admit(call, below(handle_count));
        if (!reference.calls[call].running)
            return;
        if (below(100) < slow)
            wait_for(value[TC_SLOW_CALL] + 0.001);
        else if (one_in(8))
            wait_for(value[TC_WINDOW] * below(10) / 100);
        record(call, below(100) < failing ? TC_FAILURE : TC_SUCCESS, 0);
    }
}

static void control_by_hand(tc_breaker *breaker, const ref_handle *twin)
{
    double seconds = one_in(2) ? -1 : one_in(5) ? 0 : some_seconds();
    bool manual = reference.state == TC_FORCED_OPEN || reference.state == TC_DISABLED;
    if (one_in(manual ? 2 : 4))
        compare_results(tc_reset(breaker), ref_enter(&reference, twin, TC_CLOSED, TC_REASON_RESET));
    else if (one_in(6))
        compare_results(tc_force_open(breaker),
                        ref_enter(&reference, twin, TC_FORCED_OPEN, TC_REASON_FORCE_OPEN));
    else if (one_in(5))
        compare_results(tc_disable(breaker),
                        ref_enter(&reference, twin, TC_DISABLED, TC_REASON_DISABLE));
    else
        compare_results(tc_trip(breaker, seconds, now()), ref_trip(&reference, twin, seconds));
}

/* Gives each twin the settings that should be in force, which the core must have found too. */
static void follow_settings(void)
{
    for (unsigned i = 0; i < handle_count && handles[i].core; i++) {
        tc_settings found, *expected = row.changes.given ? &row.changes : &handles[i].own;
        ref_handle fresh = {0};
        bool changed = false;
        tc_settings_in_force(handles[i].core, &found);
        for (tc_setting each = 0; each < TC_BREAKER_SETTINGS; each++) {
            REQUIRE(found.value[each] == expected->value[each]);
            fresh.value[each] = expected->value[each];
            changed |= fresh.value[each] != handles[i].twin.value[each];
        }
        if (changed)
            handles[i].twin = fresh;
    }
}

static void close_handle(unsigned handle)
{
    for (unsigned i = 0; i < REF_CALLS; i++) {
        if (calls[i].handle == handle)
            record(i, TC_IGNORED, 0);
    }
    tc_breaker_release(handles[handle].core);
    memset(&handles[handle], 0, sizeof *handles);
}

static void open_handle(unsigned handle)
{
    tc_error error;
    handles[handle].own = handle && !one_in(3) ? handles[0].own : some_settings();
    handles[handle].core =
        tc_breaker_new(row.name, row.length, &handles[handle].own, store_of_case, &error);
    REQUIRE(handles[handle].core);
    follow_settings();
}

/* Calls in flight go on under the new settings. */
static void change_settings(unsigned handle)
{
    tc_error error;
    tc_settings changes = some_settings();
    changes.given = (UINT64_C(1) << TC_BREAKER_SETTINGS) - 1;
    if (store_of_case && one_in(3)) {
        close_handle(handle);
        open_handle(handle);
    } else if (store_of_case && one_in(2)) {
        changes.given = row.changes.given && !one_in(3) ? 0 : changes.given;
        row.changes = changes;
        REQUIRE(tc_store_override(store, &row, UINT64_MAX, &error));
    } else if (store_of_case || changes.value[TC_WINDOW_CALLS] < 230) {
        /* A private breaker has not kept the calls for a much larger window. */
        handles[handle].own = changes;
        REQUIRE(tc_breaker_configure(handles[handle].core, &changes, &error));
    }
    follow_settings();
}

static void step(unsigned permits, unsigned meddling)
{
    unsigned handle = below(handle_count), call = below(permits), what = below(100);
    tc_breaker *breaker = handles[handle].core;
    ref_handle *twin = &handles[handle].twin;
    tc_permit *permit = &calls[call].permit;
    ref_call *its = &reference.calls[call];
    tc_state state;
    if (what < 27) {
        admit(call, handle);
    } else if (what < 29) {
        for (; call < permits; call++)
            admit(call, below(handle_count));
    } else if (what < 50) {
        record_anything(call);
    } else if (what < 70) {
        wait_a_while(twin->value);
    } else if (what < 85) {
        run_traffic(call, twin->value);
    } else if (what < 89) {
        compare_results(tc_answered(handles[calls[call].handle].core, permit, now()),
                        ref_answered(&reference, its));
    } else if (what < 90) {
        tc_open_ended(permit);
        its->answered = true;
    } else if (what < 94) {
        compare_results(tc_read_state(breaker, &state, now()), ref_read_state(&reference, twin));
        REQUIRE(state == reference.state);
    } else if (what < 94 + meddling) {
        control_by_hand(breaker, twin);
    } else if (what == 99) {
        change_settings(handle);
    }
    REQUIRE(tc_rides(handles[handle].core, handles[0].core, permit) ==
            (its->running && its->probe && its->period == reference.period));
    compare_stats(below(handle_count));
}

static void run_case(void)
{
    static unsigned cases;
    if (cases % CASES_PER_STORE == 0) {
        tc_store_release(store);
        store = scratch_store(CASES_PER_STORE);
    }
    memset(&reference, 0, offsetof(ref_breaker, history));
    memset(calls, 0, sizeof calls);
    row = (tc_override){0};
    row.length = (size_t)snprintf(row.name, sizeof row.name, "case %u", cases++);
    store_of_case = one_in(2) ? store : NULL;
    handle_count = store_of_case ? between(1, HANDLES) : 1;
    slow_call = some_seconds();
    for (int i = 0; i < REF_LENGTHS; i++)
        windows[i] = round(some_seconds() * between(1, 4) * 1000) / 1000;
    /* Only a private breaker can have a user's clock, which may begin anywhere. */
    wait_for(one_in(2) ? 0 : store_of_case ? below(10000000) : one_in(2) ? -20 : 1.8e9);
    for (unsigned i = 0; i < handle_count; i++)
        open_handle(i);
    unsigned permits = between(1, REF_CALLS), meddling = below(6);
    for (int i = 0; i < STEPS; i++)
        step(permits, meddling);
    for (unsigned i = handle_count; i-- > 0;)
        close_handle(i);
    verdicts_put_off += reference.verdicts_put_off;
}

int main(int argc, char **argv)
{
    unsigned long cases = run_cases(argc, argv, run_case), total = 0;
    tc_store_release(store);
    for (tc_reason reason = TC_REASON_RECOVERED; reason < TC_REASONS; reason++) {
        bool modelled = (reason < TC_REASON_REMOVED || reason == TC_REASON_FAILURE_COUNT) &&
                        reason != TC_REASON_OUTLIER && !strstr(tc_reason_name(reason), "fleet");
        REQUIRE(cases < 500 || !modelled || transitions[reason]);
        total += transitions[reason];
    }
    REQUIRE(cases < 500 || (bulkhead_rejections && verdicts_put_off));
    printf("%s: %lu cases agree, in %lu results, %lu transitions and %lu verdicts put off\n",
           argv[0], cases, comparisons, total, verdicts_put_off);
    return 0;
}
