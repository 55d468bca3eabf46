/* Each probe runs in a cell, and their results add up in one tally. From the top bit down:
 *
 *     free cell     0, or any word of another period
 *     running cell  0, 10 bits of period, 16 of the owner's ticket, 37 of start time in ms
 *     used cell     1, the period's whole serial number
 *     tally         3 bits of widenings, 37 of period, then 8 each: the probes that other hosts
 * made, whose cells are not offered; all that reported; and those that failed
 *
 * A result goes to the tally before its cell is marked used. A process that dies between the two
 * leaves a running cell, which times out; the other order could leave no cell and no verdict.
 *
 * A period is widened when a probe ends because a call nested in it was rejected. From then on a
 * call is offered a run of the 64 that begins where its site hashes to, and a used one is free
 * again. Each widening doubles the run, for recursion. It and each period hash anew, for sites that
 * collide. The verdict still comes after `probes` results, so a dependency that is down gets at
 * most 64 more.
 */
#include "circuit/probes.h"

#include "circuit/adaptive.h"
#include "store/liveness.h"

enum {
    START_BITS = 37,
    PERIOD_SHIFT = START_BITS + TC_SHORT_TICKET_BITS,
    PERIOD_MASK = 0x3ff,
    TALLY_BITS = 24,
    WIDENINGS_SHIFT = 61,
    WIDENINGS_MAX = 6,
    COUNT_MAX = 255,
    DAY_MS = 86400000
};
#define USED (UINT64_C(1) << 63)
#define PERIOD_TAG ((UINT64_C(1) << WIDENINGS_SHIFT) - (UINT64_C(1) << TALLY_BITS))

typedef struct {
    unsigned elsewhere, reported, failed, widenings;
} tally;

static uint64_t tally_word(uint64_t serial, tally counts)
{
    return counts.widenings * (UINT64_C(1) << WIDENINGS_SHIFT) |
           (serial << TALLY_BITS & PERIOD_TAG) | counts.elsewhere << 16 | counts.reported << 8 |
           counts.failed;
}

static tally tally_of(uint64_t word, uint64_t control)
{
    if ((word ^ tc_control_serial(control) << TALLY_BITS) & PERIOD_TAG)
        return (tally){0};
    return (tally){(word >> 16) & COUNT_MAX, (word >> 8) & COUNT_MAX, word & COUNT_MAX,
                   (unsigned)(word >> WIDENINGS_SHIFT)};
}

static uint64_t used_cell(uint64_t control)
{
    return USED | tc_control_serial(control);
}

static uint64_t running_cell(uint64_t control, uint64_t ticket, int64_t ms)
{
    return (tc_control_serial(control) & PERIOD_MASK) << PERIOD_SHIFT |
           (uint64_t)(uint16_t)ticket << START_BITS |
           ((uint64_t)ms & ((UINT64_C(1) << START_BITS) - 1));
}

/* A start a little ahead of `ms` is a caller that read the clock later; one far ahead has wrapped.
 */
static bool awaited(const tc_circuit *circuit, uint64_t control, uint64_t cell, int64_t ms)
{
    int64_t age = tc_signed((uint64_t)ms - cell, START_BITS);
    double timeout = circuit->adaptive ? tc_adaptive_probe_timeout(circuit, ms * 1000)
                                       : circuit->settings.value[TC_PROBE_TIMEOUT];
    return cell != 0 && cell >> PERIOD_SHIFT == (tc_control_serial(control) & PERIOD_MASK) &&
           age > -DAY_MS && age * 1000 < tc_duration(timeout);
}

static bool take_cell(tc_circuit *circuit, uint64_t control, tc_permit *permit, uint64_t site,
                      int64_t ms, bool from_the_dead)
{
    tally so_far = tally_of(atomic_load(&circuit->shared->tally), control);
    uint32_t first = so_far.elsewhere, end = (uint32_t)circuit->settings.value[TC_PROBES];
    if (so_far.widenings) {
        uint64_t salt = tc_control_serial(control) * WIDENINGS_MAX + so_far.widenings;
        first = tc_mix(site * salt) % TC_PROBES_MAX;
        end = first + (1U << so_far.widenings);
    }
    permit->widenings = (uint16_t)so_far.widenings;
    permit->rejections = (uint32_t)atomic_load(&circuit->shared->rejected);
    for (; first < end; first++) {
        uint16_t i = first % TC_PROBES_MAX;
        tc_word *at = &circuit->shared->probes[i];
        uint64_t cell = atomic_load(at);
        while (so_far.widenings || cell != used_cell(control)) {
            if (awaited(circuit, control, cell, ms) &&
                (!from_the_dead || tc_maybe_alive(circuit->store, (uint16_t)(cell >> START_BITS))))
                break;
            /* A cell of a later period looks free to a caller that paused. */
            if (!tc_in_period(circuit, control))
                return false;
            permit->probe = i;
            permit->probe_cell = running_cell(control, tc_ticket(circuit->store), ms);
            if (atomic_compare_exchange_strong(at, &cell, permit->probe_cell))
                return true;
        }
    }
    return false;
}

