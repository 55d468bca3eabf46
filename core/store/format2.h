/* The bytes of format 2, for import.c. Format 1 is its first four parts. These never change. */
#ifndef TRIPCOIL_FORMAT2_H
#define TRIPCOIL_FORMAT2_H

#include <stdint.h>

enum {
    OLD_SETTINGS_IN_SLOT = 17,
    OLD_SETTINGS = 22,
    OLD_SMALL_RING = 48,
    OLD_SMALL_WINDOW = 752,
    OLD_UNIT_WORDS = 24,
    OLD_LARGE_RING_UNITS = 27,
    OLD_TABLE_UNITS = 32,
    OLD_OWN_ENTRIES = 15,
    OLD_QUICK_BUCKETS = 3,
    OLD_ROWS = 384
};

/* An entry's `use` has a serial number above these. */
enum { OLD_KIND = 3, OLD_NAMED = 1 << 3, OLD_LEFT = 1 << 4, OLD_USE_SHIFT = 8 };

/* Words of the adaptive state, each the bits of a double. */
enum { OLD_ROUNDS = 12, OLD_LATENCY = 13, OLD_FAILURE_ODDS = 34 };

/* A shape is a number of calls, or this bit and a length in microseconds. */
#define OLD_SHAPE_TIMED (UINT64_C(1) << 63)

/* A reference to the arena is a unit's index plus one, or 0. */
typedef struct {
    uint64_t preamble[5];
    uint32_t overrides, overrides_revision, variants[2];
    uint64_t unused, tickets, down_orders;
    uint32_t slots_used, units_used;
    uint64_t uses;
    uint32_t hints[4];
    uint32_t host_lists, spare[3];
} old_header;

typedef struct {
    uint64_t hash, boot;
    uint32_t length, newest;
    char name[256];
    struct {
        uint64_t values[OLD_SETTINGS_IN_SLOT], checksum;
    } settings[2];
    uint64_t gap;
    uint64_t control, shape, origin, serials, down_order, closed_at;
    uint32_t large_ring, flags[3];
    uint64_t bad, failed, slow, streak, gap2[4];
    uint64_t other_counts[6], tally, gap3;
    uint64_t taken[5], gap4[3];
    struct {
        uint64_t good, quick[OLD_QUICK_BUCKETS], micros, entry[3];
    } shards[8];
    uint64_t probes[64];
    uint64_t window[OLD_SMALL_RING]; /* a ring, or a time window's buckets */
} old_slot;

/* The rest of a slot. Format 1 has none. */
typedef struct {
    uint64_t lanes, forgotten[6], settings[2][12], gap;
    uint64_t adaptive[64];
    uint64_t ramp_sum, retry_balance, retry_counted, young_calls, young_doubt;
    uint64_t run;
    uint32_t last_error, state_cause;
    uint64_t since;
    uint32_t attempts, written[3];
    uint64_t entries[OLD_OWN_ENTRIES][3];
    uint64_t longer[16 - OLD_QUICK_BUCKETS], recent[57];
    uint64_t role, checked, lease;
    uint64_t rest[24];
} old_extra;

typedef struct {
    uint64_t use, rest[3];
} old_entry;

/* The head's lowest bit chooses a buffer, which is a reference above five bits of the logarithm of
 * its units. The low halves of a buffer's words are a size, a checksum, and the bytes. */
typedef struct {
    uint64_t hash, head, buffers[2];
    uint32_t next;
} old_host_list;

_Static_assert(sizeof(old_header) == 128 && sizeof(old_slot) == 2240 && sizeof(old_extra) == 1984,
               "as released");

#endif
