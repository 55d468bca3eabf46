#include "store/boot.h"

#include "store/liveness.h"

enum { TICK = 256 /* microseconds */, READINGS = 3 };

/* Zero if the system does not tell. Formats 1 and 2 have the same in the low half of a stamp. */
static uint32_t system_id(void)
{
    uint64_t id[4];
    if (!tc_os_boot(id))
        return 0;
    return (uint32_t)tc_mix(tc_mix(tc_mix(tc_mix(id[0]) ^ id[1]) ^ id[2]) ^ id[3]) | 1;
}

static uint64_t this_boot(void)
{
    /* A pause between the two clocks can only make a reading too early. */
    int64_t began = INT64_MIN;
    for (int i = 0; i < READINGS; i++) {
        int64_t wall = tc_os_wall_time(), reading = wall - tc_os_time(false);
        began = reading > began ? reading : began;
    }
    return (uint64_t)(began / TICK) << 32 | system_id();
}

static bool same_boot(uint64_t a, uint64_t b)
{
    if ((uint32_t)a && (uint32_t)b)
        return (uint32_t)a == (uint32_t)b;
    int64_t apart = tc_signed((a >> 32) - (b >> 32), 32);
    return apart >= -1 && apart <= 1;
}

/* No lock outlasts a reboot, and whoever holds one has been here, so the word is read after. */
void tc_boot_find(tc_store *store)
{
    bool in_use = tc_anyone_alive(store);
    uint64_t own = this_boot(), saved = atomic_load(&store->header->boot);
    bool stands = saved && (in_use || same_boot(saved, own));
    bool overtaken = !stands && !store->read_only &&
                     !atomic_compare_exchange_strong(&store->header->boot, &saved, own);
    store->boot = stands || overtaken ? saved : own;
}

bool tc_slot_from_earlier_boot(const tc_store *store, uint32_t slot)
{
    uint64_t boot = atomic_load(&store->slots[slot].boot);
    return boot && !same_boot(boot, store->boot);
}
