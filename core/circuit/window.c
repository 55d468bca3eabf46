/* The origin and the words of a bucket are 24 bits of tag above a position or a count, and a cell
 * of the ring has its block's number (store/ring.h).
 *
 * A cell with another tag reads as empty. To take one over, a writer loads it, checks that it is
 * itself still current, and then swaps: if a newer writer came between, the swap fails.
 */
#include "circuit/window.h"

enum { TAG_MASK = 0xffffff, DEFAULT_CALLS = 100 };

TC_THREAD_LOCAL unsigned tc_thread_shard;

void tc_lifetime_counts(const tc_shared *shared, uint64_t counts[TC_LIFETIME_COUNTS])
{
    counts[TC_STAT_SUCCESSES] = tc_window_good(shared) + shared->other_successes;
    counts[TC_STAT_FAILURES] = shared->failed + shared->other_failures;
    counts[TC_STAT_SLOW] = shared->slow + shared->other_slow;
    counts[TC_STAT_IGNORED] = shared->ignored;
    counts[TC_STAT_REJECTED] = shared->rejected;
    counts[TC_STAT_OPENED] = shared->opened;
}

uint64_t tc_window_calls(const tc_settings *settings)
{
    uint64_t calls = (uint64_t)settings->value[TC_WINDOW_CALLS];
    return calls ? calls : DEFAULT_CALLS;
}

static tc_word *ring_cell(const tc_circuit *circuit, uint64_t block)
{
    return &circuit->ring[block % circuit->ring_cells];
}

static uint64_t period_tag(uint64_t control)
{
    return tc_control_serial(control) & TAG_MASK;
}

/* Never 0, the tag of a cell that was never written. */
static uint64_t bucket_tag(uint64_t period, int64_t tick)
{
    return ((period * 0x9e3779U + (uint64_t)tick) << 1 | 1) & TAG_MASK;
}

static tc_bucket *bucket_at(tc_timeline *timeline, int64_t tick)
{
    return &timeline->buckets[(uint64_t)tick % TC_TIMELINE_BUCKETS];
}

/* NULL if no call has landed in a window of that length. */
static tc_timeline *find_timeline(const tc_circuit *circuit, int64_t length)
{
    for (int i = 0; i < TC_TIMELINES; i++) {
        if (atomic_load(&circuit->timed->timelines[i].length) == (uint64_t)length)
            return &circuit->timed->timelines[i];
    }
    return NULL;
}

/* Gives that length an unused timeline or else the one used longest ago, unless another caller
 * takes that first. It is emptied while it still has its old length, cell by cell as above. */
static void take_timeline(tc_timeline *timelines, int64_t length)
{
    tc_timeline *oldest = timelines;
    uint64_t old = atomic_load(&oldest->length);
    for (tc_timeline *each = timelines + 1; old && each < timelines + TC_TIMELINES; each++) {
        uint64_t its = atomic_load(&each->length);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes NULL for &timelines[0] */
        if (its == 0 || each->last_use < oldest->last_use) {
            oldest = each;
            old = its;
        }
    }
    for (tc_word *cell = &oldest->buckets->first; old && (void *)cell < (void *)(oldest + 1);
         cell++) {
        uint64_t word = atomic_load(cell);
        if (old != (uint64_t)length && atomic_load(&oldest->length) == old)
            atomic_compare_exchange_strong(cell, &word, 0);
    }
    atomic_compare_exchange_strong(&oldest->length, &old, (uint64_t)length);
}

static tc_timeline *claim_timeline(const tc_circuit *circuit, int64_t length)
{
    tc_timeline *timelines = circuit->timed->timelines, *own;
    while (!(own = find_timeline(circuit, length)))
        take_timeline(timelines, length);
    uint64_t latest = 0;
    for (int i = 0; i < TC_TIMELINES; i++) {
        uint64_t use = atomic_load(&timelines[i].last_use);
        latest = use > latest ? use : latest;
    }
    atomic_store(&own->last_use, latest + 1);
    return own;
}

/* Whether a writer may take over a cell. One that paused for several ticks could otherwise wipe
 * the bucket that has since moved into its place. */
