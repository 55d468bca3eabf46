#include "store/ring.h"

uint64_t tc_window_good(const tc_shared *shared)
{
    uint64_t good = 0;
    for (int i = 0; i < TC_SHARDS; i++)
        good += atomic_load(&shared->shards[i].good) + atomic_load(&shared->shards[i].brief);
    return good;
}

uint64_t tc_window_position(const tc_shared *shared)
{
    return atomic_load(&shared->bad) + tc_window_good(shared);
}

void tc_ring_move(tc_shared *shared, const tc_word *from, size_t cells, tc_word *to,
                  size_t its_cells)
{
    uint64_t position = tc_window_position(shared), newest = position / TC_BLOCK;
    for (size_t i = 0; i < cells; i++) {
        uint64_t cell = atomic_load(&from[i]), age = (uint32_t)(newest - (cell >> 32));
        if (cell && age < its_cells)
            atomic_store(&to[(newest - age) % its_cells], cell);
    }
    uint64_t origin = atomic_load(&shared->origin), marked = cells ? (cells - 1) * TC_BLOCK : 0;
    uint64_t later = (origin & ~TC_POSITION_MASK) | ((position - marked) & TC_POSITION_MASK);
    if (((position - origin) & TC_POSITION_MASK) > marked)
        atomic_compare_exchange_strong(&shared->origin, &origin, later);
}
