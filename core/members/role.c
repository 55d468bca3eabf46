/* What a host's state says of its pool, so that a reader of the store can show the pool. The last
 * process to set the pool's hosts wrote it.
 *
 *     bits 0-23   the weight
 *     bits 24-31  the length of the pool's name
 *     bits 32-47  the cap on ejections among its kind
 *     bit 48      it is a backup
 */
#include "members/pool.h"
#include "store/directory.h"

enum { NAME_SHIFT = 24, CAP_SHIFT = 32, BACKUP_SHIFT = 48 };

void tc_role_write(const tc_pool *pool, size_t host)
{
    const tc_pool_member *member = &pool->hosts[host];
    atomic_store(&tc_host_circuit(pool, host)->shared->role,
                 member->weight | (uint64_t)pool->name_length << NAME_SHIFT |
                     (uint64_t)pool->cap[member->backup] << CAP_SHIFT |
                     (uint64_t)member->backup << BACKUP_SHIFT);
}

bool tc_breaker_role(const tc_breaker *breaker, tc_role *role)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    uint64_t word = atomic_load(&circuit->shared->role);
    *role = (tc_role){.pool_length = (uint8_t)(word >> NAME_SHIFT),
                      .weight = (uint32_t)(word % (1U << NAME_SHIFT)),
                      .cap = (uint16_t)(word >> CAP_SHIFT),
                      .backup = word >> BACKUP_SHIFT & 1};
    return role->weight >= 1 && role->weight <= TC_WEIGHT_MAX && role->pool_length > 0 &&
           role->pool_length < breaker->hold.length && breaker->name[role->pool_length] == '[' &&
           !(circuit->store ? tc_directory_left(circuit->store, circuit->slot)
                            : atomic_load(&breaker->left_pool));
}
