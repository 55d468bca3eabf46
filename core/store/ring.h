/* The ring in which a window's bad calls are marked. circuit/window.h tells how it is used. From
 * the top bit down, a cell is 32 bits of block number, 16 slow bits and 16 failed bits. */
#ifndef TRIPCOIL_RING_H
#define TRIPCOIL_RING_H

#include "store/shared.h"

/* The origin, and each word of a bucket, is a tag above this many bits of position or count. */
enum { TC_POSITION_BITS = 40 };
#define TC_POSITION_MASK ((UINT64_C(1) << TC_POSITION_BITS) - 1)

_Static_assert((TC_RING_CELLS - 1) * TC_BLOCK >= TC_WINDOW_CALLS_MAX,
               "a window may straddle a block");

/* The successes that have entered the window, ever, and were not slow. */
uint64_t tc_window_good(const tc_shared *shared);

/* The calls that have entered the window, ever. */
uint64_t tc_window_position(const tc_shared *shared);

/* Copies the marks of one ring into an empty one. Calls that the first had no room for leave the
 * window, or they would count as good. */
void tc_ring_move(tc_shared *shared, const tc_word *from, size_t cells, tc_word *to,
                  size_t its_cells);

#endif
