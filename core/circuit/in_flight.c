/* Each process counts its calls on a breaker in one cell of its own (store/processes.h), and a
 * total is a sum over the cells. From the top bit down:
 *
 *     12 bits  the tag of the waiting calls: their period, and whether they have deadlines
 *     16 bits  calls that wait for an answer, of that tag
 *     16 bits  calls with a deadline that wait for an answer, of any period
 *     20 bits  calls that are running
 *
 * A call under slow_call has a deadline, and is also counted in a cell that all processes share
 * with the calls of the same deadline:
 *
 *     44 bits  the deadline, in microseconds
 *     20 bits  calls
 *
 * The overdue calls are those that have a deadline, less those whose deadline is still to come. So
 * a cell whose time has passed can simply be reused. A count that is full, or a deadline that finds
 * no cell, leaves the call out of that count, and so never causes a rejection.
 */
#include "circuit/in_flight.h"

#include "store/processes.h"

typedef struct {
    unsigned shift, bits;
} field;

static const field RUNNING = {0, 20}, TIMED = {20, 16};
static const field WAITING = {TC_WAITING_SHIFT, 16}, TAG = {TC_TAG_SHIFT, 12};
static const field CALLS = {0, 20}, DEADLINE = {20, 44};

enum {
    TICKS = 15,          /* in slow_call: a deadline is rounded up to the end of one */
    EPOCH_STRIDE = 1265, /* the golden section of the 2,048 tags, which keeps epochs far apart */
    SWEEP_EVERY = 100000 /* microseconds */
};

static uint64_t most(field of)
{
    return (UINT64_C(1) << of.bits) - 1;
}

static uint64_t get(uint64_t word, field of)
{
    return word >> of.shift & most(of);
}

static uint64_t put(uint64_t value, field of)
{
    return (value & most(of)) << of.shift;
}

/* A reset takes the epoch back to 0 as the serial number goes up, so the two are not just added. */
static uint64_t tag_of(const tc_circuit *circuit, uint64_t control, bool with_deadline)
{
    uint64_t epoch = atomic_load(&circuit->shared->adaptive.epoch);
    uint64_t period = tc_control_serial(control) + epoch * EPOCH_STRIDE;
    return (period << 1 | with_deadline) & most(TAG);
}

/* NULL in a process for which the store has no row. */
static tc_word *own_cell(const tc_circuit *circuit)
{
    if (!circuit->store)
        return circuit->own_flight;
    uint32_t row = circuit->store->row;
    return row == TC_NONE ? NULL : tc_flight_cell(circuit->store, row, circuit->slot);
}

/* Which cells a sum takes in. */
typedef struct {
    field of;
    uint64_t tag, tag_mask;
    const tc_word *except;
    bool asks_kernel; /* whether each owner is alive */
} question;

static uint64_t answer(const tc_word *cell, const question *asked)
{
    uint64_t word = cell == asked->except ? 0 : atomic_load(cell);
    return (get(word, TAG) ^ asked->tag) & asked->tag_mask ? 0 : get(word, asked->of);
}

static uint64_t sum(const tc_circuit *circuit, question asked)
{
    const tc_store *store = circuit->store;
    if (!store)
        return answer(circuit->own_flight, &asked);
    uint64_t total = 0;
    for (uint32_t row = 0, rows = tc_rows_used(store); row < rows; row++) {
        uint64_t calls = answer(tc_flight_cell(store, row, circuit->slot), &asked);
        if (calls && tc_row_owned(store, row) &&
            (!asked.asks_kernel || tc_alive(store, atomic_load(&store->header->rows[row]))))
            total += calls;
    }
    return total;
}

uint64_t tc_flight_running(const tc_circuit *circuit)
{
    return sum(circuit, (question){.of = RUNNING});
}

uint64_t tc_flight_waiting(const tc_circuit *circuit, uint64_t control)
{
    return sum(circuit,
               (question){WAITING, tag_of(circuit, control, false), ~UINT64_C(1), NULL, false});
}

uint64_t tc_flight_waiting_in(const tc_circuit *circuit, uint64_t control, uint64_t cell)
{
    return (get(cell, TAG) ^ tag_of(circuit, control, false)) >> 1 ? 0 : get(cell, WAITING);
}

uint64_t tc_flight_waiting_of_dead(const tc_circuit *circuit, uint64_t control)
{
    uint64_t total = 0;
    for (uint32_t row = 0, rows = tc_rows_used(circuit->store); row < rows; row++) {
        uint64_t cell = atomic_load(tc_flight_cell(circuit->store, row, circuit->slot));
        uint64_t calls = tc_flight_waiting_in(circuit, control, cell);
        total += calls && !tc_row_alive(circuit->store, row) ? calls : 0;
    }
    return total;
}

