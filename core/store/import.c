/* Workers of the old release may be writing the file while it is read, and it may be damaged. So
 * every number that leads elsewhere is read once and checked, and whatever fails a check is left
 * out. Most words have kept their encoding, and are copied. */
#include "store/import.h"

#include "store/causes.h"
#include "store/control.h"
#include "store/directory.h"
#include "store/file.h"
#include "store/format2.h"
#include "store/liveness.h"
#include "store/overrides.h"
#include "store/ring.h"
#include "store/slot.h"
#include "values/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER, INDEX, SLOTS, ARENA, RESERVE, SPARES, EXTRAS, ENTRIES, UNUSED, CAUSES = 11, PARTS };

typedef struct {
    const char *base;
    unsigned format;
    uint32_t capacity, slots, units, causes;
    size_t at[PARTS + 1];
} old_file;

static old_file plan_for(uint32_t capacity, unsigned format)
{
    const size_t unit = OLD_UNIT_WORDS * sizeof(uint64_t);
    uint32_t slots = tc_slots_for(capacity), units = capacity < 64 ? 512 : 8 * capacity;
    uint32_t reserve = (1 + capacity / 256) * OLD_LARGE_RING_UNITS;
    uint32_t causes = capacity < 1024 ? 256 : capacity / 4;
    const size_t sizes[PARTS] = {sizeof(old_header),
                                 (size_t)16 * capacity,
                                 sizeof(old_slot) * capacity,
                                 unit * units,
                                 unit * reserve,
                                 sizeof(old_slot) * (slots - capacity),
                                 sizeof(old_extra) * slots,
                                 sizeof(old_entry) * slots,
                                 (size_t)16 * capacity,           /* the buckets of the directory */
                                 (size_t)8 * ((units + 63) / 64), /* which units were lanes */
                                 (size_t)8 * (1 + 2 * ((slots + 63) / 64)) *
                                     OLD_ROWS, /* what each process held */
                                 sizeof(tc_cause_cell) * causes};
    old_file old = format == 1
                       ? (old_file){NULL, format, capacity, capacity, units, 0, {0}}
                       : (old_file){NULL, format, capacity, slots, units + reserve, causes, {0}};
    for (int part = 0; part < PARTS; part++)
        old.at[part + 1] = old.at[part] + (sizes[part] + TC_LINE - 1) / TC_LINE * TC_LINE;
    return old;
}

static const void *part_of(const old_file *old, int part)
{
    return old->base + old->at[part];
}

/* NULL unless that many units from the reference lie inside the arena. */
static const uint64_t *units_at(const old_file *old, uint32_t reference, uint32_t count)
{
    if (reference == 0 || (uint64_t)reference - 1 + count > old->units)
        return NULL;
    return (const uint64_t *)part_of(old, ARENA) + (size_t)(reference - 1) * OLD_UNIT_WORDS;
}

/* The image is not yet shared. */
static void copy_words(void *to, const uint64_t *from, size_t count)
{
    memcpy(to, from, count * sizeof *from);
}

static double as_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t mix_in(uint64_t sum, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum = tc_mix(sum ^ words[i]) + 1;
    return sum;
}

/* ---- One breaker -------------------------------------------------------------------------- */

/* Every value was saved, and not which had been named. Those are taken as named without which the
 * breaker would be another. `adaptive` is tried last, so that it alone names the old defaults. */
static bool read_settings(const old_slot *slot, const old_extra *extra, unsigned copy,
                          tc_settings *settings)
{
    const uint64_t *values = slot->settings[copy].values;
    if (slot->settings[copy].checksum != mix_in(1, values, OLD_SETTINGS_IN_SLOT))
        return false;
    tc_settings all, none;
    tc_error unreported;
    tc_settings_init(&all, TC_FOR_BREAKER);
    tc_settings_init(&none, TC_FOR_BREAKER);
    for (int i = 0; i < OLD_SETTINGS; i++) {
        int later = i - OLD_SETTINGS_IN_SLOT;
        if (!tc_settings_put(&all, (tc_setting)i,
                             as_double(later < 0 ? values[i] : extra->settings[copy][later])))
            return false;
    }
    tc_settings_resolve(settings, &all, &none, NULL, &unreported);
    for (int i = OLD_SETTINGS - 1; i >= 0; i--) {
        tc_settings fewer = *settings;
        fewer.given &= ~(UINT64_C(1) << (TC_ADAPTIVE + i) % OLD_SETTINGS);
        if (tc_settings_finish(&fewer, &unreported) && tc_settings_equal(&fewer, settings))
            *settings = fewer;
    }
    return true;
}

