/* Making the breaker of one key of a group, or of one host of a pool. */
#include "tripcoil.h"

tc_breaker *tc_member_new(const tc_parent *parent, const char *key, size_t length, tc_error *error)
{
    char name[TC_NAME_MAX];
    size_t name_length = tc_member_name(name, parent->name, parent->length, key, length, error);
    if (!name_length)
        return NULL;
    return tc_breaker_new(name, name_length, parent->settings, parent->store, error);
}