static bool drop_dead(const tc_circuit *circuit)
{
    tc_store *store = circuit->store;
    bool dropped = false;
    for (uint32_t row = 0, rows = store ? tc_rows_used(store) : 0; row < rows; row++)
        dropped |= get(atomic_load(tc_flight_cell(store, row, circuit->slot)), RUNNING) &&
                   tc_row_owned(store, row) && !tc_row_alive(store, row);
    return dropped;
}

bool tc_flight_drop_dead(tc_circuit *circuit)
{
    int64_t began;
    if (!circuit->store || !tc_search_begin(circuit->store, &circuit->hints.next_search, &began))
        return false;
    bool dropped = drop_dead(circuit);
    tc_search_end(circuit->store, &circuit->hints.next_search, began);
    return dropped;
}

/* A time far ahead is from another clock. */
void tc_flight_sweep(tc_circuit *circuit, int64_t time)
{
    if (circuit->store &&
        (uint64_t)(atomic_load(&circuit->hints.next_sweep) - time) > SWEEP_EVERY) {
        atomic_store(&circuit->hints.next_sweep, time + SWEEP_EVERY);
        tc_flight_drop_dead(circuit);
    }
}

/* ---- Deadlines ---------------------------------------------------------------------------- */

static int64_t tick_length(const tc_circuit *circuit)
{
    int64_t length = (circuit->slow_call + TICKS - 1) / TICKS;
    return length ? length : 1;
}

static bool is_ahead(uint64_t cell, int64_t time)
{
    return get(cell, CALLS) && tc_signed(get(cell, DEADLINE) - (uint64_t)time, DEADLINE.bits) > 0;
}

static bool enter_deadline(tc_circuit *circuit, tc_permit *permit)
{
    int64_t length = tick_length(circuit), tick = tc_tick(permit->started, length);
    uint64_t deadline = put((uint64_t)((tick + TICKS + 1) * length), DEADLINE);
    if (circuit->slow_call > (int64_t)most(DEADLINE) / 4)
        return false;
    for (uint64_t step = 0; step < TC_DEADLINE_CELLS; step++) {
        permit->deadline_at = (uint16_t)(((uint64_t)tick + step) % TC_DEADLINE_CELLS);
        tc_word *cell = &circuit->timed->deadlines[permit->deadline_at];
        for (uint64_t old = atomic_load(cell);;) {
            bool joins = old - get(old, CALLS) == deadline && get(old, CALLS) < most(CALLS);
            if (!joins && is_ahead(old, permit->started))
                break;
            if (atomic_compare_exchange_weak(cell, &old, (joins ? old : deadline) + 1)) {
                permit->deadlines = circuit->timed;
                permit->deadline = deadline;
                return true;
            }
        }
    }
    return false;
}

static void leave_deadline(tc_permit *permit)
{
    tc_timed_cells *timed = permit->deadlines;
    tc_word *cell = &timed->deadlines[permit->deadline_at];
    atomic_fetch_add(&timed->deadlines_left, 1);
    uint64_t old = atomic_load(cell);
    while (get(old, CALLS) && old - get(old, CALLS) == permit->deadline &&
           !atomic_compare_exchange_weak(cell, &old, old - 1)) {
    }
    permit->deadlines = NULL;
}

/* A call enters its deadline's cell before its process's, and leaves it afterwards. So one that is
 * in the first sum and not in the second has left in between, and `deadlines_left` has counted it.
 */
static uint64_t overdue(const tc_circuit *circuit, question asked, int64_t time)
{
    const tc_timed_cells *timed = circuit->timed;
    uint64_t left_before = atomic_load(&timed->deadlines_left);
    uint64_t waiting = sum(circuit, asked), excused = 0;
    for (int i = 0; waiting && i < TC_DEADLINE_CELLS; i++) {
        uint64_t cell = atomic_load(&timed->deadlines[i]);
        excused += is_ahead(cell, time) ? get(cell, CALLS) : 0;
    }
    excused += atomic_load(&timed->deadlines_left) - left_before;
    return waiting > excused ? waiting - excused : 0;
}

uint64_t tc_flight_overdue(const tc_circuit *circuit, uint64_t control, int64_t time)
{
    question asked = {WAITING, tag_of(circuit, control, true), UINT64_MAX, NULL, false};
    return circuit->timed ? overdue(circuit, asked, time) : 0;
}

bool tc_flight_stalled(tc_circuit *circuit, uint64_t control, int64_t time)
{
    uint64_t threshold = (uint64_t)circuit->settings.value[TC_STALL_THRESHOLD];
    /* Odd, since 0 is "never". */
    int64_t tick = threshold ? 2 * tc_tick(time, tick_length(circuit)) + 1 : 0;
    if (!threshold || atomic_load(&circuit->hints.stalls_checked) == tick)
        return false;
    if (tc_flight_overdue(circuit, control, time) >= threshold &&
        (!drop_dead(circuit) || tc_flight_overdue(circuit, control, time) >= threshold))
        return true;
    atomic_store(&circuit->hints.stalls_checked, tick);
    return false;
}

