/* Each slot has an entry, and the entries are the whole index. From the top bit down:
 *
 *     40 bits  the serial number of its last use
 *     20 bits  of the name's hash
 *      4 bits  flags, and the kind
 *
 * A search reads the entries from where the name hashes to, and a new name takes the first slot it
 * can from there. So a name that is there is found soon, and one that is not costs a reading of
 * them all. No entry depends on another, and one write adds or drops a name.
 *
 * Holding a slot and reusing it meet at the entry. A holder sets its byte and then swaps the entry
 * for a later use. One who would reuse the slot reads the entry, finds no byte set, and then swaps
 * it. So either that one sees the byte, or one of the two swaps fails.
 */
#include "store/directory.h"

#include "store/boot.h"
#include "store/control.h"
#include "store/lock.h"
#include "store/processes.h"
#include "store/slot.h"
#include "values/text.h"

#include <stdlib.h>
#include <string.h>

enum { KIND = 3, NAMED = 1 << 2, LEFT = 1 << 3, HASH_SHIFT = 4, USE_SHIFT = 24 };
enum { NAME_BITS = ((1 << USE_SHIFT) - (1 << HASH_SHIFT)) | NAMED };

/* How many slots are compared to choose one to reuse, and the most that a group's key looks at. */
enum { SAMPLE = 64, KEY_REACH = 2048 };

uint64_t tc_name_hash(const tc_store *store, const char *name, size_t length)
{
    uint64_t hash = store->seed;
    for (size_t i = 0; i < length; i++)
        hash = tc_mix(hash ^ (unsigned char)name[i]) + 1;
    return hash | 1;
}

static uint64_t name_bits(uint64_t hash)
{
    return (hash & NAME_BITS) | NAMED;
}

static uint32_t home_of(const tc_store *store, uint64_t hash)
{
    return (uint32_t)((hash >> 32) % store->slot_count);
}

static uint32_t after(const tc_store *store, uint32_t slot)
{
    return slot + 1 < store->slot_count ? slot + 1 : 0;
}

static uint64_t next_use(tc_store *store)
{
    return (atomic_fetch_add(&store->header->uses, 1) + 1) << USE_SHIFT;
}

/* Marks the slot as used just now, and changes its flags. Fails if it has no name. */
static bool touch(tc_store *store, uint32_t slot, uint64_t clear, uint64_t set)
{
    uint64_t entry = atomic_load(&store->entries[slot]);
    while (entry & NAMED) {
        uint64_t used = next_use(store) | (entry % (1 << USE_SHIFT) & ~clear) | set;
        if (atomic_compare_exchange_strong(&store->entries[slot], &entry, used))
            return true;
    }
    return false;
}

static tc_kind kind_of(const tc_store *store, uint32_t slot)
{
    return (tc_kind)(atomic_load(&store->entries[slot]) & KIND);
}

static tc_reason reason_of(const tc_store *store, uint32_t slot)
{
    return tc_control_shown(atomic_load(&store->slots[slot].shared.control),
                            tc_slot_from_earlier_boot(store, slot), TC_NOW);
}

/* A name that was removed keeps its slot, since a worker may have a handle on it. */
static bool is_listed(const tc_store *store, uint32_t slot)
{
    return (atomic_load(&store->entries[slot]) & NAMED) &&
           tc_control_reason(atomic_load(&store->slots[slot].shared.control)) != TC_REASON_REMOVED;
}

bool tc_directory_current(const tc_store *store, uint32_t slot, const char *name, size_t length)
{
    return (atomic_load(&store->entries[slot]) & NAMED) &&
           tc_name_is(&store->slots[slot].name, name, length);
}

/* ---- Holding a name ----------------------------------------------------------------------- */

/* Needs tc_os_lock. The name is compared once the slot can no longer be reused. */
static bool hold_slot(tc_hold *hold, uint32_t slot)
{
    tc_hold_take(hold, slot);
    if ((hold->store->read_only || touch(hold->store, slot, 0, 0)) &&
        tc_directory_current(hold->store, slot, hold->name, hold->length))
        return true;
    tc_hold_drop(hold);
    return false;
}

