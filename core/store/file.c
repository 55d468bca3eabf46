#include "store/file.h"

#include "values/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SLOTS_LEAST = 32,
    SPARES_LEAST = 4,
    OVERRIDES_BYTES = 32768,
    HOST_LISTS_LEAST = 32768,
    HOST_LISTS_PER_SLOT = 384, /* a host with the longest name, and its share of a list's head */
    OPEN_WAIT_MS = 10000
};

static const char magic[8] = {'t', 'r', 'i', 'p', 'c', 'o', 'i', 'l'};

/* Reads differently on a machine with the other byte order. */
#define LAYOUT UINT32_C(0x08c0c080)

/* The parts of the file, in order. */
enum { HEADER, ENTRIES, SLOTS, CELLS, HOLDS, FLIGHT, DOCUMENTS, PARTS = DOCUMENTS + TC_DOCUMENTS };

typedef struct {
    size_t at[PARTS + 1];
} file_plan;

static uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

uint32_t tc_slots_for(uint32_t capacity)
{
    return larger(capacity + larger(capacity / 32, SPARES_LEAST), SLOTS_LEAST);
}

static file_plan plan_for(uint32_t capacity)
{
    size_t slots = tc_slots_for(capacity);
    const size_t sizes[PARTS] = {
        [HEADER] = sizeof(tc_header),
        [ENTRIES] = slots * sizeof(tc_word),
        [SLOTS] = slots * sizeof(tc_slot),
        [CELLS] = slots * sizeof(tc_slot_cells),
        [HOLDS] = slots * TC_PROCESSES_MAX,
        [FLIGHT] = slots * TC_PROCESSES_MAX * sizeof(tc_word),
        [DOCUMENTS + TC_OVERRIDES] = (size_t)2 * OVERRIDES_BYTES,
        [DOCUMENTS + TC_HOST_LISTS] = 2 * (HOST_LISTS_LEAST + slots * HOST_LISTS_PER_SLOT),
    };
    file_plan plan = {{0}};
    for (int part = 0; part < PARTS; part++)
        plan.at[part + 1] = plan.at[part] + (sizes[part] + TC_LINE - 1) / TC_LINE * TC_LINE;
    return plan;
}

static uint64_t checksum(const tc_preamble *preamble)
{
    return tc_mix(tc_mix(preamble->capacity) ^ preamble->seed);
}

static tc_preamble preamble_for(uint32_t capacity, uint64_t seed)
{
    tc_preamble preamble = {
        .version = TC_FORMAT, .layout = LAYOUT, .capacity = capacity, .seed = seed};
    memcpy(preamble.magic, magic, sizeof magic);
    preamble.checksum = checksum(&preamble);
    return preamble;
}

bool tc_store_fail(const tc_store *store, const char *verb, tc_error *error)
{
    int number = errno;
    char cause[128];
    tc_printable(cause, sizeof cause, strerror(number));
    tc_fail(error, TC_ERROR_SYSTEM, "store %s cannot be %s: %s", store->quoted_path, verb, cause);
    error->number = number;
    return false;
}

bool tc_store_writable(const tc_store *store, tc_error *error)
{
    errno = EROFS;
    return !store->read_only || tc_store_fail(store, "changed through a view", error);
}

static bool unfit(const tc_store *store, const char *why, tc_error *error)
{
    return tc_fail(error, TC_ERROR_FORMAT, "store %s %s", store->quoted_path, why);
}

bool tc_file_has_size(const tc_store *store, uint64_t size, uint64_t expected, tc_error *error)
{
    return size == expected ||
           tc_fail(error, TC_ERROR_FORMAT, "store %s is %s: it has %llu bytes, not %llu",
                   store->quoted_path, size < expected ? "truncated" : "too long",
                   (unsigned long long)size, (unsigned long long)expected);
}

static bool check(const tc_store *store, tc_preamble *preamble, uint64_t *file_size,
                  tc_error *error)
{
    uint64_t size;
    *preamble = (tc_preamble){0};
    if (!tc_os_read_start(&store->file, preamble, sizeof *preamble, &size))
        return tc_store_fail(store, "read", error);
    *file_size = size;
    if (size == 0)
        return unfit(store, "is an empty file; remove it, and a new store will be made", error);
    if (memcmp(preamble->magic, magic, size < 8 ? (size_t)size : 8) != 0)
        return unfit(store, "is not a tripcoil store", error);
    if (size < sizeof *preamble)
        return unfit(store, "is truncated", error);
    if (preamble->version > TC_FORMAT && preamble->version <= UINT16_MAX)
        return tc_fail(error, TC_ERROR_FORMAT,
                       "store %s has format version %u, from a newer tripcoil; this one reads "
                       "versions 1 to %d",
                       store->quoted_path, preamble->version, TC_FORMAT);
    if (preamble->layout != LAYOUT)
        return unfit(store, "has the layout of another kind of machine, or is damaged", error);
    if (preamble->version < 1 || preamble->version > TC_FORMAT ||
        preamble->checksum != checksum(preamble) || preamble->capacity < 1 ||
        preamble->capacity > TC_CAPACITY_MAX)
        return unfit(store, "has a damaged header", error);
    return preamble->version < TC_FORMAT ||
           tc_file_has_size(store, size, plan_for((uint32_t)preamble->capacity).at[PARTS], error);
}

