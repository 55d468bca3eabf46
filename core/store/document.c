/* A copy is a checksum, a size in bytes, and the items. An item is 32 bits each of its key's size
 * and its value's, and then the two. */
#include "store/document.h"

#include "values/text.h"

#include <stdlib.h>
#include <string.h>

enum { CHECKSUM, SIZE, ITEMS };

static tc_word *copy_for(const tc_store *store, tc_document_kind kind, uint64_t revision)
{
    return store->documents[kind].copies + revision % 2 * store->documents[kind].words;
}

static size_t room_in(const tc_store *store, tc_document_kind kind)
{
    return (store->documents[kind].words - ITEMS) * 8;
}

static size_t part_at(const tc_document *document, size_t at)
{
    return document->size - at < 8 ? document->size - at : 8;
}

static uint64_t word_at(const tc_document *document, size_t at)
{
    uint64_t word = 0;
    memcpy(&word, document->bytes + at, part_at(document, at));
    return word;
}

/* That of an empty document is 0, as in a new file. */
static uint64_t checksum(const tc_document *document)
{
    uint64_t sum = document->size;
    for (size_t at = 0; at < document->size; at += 8)
        sum = tc_mix(sum ^ word_at(document, at)) + 1;
    return sum;
}

typedef enum { WHOLE, TORN, NO_MEMORY } reading;

static reading read_copy(const tc_word *copy, size_t room, tc_document *document, tc_error *error)
{
    uint64_t size = atomic_load(&copy[SIZE]);
    if (size > room)
        return TORN;
    if (size && !(document->bytes = tc_allocate(size, error)))
        return NO_MEMORY;
    document->size = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = atomic_load(&copy[ITEMS + at / 8]);
        memcpy(document->bytes + at, &word, part_at(document, at));
    }
    if (atomic_load(&copy[CHECKSUM]) == checksum(document))
        return WHOLE;
    free(document->bytes);
    *document = (tc_document){.revision = document->revision};
    return TORN;
}

/* A copy is written only after the other has been published. So one that is torn while the revision
 * stays the same is damaged, and the one before it serves. */
bool tc_document_read(const tc_store *store, tc_document_kind kind, tc_document *document,
                      tc_error *error)
{
    for (size_t room = room_in(store, kind);; free(document->bytes)) {
        uint64_t revision = tc_document_revision(store, kind);
        *document = (tc_document){.revision = revision};
        reading read = read_copy(copy_for(store, kind, revision), room, document, error);
        if (read == TORN)
            read = read_copy(copy_for(store, kind, revision + 1), room, document, error);
        if (read == NO_MEMORY || revision == tc_document_revision(store, kind))
            return read != NO_MEMORY;
    }
}

bool tc_document_next(const tc_document *document, size_t *at, tc_item *item)
{
    uint32_t sizes[2];
    if (document->size - *at < sizeof sizes)
        return false;
    const unsigned char *start = document->bytes + *at;
    memcpy(sizes, start, sizeof sizes);
    uint64_t whole = sizeof sizes + (uint64_t)sizes[0] + sizes[1];
    if (whole > document->size - *at)
        return false;
    *item = (tc_item){start + sizeof sizes, start + sizeof sizes + sizes[0], sizes[0], sizes[1]};
    *at += whole;
    return true;
}

static bool same_key(const tc_item *a, const tc_item *b)
{
    return a->key_size == b->key_size && memcmp(a->key, b->key, a->key_size) == 0;
}

bool tc_document_find(const tc_document *document, tc_item *item)
{
    tc_item found;
    for (size_t at = 0; tc_document_next(document, &at, &found);) {
        if (same_key(&found, item)) {
            item->value = found.value;
            item->value_size = found.value_size;
            return true;
        }
    }
    return false;
}

static void append(tc_document *document, const tc_item *item)
{
    const uint32_t sizes[2] = {(uint32_t)item->key_size, (uint32_t)item->value_size};
    unsigned char *end = document->bytes + document->size;
    memcpy(end, sizes, sizeof sizes);
    memcpy(end + sizeof sizes, item->key, item->key_size);
    memcpy(end + sizeof sizes + item->key_size, item->value, item->value_size);
    document->size += sizeof sizes + item->key_size + item->value_size;
}

bool tc_document_put(tc_document *document, tc_item item, tc_error *error)
{
    size_t most = document->size + 2 * sizeof(uint32_t) + item.key_size + item.value_size;
    tc_document new = {tc_allocate(most, error), 0, document->revision};
    if (!new.bytes)
        return false;
    tc_item old;
    for (size_t at = 0; tc_document_next(document, &at, &old);) {
        if (!same_key(&old, &item))
            append(&new, &old);
    }
    if (item.value_size)
        append(&new, &item);
    free(document->bytes);
    *document = new;
    return true;
}

bool tc_document_fits(const tc_store *store, tc_document_kind kind, const tc_document *document)
{
    return document->size <= room_in(store, kind);
}

/* The revision is flushed too, as the next writer will overwrite the copy that the old one names.
 */
void tc_document_write(tc_store *store, tc_document_kind kind, const tc_document *document)
{
    tc_word *revision = &store->header->revisions[kind];
    tc_word *copy = copy_for(store, kind, atomic_load(revision) + 1);
    for (size_t at = 0; at < document->size; at += 8)
        atomic_store(&copy[ITEMS + at / 8], word_at(document, at));
    atomic_store(&copy[SIZE], document->size);
    atomic_store(&copy[CHECKSUM], checksum(document));
    if (!store->image)
        tc_os_flush(copy, ITEMS * sizeof *copy + document->size);
    atomic_fetch_add(revision, 1);
    if (!store->image)
        tc_os_flush(revision, sizeof *revision);
}