static bool still_current(const tc_circuit *circuit, const tc_landing *at, double now)
{
    return tc_in_period(circuit, at->control) &&
           tc_landing_in(at->length, circuit, at->control, now).tick - at->tick < TC_BUCKETS;
}

void tc_window_begin(tc_circuit *circuit, uint64_t control)
{
    tc_shared *shared = circuit->shared;
    uint64_t tag = period_tag(control), origin = atomic_load(&shared->origin);
    while (origin >> TC_POSITION_BITS != tag && tc_in_period(circuit, control)) {
        uint64_t mine = tag << TC_POSITION_BITS | (tc_window_position(shared) & TC_POSITION_MASK);
        if (atomic_compare_exchange_strong(&shared->origin, &origin, mine))
            return;
    }
}

uint64_t tc_window_origin(const tc_shared *shared, uint64_t control)
{
    uint64_t origin = atomic_load(&shared->origin), position = tc_window_position(shared);
    if (origin >> TC_POSITION_BITS != period_tag(control))
        return position;
    return position - ((position - origin) & TC_POSITION_MASK);
}

/* Or healthy traffic would leave it there until its tag came round again. */
static void drop_old_count(tc_circuit *circuit, const tc_landing *at, tc_word *cell, uint64_t tag,
                           double now)
{
    uint64_t old = atomic_load(cell);
    if (old && old >> TC_POSITION_BITS != tag && still_current(circuit, at, now))
        atomic_compare_exchange_strong(cell, &old, 0);
}

static void open_bucket(tc_circuit *circuit, const tc_landing *at, tc_bucket *bucket, double now)
{
    tc_word *cell = &bucket->first;
    uint64_t tag = bucket_tag(period_tag(at->control), at->tick), first = atomic_load(cell);
    drop_old_count(circuit, at, &bucket->failed, tag, now);
    drop_old_count(circuit, at, &bucket->slow, tag, now);
    while (first >> TC_POSITION_BITS != tag && still_current(circuit, at, now)) {
        uint64_t mine =
            tag << TC_POSITION_BITS | (tc_window_position(circuit->shared) & TC_POSITION_MASK);
        if (atomic_compare_exchange_strong(cell, &first, mine))
            return;
    }
}

void tc_window_prepare(tc_circuit *circuit, const tc_landing *at, double now)
{
    tc_window_begin(circuit, at->control);
    if (at->length)
        open_bucket(circuit, at, bucket_at(claim_timeline(circuit, at->length), at->tick), now);
}

static void count_in_bucket(tc_circuit *circuit, const tc_landing *at, tc_word *cell, double now)
{
    uint64_t tag = bucket_tag(period_tag(at->control), at->tick), old = atomic_load(cell), new;
    do {
        if (old >> TC_POSITION_BITS == tag)
            new = old + 1;
        else if (still_current(circuit, at, now))
            new = tag << TC_POSITION_BITS | 1;
        else
            return;
    } while (!atomic_compare_exchange_weak(cell, &old, new));
}

static void mark_in_ring(tc_circuit *circuit, uint64_t position, uint64_t bits)
{
    uint64_t room = (uint64_t)(circuit->ring_cells - 1) * TC_BLOCK;
    tc_word *cell = ring_cell(circuit, position / TC_BLOCK);
    uint32_t block = (uint32_t)(position / TC_BLOCK);
    uint64_t old = atomic_load(cell), new;
    bits <<= position % TC_BLOCK;
    do {
        int32_t ahead = (int32_t)((uint32_t)(old >> 32) - block);
        if (ahead > 0 && tc_window_position(circuit->shared) - position > room)
            return; /* The window moved past this call while it paused. */
        new = (ahead == 0 ? old : (uint64_t)block << 32) | bits;
    } while (!atomic_compare_exchange_weak(cell, &old, new));
}

/* The good calls are read between loading `bad` and swapping it, so each bad call sees at least as
 * many as the one before it, and no two get one position. */
