/* Setting a pool's hosts, and with share_hosts those of every worker of its store.
 *
 * A shared list is an item of the store's document, under the hash of the pool's name. It is 8
 * bytes of origin, and then for each host 3 bytes of weight, 1 that says whether it is a backup, 1
 * of length, and the name. The origin is a hash of the hosts that the pool was last made with. A
 * worker that starts with those same hosts takes the shared list, and so does not undo what others
 * have set since. One that starts with other hosts has a new configuration, and replaces it. */
#include "members/pool.h"
#include "store/directory.h"
#include "store/document.h"
#include "store/file.h"
#include "store/lock.h"
#include "values/text.h"

#include <stdlib.h>
#include <string.h>

enum { ORIGIN = 8, HOST_HEAD = 5, FOLLOW_AGAIN = 1000000 /* microseconds */ };

static void put_number(unsigned char *at, int bytes, uint64_t number)
{
    for (int i = 0; i < bytes; i++)
        at[i] = (unsigned char)(number >> 8 * i);
}

static uint64_t get_number(const unsigned char *at, int bytes)
{
    uint64_t number = 0;
    for (int i = 0; i < bytes; i++)
        number |= (uint64_t)at[i] << 8 * i;
    return number;
}

/* Their order does not count. */
static uint64_t origin_of(const tc_host *hosts, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += tc_mix(tc_sticky_hash(hosts[i].name, hosts[i].length) +
                      2 * (uint64_t)hosts[i].weight + hosts[i].backup);
    return sum;
}

/* The caller frees the value. Its origin is left as zero. */
static unsigned char *encode(const tc_host *hosts, size_t count, size_t *size, tc_error *error)
{
    *size = ORIGIN;
    for (size_t i = 0; i < count; i++)
        *size += HOST_HEAD + hosts[i].length;
    unsigned char *bytes = tc_allocate(*size, error);
    for (size_t i = 0, at = ORIGIN; bytes && i < count; i++) {
        put_number(bytes + at, 3, (uint64_t)hosts[i].weight);
        bytes[at + 3] = hosts[i].backup;
        bytes[at + 4] = (unsigned char)hosts[i].length;
        memcpy(bytes + at + HOST_HEAD, hosts[i].name, hosts[i].length);
        at += HOST_HEAD + hosts[i].length;
    }
    return bytes;
}

static uint64_t hash_of(const tc_item *list)
{
    return tc_sticky_hash(list->value, list->value_size);
}

/* A process's copy of all the lists, and one pool's among them, which may have no value. */
typedef struct {
    tc_document all;
    tc_item own;
} lists;

static bool read_lists(const tc_store *store, const uint64_t *key, lists *found, tc_error *error)
{
    found->own = (tc_item){.key = key, .key_size = sizeof *key};
    if (!tc_document_read(store, TC_HOST_LISTS, &found->all, error))
        return false;
    tc_document_find(&found->all, &found->own);
    return true;
}

/* Makes the pool that a shared list describes. */
static tc_pool *decode(const tc_parent *parent, const tc_pool *old, const tc_item *list,
                       tc_error *error)
{
    tc_host *hosts = tc_allocate(TC_HOSTS_MAX * sizeof *hosts, error);
    if (!hosts)
        return NULL;
    size_t count = 0, at = ORIGIN;
    while (at + HOST_HEAD <= list->value_size && count < TC_HOSTS_MAX) {
        const unsigned char *head = (const unsigned char *)list->value + at;
        hosts[count++] = (tc_host){(const char *)head + HOST_HEAD, head[4],
                                   (double)get_number(head, 3), head[3] != 0, 0};
        at += HOST_HEAD + head[4];
    }
    bool sound = at == list->value_size ||
                 tc_fail(error, TC_ERROR_FORMAT, "store %s has a damaged list of hosts",
                         parent->store->quoted_path);
    tc_pool *pool = sound && tc_hosts_check(parent, hosts, count, error)
                        ? tc_pool_prepare(parent, old, hosts, count, error)
                        : NULL;
    free(hosts);
    return pool;
}

/* Whether a worker that starts with these hosts takes the shared list instead. */
static bool defers(const tc_item *list, const tc_host *hosts, size_t count)
{
    return list->value_size >= ORIGIN &&
           (count == 0 || get_number(list->value, ORIGIN) == origin_of(hosts, count));
}

/* Whether some living process has a host of the pool whose name has that hash. */
static bool is_in_use(tc_store *store, const tc_item *list)
{
    for (uint32_t slot = 0; list->key_size == sizeof(uint64_t) && slot < store->slot_count;
         slot++) {
        char name[TC_NAME_MAX];
        size_t length =
            tc_directory_is_host(store, slot) ? tc_directory_name(store, slot, name) : 0;
        for (size_t end = 1; end < length; end++) {
            uint64_t key = name[end] == '[' ? tc_name_hash(store, name, end) : 0;
            if (key && memcmp(&key, list->key, sizeof key) == 0 &&
                tc_holders(store, slot, TC_SERVED, 1))
                return true;
        }
    }
    return false;
}

/* Drops the lists of pools that nobody uses, the longest unchanged first, until the rest fit. The
 * last is the one that is being set. */
