/* Transitions and changes of settings each have a ring, so neither pushes out the other. A third
 * has a copy of each opening from closed, which an outage's failed probes would soon push out of
 * the first. From the top bit down:
 *
 *     event   52 bits of wall-clock microseconds, 4 of kind, 3 of old state, 5 of reason
 *     window  21 bits each of calls, failed and slow: 5 of exponent, 16 of mantissa
 *     seal    32 bits of cause, 16 of order, 16 of a checksum of all the rest; 0 while written
 *     since   51 bits of time, 12 of state, and a 1
 *
 * A limit's entries go with the changes. In place of a cause they have 31 bits of limit and 1 of
 * reason. `limit_noted` is 30 bits of the second when one was last set, a 1, and whether it holds.
 *
 * A writer takes the next place in the ring, so one that dies or pauses costs a place and holds up
 * nobody. The seal keeps a reader from a half-written entry, and its checksum from one that a
 * writer went on with after a whole lap. An order is drawn before its transition's
 * compare-and-swap, and so sorts the entries as they happened, whoever wrote first.
 */
#include "circuit/history.h"

#include "circuit/adaptive.h"
#include "circuit/failures.h"
#include "circuit/window.h"
#include "store/causes.h"

#include <stdio.h>

typedef enum { TRANSITION_RING, CHANGE_RING, OPENING_RING } ring_kind;
enum { TRANSITIONS = TC_TRANSITIONS_KEPT, OPENINGS = TC_OPENINGS_KEPT, CHANGES = TC_CHANGES_KEPT };
enum { TIME_SHIFT = 12, KIND_SHIFT = 8, OLD_SHIFT = 5, COUNT_BITS = 21, MANTISSA = 0xffff };

static const struct {
    uint32_t first, size;
} rings[] = {[TRANSITION_RING] = {0, TRANSITIONS},
             [OPENING_RING] = {TRANSITIONS, OPENINGS},
             [CHANGE_RING] = {TRANSITIONS + OPENINGS, CHANGES}};

static tc_stored_entry *place(const tc_circuit *circuit, ring_kind ring, uint32_t turn)
{
    return tc_entry_place(circuit->shared, rings[ring].first + turn % rings[ring].size);
}

static uint64_t packed(uint64_t count)
{
    uint64_t exponent = 0;
    for (; count > MANTISSA && exponent < 31; count >>= 1)
        exponent++;
    return exponent << 16 | (count & MANTISSA);
}

static uint64_t unpacked(uint64_t bits)
{
    return (bits & MANTISSA) << (bits >> 16 & 31);
}

static uint64_t seal_of(const tc_draft *draft)
{
    uint64_t seal = (uint64_t)draft->cause << 32 | (uint64_t)(uint16_t)draft->order << 16;
    return seal | (tc_mix(tc_mix(tc_mix(seal) ^ draft->event) ^ draft->window) % UINT16_MAX + 1);
}

static tc_draft draft_of(tc_circuit *circuit, tc_entry_kind kind, uint64_t from, tc_reason reason,
                         double now)
{
    tc_counts window = tc_history_window(circuit, from, now);
    return (tc_draft){.event = (uint64_t)tc_os_wall_time() << TIME_SHIFT | kind << KIND_SHIFT |
                               tc_control_state(from) << OLD_SHIFT | reason,
                      .window = packed(window.calls) << 2 * COUNT_BITS |
                                packed(window.failed) << COUNT_BITS | packed(window.slow),
                      .order = atomic_fetch_add(&circuit->shared->history.attempts, 1)};
}

static void write_entry(tc_circuit *circuit, ring_kind ring, const tc_draft *draft)
{
    uint32_t turn = atomic_fetch_add(&circuit->shared->history.written[ring], 1);
    tc_stored_entry *entry = place(circuit, ring, turn);
    atomic_store(&entry->seal, 0);
    atomic_store(&entry->event, draft->event);
    atomic_store(&entry->window, draft->window);
    atomic_store(&entry->seal, seal_of(draft));
}

/* Whether the last failure had a part in the transition. */
static bool follows_failure(const tc_circuit *circuit, tc_reason reason, const tc_draft *draft)
{
    if (tc_reason_state(reason) != TC_OPEN)
        return false;
    switch (reason) {
    case TC_REASON_TRIP:
    case TC_REASON_SLOW_RATE:
    case TC_REASON_STALL_THRESHOLD:
    case TC_REASON_CHECK_FAILED:
        return false;
    case TC_REASON_NO_ANSWERS:   /* perhaps before any call had ended */
    case TC_REASON_PROBE_FAILED: /* or it was slow */
        return tc_failures_in_a_row(circuit) > 0;
    case TC_REASON_FLEET_TRIP: /* perhaps on other hosts' failures alone */
        return unpacked(draft->window >> COUNT_BITS) > 0;
    default:
        return true;
    }
}

