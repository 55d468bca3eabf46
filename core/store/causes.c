#include "store/causes.h"

#include "values/text.h"

#include <string.h>

/* The cells in which an id may lie, from the one that it hashes to. */
enum { REACH = 16 };

typedef union {
    uint64_t words[TC_CAUSE_WORDS + 1];
    char text[TC_CAUSE_MAX + 8];
} padded;

static tc_cause_cell *cell_at(const tc_store *store, uint32_t id, uint32_t step)
{
    static tc_cause_cell own[TC_CAUSES];
    return &(store ? store->header->causes : own)[(id + step) % TC_CAUSES];
}

/* Store files depend on this. */
static uint32_t id_of(const padded *cause)
{
    uint64_t hash = 0;
    for (int i = 0; i < TC_CAUSE_WORDS && cause->words[i]; i++)
        hash = tc_mix(hash ^ cause->words[i]) + 1;
    return (uint32_t)(hash % UINT32_MAX) + 1;
}

/* Makes the text safe to show. It is left as it is if it already was. */
static void pad(padded *out, const char *text, size_t length)
{
    size_t plain = 0;
    *out = (padded){{0}};
    while (length <= TC_CAUSE_MAX && plain < length && text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    if (plain == length) {
        memcpy(out->text, text, length);
        return;
    }
    char whole[2 * TC_CAUSE_MAX] = "", safe[2 * TC_CAUSE_MAX];
    memcpy(whole, text, length < sizeof whole ? length : sizeof whole - 1);
    /* tc_printable keeps room for a zero, and for a quote that it leaves out. */
    if (strlen(tc_printable(safe, sizeof safe, whole)) > TC_CAUSE_MAX)
        tc_printable(safe, TC_CAUSE_MAX + 2, whole);
    memcpy(out->text, safe, strlen(safe));
}

static tc_cause_cell *cell_for(const tc_store *store, uint32_t id)
{
    for (uint32_t step = 0; step < REACH; step++) {
        tc_cause_cell *cell = cell_at(store, id, step);
        uint64_t found = atomic_load(&cell->id);
        if ((found == 0 && atomic_compare_exchange_strong(&cell->id, &found, id)) || found == id)
            return cell;
    }
    /* By the clock, so that two texts in use do not keep choosing each other's cell. */
    tc_cause_cell *cell = cell_at(store, id, tc_mix((uint64_t)tc_os_time(false)) % REACH);
    atomic_store(&cell->id, id);
    return cell;
}

uint32_t tc_causes_put(const tc_store *store, const char *text, size_t length)
{
    padded cause;
    pad(&cause, text, length);
    if (!cause.text[0])
        return 0;
    uint32_t id = id_of(&cause);
    tc_cause_cell *cell = cell_for(store, id);
    for (int i = 0; i < TC_CAUSE_WORDS; i++) {
        if (atomic_load(&cell->text[i]) != cause.words[i])
            atomic_store(&cell->text[i], cause.words[i]);
    }
    return id;
}

size_t tc_causes_get(const tc_store *store, uint32_t id, tc_cause out)
{
    out[0] = 0;
    for (uint32_t step = 0; id && step < REACH; step++) {
        const tc_cause_cell *cell = cell_at(store, id, step);
        if (atomic_load(&cell->id) != id)
            continue;
        padded found = {{0}}, safe;
        for (int i = 0; i < TC_CAUSE_WORDS; i++)
            found.words[i] = atomic_load(&cell->text[i]);
        if (id_of(&found) != id)
            continue;
        /* Anyone who can write the file can compute an id. */
        pad(&safe, found.text, strlen(found.text));
        memcpy(out, safe.text, sizeof(tc_cause));
        return strlen(out);
    }
    return 0;
}
