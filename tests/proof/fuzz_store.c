/* Fuzzes stores: the input damages a valid file of any format, which is then opened and used. */
#define _GNU_SOURCE
#include "fuzz_calls.h"
#include "require.h"
#include "scratch.h"
#include "store/document.h"
#include "store/file.h"
#include "store/format2.h"
#include "store/slot.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <unistd.h>

/* The capacity is that of the old files too. */
enum { CAPACITY = 8, FILE_MAX = 1 << 21, PAGE = 4096, GUARD = 1 << 30 };

static const char *const names[] = {"counted", "timed", "probing", "adaptive", "new", "p[a]"};
static const double sample_settings[][TC_SETTINGS] = {
    {[TC_FAILURE_THRESHOLD] = 5, [TC_FAILURE_RATE] = 0.5, [TC_MAX_CONCURRENT] = 3},
    {[TC_WINDOW] = 10, [TC_SLOW_CALL] = 1, [TC_STALL_THRESHOLD] = 2},
    {[TC_FAILURE_THRESHOLD] = 2, [TC_COOLDOWN] = 0.25, [TC_PROBES] = 3},
    {[TC_RETRY_BUDGET] = 0.1},
};

/* By format, from 1. */
static struct sample {
    uint64_t words[FILE_MAX / 8];
    size_t size, used[FILE_MAX / 64], uses; /* the words that are not zero */
} samples[TC_FORMAT];

static uint64_t damaged[FILE_MAX / 8], found[FILE_MAX / 8];

/* The linker sends the core's calls here. A fixed seed gives every run the same sample. */
int __wrap_getentropy(void *buffer, size_t size)
{
    memset(buffer, 7, size);
    return 0;
}

/* A damaged lock may seem to have a living holder. */
void __wrap_tc_os_sleep(int64_t micros)
{
    (void)micros;
}

void *__real_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);

/* ASan does not know where a mapping ends. So the rest of its last page is poisoned, and it goes on
 * past the end of the file, where any access raises SIGBUS. */
void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    char *base = __real_mmap64(address, size + GUARD, protection, flags, fd, offset);
    ASAN_POISON_MEMORY_REGION(base + size, PAGE);
    return base;
}

int __wrap_munmap(void *address, size_t size)
{
    ASAN_UNPOISON_MEMORY_REGION((char *)address + size, PAGE);
    return __real_munmap(address, size + GUARD);
}

static void read_sample(struct sample *sample, const char *path)
{
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    sample->size = fread(sample->words, 1, FILE_MAX, file);
    REQUIRE(sample->size < FILE_MAX && fclose(file) == 0);
    for (size_t at = 0; at < sample->size / 8; at++) {
        if (sample->words[at])
            sample->used[sample->uses++] = at;
    }
}

/* Today's is copied while its handles have calls in flight, as a killed process leaves it. */
static void make_samples(void)
{
    tc_error error;
    tc_store *store = scratch_store(CAPACITY);
    tc_breaker *handles[COUNT_OF(sample_settings)];
    for (size_t i = 0; i < COUNT_OF(sample_settings); i++) {
        tc_permit permit;
        tc_settings settings = settings_from(TC_FOR_BREAKER, sample_settings[i]);
        handles[i] = tc_breaker_new(names[i], strlen(names[i]), &settings, store, &error);
        for (int call = 0; call < 24; call++) {
            tc_admit(handles[i], &permit, 0, 0, -1);
            tc_name_cause(handles[i], &permit, "503", 3);
            tc_record(handles[i], &permit, call % 8 < 2 ? TC_FAILURE : TC_SUCCESS, -1);
        }
        tc_admit(handles[i], &permit, 0, 0, 0);
    }
    tc_settings shares =
        settings_from(TC_FOR_POOL, (double[TC_SETTINGS]){[TC_SHARE_HOSTS] = 1, [TC_STORE] = 1});
    tc_host hosts[] = {{"a", 1, 2, false, 0}, {"b", 1, 1, true, 0}};
    tc_pool *pool = tc_pool_of_hosts(&(tc_parent){"p", 1, &shares, store}, NULL, hosts, 2, &error);
    tc_override row = {.name = "p", .length = 1};
    REQUIRE(pool && tc_settings_put(&row.changes, TC_MAX_CONCURRENT, 2) &&
            tc_store_override(store, &row, 0, &error));
    read_sample(&samples[0], "build/proof/version-1.store");
    read_sample(&samples[1], "build/proof/version-2.store");
    read_sample(&samples[2], scratch_path());
    for (size_t i = 0; i < COUNT_OF(sample_settings); i++)
        tc_breaker_release(handles[i]);
    tc_pool_free(pool);
    tc_store_release(store);
}

static uint64_t mix_in(uint64_t sum, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum = tc_mix(sum ^ words[i]) + 1;
    return sum;
}

/* Gives the damage checksums to match, which the fuzzer could not find, so that it is used. The
 * table and the list of hosts are looked for where the sample has them: see import.c. */
