#include "store/slot.h"

#include "store/lock.h"

#include <limits.h>
#include <string.h>

size_t tc_name_read(const tc_stored_name *stored, char out[TC_NAME_MAX])
{
    uint64_t length = atomic_load(&stored->length);
    if (length > TC_NAME_MAX)
        return 0;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = atomic_load(&stored->words[at / 8]);
        memcpy(out + at, &word, length - at < 8 ? length - at : 8);
    }
    return length;
}

void tc_name_write(tc_stored_name *stored, const char *name, size_t length)
{
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, name + at, length - at < 8 ? length - at : 8);
        atomic_store(&stored->words[at / 8], word);
    }
    atomic_store(&stored->length, length);
}

bool tc_name_is(const tc_stored_name *stored, const char *name, size_t length)
{
    char text[TC_NAME_MAX];
    return tc_name_read(stored, text) == length && memcmp(text, name, length) == 0;
}

/* A plain copy of a tc_saved_settings, after its checksum. */
typedef struct {
    uint64_t scope, given, values[TC_SAVED_SETTINGS];
} image;

/* A pool's settings are saved from the end, which leaves room for more of a breaker's between. */
static const tc_setting of_pools[] = {TC_MAX_EJECTED, TC_OUTLIER_STDEV, TC_OUTLIER_MIN_HOSTS,
                                      TC_OUTLIER_MIN_CALLS};
enum { OF_POOLS = sizeof of_pools / sizeof *of_pools };
_Static_assert(TC_BREAKER_SETTINGS + OF_POOLS <= TC_SAVED_SETTINGS, "each has a place");

/* The setting that is saved in a place, or TC_SETTINGS. */
static tc_setting setting_at(int place)
{
    int from_end = TC_SAVED_SETTINGS - 1 - place;
    if (place < TC_BREAKER_SETTINGS)
        return (tc_setting)place;
    return from_end < OF_POOLS ? of_pools[from_end] : TC_SETTINGS;
}

static image image_of(const tc_settings *settings)
{
    image made = {.scope = settings->scope};
    for (int place = 0; place < TC_SAVED_SETTINGS; place++) {
        tc_setting setting = setting_at(place);
        if (setting != TC_SETTINGS && tc_given(settings, setting)) {
            made.given |= UINT64_C(1) << place;
            memcpy(&made.values[place], &settings->value[setting], sizeof(double));
        }
    }
    return made;
}

static uint64_t checksum(const image *made)
{
    uint64_t sum = tc_mix(tc_mix(made->scope) ^ made->given);
    for (int place = 0; place < TC_SAVED_SETTINGS; place++)
        sum = tc_mix(sum ^ made->values[place]) + 1;
    return sum;
}

static bool read_image(const tc_saved_settings *saved, image *found)
{
    found->scope = atomic_load(&saved->scope);
    found->given = atomic_load(&saved->given);
    for (int place = 0; place < TC_SAVED_SETTINGS; place++)
        found->values[place] = atomic_load(&saved->values[place]);
    return atomic_load(&saved->checksum) == checksum(found) &&
           (found->scope == TC_FOR_BREAKER || found->scope == TC_FOR_GROUP ||
            found->scope == TC_FOR_POOL);
}

void tc_slot_save(tc_store *store, uint32_t slot, unsigned variant, const tc_settings *settings)
{
    tc_saved_settings *saved = &store->slots[slot].variants[variant];
    image made = image_of(settings);
    atomic_store(&saved->scope, made.scope);
    atomic_store(&saved->given, made.given);
    for (int place = 0; place < TC_SAVED_SETTINGS; place++)
        atomic_store(&saved->values[place], made.values[place]);
    atomic_store(&saved->checksum, checksum(&made));
}

