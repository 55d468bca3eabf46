/* The parts of a store's file. docs/internals/store-format.md describes them.
 *
 * Any change to these or to shared.h needs a new format, and import.c must then learn the old one.
 * The exception is a field in spare bytes, for which zero means what its absence did.
 */
#ifndef TRIPCOIL_LAYOUT_H
#define TRIPCOIL_LAYOUT_H

#include "store/shared.h"

enum {
    TC_FORMAT = 3,
    TC_NAME_WORDS = (TC_NAME_MAX + 1) / 8,
    TC_SAVED_SETTINGS = 40,
    TC_CAUSE_WORDS = TC_CAUSE_MAX / 8,
    TC_CAUSES = 4096,
    TC_UNSHARED_LISTED = 16,
    TC_ROWS_PER_LINE = TC_LINE / 8
};

typedef struct {
    tc_word length;
    tc_word words[TC_NAME_WORDS];
} tc_stored_name;

/* The settings that some workers named: slot.c. */
typedef struct {
    tc_word checksum;
    tc_word scope, given;
    tc_word values[TC_SAVED_SETTINGS]; /* the bits of doubles */
} tc_saved_settings;

/* circuit/orphans.c */
typedef struct {
    tc_word found;    /* the tag and the waiting calls of dead processes' cells: see store.h */
    tc_word found_at; /* when the last of those processes was replaced */
    tc_word awaited;  /* suspects whose process has yet to be replaced */
    tc_word suspects; /* calls that have died in this silence */
    tc_word silence;  /* names a stretch of one period without a success */
    tc_word since;    /* when the first of them was found */
} tc_orphans;

typedef struct {
    tc_shared shared;
    tc_word boot;   /* the boot that the timed state belongs to */
    tc_word newest; /* the variant that the name was last opened with */
    tc_stored_name name;
    tc_saved_settings variants[TC_VARIANTS_MAX];
    tc_orphans orphans;
    tc_word spare[10];
} tc_slot;

/* Apart from the slots, so that a reader of the statistics maps few pages. */
typedef struct {
    tc_word ring[TC_RING_CELLS];
    tc_timed_cells timed;
} tc_slot_cells;

/* causes.h */
typedef struct {
    tc_word id;
    tc_word text[TC_CAUSE_WORDS];
} tc_cause_cell;

/* unshared.h */
typedef struct {
    tc_word ticket;
    tc_stored_name name;
} tc_unshared_note;

/* document.h */
typedef enum { TC_OVERRIDES, TC_HOST_LISTS, TC_DOCUMENTS } tc_document_kind;

/* Written before the file gets its name, and the same in every format. */
typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t layout;
    uint64_t capacity;
    uint64_t seed;
    uint64_t checksum;
} tc_preamble;

typedef struct {
    /* Read by every call, and seldom written. */
    tc_preamble preamble;
    tc_word revisions[TC_DOCUMENTS];
    tc_half rows_used;    /* rows that a process has ever had: the first so many */
    tc_half host_changes; /* counts the transitions of pools' hosts */

    alignas(TC_LINE) tc_word lock; /* lock.h */
    tc_word tickets;               /* liveness.h */
    tc_word uses;                  /* directory.c */
    tc_word down_orders;
    tc_word starts; /* the times that a worker opened the store and found nobody in it */
    tc_word boot;   /* boot.h */
    tc_word spare[10];

    alignas(TC_LINE) tc_word rows[TC_PROCESSES_MAX]; /* processes.h */
    tc_unshared_note unshared[TC_UNSHARED_LISTED];
    tc_cause_cell causes[TC_CAUSES];
} tc_header;

#endif