static void import_window(const old_file *old, const old_slot *slot, tc_shared *shared,
                          tc_slot_cells *cells)
{
    const uint64_t *ring = slot->window;
    size_t count = OLD_SMALL_RING;
    if (slot->shape > OLD_SHAPE_TIMED) {
        cells->timed.timelines[0].length = slot->shape - OLD_SHAPE_TIMED;
        cells->timed.timelines[0].last_use = 1;
        copy_words(cells->timed.timelines[0].buckets, slot->window, OLD_SMALL_RING);
        count = 0;
    } else if (slot->shape > OLD_SMALL_WINDOW) {
        ring = units_at(old, slot->large_ring, OLD_LARGE_RING_UNITS);
        count = ring ? OLD_LARGE_RING_UNITS * OLD_UNIT_WORDS : 0;
    }
    tc_ring_move(shared, (const tc_word *)ring, count, cells->ring, TC_RING_CELLS);
}

static void import_history(const old_slot *slot, const old_extra *extra, tc_shared *shared)
{
    tc_stored_history *history = &shared->history;
    history->since = extra->since;
    history->state_cause = extra->state_cause;
    history->attempts = extra->attempts;
    for (int ring = 0; ring < 3; ring++)
        history->written[ring] = extra->written[ring];
    for (unsigned at = 0; at < TC_HISTORY_MAX; at++)
        copy_words(tc_entry_place(shared, at),
                   at < OLD_OWN_ENTRIES ? extra->entries[at]
                                        : slot->shards[at - OLD_OWN_ENTRIES].entry,
                   3);
}

/* Each old bucket goes into the last of the finer ones that it spans, and none counts as recent. */
static void import_latency(const old_slot *slot, const old_extra *extra, tc_shared *shared)
{
    tc_histogram *histogram = &shared->latency;
    for (int shard = 0; shard < TC_SHARDS; shard++)
        histogram->micros += slot->shards[shard].micros;
    for (int i = 0; i < TC_DURATION_BUCKETS; i++) {
        uint64_t calls = i < OLD_QUICK_BUCKETS ? 0 : extra->longer[i - OLD_QUICK_BUCKETS];
        for (int shard = 0; i < OLD_QUICK_BUCKETS && shard < TC_SHARDS; shard++)
            calls += slot->shards[shard].quick[i];
        unsigned bucket = tc_bucket_of(tc_duration_bounds[i].micros);
        histogram->calls[bucket] = calls;
        histogram->marks[bucket] = calls << 32 | (uint32_t)calls;
    }
    double odds = as_double(extra->adaptive[OLD_FAILURE_ODDS]);
    if (as_double(extra->adaptive[OLD_ROUNDS]) > 0)
        tc_adaptive_assume(&shared->adaptive, as_double(extra->adaptive[OLD_LATENCY]),
                           odds > 0 ? odds / (1 + odds) : 0);
}

static void import_state(const old_slot *slot, const old_extra *extra, tc_shared *shared)
{
    shared->control = slot->control;
    shared->origin = slot->origin;
    shared->serials = slot->serials;
    shared->down_order = slot->down_order;
    shared->closed_at = slot->closed_at;
    shared->role = extra->role;
    shared->checked = extra->checked;
    shared->bad = slot->bad;
    shared->failed = slot->failed;
    shared->slow = slot->slow;
    shared->streak = slot->streak;
    shared->run = extra->run;
    shared->last_error = extra->last_error;
    for (int shard = 0; shard < TC_SHARDS; shard++)
        shared->shards[shard].good = slot->shards[shard].good;
    shared->other_successes = slot->other_counts[0];
    shared->other_failures = slot->other_counts[1];
    shared->other_slow = slot->other_counts[2];
    shared->ignored = slot->other_counts[3];
    shared->rejected = shared->taken_rejected = slot->other_counts[4];
    shared->opened = slot->other_counts[5];
    copy_words(shared->forgotten, extra->forgotten, 6);
    shared->taken_calls = slot->taken[0];
    shared->taken_failed = slot->taken[1];
    shared->taken_slow = slot->taken[2];
    shared->taken_at = slot->taken[3];
    shared->synced_at = slot->taken[4];
    shared->tally = slot->tally;
    /* A probe that is running belongs to a worker that will never report to the new file. */
    for (int i = 0; i < TC_PROBES_MAX; i++)
        shared->probes[i] = slot->probes[i] >> 63 ? slot->probes[i] : 0;
    shared->ramp_sum = extra->ramp_sum;
    shared->retry_balance = extra->retry_balance;
    shared->retry_counted = extra->retry_counted;
}