bool tc_probes_claim(tc_circuit *circuit, uint64_t control, tc_permit *permit, uint64_t site,
                     double now)
{
    int64_t ms = tc_tick(tc_time(now), 1000), began;
    bool taken = take_cell(circuit, control, permit, site, ms, false);
    if (!taken && tc_search_begin(circuit->store, &circuit->hints.next_search, &began)) {
        taken = take_cell(circuit, control, permit, site, ms, true);
        tc_search_end(circuit->store, &circuit->hints.next_search, began);
    }
    if (taken && !tc_in_period(circuit, control)) {
        tc_probes_return(circuit, permit);
        return false;
    }
    return taken;
}

static void replace_own_cell(tc_circuit *circuit, const tc_permit *permit, uint64_t with)
{
    uint64_t mine = permit->probe_cell;
    atomic_compare_exchange_strong(&circuit->shared->probes[permit->probe], &mine, with);
}

void tc_probes_return(tc_circuit *circuit, const tc_permit *permit)
{
    replace_own_cell(circuit, permit, 0);
}

void tc_probes_report(tc_circuit *circuit, const tc_permit *permit, bool failed)
{
    uint64_t old = atomic_load(&circuit->shared->tally), new;
    do {
        tally so_far = tally_of(old, permit->period);
        if (!tc_in_period(circuit, permit->period) || so_far.reported == COUNT_MAX) {
            tc_probes_return(circuit, permit);
            return;
        }
        so_far.reported++;
        so_far.failed += failed;
        new = tally_word(tc_control_serial(permit->period), so_far);
    } while (!atomic_compare_exchange_weak(&circuit->shared->tally, &old, new));
    replace_own_cell(circuit, permit, used_cell(permit->period));
}

bool tc_probes_widened(const tc_circuit *circuit, uint64_t control)
{
    return tc_control_reason(control) == TC_REASON_COOLDOWN &&
           tally_of(atomic_load(&circuit->shared->tally), control).widenings;
}

bool tc_probes_may_be_nested(const tc_circuit *circuit, const tc_permit *permit)
{
    return (permit->flags & TC_PERMIT_PROBE) && tc_in_period(circuit, permit->period) &&
           permit->rejections != (uint32_t)atomic_load(&circuit->shared->rejected);
}

/* Of the probes that were admitted at one width, only the first to end this way widens. */
tc_outcome tc_probes_widen(tc_circuit *circuit, const tc_permit *permit)
{
    uint64_t old = atomic_load(&circuit->shared->tally);
    while (tc_probes_may_be_nested(circuit, permit)) {
        if (permit->widenings >= WIDENINGS_MAX)
            return TC_FAILURE;
        tally so_far = tally_of(old, permit->period);
        if (so_far.widenings++ != permit->widenings ||
            atomic_compare_exchange_weak(&circuit->shared->tally, &old,
                                         tally_word(tc_control_serial(permit->period), so_far)))
            break;
    }
    return TC_IGNORED;
}

tc_reason tc_probes_verdict(const tc_circuit *circuit, uint64_t control)
{
    tally so_far = tally_of(atomic_load(&circuit->shared->tally), control);
    if (so_far.failed > circuit->settings.value[TC_PROBE_TOLERANCE])
        return TC_REASON_PROBE_FAILED;
    return so_far.reported >= circuit->settings.value[TC_PROBES] ? TC_REASON_RECOVERED
                                                                 : TC_REASON_COOLDOWN;
}

/* Written ahead of its period, in one word: if the period never begins, or a racer's word replaces
 * this one, the probes merely start from nothing. */
void tc_probes_carry_over(tc_circuit *circuit, uint64_t from, uint64_t serial, unsigned reported,
                          unsigned failed)
{
    reported = reported < TC_PROBES_MAX ? reported : TC_PROBES_MAX;
    tally counts = {reported, reported, failed < reported ? failed : reported, 0};
    uint64_t old = atomic_load(&circuit->shared->tally);
    if (tc_in_period(circuit, from))
        atomic_compare_exchange_strong(&circuit->shared->tally, &old, tally_word(serial, counts));
}

void tc_probes_read(tc_circuit *circuit, unsigned *running, unsigned *reported, unsigned *failed,
                    double now)
{
    uint64_t control = atomic_load(&circuit->shared->control);
    *running = *reported = *failed = 0;
    if (tc_control_state(control) != TC_HALF_OPEN)
        return;
    int64_t ms = tc_tick(tc_time(now), 1000);
    for (int i = 0; i < TC_PROBES_MAX; i++) {
        uint64_t cell = atomic_load(&circuit->shared->probes[i]);
        *running += awaited(circuit, control, cell, ms) &&
                    tc_maybe_alive(circuit->store, (uint16_t)(cell >> START_BITS));
    }
    tally so_far = tally_of(atomic_load(&circuit->shared->tally), control);
    *reported = so_far.reported;
    *failed = so_far.failed;
}