/* ---- Entering and leaving ----------------------------------------------------------------- */

/* Adds one to each count that `wanted` has a one in, unless `limit` calls are running, and notes in
 * the permit what it added. The waiting calls of another tag are dropped. */
static bool count_in(const tc_circuit *circuit, tc_permit *permit, uint64_t wanted, uint64_t limit)
{
    tc_word *cell = permit->flight_cell;
    uint64_t old = atomic_load(cell), new, added;
    do {
        if (get(old, RUNNING) >= limit)
            return false;
        new = old;
        /* A caller that paused through a transition must not bring its old tag back. */
        if (get(wanted, WAITING) && !tc_in_period(circuit, permit->period))
            wanted %= put(1, WAITING);
        if (get(wanted, WAITING) && get(wanted, TAG) != get(old, TAG))
            new = old % put(1, WAITING) + put(get(wanted, TAG), TAG);
        added = wanted % put(1, TAG);
        if (get(new, TIMED) == most(TIMED) || get(new, WAITING) == most(WAITING))
            added = get(wanted, RUNNING);
    } while (!atomic_compare_exchange_weak(cell, &old, new + added));
    permit->flight += added + put(get(wanted, TAG), TAG);
    return true;
}

/* No count goes below zero: a fork or a reboot may have emptied the cell since. */
static void count_out(tc_permit *permit, uint64_t part)
{
    tc_word *cell = permit->flight_cell;
    uint64_t old = atomic_load(cell), new;
    do {
        new = old;
        new -= get(old, RUNNING) ? put(get(part, RUNNING), RUNNING) : 0;
        new -= get(old, TIMED) ? put(get(part, TIMED), TIMED) : 0;
        new -= get(old, WAITING) && get(old, TAG) == get(part, TAG)
                   ? put(get(part, WAITING), WAITING)
                   : 0;
    } while (!atomic_compare_exchange_weak(cell, &old, new));
    permit->flight -= part;
}

/* Counts itself in and then looks at the others, so of two processes that race for the last place
 * at least one sees the other. Both may, and then both try again. */
static bool take_place(const tc_circuit *circuit, tc_permit *permit, uint32_t limit)
{
    enum { ATTEMPTS = 8 };
    question of_others = {.of = RUNNING, .except = permit->flight_cell};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t others = sum(circuit, of_others);
        if (others >= limit || !permit->flight_cell)
            return others < limit;
        if (!count_in(circuit, permit, put(1, RUNNING), limit - others))
            return false;
        if (!circuit->store || tc_flight_running(circuit) <= limit)
            return true;
        count_out(permit, permit->flight);
    }
    return false;
}

bool tc_flight_enter(tc_circuit *circuit, tc_permit *permit, uint32_t limit)
{
    permit->flight_cell = own_cell(circuit);
    permit->flight = 0;
    permit->deadlines = NULL;
    if (limit && !take_place(circuit, permit, limit) &&
        !(tc_flight_drop_dead(circuit) && take_place(circuit, permit, limit)))
        return false;
    if (!permit->flight_cell)
        return true;
    permit->flags |= TC_PERMIT_IN_FLIGHT;
    bool has_deadline = circuit->slow_call && enter_deadline(circuit, permit);
    uint64_t wanted = put(!limit, RUNNING) + put(has_deadline, TIMED);
    if ((has_deadline || circuit->adaptive) &&
        !(permit->flags & (TC_PERMIT_PROBE | TC_PERMIT_ASIDE)))
        wanted += put(1, WAITING) + put(tag_of(circuit, permit->period, has_deadline), TAG);
    if (wanted)
        count_in(circuit, permit, wanted, most(RUNNING));
    return true;
}

/* After a fork, the call is the parent's to count out. */
void tc_flight_leave(tc_permit *permit, bool finished)
{
    if (!(permit->flags & TC_PERMIT_IN_FLIGHT) || permit->forks != tc_forks)
        return;
    uint64_t part = permit->flight - (finished ? 0 : get(permit->flight, RUNNING));
    if (part)
        count_out(permit, part);
    if (permit->deadlines)
        leave_deadline(permit);
}

void tc_flight_read(const tc_circuit *circuit, tc_stats *stats, double now)
{
    question running = {.of = RUNNING, .asks_kernel = true},
             timed = {.of = TIMED, .asks_kernel = true};
    stats->value[TC_STAT_IN_FLIGHT] =
        circuit->counts_flight ? (double)(sum(circuit, running) + circuit->hints.uncounted) : NAN;
    stats->value[TC_STAT_STALLED] =
        circuit->slow_call ? (double)overdue(circuit, timed, tc_time(now)) : NAN;
}
