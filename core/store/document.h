/* A store's two documents: the overrides, and the lists of hosts. Each is a row of items, each
 * some bytes under a key, and is only ever replaced whole.
 *
 * The file has two copies of each, and the revision in the header says which one counts. A writer
 * has the store's lock. It fills the other copy, waits until that is on the disk, and only then
 * raises the revision. So whenever it dies, or the power fails, one copy is whole. A reader takes
 * no part in this: it checks what it has read against the copy's checksum.
 */
#ifndef TRIPCOIL_DOCUMENT_H
#define TRIPCOIL_DOCUMENT_H

#include "store/store.h"

/* A process's own copy. */
typedef struct {
    unsigned char *bytes;
    size_t size;
    uint64_t revision; /* that it was read at */
} tc_document;

/* It borrows from a document, until that is changed. */
typedef struct {
    const void *key, *value;
    size_t key_size, value_size;
} tc_item;

static inline uint64_t tc_document_revision(const tc_store *store, tc_document_kind kind)
{
    return atomic_load(&store->header->revisions[kind]);
}

/* Never waits. The caller frees the bytes. If both copies are damaged, it reads as empty. */
bool tc_document_read(const tc_store *store, tc_document_kind kind, tc_document *document,
                      tc_error *error);

/* Reads the item at `*at`, which begins at 0, and moves on. False after the last. */
bool tc_document_next(const tc_document *document, size_t *at, tc_item *item);

/* Fills in the value for the item's key, if the document has it. */
bool tc_document_find(const tc_document *document, tc_item *item);

/* Replaces the item with that key, or with an empty value drops it. The value must not be borrowed
 * from the document. */
bool tc_document_put(tc_document *document, tc_item item, tc_error *error);

bool tc_document_fits(const tc_store *store, tc_document_kind kind, const tc_document *document);

/* Replaces the store's with one that fits. Needs the store's lock. */
void tc_document_write(tc_store *store, tc_document_kind kind, const tc_document *document);

#endif
