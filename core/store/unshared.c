#include "store/unshared.h"

#include "store/directory.h"
#include "store/processes.h"
#include "store/slot.h"
#include "values/text.h"

uint32_t tc_unshared_add(tc_store *store, const char *name, size_t length)
{
    uint64_t ticket = tc_ticket(store);
    for (uint32_t place = 0; ticket && place < TC_UNSHARED_LISTED; place++) {
        tc_unshared_note *note = &store->header->unshared[place];
        uint64_t owner = atomic_load(&note->ticket);
        if (!tc_alive(store, owner & ~TC_CLEARING) &&
            atomic_compare_exchange_strong(&note->ticket, &owner, ticket | TC_CLEARING)) {
            tc_name_write(&note->name, name, length);
            atomic_store(&note->ticket, ticket);
            return place;
        }
    }
    return TC_NONE;
}

void tc_unshared_remove(tc_store *store, uint32_t place)
{
    uint64_t ticket = tc_ticket(store);
    if (place != TC_NONE)
        atomic_compare_exchange_strong(&store->header->unshared[place].ticket, &ticket, 0);
}

tc_name *tc_store_unshared(const tc_store *store, size_t *count, tc_error *error)
{
    tc_name *names = tc_allocate(TC_UNSHARED_LISTED * sizeof *names, error);
    if (!names)
        return NULL;
    size_t found = 0;
    for (uint32_t place = 0; place < TC_UNSHARED_LISTED; place++) {
        const tc_unshared_note *note = &store->header->unshared[place];
        uint64_t owner = atomic_load(&note->ticket);
        tc_name *name = &names[found];
        name->length = tc_name_read(&note->name, name->text);
        found += name->length && tc_is_utf8(name->text, name->length) && !(owner & TC_CLEARING) &&
                 tc_alive(store, owner);
    }
    *count = tc_names_sort(names, found);
    return names;
}
