/* From the top:
 *
 *     young_calls  16 bits each: period, calls begun (all ones once it is not young), ended, failed
 *     young_doubt  16 bits of period, 16 of the highest number that has ended, 32 of the
 *                  millisecond at which a verdict was first put off, or 0
 *
 * A word of another period reads as zero. A process that dies leaves calls that never end, which
 * put a verdict off for no longer than calls that hang do.
 */
#include "circuit/young_window.h"

#include "circuit/window.h"

enum {
    COUNT_MAX = 0xffff,
    PERIOD_SHIFT = 48,
    LEAST_OVERTAKEN = 8, /* fewer cannot mislead a window of the usual size by much */
    LEAST_ENDED = 100,
    ENDED_PER_RUNNING = 8,
    PATIENCE = 10000000 /* microseconds, without slow_call */
};

typedef struct {
    uint64_t begun, ended, failed;
} tally;

static uint64_t tag_of(uint64_t control)
{
    return tc_control_serial(control) << PERIOD_SHIFT;
}

static uint64_t of_period(uint64_t word, uint64_t control)
{
    return (word ^ tag_of(control)) >> PERIOD_SHIFT ? tag_of(control) : word;
}

static tally tally_of(uint64_t word, uint64_t control)
{
    word = of_period(word, control);
    return (tally){word >> 32 & COUNT_MAX, word >> 16 & COUNT_MAX, word & COUNT_MAX};
}

static uint64_t word_of(tally calls, uint64_t control)
{
    return tag_of(control) | calls.begun << 32 | calls.ended << 16 | calls.failed;
}

/* Enough have ended, and either few of them failed or few calls are missing from them. */
static bool trusted(tally calls, double rate)
{
    return calls.ended >= LEAST_ENDED &&
           (2 * (double)calls.failed < rate * (double)calls.ended ||
            (calls.begun - calls.ended) * ENDED_PER_RUNNING <= calls.ended);
}

bool tc_young_admitted(tc_circuit *circuit, tc_permit *permit)
{
    double rate = circuit->settings.value[TC_FAILURE_RATE];
    tc_word *at = &circuit->shared->young_calls;
    uint64_t control = permit->period, old = atomic_load(at);
    tally calls;
    do {
        calls = tally_of(old, control);
        if (rate == 0 || calls.begun == COUNT_MAX || !tc_in_period(circuit, control))
            return false;
        calls.begun = trusted(calls, rate) ? COUNT_MAX : calls.begun + 1;
    } while (!atomic_compare_exchange_weak(at, &old, word_of(calls, control)));
    if (calls.begun == COUNT_MAX)
        return false;
    permit->number = (uint32_t)calls.begun;
    permit->flags |= TC_PERMIT_NUMBERED;
    return true;
}

static void raise_highest(tc_circuit *circuit, uint64_t control, uint64_t number)
{
    tc_word *at = &circuit->shared->young_doubt;
    uint64_t old = atomic_load(at), word;
    do {
        word = of_period(old, control);
        if ((word >> 32 & COUNT_MAX) >= number || !tc_in_period(circuit, control))
            return;
    } while (
        !atomic_compare_exchange_weak(at, &old, tag_of(control) | number << 32 | (uint32_t)word));
}

void tc_young_ended(tc_circuit *circuit, const tc_permit *permit, tc_outcome outcome)
{
    tc_word *at = &circuit->shared->young_calls;
    uint64_t control = permit->period, old = atomic_load(at);
    tally calls;
    do {
        calls = tally_of(old, control);
        if (calls.begun == COUNT_MAX || calls.ended >= calls.begun ||
            !tc_in_period(circuit, control))
            return;
        calls.begun -= outcome == TC_IGNORED;
        calls.ended += outcome != TC_IGNORED;
        calls.failed += outcome == TC_FAILURE && calls.failed < calls.ended;
    } while (!atomic_compare_exchange_weak(at, &old, word_of(calls, control)));
    if (outcome != TC_IGNORED)
        raise_highest(circuit, control, permit->number);
}

void tc_young_review(tc_circuit *circuit, uint64_t control, double now)
{
    tc_shared *shared = circuit->shared;
    uint64_t old = atomic_load(&shared->young_calls);
    tally calls = tally_of(old, control);
    bool stale = calls.begun == COUNT_MAX || calls.ended > 0;
    if (stale && tc_window_read(circuit, control, now).calls == 0 &&
        tc_in_period(circuit, control)) {
        /* Calls that are numbered and still out belong to the new window too. */
        tally out = {calls.begun == COUNT_MAX ? 0 : (calls.begun - calls.ended) & COUNT_MAX, 0, 0};
        if (atomic_compare_exchange_strong(&shared->young_calls, &old, word_of(out, control)))
            atomic_store(&shared->young_doubt, 0);
    }
    if (tally_of(atomic_load(&shared->young_calls), control).begun != COUNT_MAX)
        atomic_store(&circuit->hints.settled, TC_UNSETTLED);
}

bool tc_young_doubts(tc_circuit *circuit, uint64_t control, double now)
{
    tc_word *at = &circuit->shared->young_doubt;
    tally calls = tally_of(atomic_load(&circuit->shared->young_calls), control);
    uint64_t old = atomic_load(at), word = of_period(old, control);
    uint64_t highest = word >> 32 & COUNT_MAX,
             reach = highest < calls.begun ? highest : calls.begun;
    if (calls.begun == COUNT_MAX || reach < calls.ended + LEAST_OVERTAKEN ||
        (double)calls.failed / (double)reach >= circuit->settings.value[TC_FAILURE_RATE])
        return false;
    uint32_t ms = (uint32_t)tc_tick(tc_time(now), 1000) | 1;
    if ((uint32_t)word == 0) {
        /* If this loses, the next result starts the wait. */
        atomic_compare_exchange_strong(at, &old, word | ms);
        return true;
    }
    int64_t waited = 1000 * tc_signed(ms - (uint32_t)word, 32);
    int64_t patience = circuit->slow_call ? circuit->slow_call : PATIENCE;
    return waited < patience && waited > -PATIENCE;
}

bool tc_young_misleads(tc_circuit *circuit, uint64_t control, double now)
{
    tally calls = tally_of(atomic_load(&circuit->shared->young_calls), control);
    return (double)calls.failed >= circuit->settings.value[TC_FAILURE_RATE] * (double)calls.ended &&
           tc_young_doubts(circuit, control, now);
}