static bool load(const tc_saved_settings *saved, tc_settings *settings)
{
    image found;
    tc_error unreported;
    if (!read_image(saved, &found))
        return false;
    tc_settings_init(settings, (tc_scope)found.scope);
    for (int place = 0; place < TC_SAVED_SETTINGS; place++) {
        double value;
        memcpy(&value, &found.values[place], sizeof value);
        if (setting_at(place) != TC_SETTINGS && (found.given >> place & 1) &&
            !tc_settings_put(settings, setting_at(place), value))
            return false;
    }
    return tc_settings_finish(settings, &unreported);
}

/* Variants are gone through from the newest. */
static unsigned nth_variant(const tc_slot *slot, unsigned n)
{
    return (unsigned)((atomic_load(&slot->newest) + n) % TC_VARIANTS_MAX);
}

static unsigned find_variant(const tc_slot *slot, const tc_settings *settings)
{
    image wanted = image_of(settings), found;
    for (unsigned variant = 0; variant < TC_VARIANTS_MAX; variant++) {
        if (read_image(&slot->variants[variant], &found) &&
            memcmp(&found, &wanted, sizeof found) == 0)
            return variant;
    }
    return TC_NONE;
}

/* The newest is never replaced, so a writer that dies leaves the slot with whole settings. */
static unsigned add_variant(const tc_hold *hold, const tc_settings *settings)
{
    const tc_slot *slot = &hold->store->slots[hold->slot];
    unsigned variant = find_variant(slot, settings);
    for (unsigned n = 1; variant == TC_NONE && n < TC_VARIANTS_MAX; n++) {
        unsigned spare = nth_variant(slot, n);
        if (!tc_holders(hold->store, hold->slot, TC_VARIANT << spare, 1)) {
            tc_slot_save(hold->store, hold->slot, spare, settings);
            variant = spare;
        }
    }
    return variant;
}

void tc_slot_sign(tc_hold *hold, const tc_settings *settings, bool waits)
{
    tc_slot *slot = &hold->store->slots[hold->slot];
    tc_error unreported;
    unsigned variant = find_variant(slot, settings);
    /* Any but the newest may be replaced before the hold says that it is in use. */
    bool locked = variant != nth_variant(slot, 0) && tc_store_lock(hold->store, waits, &unreported);
    if (locked)
        variant = add_variant(hold, settings);
    tc_os_lock();
    tc_hold_change(hold, ~(TC_VARIANT - 1U), variant == TC_NONE ? 0 : TC_VARIANT << variant);
    tc_os_unlock();
    if (variant != TC_NONE)
        atomic_store(&slot->newest, variant);
    if (locked)
        tc_store_unlock(hold->store);
}

size_t tc_slot_variants(tc_store *store, uint32_t number, tc_variant out[TC_VARIANTS_MAX])
{
    const tc_slot *slot = &store->slots[number];
    size_t count = 0;
    for (unsigned n = 0, newest = nth_variant(slot, 0); n < TC_VARIANTS_MAX; n++) {
        unsigned variant = (newest + n) % TC_VARIANTS_MAX;
        tc_variant found = {.processes =
                                tc_holders(store, number, TC_VARIANT << variant, UINT_MAX)};
        if (!found.processes || !load(&slot->variants[variant], &found.settings))
            continue;
        size_t at = count++;
        for (; at > 0 && out[at - 1].processes < found.processes; at--)
            out[at] = out[at - 1];
        out[at] = found;
    }
    if (count)
        return count;
    out[0].processes = 0;
    return load(&slot->variants[nth_variant(slot, 0)], &out[0].settings);
}

bool tc_slot_settings(tc_store *store, uint32_t number, tc_settings *settings)
{
    const tc_slot *slot = &store->slots[number];
    unsigned newest = nth_variant(slot, 0);
    if (tc_holders(store, number, TC_VARIANT << newest, 1) &&
        load(&slot->variants[newest], settings))
        return true;
    tc_variant variants[TC_VARIANTS_MAX];
    if (!tc_slot_variants(store, number, variants))
        return false;
    *settings = variants[0].settings;
    return true;
}