static void import_breaker(tc_store *store, const old_file *old, uint32_t index)
{
    const old_slot slot = index < old->capacity
                              ? ((const old_slot *)part_of(old, SLOTS))[index]
                              : ((const old_slot *)part_of(old, SPARES))[index - old->capacity];
    if (slot.length == 0 || slot.length > TC_NAME_MAX ||
        slot.hash != tc_name_hash(store, slot.name, slot.length) ||
        tc_control_reason(slot.control) == TC_REASON_REMOVED)
        return;
    bool like_a_member = slot.name[slot.length - 1] == ']' && memchr(slot.name, '[', slot.length);
    uint64_t use = OLD_NAMED | (like_a_member ? TC_KIND_UNSURE : TC_KIND_PLAIN);
    old_extra extra = {0};
    if (old->format > 1) {
        use = ((const old_entry *)part_of(old, ENTRIES))[index].use;
        extra = ((const old_extra *)part_of(old, EXTRAS))[index];
    }
    uint32_t made = use & OLD_NAMED
                        ? tc_directory_add(store, slot.name, slot.length, (tc_kind)(use & OLD_KIND),
                                           use & OLD_LEFT, use >> OLD_USE_SHIFT)
                        : TC_NONE;
    if (made == TC_NONE)
        return;
    tc_shared *shared = &store->slots[made].shared;
    store->slots[made].boot = slot.boot;
    import_state(&slot, &extra, shared);
    import_window(old, &slot, shared, &store->cells[made]);
    import_history(&slot, &extra, shared);
    import_latency(&slot, &extra, shared);
    tc_settings settings;
    if (read_settings(&slot, &extra, slot.newest & 1, &settings) ||
        read_settings(&slot, &extra, !(slot.newest & 1), &settings))
        tc_slot_save(store, made, 0, &settings);
}

/* ---- What belongs to the whole store ------------------------------------------------------ */

static void import_causes(tc_store *store, const old_file *old)
{
    for (size_t i = 0; i < old->causes; i++) {
        char text[TC_CAUSE_MAX + 1] = "";
        memcpy(text, (const char *)part_of(old, CAUSES) + i * sizeof(tc_cause_cell) + 8,
               TC_CAUSE_MAX);
        tc_causes_put(store, text, strlen(text));
    }
}

/* A table has three copies, each an owner, a checksum, a length in words, and the rows. A row is a
 * word with 32 bits for its settings, 8 for the name's length and 1 for "from the fleet"; then the
 * name in whole words; and then a double for each setting. */
static bool import_overrides(const old_file *old, const old_header *header, tc_document *document,
                             tc_error *error)
{
    enum { CHECKSUM = 1, LENGTH, ROWS, WORDS = OLD_TABLE_UNITS * OLD_UNIT_WORDS };
    const uint64_t *copies = units_at(old, header->overrides, 3 * OLD_TABLE_UNITS);
    uint64_t table[WORDS], revision = header->overrides_revision;
    if (!copies)
        return true;
    copy_words(table, copies + revision % 4 % 3 * WORDS, WORDS);
    uint64_t length = table[LENGTH];
    if (length > WORDS - ROWS ||
        table[CHECKSUM] != mix_in(tc_mix(revision << 32 | length) + 1, table + ROWS, length))
        return true;
    for (size_t at = ROWS; at < ROWS + length;) {
        uint32_t settings = (uint32_t)table[at];
        tc_override row = {.length = (uint8_t)(table[at] >> 32), .from_fleet = table[at] >> 40 & 1};
        const uint64_t *name = &table[at + 1];
        size_t value = at + 1 + (row.length + 7) / 8;
        at = value + tc_count_bits(settings);
        if (at > ROWS + length)
            break;
        memcpy(row.name, name, row.length);
        tc_settings_init(&row.changes, TC_FOR_BREAKER);
        for (int i = 0; i < OLD_SETTINGS; i++) {
            if (settings >> i & 1)
                tc_settings_put(&row.changes, (tc_setting)i, as_double(table[value++]));
        }
        if (!tc_overrides_put(document, &row, error))
            return false;
    }
    return true;
}

/* Lists were never dropped, so there may be more than fit, of pools that are long gone. The newest
 * come first. */
