/* An open store, as this process sees it. Its bounds are kept here, outside the file, so that
 * nothing in the file can move them. */
#ifndef TRIPCOIL_STORE_H
#define TRIPCOIL_STORE_H

#include "os/os.h"
#include "store/layout.h"

/* In place of the number of a slot, or of a row. */
#define TC_NONE UINT32_MAX

struct tc_store {
    /* Fixed once it is open. */
    tc_file file;
    bool read_only;
    void *image; /* allocated in place of a mapping, for a file of an earlier format */
    uint32_t capacity;
    uint32_t slot_count; /* with the spare ones */
    uint64_t seed;
    uint64_t boot; /* boot.h */
    size_t size;
    char quoted_path[1024];

    tc_header *header;
    tc_word *entries; /* directory.c */
    tc_slot *slots;
    tc_slot_cells *cells;
    _Atomic uint8_t *holds; /* holds.h */
    tc_word *flight;        /* see tc_flight_cell */
    struct {
        tc_word *copies;
        size_t words; /* in each of the two */
    } documents[TC_DOCUMENTS];

    /* Written under tc_os_lock. */
    tc_word ticket;
    tc_half row;
    tc_os_life_lock life_lock;
    atomic_int lock_error;      /* the errno that left it without a ticket */
    struct tc_hold **own_holds; /* for each slot, a list */
    size_t references;
    tc_store *next;

    /* Hints, which any thread writes. */
    tc_word stuck_lock;                           /* lock.c */
    _Atomic int64_t next_search;                  /* liveness.h */
    _Atomic int64_t next_warning;                 /* of a handle that found no room */
    _Atomic int64_t seen_alive[TC_PROCESSES_MAX]; /* processes.c */
};

/* The top of a cell of calls in flight: a tag, then the calls that wait. See circuit/in_flight.c.
 */
enum { TC_WAITING_SHIFT = 36, TC_TAG_SHIFT = 52 };

/* Where the process of a row counts its calls in flight on a slot. Neighbouring rows share a cache
 * line, so that adding up a slot's cells reads few. */
static inline tc_word *tc_flight_cell(const tc_store *store, uint32_t row, uint32_t slot)
{
    size_t line = (size_t)(row / TC_ROWS_PER_LINE) * store->slot_count + slot;
    return &store->flight[line * TC_ROWS_PER_LINE + row % TC_ROWS_PER_LINE];
}

static inline _Atomic uint8_t *tc_hold_byte(const tc_store *store, uint32_t row, uint32_t slot)
{
    return &store->holds[(size_t)row * store->slot_count + slot];
}

#endif