tc_draft tc_history_draft(tc_circuit *circuit, uint64_t from, tc_reason reason, double now)
{
    tc_draft draft = draft_of(circuit, TC_ENTRY_TRANSITION, from, reason, now);
    if (follows_failure(circuit, reason, &draft))
        draft.cause = (uint32_t)atomic_load(&circuit->shared->last_error);
    return draft;
}

static uint64_t since_word(tc_state state, int64_t time)
{
    return (uint64_t)time << TC_PAYLOAD_SHIFT | (uint64_t)state << 1 | 1;
}

static bool since_is_of(uint64_t since, tc_state state)
{
    return since % (1 << TC_PAYLOAD_SHIFT) == since_word(state, 0);
}

static bool lacks_time(const tc_circuit *circuit, double now)
{
    return isnan(now) && circuit->settings.value[TC_CLOCK] != 0;
}

/* A state that a deadline brought about began then, however much later someone noticed. */
static int64_t began(uint64_t from, tc_reason reason, double now)
{
    int64_t time = tc_time(now);
    bool due = reason != tc_control_reason(from) && tc_control_due(from, now) == reason;
    return due ? time + tc_control_remaining(from, time) : time;
}

void tc_history_commit(tc_circuit *circuit, const tc_draft *draft, uint64_t from, double now)
{
    tc_stored_history *history = &circuit->shared->history;
    tc_reason reason = draft->event % TC_REASONS;
    tc_state state = tc_reason_state(reason);
    uint64_t since = lacks_time(circuit, now) ? 0 : since_word(state, began(from, reason, now));
    uint64_t old = atomic_load(&history->since);
    while (tc_control_state(atomic_load(&circuit->shared->control)) == state) {
        if (state != TC_HALF_OPEN)
            atomic_store(&history->state_cause, draft->cause);
        if (atomic_compare_exchange_weak(&history->since, &old, since))
            break;
    }
    write_entry(circuit, TRANSITION_RING, draft);
    if (state == TC_OPEN && tc_control_state(from) == TC_CLOSED)
        write_entry(circuit, OPENING_RING, draft);
}

/* A text over TC_CAUSE_MAX bytes is split at spaces into several entries. */
static void note_text(tc_circuit *circuit, tc_entry_kind kind, const char *text, size_t length)
{
    if (circuit->read_only)
        return;
    uint64_t control = atomic_load(&circuit->shared->control);
    for (size_t at = 0, part; at == 0 || at < length; at += part + 1) {
        part = length - at;
        for (size_t end = 1; length - at > TC_CAUSE_MAX && end <= TC_CAUSE_MAX; end++)
            part = text[at + end] == ' ' ? end : part;
        tc_draft draft = draft_of(circuit, kind, control, tc_control_reason(control), TC_NOW);
        draft.cause = tc_causes_put(circuit->store, text + at, part);
        write_entry(circuit, CHANGE_RING, &draft);
    }
}

/* Writes "cooldown=5 shadow=true", or without values only the names. */
static void note_settings(tc_circuit *circuit, tc_entry_kind kind, const tc_settings *changes,
                          uint64_t which)
{
    char text[TC_BREAKER_SETTINGS * 48];
    size_t length = 0;
    for (tc_setting i = 0; i < TC_BREAKER_SETTINGS; i++) {
        if (!(which >> i & 1))
            continue;
        tc_value value = tc_setting_value(i, changes->value[i]);
        char shown[26] = "";
        if (kind == TC_ENTRY_SET && value.type == TC_VALUE_BOOLEAN)
            snprintf(shown, sizeof shown, "=%s", value.number != 0 ? "true" : "false");
        else if (kind == TC_ENTRY_SET)
            snprintf(shown, sizeof shown, value.type == TC_VALUE_OFF ? "=off" : "=%.15g",
                     value.number);
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%.20s%s",
                                   length ? " " : "", tc_setting_name(i), shown);
    }
    if (length)
        note_text(circuit, kind, text, length);
}