static void seal_old_file(const struct sample *sample)
{
    enum { SLOTS = (sizeof(old_header) + 16 * (size_t)CAPACITY) / 8 };
    enum { UNIT_0 = SLOTS + CAPACITY * sizeof(old_slot) / 8 - OLD_UNIT_WORDS };
    enum { TABLE = OLD_TABLE_UNITS * OLD_UNIT_WORDS };
    for (size_t i = 0; i < 2 * (size_t)CAPACITY; i++) {
        old_slot *slot = (old_slot *)(damaged + SLOTS) + i / 2;
        slot->settings[i % 2].checksum =
            mix_in(1, slot->settings[i % 2].values, OLD_SETTINGS_IN_SLOT);
    }
    const old_header *header = (const old_header *)sample->words;
    if (sample != &samples[1])
        return;
    uint64_t revision = header->overrides_revision;
    uint64_t *table =
        damaged + UNIT_0 + (size_t)header->overrides * OLD_UNIT_WORDS + revision % 4 % 3 * TABLE;
    table[1] = mix_in(tc_mix(revision << 32 | table[2]) + 1, table + 3, table[2] % TABLE);

    const old_host_list *list =
        (const old_host_list *)(sample->words + UNIT_0 +
                                (size_t)header->host_lists * OLD_UNIT_WORDS);
    uint64_t *words =
        damaged + UNIT_0 + (size_t)((uint32_t)list->buffers[list->head & 1] / 32) * OLD_UNIT_WORDS;
    words[1] = 1;
    for (size_t at = 0; at < (uint8_t)words[0]; at++)
        words[1] = tc_mix(words[1] ^ (uint8_t)(words[2 + at / 4] >> at % 4 * 8)) + 1;
}

/* Any byte can be reached, but most patches go to a word that has something to say, or soon after.
 */
static size_t damage(input *in, const struct sample *sample)
{
    enum { NUMBER = 8, SEAL, SIZE, KINDS };
    tc_preamble *preamble = (tc_preamble *)damaged;
    size_t size = sample->size;
    memcpy(damaged, sample->words, size);
    for (unsigned patches = take_below(in, 16); patches > 0; patches--) {
        unsigned kind = take_below(in, KINDS), how = take_below(in, 256);
        size_t word = how == 255 ? take_below(in, sample->size / 8)
                                 : sample->used[take_bytes(in, 2) % sample->uses] +
                                       (how < 128 ? 0 : how % 64);
        if (kind == SEAL) {
            preamble->checksum = tc_mix(tc_mix(preamble->capacity) ^ preamble->seed);
            if (sample < &samples[TC_FORMAT - 1])
                seal_old_file(sample);
        } else if (kind == SIZE && how < 32) {
            size = how % 2 ? samples[how / 2 % TC_FORMAT].size : word * 8 + how / 2 % 8;
            if (size > sample->size)
                memset((char *)damaged + sample->size, 0, size - sample->size);
        } else if (kind >= NUMBER) {
            memcpy(&damaged[word], &(double){take_number(in)}, 8);
        } else {
            memcpy((char *)&damaged[word] + how % (8 - kind), &(uint64_t){take_bytes(in, kind + 1)},
                   kind + 1);
        }
    }
    return size;
}

/* What has a checksum in today's format is damaged through the store's own writers. */
static void forge(input *in, tc_store *store)
{
    tc_error error;
    tc_document document;
    tc_document_kind kind = take_below(in, TC_DOCUMENTS);
    REQUIRE(tc_document_read(store, kind, &document, &error));
    for (unsigned patches = take_below(in, 4); document.size && patches > 0; patches--) {
        size_t at = take_below(in, 256) % document.size;
        document.bytes[at] = take_bytes(in, 1);
    }
    tc_document_write(store, kind, &document);
    free(document.bytes);

    tc_settings settings = take_changes(in, TC_FOR_POOL);
    tc_setting setting = take_below(in, TC_SETTINGS);
    settings.value[setting] = take_number(in);
    tc_slot_save(store, take_below(in, store->slot_count), 0, &settings);
}

static void use(input *in, tc_store *store)
{
    tc_breaker *handles[HANDLES_MAX];
    tc_error error;
    size_t listed;
    unsigned count = 0, skipped = take_below(in, 256);
    if (!store->read_only && take_below(in, 4) == 3)
        forge(in, store);
    tc_name *list = tc_store_names(store, &listed, &error);
    REQUIRE(list && listed <= store->slot_count);
    for (size_t i = 0; i < listed + 2 && count < HANDLES_MAX; i++) {
        if (skipped >> i % 8 & 1)
            continue;
        if (i < listed) {
            REQUIRE(tc_name_check(list[i].text, list[i].length, &error));
            handles[count] = tc_store_get(store, list[i].text, list[i].length, &error);
        } else {
            const char *name = names[take_below(in, COUNT_OF(names))];
            tc_settings settings = take_settings(in, TC_FOR_BREAKER);
            handles[count] = tc_breaker_new(name, strlen(name), &settings, store, &error);
            REQUIRE(handles[count] || store->read_only);
        }
        if (handles[count])
            count++;
        else
            require_printable(error.message);
    }
    free(list);
    run_calls(in, store, handles, count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    if (!samples->size)
        make_samples();
    input in = {data, length};
    tc_access access = take_below(&in, TC_STORE_VIEW + 1);
    size_t size = damage(&in, &samples[TC_FORMAT - 1 - take_below(&in, 4) % TC_FORMAT]);
    int file = open(scratch_path(), O_RDWR);
    REQUIRE(pwrite(file, damaged, size, 0) == (ssize_t)size && ftruncate(file, (off_t)size) == 0);

    tc_error error;
    tc_store *store = tc_store_open(scratch_path(), access, NULL, NULL, &error);
    if (store) {
        use(&in, store);
        tc_store_release(store);
    } else {
        REQUIRE(error.kind == TC_ERROR_FORMAT && strstr(error.message, scratch_path()));
        require_printable(error.message);
    }
    if (!store || access == TC_STORE_VIEW || ((tc_preamble *)damaged)->version < TC_FORMAT)
        REQUIRE(pread(file, found, FILE_MAX, 0) == (ssize_t)size && !memcmp(found, damaged, size));
    close(file);
    return 0;
}