static bool hold_name(tc_hold *hold)
{
    const tc_store *store = hold->store;
    uint64_t hash = tc_name_hash(store, hold->name, hold->length);
    uint32_t slot = home_of(store, hash);
    bool held = false;
    for (uint32_t left = store->slot_count; left > 0 && !held; left--, slot = after(store, slot)) {
        if ((atomic_load(&store->entries[slot]) & NAME_BITS) == name_bits(hash)) {
            tc_os_lock();
            held = hold_slot(hold, slot);
            tc_os_unlock();
        }
    }
    return held;
}

static bool join(tc_store *store, tc_error *error)
{
    tc_os_lock();
    bool joined = store->read_only || tc_process_join(store, error);
    tc_os_unlock();
    return joined;
}

/* A command must work even if the store has no row for it, and then holds no more than a view. */
bool tc_directory_find(tc_hold *hold, tc_error *error)
{
    join(hold->store, error);
    if (hold_name(hold) && is_listed(hold->store, hold->slot))
        return true;
    tc_directory_let_go(hold);
    char quoted[TC_QUOTED];
    return tc_fail(error, TC_ERROR_MISSING, "store %s has no breaker named %s",
                   hold->store->quoted_path,
                   tc_quote(quoted, sizeof quoted, hold->name, hold->length));
}

void tc_directory_let_go(tc_hold *hold)
{
    tc_os_lock();
    if (hold->slot != TC_NONE && (hold->bits & TC_SERVED))
        touch(hold->store, hold->slot, 0, 0);
    tc_hold_drop(hold);
    tc_os_unlock();
}

/* The parent may let go at any moment, and another name then take the slot. */
void tc_directory_after_fork(tc_store *store)
{
    tc_error unreported;
    tc_process_leave(store, true);
    bool asked = false, joined = false;
    for (uint32_t slot = 0; slot < store->slot_count; slot++) {
        tc_hold *hold = store->own_holds[slot];
        if (!hold)
            continue;
        store->own_holds[slot] = NULL;
        joined = asked ? joined : tc_process_join(store, &unreported);
        asked = true;
        for (tc_hold *next; hold; hold = next) {
            next = hold->next;
            hold->slot = TC_NONE;
            if (joined)
                hold_slot(hold, slot);
        }
    }
}

/* ---- Making a name ------------------------------------------------------------------------ */

/* What reusing a slot would lose, least first. */
typedef enum { NOTHING, COUNTS, PROBING, COOLDOWN, TOO_MUCH } loss;

typedef struct {
    uint32_t slot;
    uint64_t entry;
    loss loss;
} vacancy;

static loss loss_of(const tc_store *store, uint32_t slot)
{
    static const loss losses[TC_STATES] = {[TC_CLOSED] = COUNTS,
                                           [TC_HALF_OPEN] = PROBING,
                                           [TC_OPEN] = COOLDOWN,
                                           [TC_FORCED_OPEN] = TOO_MUCH,
                                           [TC_DISABLED] = TOO_MUCH};
    char name[TC_NAME_MAX];
    if (!tc_directory_name(store, slot, name))
        return NOTHING; /* removed or damaged */
    return kind_of(store, slot) == TC_KIND_PLAIN ? TOO_MUCH
                                                 : losses[tc_reason_state(reason_of(store, slot))];
}

/* The least loss, and then the longest idle, among the named slots that nobody holds. The loss is
 * read after the holds, as the last holder may have forced the breaker open before it left. */
static vacancy find_unused(tc_store *store, uint32_t slot, tc_kind kind)
{
    vacancy best = {TC_NONE, 0, TOO_MUCH};
    uint32_t reach =
        kind == TC_KIND_KEY && store->slot_count > KEY_REACH ? KEY_REACH : store->slot_count;
    for (uint32_t seen = 0; seen < reach && (seen < SAMPLE || best.loss > COUNTS); seen++) {
        uint64_t entry = atomic_load(&store->entries[slot]);
        if ((entry & NAMED) && !tc_holders(store, slot, TC_HELD, 1)) {
            loss its = loss_of(store, slot);
            if (its < best.loss || (its == best.loss && entry < best.entry))
                best = (vacancy){slot, entry, its};
        }
        slot = after(store, slot);
    }
    return best;
}