void tc_history_note_override(tc_circuit *circuit, const tc_settings *old, const tc_settings *new)
{
    uint64_t set = new->given & ~old->given;
    for (int i = 0; i < TC_BREAKER_SETTINGS; i++)
        set |= new->given &(uint64_t)(old->value[i] != new->value[i]) << i;
    note_settings(circuit, TC_ENTRY_UNSET, old, old->given & ~new->given);
    note_settings(circuit, TC_ENTRY_SET, new, set);
}

/* A limit that comes and goes is noted once a minute. The one that follows every opening is no news
 * until it refuses a call. */
bool tc_history_note_limit(tc_circuit *circuit, uint64_t control, bool refuses, int64_t time,
                           tc_entry_kind *kind)
{
    enum { HOLDS = 1, EVER = 2, SECOND = 4, PAUSE = 60 * SECOND };
    tc_half *noted = &circuit->shared->history.limit_noted;
    uint32_t old = atomic_load(noted), new = old & ~(uint32_t)HOLDS, cause = 0;
    bool holds = tc_adaptive_has_limit(&circuit->shared->adaptive);
    if (holds == (old & HOLDS))
        return false;
    if (holds) {
        tc_stats stats = {.state = TC_CLOSED};
        tc_adaptive_read(circuit, &stats);
        double limit = stats.value[TC_STAT_LIMIT];
        bool recovering = stats.value[TC_STAT_LIMIT_REASON] == TC_LIMIT_RECOVERING;
        new = (uint32_t)tc_tick(time, 1000000) * SECOND | EVER | HOLDS;
        if (isnan(limit) || (recovering && !refuses) || (old && new - old < PAUSE))
            return false;
        cause = (uint32_t)fmin(limit, INT32_MAX) << 1 | recovering;
    }
    if (!atomic_compare_exchange_strong(noted, &old, new))
        return false;
    *kind = holds ? TC_ENTRY_LIMIT_SET : TC_ENTRY_LIMIT_LIFTED;
    tc_draft draft =
        draft_of(circuit, *kind, control, tc_control_reason(control), tc_seconds(time));
    draft.cause = cause;
    write_entry(circuit, CHANGE_RING, &draft);
    return true;
}

void tc_history_start(tc_circuit *circuit, double now)
{
    uint64_t none = 0;
    if (lacks_time(circuit, now) || atomic_load(&circuit->shared->history.since))
        return;
    tc_state state = tc_control_state(atomic_load(&circuit->shared->control));
    atomic_compare_exchange_strong(&circuit->shared->history.since, &none,
                                   since_word(state, tc_time(now)));
}

static bool read_entry(const tc_stored_entry *stored, tc_draft *draft)
{
    uint64_t seal = atomic_load(&stored->seal);
    *draft = (tc_draft){atomic_load(&stored->event), atomic_load(&stored->window),
                        (uint32_t)(seal >> 32), (uint16_t)(seal >> 16)};
    return seal == seal_of(draft) && seal == atomic_load(&stored->seal) &&
           (draft->event >> OLD_SHIFT & 7) < TC_STATES &&
           (draft->event >> KIND_SHIFT & 15) <= TC_ENTRY_LIMIT_LIFTED;
}

/* Reads a ring's whole entries, oldest first, and returns how many. */
static size_t read_ring(const tc_circuit *circuit, ring_kind ring, tc_draft *out)
{
    size_t count = 0;
    uint32_t size = rings[ring].size;
    bool sorts = ring != OPENING_RING; /* orders may wrap in the course of one outage */
    uint32_t oldest = atomic_load(&circuit->shared->history.written[ring]) % size;
    for (uint32_t i = 0; i < size; i++) {
        tc_draft draft;
        if (!read_entry(place(circuit, ring, oldest + i), &draft))
            continue;
        size_t at = count++;
        for (; sorts && at > 0 && tc_signed(out[at - 1].order - draft.order, 16) > 0; at--)
            out[at] = out[at - 1];
        out[at] = draft;
    }
    return count;
}

/* A time window would age to nothing while no calls enter it, so each transition hands it on. */
tc_counts tc_history_window(const tc_circuit *circuit, uint64_t control, double now)
{
    tc_state state = tc_control_state(control);
    if (state == TC_DISABLED || tc_from_earlier_boot(circuit))
        return (tc_counts){0, 0, 0};
    if ((state == TC_OPEN || state == TC_HALF_OPEN) && circuit->window) {
        tc_draft drafts[TRANSITIONS];
        size_t count = read_ring(circuit, TRANSITION_RING, drafts);
        if (count && tc_reason_state(drafts[count - 1].event % TC_REASONS) != TC_CLOSED) {
            uint64_t window = drafts[count - 1].window;
            return (tc_counts){.calls = unpacked(window >> 2 * COUNT_BITS),
                               .failed = unpacked(window >> COUNT_BITS),
                               .slow = unpacked(window)};
        }
    }
    return tc_window_read(circuit, control, now);
}