bool tc_file_recheck(const tc_store *store, tc_error *error)
{
    tc_preamble preamble;
    uint64_t size;
    if (!tc_os_is_open(&store->file))
        return unfit(store,
                     "was open when this process closed its descriptor; open it only after "
                     "becoming a daemon",
                     error);
    if (!check(store, &preamble, &size, error))
        return false;
    return (preamble.seed == store->seed && preamble.capacity == store->capacity &&
            preamble.version == TC_FORMAT) ||
           unfit(store, "was overwritten while this process had it open", error);
}

static bool create(const tc_store *store, const char *path, const tc_settings *settings,
                   int64_t group, tc_error *error)
{
    uint32_t capacity = (uint32_t)settings->value[TC_CAPACITY];
    uint64_t seed;
    if (!tc_os_random(&seed))
        return tc_store_fail(store, "created", error);
    tc_preamble preamble = preamble_for(capacity, seed);
    tc_new_file contents = {&preamble, sizeof preamble, plan_for(capacity).at[PARTS],
                            (unsigned)settings->value[TC_MODE], group};
    bool in_group;
    return tc_os_create(path, &contents, &in_group) ||
           tc_store_fail(store, in_group ? "given to unix_group" : "created", error);
}

/* Waits while another program has the file to itself, as a virus scanner may. */
static bool open_in_turn(tc_store *store, const char *path)
{
    for (int waited = 0; !tc_os_open(&store->file, path, !store->read_only); waited++) {
        if (errno != EAGAIN || waited == OPEN_WAIT_MS)
            return false;
        tc_os_sleep(1000);
    }
    return true;
}

bool tc_file_open(tc_store *store, const char *path, tc_access access, const tc_settings *settings,
                  const char *unix_group, unsigned *format, uint64_t *size, tc_error *error)
{
    char quoted[80];
    int64_t group = -1;
    if (unix_group && !tc_os_find_group(unix_group, &group))
        return tc_fail(error, TC_ERROR_VALUE, "unix_group %s, not %s",
                       errno == ENOSYS ? "has no meaning on this system, so it must be left out"
                                       : "must be a group on this host",
                       tc_quote(quoted, sizeof quoted, unix_group, strlen(unix_group)));
    tc_quote(store->quoted_path, sizeof store->quoted_path, path, strlen(path));
    store->read_only = access == TC_STORE_VIEW;
    bool opened = open_in_turn(store, path);
    if (!opened && errno == ENOENT && access == TC_STORE_CREATE && *path) {
        if (!create(store, path, settings, group, error))
            return false;
        opened = open_in_turn(store, path);
    }
    if (!opened && errno == ELOOP)
        return unfit(store, "is a symbolic link, which is not followed; give the file's own path",
                     error);
    if (!opened && errno == ENODEV)
        return unfit(store, "is not a regular file", error);
    if (!opened)
        return tc_store_fail(
            store, errno == EAGAIN ? "opened while another process has it to itself" : "opened",
            error);

    tc_preamble preamble;
    if (!check(store, &preamble, size, error)) {
        tc_os_close(&store->file);
        return false;
    }
    *format = preamble.version;
    store->capacity = (uint32_t)preamble.capacity;
    store->slot_count = tc_slots_for(store->capacity);
    store->size = plan_for(store->capacity).at[PARTS];
    store->seed = preamble.seed;
    return true;
}

static void find_parts(tc_store *store, char *base)
{
    file_plan plan = plan_for(store->capacity);
    store->header = (tc_header *)base;
    store->entries = (tc_word *)(base + plan.at[ENTRIES]);
    store->slots = (tc_slot *)(base + plan.at[SLOTS]);
    store->cells = (tc_slot_cells *)(base + plan.at[CELLS]);
    store->holds = (_Atomic uint8_t *)(base + plan.at[HOLDS]);
    store->flight = (tc_word *)(base + plan.at[FLIGHT]);
    for (int kind = 0; kind < TC_DOCUMENTS; kind++) {
        const size_t *at = &plan.at[DOCUMENTS + kind];
        store->documents[kind].copies = (tc_word *)(base + at[0]);
        store->documents[kind].words = (at[1] - at[0]) / 2 / sizeof(tc_word);
    }
}

bool tc_file_map(tc_store *store, tc_error *error)
{
    if (!store->read_only && !tc_os_reserve(&store->file))
        return tc_store_fail(store, "given its disk space", error);
    char *base = tc_os_map(&store->file, store->size, !store->read_only);
    if (!base)
        return tc_store_fail(store, "mapped", error);
    find_parts(store, base);
    return true;
}

bool tc_file_blank(tc_store *store, tc_error *error)
{
    store->image = tc_allocate(store->size + TC_LINE, error);
    if (!store->image)
        return false;
    find_parts(store, tc_line_in(store->image));
    store->header->preamble = preamble_for(store->capacity, store->seed);
    return true;
}

void tc_file_unmap(tc_store *store)
{
    if (store->header && !store->image)
        tc_os_unmap(store->header, store->size);
    free(store->image);
    store->header = store->image = NULL;
}