static vacancy find_free(const tc_store *store, uint32_t slot)
{
    for (uint32_t left = store->slot_count; left > 0; left--, slot = after(store, slot)) {
        uint64_t entry = atomic_load(&store->entries[slot]);
        if (!(entry & NAMED))
            return (vacancy){slot, entry, NOTHING};
    }
    return (vacancy){TC_NONE, 0, TOO_MUCH};
}

static uint32_t count_named(const tc_store *store)
{
    uint32_t named = 0;
    for (uint32_t slot = 0; slot < store->slot_count; slot++)
        named += (atomic_load(&store->entries[slot]) & NAMED) != 0;
    return named;
}

/* A few spare slots lie beyond the capacity. They stand in for names that were removed but are
 * still held, and for groups' keys, whose number callers choose, and which therefore must not crowd
 * out a breaker. */
static bool may_use_spare(const tc_store *store, tc_kind kind)
{
    uint32_t rivals = 0;
    for (uint32_t slot = 0; slot < store->slot_count; slot++)
        rivals +=
            (kind == TC_KIND_KEY || kind_of(store, slot) != TC_KIND_KEY) && is_listed(store, slot);
    return rivals < store->capacity;
}

/* Gives a slot without a name, or TC_NONE. */
static uint32_t make_room(tc_store *store, uint32_t home, tc_kind kind)
{
    vacancy found;
    do {
        bool full = count_named(store) >= store->capacity;
        found = full ? find_unused(store, home, kind) : find_free(store, home);
        if (found.slot == TC_NONE) {
            found = find_free(store, home);
            if (found.slot == TC_NONE || !may_use_spare(store, kind))
                return TC_NONE;
        }
    } while (!atomic_compare_exchange_strong(&store->entries[found.slot], &found.entry, 0));
    return found.slot;
}

/* Only what is not zero is written, so that the pages of cells that were never used stay clean. */
static void clear_used(void *from, const void *to)
{
    for (tc_word *word = from; (const void *)word < to; word++) {
        if (atomic_load(word))
            atomic_store(word, 0);
    }
}

/* Needs the store's lock. The entry is written last, so a death leaves the slot free. */
static bool make_name(tc_hold *hold, const tc_settings *settings, tc_kind kind, tc_error *error)
{
    tc_store *store = hold->store;
    uint64_t hash = tc_name_hash(store, hold->name, hold->length);
    uint32_t slot = make_room(store, home_of(store, hash), kind);
    char quoted[TC_QUOTED];
    if (slot == TC_NONE)
        return tc_fail(error, TC_ERROR_FULL,
                       "store %s is full: its capacity of %u breakers leaves no room for %s; "
                       "remove names that are no longer used, or use a new file with a larger "
                       "capacity",
                       store->quoted_path, store->capacity,
                       tc_quote(quoted, sizeof quoted, hold->name, hold->length));
    clear_used(&store->slots[slot], &store->slots[slot] + 1);
    clear_used(&store->cells[slot], &store->cells[slot] + 1);
    tc_name_write(&store->slots[slot].name, hold->name, hold->length);
    tc_slot_save(store, slot, 0, settings);
    tc_os_lock();
    tc_hold_take(hold, slot);
    tc_os_unlock();
    atomic_store(&store->entries[slot], next_use(store) | name_bits(hash) | kind);
    return true;
}