static uint64_t take_bad_position(tc_shared *shared)
{
    uint64_t bad = atomic_load(&shared->bad), good;
    do
        good = tc_window_good(shared);
    while (!atomic_compare_exchange_weak(&shared->bad, &bad, bad + 1));
    return good + bad;
}

void tc_window_add_bad(tc_circuit *circuit, const tc_landing *at, bool failed, bool slow,
                       double now)
{
    tc_shared *shared = circuit->shared;
    tc_landing landings[TC_TIMELINES];
    tc_bucket *buckets[TC_TIMELINES];
    int timelines = 0;
    /* It may have gone to another length since this tick was prepared. */
    if (at->length && !find_timeline(circuit, at->length))
        claim_timeline(circuit, at->length);
    for (int i = 0; circuit->timed && i < TC_TIMELINES; i++) {
        tc_timeline *timeline = &circuit->timed->timelines[i];
        int64_t length = (int64_t)atomic_load(&timeline->length);
        if (length <= 0)
            continue;
        tc_landing *its = &landings[timelines];
        *its = length == at->length ? *at : tc_landing_in(length, circuit, at->control, now);
        buckets[timelines] = bucket_at(timeline, its->tick);
        open_bucket(circuit, its, buckets[timelines++], now);
    }
    uint64_t position = take_bad_position(shared);
    for (int i = 0; i < timelines; i++) {
        if (failed)
            count_in_bucket(circuit, &landings[i], &buckets[i]->failed, now);
        if (slow)
            count_in_bucket(circuit, &landings[i], &buckets[i]->slow, now);
    }
    /* Checked after taking the position, which is thus before any later period's origin. */
    if (tc_in_period(circuit, at->control))
        mark_in_ring(circuit, position, (uint64_t)failed | (uint64_t)slow << TC_BLOCK);
    /* After the cells: a sum that misses this call's mark then also misses its trouble, and the
     * hint that it leaves runs out no later than it should. */
    if (failed)
        atomic_fetch_add(&shared->failed, 1);
    if (slow)
        atomic_fetch_add(&shared->slow, 1);
}

static tc_counts sum_ring(const tc_circuit *circuit, uint64_t origin)
{
    uint64_t end = tc_window_position(circuit->shared), calls = (end - origin) & TC_POSITION_MASK;
    uint64_t most = tc_window_calls(&circuit->settings);
    tc_counts counts = {calls < most ? calls : most, 0, 0};
    /* So that a look at a large, healthy store does not bring every ring into memory. */
    bool marked = atomic_load(&circuit->shared->bad) != 0;
    for (uint64_t left = marked ? counts.calls : 0; left > 0;) {
        uint64_t position = end - left, skip = position % TC_BLOCK;
        uint64_t stop = left + skip < TC_BLOCK ? left + skip : TC_BLOCK;
        uint64_t cell = atomic_load(ring_cell(circuit, position / TC_BLOCK));
        if (cell >> 32 == (uint32_t)(position / TC_BLOCK)) {
            uint64_t mask = (UINT64_C(1) << stop) - (UINT64_C(1) << skip);
            counts.failed += tc_count_bits(cell & mask);
            counts.slow += tc_count_bits(cell & mask << TC_BLOCK);
        }
        left -= stop - skip;
    }
    return counts;
}

static uint64_t tagged_count(const tc_word *cell, uint64_t tag)
{
    uint64_t word = atomic_load(cell);
    return word >> TC_POSITION_BITS == tag ? word & TC_POSITION_MASK : 0;
}

/* Takes in the next tick too, which a caller that read the clock later may have begun. The position
 * is read last, so that it covers every bad call in the sum. */
static tc_counts sum_buckets(const tc_shared *shared, tc_timeline *timeline, uint64_t period,
                             int64_t last)
{
    tc_counts counts = {0, 0, 0};
    uint64_t oldest = 0;
    bool begun = false;
    for (int64_t tick = last - TC_BUCKETS + 1; timeline && tick <= last + 1; tick++) {
        tc_bucket *bucket = bucket_at(timeline, tick);
        uint64_t tag = bucket_tag(period, tick), first = atomic_load(&bucket->first);
        if (first >> TC_POSITION_BITS != tag)
            continue;
        if (!begun || tc_signed(first - oldest, TC_POSITION_BITS) < 0)
            oldest = first;
        begun = true;
        counts.failed += tagged_count(&bucket->failed, tag);
        counts.slow += tagged_count(&bucket->slow, tag);
    }
    if (begun)
        counts.calls = (tc_window_position(shared) - oldest) & TC_POSITION_MASK;
    return counts;
}

