/* The stores that this process has open, one for each file. A second descriptor would cost a
 * worker its lock when closed, and may be one that the worker is not allowed to open. */
#include "store/registry.h"

#include "store/boot.h"
#include "store/directory.h"
#include "store/file.h"
#include "store/import.h"
#include "store/liveness.h"
#include "store/processes.h"
#include "values/text.h"

#include <stdlib.h>

static tc_store *registry; /* under tc_os_lock */

/* A child takes holds of its own before it can use a handle, since its parent may let go. */
static void start_child(void)
{
    tc_forks++;
    for (tc_store *store = registry; store; store = store->next)
        tc_directory_after_fork(store);
}

void tc_registry_init(void)
{
    tc_os_watch_forks(start_child);
}

/* Returns the writable store for that file with a new reference, or else registers `fresh`. */
static tc_store *share(tc_file_id id, tc_store *fresh)
{
    tc_os_lock();
    tc_store *store = registry;
    while (store && !tc_same_file(store->file.id, id))
        store = store->next;
    if (store) {
        store->references++;
    } else if (fresh) {
        fresh->next = registry;
        registry = store = fresh;
    }
    tc_os_unlock();
    return store;
}

static void destroy(tc_store *store)
{
    tc_process_leave(store, false);
    tc_file_unmap(store);
    tc_os_close(&store->file);
    free((void *)store->own_holds);
    free(store);
}

/* Leaves the store with a file and its parts, or with neither. A file of an earlier format is
 * replaced, and then opened again; a view reads it into memory instead. */
static bool open_file(tc_store *store, const char *path, tc_access access,
                      const tc_settings *settings, const char *unix_group, tc_error *error)
{
    unsigned format;
    uint64_t size;
    while (tc_file_open(store, path, access, settings, unix_group, &format, &size, error)) {
        bool replaces = format < TC_FORMAT && access != TC_STORE_VIEW;
        bool done = format == TC_FORMAT ? tc_file_map(store, error)
                    : replaces ? tc_import_replace(store, path, access, format, size, error)
                               : tc_import_read(store, format, size, error);
        if (done && !replaces)
            return true;
        tc_file_unmap(store);
        tc_os_close(&store->file);
        if (!done)
            break;
    }
    return false;
}

static tc_store *open_afresh(const char *path, tc_access access, const tc_settings *settings,
                             const char *unix_group, tc_error *error)
{
    tc_store *store = tc_allocate(sizeof *store, error);
    if (!store || !open_file(store, path, access, settings, unix_group, error)) {
        free(store);
        return NULL;
    }
    store->row = TC_NONE;
    tc_boot_find(store);
    store->references = 1;
    store->own_holds = (tc_hold **)tc_allocate(store->slot_count * sizeof(tc_hold *), error);
    if (store->own_holds)
        return store;
    destroy(store);
    return NULL;
}

/* With a ticket, a server's master shows that the service runs on while its workers are replaced.
 */
static void announce(tc_store *store)
{
    tc_os_lock();
    if (!tc_anyone_alive(store))
        atomic_fetch_add(&store->header->starts, 1);
    (void)tc_liveness_join(store);
    tc_os_unlock();
}

tc_store *tc_store_open(const char *path, tc_access access, const tc_settings *settings,
                        const char *unix_group, tc_error *error)
{
    tc_registry_init();
    tc_file_id id;
    tc_store *store = access != TC_STORE_VIEW && tc_os_identify(path, &id) ? share(id, NULL) : NULL;
    if (store) {
        if (tc_file_recheck(store, error))
            return store;
        tc_store_release(store);
        return NULL;
    }

    tc_settings defaults;
    tc_settings_init(&defaults, TC_FOR_STORE);
    tc_settings_finish(&defaults, error);
    tc_store *fresh = open_afresh(path, access, settings ? settings : &defaults, unix_group, error);
    store = !fresh || fresh->read_only ? fresh : share(fresh->file.id, fresh);
    if (store != fresh)
        destroy(fresh);
    else if (store && access == TC_STORE_CREATE)
        announce(store);
    return store;
}

void tc_store_retain(tc_store *store)
{
    tc_os_lock();
    store->references++;
    tc_os_unlock();
}

void tc_store_release(tc_store *store)
{
    if (!store)
        return;
    tc_os_lock();
    /* Closed under the lock, or it could drop the process lock of a store opened in between. */
    if (--store->references == 0) {
        tc_store **link = &registry;
        while (*link && *link != store)
            link = &(*link)->next;
        if (*link)
            *link = store->next;
        destroy(store);
    }
    tc_os_unlock();
}

uint32_t tc_store_capacity(const tc_store *store)
{
    return store->capacity;
}

uint64_t tc_store_id(const tc_store *store)
{
    return tc_mix(tc_mix(store->seed ^ store->boot) ^ store->file.id.inode);
}