bool tc_directory_claim(tc_hold *hold, const tc_settings *settings, bool waits, tc_error *error)
{
    tc_store *store = hold->store;
    tc_kind kind = settings->scope == TC_FOR_GROUP  ? TC_KIND_KEY
                   : settings->scope == TC_FOR_POOL ? TC_KIND_HOST
                                                    : TC_KIND_PLAIN;
    if (!join(store, error))
        return false;
    if (!hold_name(hold)) {
        if (!tc_store_lock(store, waits, error))
            return false;
        bool held = hold_name(hold) || make_name(hold, settings, kind, error);
        tc_store_unlock(store);
        if (!held)
            return false;
    }
    /* A name is of the kind that made it, so a member's pickled copy does not keep it for good. */
    if (!is_listed(store, hold->slot) || kind_of(store, hold->slot) == TC_KIND_UNSURE)
        touch(store, hold->slot, KIND | LEFT, kind);
    return true;
}

uint32_t tc_directory_add(tc_store *store, const char *name, size_t length, tc_kind kind, bool left,
                          uint64_t use)
{
    uint64_t hash = tc_name_hash(store, name, length);
    uint32_t slot = find_free(store, home_of(store, hash)).slot;
    if (slot != TC_NONE) {
        tc_name_write(&store->slots[slot].name, name, length);
        store->entries[slot] = use << USE_SHIFT | name_bits(hash) | (left ? LEFT : 0) | kind;
    }
    return slot;
}

/* ---- Members ------------------------------------------------------------------------------ */

bool tc_directory_unserved(tc_store *store, uint32_t slot)
{
    return kind_of(store, slot) != TC_KIND_PLAIN && !tc_holders(store, slot, TC_SERVED, 1);
}

bool tc_directory_departed(tc_store *store, uint32_t slot)
{
    bool left = tc_directory_left(store, slot);
    if (!left && kind_of(store, slot) != TC_KIND_KEY)
        return false;
    /* A server's master keeps the list that it started with, and never sends a probe. */
    bool waits = tc_reason_state(reason_of(store, slot)) == TC_HALF_OPEN;
    return (left && waits) || ((left || waits) && tc_directory_unserved(store, slot));
}

bool tc_directory_left(const tc_store *store, uint32_t slot)
{
    return atomic_load(&store->entries[slot]) & LEFT;
}

void tc_directory_set_left(tc_store *store, uint32_t slot, bool left)
{
    if (tc_directory_left(store, slot) != left)
        touch(store, slot, LEFT, left ? LEFT : 0);
}

bool tc_directory_is_host(const tc_store *store, uint32_t slot)
{
    return kind_of(store, slot) >= TC_KIND_HOST;
}

/* ---- Listing ------------------------------------------------------------------------------ */

/* A name that was torn by its replacement, or damaged, does not have its entry's hash. */
size_t tc_directory_name(const tc_store *store, uint32_t slot, char out[TC_NAME_MAX])
{
    size_t length = is_listed(store, slot) ? tc_name_read(&store->slots[slot].name, out) : 0;
    bool sound = length && tc_is_utf8(out, length) &&
                 (atomic_load(&store->entries[slot]) & NAME_BITS) ==
                     name_bits(tc_name_hash(store, out, length));
    return sound ? length : 0;
}

static int by_text(const void *left, const void *right)
{
    const tc_name *a = left, *b = right;
    int order = memcmp(a->text, b->text, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

size_t tc_names_sort(tc_name *names, size_t count)
{
    size_t kept = 0;
    qsort(names, count, sizeof *names, by_text);
    for (size_t i = 0; i < count; i++) {
        if (!kept || by_text(&names[kept - 1], &names[i]) != 0)
            names[kept++] = names[i];
    }
    return kept;
}

/* A name may move to a later slot during the reading, and so be met twice. */
tc_name *tc_store_names(const tc_store *store, size_t *count, tc_error *error)
{
    tc_name *names = tc_allocate((store->slot_count + 1) * sizeof *names, error);
    if (!names)
        return NULL;
    size_t found = 0;
    for (uint32_t slot = 0; slot < store->slot_count; slot++) {
        names[found].length = tc_directory_name(store, slot, names[found].text);
        found += names[found].length > 0;
    }
    *count = tc_names_sort(names, found);
    return names;
}