static bool make_room(tc_store *store, tc_document *all, tc_error *error)
{
    tc_item list;
    for (size_t at = 0, next = 0; !tc_document_fits(store, TC_HOST_LISTS, all); next = at) {
        if (!tc_document_next(all, &next, &list) || next == all->size)
            return tc_fail(error, TC_ERROR_FULL,
                           "store %s is full: it has no room for a shared list of hosts; use a new "
                           "file with a larger capacity",
                           store->quoted_path);
        list.value_size = 0;
        if (is_in_use(store, &list))
            at = next;
        else if (!tc_document_put(all, list, error))
            return false;
    }
    return true;
}

/* Makes the pool's hosts the shared list, unless a worker that is `starting` finds by now that it
 * should defer. It then follows that list at its next call. Needs the store's lock. */
static bool publish(tc_pool *pool, const tc_host *hosts, size_t count, bool starting,
                    tc_error *error)
{
    lists found;
    tc_item mine = {.key = &pool->list_key, .key_size = sizeof pool->list_key};
    unsigned char *bytes = encode(hosts, count, &mine.value_size, error);
    bool done = bytes && read_lists(pool->store, &pool->list_key, &found, error);
    if (done) {
        bool keeps_origin = !starting && found.own.value_size >= ORIGIN;
        put_number(bytes, ORIGIN,
                   keeps_origin ? get_number(found.own.value, ORIGIN) : origin_of(hosts, count));
        mine.value = bytes;
        pool->list_hash = hash_of(&mine);
        if (pool->list_hash != hash_of(&found.own) &&
            !(starting && defers(&found.own, hosts, count))) {
            done = tc_document_put(&found.all, mine, error) &&
                   make_room(pool->store, &found.all, error);
            if (done)
                tc_document_write(pool->store, TC_HOST_LISTS, &found.all);
        }
        free(found.all.bytes);
    }
    free(bytes);
    return done;
}

static tc_pool *sharing(tc_pool *pool, const lists *found)
{
    if (pool) {
        pool->shares = true;
        memcpy(&pool->list_key, found->own.key, sizeof pool->list_key);
        pool->list_hash = hash_of(&found->own);
        pool->lists_revision = found->all.revision;
    }
    return pool;
}

/* A worker that cannot publish its hosts still starts with them. */
static tc_pool *make_shared(const tc_parent *parent, const tc_pool *old, const tc_host *hosts,
                            size_t count, tc_error *error)
{
    tc_store *store = parent->store;
    uint64_t key = tc_name_hash(store, parent->name, parent->length);
    lists found;
    if (!read_lists(store, &key, &found, error))
        return NULL;
    bool adopts = !old && defers(&found.own, hosts, count);
    tc_pool *pool = sharing(adopts ? decode(parent, NULL, &found.own, error)
                                   : tc_pool_prepare(parent, old, hosts, count, error),
                            &found);
    free(found.all.bytes);
    if (!pool || adopts || (!old && count == 0))
        return pool;
    bool locked = tc_store_lock(store, true, error);
    bool published = locked && publish(pool, hosts, count, !old, error);
    if (locked)
        tc_store_unlock(store);
    bool starts_alone = !published && !old && error->kind != TC_ERROR_MEMORY;
    if (starts_alone)
        tc_handle_warn(pool->hosts[0].breaker,
                       "is in a pool that could not share its hosts: ", error);
    if (published || starts_alone)
        return pool;
    tc_pool_free(pool);
    return NULL;
}

tc_pool *tc_pool_of_hosts(const tc_parent *parent, const tc_pool *old, const tc_host *hosts,
                          size_t count, tc_error *error)
{
    if ((parent->store && !tc_store_writable(parent->store, error)) ||
        !tc_hosts_check(parent, hosts, count, error))
        return NULL;
    tc_pool *pool = parent->store && parent->settings->value[TC_SHARE_HOSTS] != 0
                        ? make_shared(parent, old, hosts, count, error)
                        : tc_pool_prepare(parent, old, hosts, count, error);
    if (pool)
        tc_pool_commit(parent, old, pool);
    return pool;
}

/* The revision also rises when another pool's list changes. */
bool tc_pool_outdated(tc_pool *pool)
{
    lists found;
    tc_error unreported;
    if (!pool->shares ||
        tc_document_revision(pool->store, TC_HOST_LISTS) == atomic_load(&pool->lists_revision) ||
        tc_os_time(true) < atomic_load(&pool->next_follow) ||
        !read_lists(pool->store, &pool->list_key, &found, &unreported))
        return false;
    bool changed = found.own.value_size && hash_of(&found.own) != pool->list_hash;
    if (!changed)
        atomic_store(&pool->lists_revision, found.all.revision);
    free(found.all.bytes);
    return changed;
}

tc_pool *tc_pool_follow(const tc_parent *parent, tc_pool *old, tc_error *error)
{
    lists found;
    tc_pool *pool = read_lists(old->store, &old->list_key, &found, error)
                        ? sharing(decode(parent, old, &found.own, error), &found)
                        : NULL;
    free(found.all.bytes);
    if (pool)
        tc_pool_commit(parent, old, pool);
    else
        atomic_store(&old->next_follow, tc_os_time(true) + FOLLOW_AGAIN);
    return pool;
}