static tc_counts sum(const tc_circuit *circuit, const tc_landing *at)
{
    uint64_t origin = atomic_load(&circuit->shared->origin), period = origin >> TC_POSITION_BITS;
    if (tc_control_closed(at->control) && period != period_tag(at->control))
        return (tc_counts){0, 0, 0};
    return at->length
               ? sum_buckets(circuit->shared, find_timeline(circuit, at->length), period, at->tick)
               : sum_ring(circuit, origin);
}

tc_counts tc_window_read(const tc_circuit *circuit, uint64_t control, double now)
{
    tc_landing at = tc_window_landing(circuit, control, now);
    return sum(circuit, &at);
}

static bool meets(uint64_t bad, uint64_t calls, double rate)
{
    return rate > 0 && (double)bad / (double)calls >= rate;
}

tc_reason tc_window_rate_met(const tc_circuit *circuit, tc_counts counts, uint64_t min_calls)
{
    if (counts.calls == 0 || counts.calls < min_calls)
        return TC_NO_RULE;
    if (meets(counts.failed, counts.calls, circuit->settings.value[TC_FAILURE_RATE]))
        return TC_REASON_FAILURE_RATE;
    if (meets(counts.slow, counts.calls, circuit->settings.value[TC_SLOW_RATE]))
        return TC_REASON_SLOW_RATE;
    return TC_NO_RULE;
}

bool tc_window_count_met(const tc_circuit *circuit, uint64_t failed)
{
    double count = circuit->settings.value[TC_FAILURE_COUNT];
    return count > 0 && (double)failed >= count;
}

/* The failures of a run are the window's newest, so it is enough that the window holds as many. */
bool tc_window_holds_run(const tc_circuit *circuit, const tc_landing *at)
{
    const double *value = circuit->settings.value;
    bool ages = value[TC_WINDOW] != 0 && value[TC_MIN_CALLS] == 0 && value[TC_OUTLIER_STDEV] == 0;
    return !ages || (double)sum(circuit, at).failed >= value[TC_FAILURE_THRESHOLD];
}

/* Lowers `headroom` to a number of further bad calls below which `rate` cannot be met. It rounds
 * down, and holds as the window grows, since more calls only need more bad ones. */
static uint64_t narrow(uint64_t headroom, uint64_t bad, uint64_t calls, double rate)
{
    if (rate <= 0)
        return headroom;
    uint64_t needed = (uint64_t)(rate * (double)calls);
    if (needed == 0)
        needed = 1;
    uint64_t left = needed > bad ? needed - bad : 0;
    return left < headroom ? left : headroom;
}

tc_reason tc_window_judge(tc_circuit *circuit, const tc_landing *at)
{
    const double *value = circuit->settings.value;
    uint64_t min_calls = (uint64_t)value[TC_MIN_CALLS];
    uint64_t trouble = tc_window_trouble(circuit->shared);
    tc_counts counts = sum(circuit, at);

    uint64_t calls = counts.calls > min_calls ? counts.calls : min_calls;
    uint64_t headroom = narrow(TC_HEADROOM_MAX, counts.failed, calls, value[TC_FAILURE_RATE]);
    headroom = narrow(headroom, counts.slow, calls, value[TC_SLOW_RATE]);
    headroom = narrow(headroom, counts.failed, 1, value[TC_FAILURE_COUNT]);
    atomic_store(&circuit->hints.headroom,
                 (uint64_t)tc_window_key(at) << 32 | (uint32_t)(trouble + headroom));
    if (tc_window_count_met(circuit, counts.failed))
        return TC_REASON_FAILURE_COUNT;
    return tc_window_rate_met(circuit, counts, min_calls);
}
