/* A key is a byte that is 1 for the fleet's, and then the name. A value is, for each setting, a
 * byte with its number and then a double. */
#include "store/overrides.h"

#include "values/text.h"

#include <stdlib.h>
#include <string.h>

enum { CHANGE_BYTES = 1 + sizeof(double) };

bool tc_override_covers(const char *name, size_t length, const char *breaker, size_t its_length)
{
    return its_length >= length && memcmp(name, breaker, length) == 0 &&
           (its_length == length || (breaker[length] == '[' && breaker[its_length - 1] == ']'));
}

/* A setting that a later release has added is passed over. */
static void decode(const tc_item *item, tc_settings *changes)
{
    const unsigned char *bytes = item->value;
    tc_settings_init(changes, TC_FOR_BREAKER);
    for (size_t at = 0; at + CHANGE_BYTES <= item->value_size; at += CHANGE_BYTES) {
        double value;
        memcpy(&value, bytes + at + 1, sizeof value);
        if (bytes[at] < TC_BREAKER_SETTINGS)
            tc_settings_put(changes, bytes[at], value);
    }
}

bool tc_overrides_next(const tc_document *document, size_t *at, tc_override *row)
{
    tc_item item;
    while (tc_document_next(document, at, &item)) {
        const char *key = item.key;
        if (item.key_size < 2 || item.key_size > 1 + TC_NAME_MAX)
            continue;
        row->from_fleet = key[0];
        row->length = item.key_size - 1;
        memcpy(row->name, key + 1, row->length);
        decode(&item, &row->changes);
        return true;
    }
    return false;
}

static tc_item item_for(const tc_override *row, char key[1 + TC_NAME_MAX])
{
    key[0] = row->from_fleet ? 1 : 0;
    memcpy(key + 1, row->name, row->length);
    return (tc_item){.key = key, .key_size = 1 + row->length};
}

void tc_overrides_find(const tc_document *document, tc_override *row)
{
    char key[1 + TC_NAME_MAX];
    tc_item item = item_for(row, key);
    tc_document_find(document, &item);
    decode(&item, &row->changes);
}

bool tc_overrides_put(tc_document *document, const tc_override *row, tc_error *error)
{
    char key[1 + TC_NAME_MAX];
    unsigned char value[TC_BREAKER_SETTINGS * CHANGE_BYTES];
    tc_item item = item_for(row, key);
    item.value = value;
    for (tc_setting i = 0; i < TC_BREAKER_SETTINGS; i++) {
        if (tc_given(&row->changes, i)) {
            value[item.value_size] = (unsigned char)i;
            memcpy(value + item.value_size + 1, &row->changes.value[i], sizeof(double));
            item.value_size += CHANGE_BYTES;
        }
    }
    return tc_document_put(document, item, error);
}

void tc_overrides_gather(const tc_document *document, const char *name, size_t length,
                         tc_settings *changes)
{
    tc_override row;
    tc_settings_init(changes, TC_FOR_BREAKER);
    memcpy(row.name, name, length);
    for (int from_fleet = 1; document->size && from_fleet >= 0; from_fleet--) {
        row.from_fleet = from_fleet;
        for (row.length = 1; row.length <= length; row.length++) {
            if (tc_override_covers(name, row.length, name, length)) {
                tc_overrides_find(document, &row);
                tc_settings_merge(changes, &row.changes);
            }
        }
    }
}

tc_override *tc_store_overrides(const tc_store *store, size_t *count, tc_error *error)
{
    tc_document document;
    tc_override row;
    size_t rows = 0;
    if (!tc_document_read(store, TC_OVERRIDES, &document, error))
        return NULL;
    for (size_t at = 0; tc_overrides_next(&document, &at, &row);)
        rows++;
    tc_override *list = tc_allocate((rows + 1) * sizeof *list, error);
    *count = 0;
    for (size_t at = 0; list && tc_overrides_next(&document, &at, &list[*count]);)
        ++*count;
    free(document.bytes);
    return list;
}