/* Reads the last transitions, behind the openings that they no longer include. An opening is copied
 * after its transition is written, and read before, so one that is missing there is older. */
static size_t read_transitions(const tc_circuit *circuit, tc_draft *out)
{
    tc_draft openings[OPENINGS], latest[TRANSITIONS];
    size_t opening_count = read_ring(circuit, OPENING_RING, openings);
    size_t latest_count = read_ring(circuit, TRANSITION_RING, latest), count = 0;
    for (size_t i = 0; i < opening_count; i++) {
        bool included = false;
        for (size_t j = 0; j < latest_count; j++)
            included |=
                latest[j].event == openings[i].event && latest[j].order == openings[i].order;
        if (!included)
            out[count++] = openings[i];
    }
    for (size_t j = 0; j < latest_count; j++)
        out[count++] = latest[j];
    return count;
}

static void describe(const tc_circuit *circuit, const tc_draft *draft, tc_history_entry *entry)
{
    static const char *const changes[] = {[TC_ENTRY_SET] = "set",
                                          [TC_ENTRY_UNSET] = "unset",
                                          [TC_ENTRY_LIMIT_SET] = "limit_set",
                                          [TC_ENTRY_LIMIT_LIFTED] = "limit_lifted"};
    tc_reason reason = draft->event % TC_REASONS;
    tc_entry_kind kind = draft->event >> KIND_SHIFT & 15;
    const char *change = changes[kind];
    *entry = (tc_history_entry){.time = tc_seconds((int64_t)(draft->event >> TIME_SHIFT)),
                                .old = (tc_state)(draft->event >> OLD_SHIFT & 7),
                                .new = tc_reason_state(reason),
                                .reason = change ? change : tc_reason_name(reason),
                                .calls = unpacked(draft->window >> 2 * COUNT_BITS)};
    entry->failure_rate = tc_window_rate(unpacked(draft->window >> COUNT_BITS), entry->calls);
    entry->slow_rate = tc_window_rate(unpacked(draft->window), entry->calls);
    if (kind == TC_ENTRY_LIMIT_SET)
        snprintf(entry->cause, sizeof entry->cause, "limit=%u %s", (unsigned)(draft->cause >> 1),
                 tc_limit_reason_name(draft->cause & 1));
    else
        tc_causes_get(circuit->store, draft->cause, entry->cause);
}

void tc_history_read(const tc_circuit *circuit, tc_history *history)
{
    tc_draft transitions[OPENINGS + TRANSITIONS], changes[CHANGES];
    const tc_draft *transition = transitions, *change = changes;
    const tc_draft *transitions_end = transitions + read_transitions(circuit, transitions);
    const tc_draft *changes_end = changes + read_ring(circuit, CHANGE_RING, changes);
    history->count = 0;
    while (transition < transitions_end || change < changes_end) {
        bool changed_first = transition == transitions_end ||
                             (change < changes_end && change->event < transition->event);
        describe(circuit, changed_first ? change++ : transition++,
                 &history->entries[history->count++]);
    }
}

/* For a state that has outlasted a reboot, which only the wall clock spans. */
static double age_by_wall_clock(const tc_circuit *circuit, uint64_t control)
{
    tc_draft drafts[TRANSITIONS];
    size_t count = read_ring(circuit, TRANSITION_RING, drafts);
    if (!count || !tc_control_manual(control) ||
        drafts[count - 1].event % TC_REASONS != tc_control_reason(control))
        return NAN;
    int64_t age = tc_os_wall_time() - (int64_t)(drafts[count - 1].event >> TIME_SHIFT);
    return age > 0 ? tc_seconds(age) : 0;
}

double tc_history_state_age(const tc_circuit *circuit, uint64_t control, tc_state shown, double now)
{
    uint64_t since = atomic_load(&circuit->shared->history.since);
    if (lacks_time(circuit, now))
        return NAN;
    bool overdue = shown != tc_control_state(control);
    if (tc_from_earlier_boot(circuit) || (!overdue && !since_is_of(since, shown)))
        return age_by_wall_clock(circuit, control);
    /* The time lies in `since` where a deadline does in a control word. */
    int64_t age = -tc_control_remaining(overdue ? control : since, tc_time(now));
    return age > 0 ? tc_seconds(age) : 0;
}