static bool import_host_list(const tc_store *store, const old_file *old, const old_host_list *list,
                             tc_document *document, tc_error *error)
{
    enum { SIZE, CHECKSUM, BYTES };
    uint32_t buffer = (uint32_t)list->buffers[list->head & 1], units = UINT32_C(1) << buffer % 32;
    const uint64_t *words = (uint32_t)list->head ? units_at(old, buffer / 32, units) : NULL;
    size_t size = words ? (uint32_t)words[SIZE] : 0;
    if (size == 0 || size > ((size_t)units * OLD_UNIT_WORDS - BYTES) * 4)
        return true;
    unsigned char *bytes = tc_allocate(size + 4, error);
    if (!bytes)
        return false;
    uint64_t sum = 1;
    for (size_t at = 0; at < size; at += 4)
        memcpy(bytes + at, &(uint32_t){(uint32_t)words[BYTES + at / 4]}, 4);
    for (size_t at = 0; at < size; at++)
        sum = tc_mix(sum ^ bytes[at]) + 1;
    size_t before = document->size;
    bool done = (uint32_t)sum != (uint32_t)words[CHECKSUM] ||
                tc_document_put(document, (tc_item){&list->hash, bytes, 8, size}, error);
    if (!tc_document_fits(store, TC_HOST_LISTS, document))
        document->size = before;
    free(bytes);
    return done;
}

static bool import_documents(tc_store *store, const old_file *old, const old_header *header,
                             tc_error *error)
{
    tc_document documents[TC_DOCUMENTS] = {{0}};
    bool done = import_overrides(old, header, &documents[TC_OVERRIDES], error);
    const uint64_t *unit = units_at(old, header->host_lists, 1);
    for (uint32_t steps = 0; done && unit && steps < old->units; steps++) {
        old_host_list list;
        memcpy(&list, unit, sizeof list);
        done = import_host_list(store, old, &list, &documents[TC_HOST_LISTS], error);
        unit = units_at(old, list.next, 1);
    }
    for (tc_document_kind kind = 0; kind < TC_DOCUMENTS; kind++) {
        if (done)
            tc_document_write(store, kind, &documents[kind]);
        free(documents[kind].bytes);
    }
    return done;
}

bool tc_import_read(tc_store *store, unsigned format, uint64_t size, tc_error *error)
{
    old_file old = plan_for(store->capacity, format);
    /* An upgrade to format 2 that was killed left a file of format 1 with the larger size. */
    size_t expected = old.at[format == 1 && size != old.at[PARTS] ? RESERVE : PARTS];
    if (!tc_file_has_size(store, size, expected, error) || !tc_file_blank(store, error))
        return false;
    void *base = tc_os_map(&store->file, expected, false);
    if (!base)
        return tc_store_fail(store, "mapped", error);
    old.base = base;
    const old_header header = *(const old_header *)base;
    /* First, since an old worker may soon reuse the copies that this header names. */
    bool done = format == 1 || import_documents(store, &old, &header, error);
    store->header->uses = header.uses;
    store->header->down_orders = header.down_orders;
    for (uint32_t index = 0; index < header.slots_used && index < old.slots; index++)
        import_breaker(store, &old, index);
    import_causes(store, &old);
    tc_os_unmap(base, expected);
    return done;
}

/* ---- Replacing the file ------------------------------------------------------------------- */

static bool still_at(const tc_store *store, const char *path)
{
    tc_file_id id;
    return tc_os_identify(path, &id) && tc_same_file(id, store->file.id);
}

/* Importers take turns by a lock on the old file, just past its workers' bytes. Otherwise a second
 * could replace the file that the first has begun to use. */
bool tc_import_replace(tc_store *store, const char *path, tc_access access, unsigned format,
                       uint64_t size, tc_error *error)
{
    enum { PAUSE = 5000, PAUSES = 2000 }; /* microseconds, and ten seconds of them */
    if (access == TC_STORE_ATTACH && tc_anyone_alive(store) && still_at(store, path))
        return tc_fail(error, TC_ERROR_FORMAT,
                       "store %s is in use by workers of an earlier release, which would not see "
                       "a change made by this one; restart them first, or use that release's "
                       "command",
                       store->quoted_path);
    tc_os_life_lock turn;
    for (int waits = 0; !tc_os_life_lock_take(&turn, &store->file, UINT64_C(1) << TC_TICKET_BITS);
         waits++) {
        int cause = errno;
        if (!still_at(store, path))
            return true;
        errno = cause;
        if ((cause != EAGAIN && cause != EACCES) || waits == PAUSES)
            return tc_store_fail(store, "locked, to bring it up from an earlier format", error);
        tc_os_sleep(PAUSE);
    }
    bool done = !still_at(store, path) ||
                (tc_import_read(store, format, size, error) &&
                 (tc_os_replace(path, &store->file, store->header, store->size) ||
                  tc_store_fail(store,
                                "brought up from an earlier format, which takes a new file in its "
                                "folder, with the same group, in its place",
                                error)));
    tc_os_life_lock_drop(&turn);
    return done;
}
