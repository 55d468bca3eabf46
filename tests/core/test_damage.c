/* Stores that are damaged, as by a power cut. */
#include "breaker/handle.h"
#include "store/causes.h"
#include "store/overrides.h"
#include "store/processes.h"
#include "store/slot.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

static tc_store *create_store(void)
{
    return open_store("store", TC_STORE_CREATE, "capacity=4");
}

static size_t overrides_in(const tc_store *store)
{
    size_t count;
    free(tc_store_overrides(store, &count, &error));
    return count;
}

/* A checksum, a size, and then the items. */
static tc_word *copy_of_overrides(const tc_store *store, uint64_t revision)
{
    return store->documents[TC_OVERRIDES].copies +
           revision % 2 * store->documents[TC_OVERRIDES].words;
}

static double cooldown_in(tc_store *store)
{
    return setting_of(breaker_in(store, "api", FIXED), TC_COOLDOWN);
}

TEST(a_torn_copy_of_the_overrides_gives_way_to_the_one_before)
{
    tc_store *store = create_store();
    breaker_in(store, "api", FIXED);
    for (int word = 0; word < 4; word++) {
        assert_true(override_in(store, "api", "cooldown=5") &&
                    override_in(store, "api", "cooldown=6"));
        copy_of_overrides(store, store->header->revisions[TC_OVERRIDES])[word] ^= UINT64_C(1) << 20;
        assert_near(cooldown_in(store), 5);
        assert_true(override_in(store, "api", "cooldown=7"));
        assert_near(cooldown_in(store), 7);
    }
}

TEST(with_both_copies_damaged_there_are_no_overrides_until_the_next)
{
    tc_store *store = create_store();
    breaker_in(store, "api", FIXED);
    assert_true(override_in(store, "api", "cooldown=5"));
    copy_of_overrides(store, 0)[0]++;
    copy_of_overrides(store, 1)[0]++;
    assert_int_equal(overrides_in(store), 0);
    assert_true(override_in(store, "api", "cooldown=6"));
    assert_near(cooldown_in(store), 6);
}

TEST(an_override_passes_over_a_bad_key_an_unknown_setting_a_wild_value_and_a_row_cut_short)
{
    static const char key[2 + TC_NAME_MAX] = "\0api";
    static const struct {
        unsigned char setting;
        double value;
    } changes[] = {{200, 1}, {TC_PROBES, 1000}, {TC_COOLDOWN, 5}};
    unsigned char value[3][1 + sizeof(double)];
    for (int i = 0; i < 3; i++) {
        value[i][0] = changes[i].setting;
        memcpy(&value[i][1], &changes[i].value, sizeof(double));
    }
    tc_store *store = create_store();
    tc_document document = {0};
    static const size_t key_sizes[] = {1, sizeof key, 4, 3};
    for (int i = 0; i < 4; i++)
        assert_true(
            tc_document_put(&document, (tc_item){key, value, key_sizes[i], sizeof value}, &error));
    document.size--;
    tc_document_write(store, TC_OVERRIDES, &document);
    free(document.bytes);
    assert_int_equal(overrides_in(store), 1);
    assert_near(cooldown_in(store), 5);
    assert_near(stat_of(watcher_of(store, "api"), TC_STAT_OVERRIDDEN), 1);
}

TEST(damaged_settings_are_reported_and_mended_and_their_name_can_be_removed)
{
    tc_store *store = create_store();
    tc_settings wild = settings_for(TC_FOR_BREAKER, "probes=2");
    for (int damage = 0; damage < 4; damage++) {
        const char name[] = {(char)('a' + damage), 0};
        tc_breaker *worker = breaker_in(store, name, "cooldown=2");
        tc_slot *slot = &store->slots[worker->hold.slot];
        wild.value[TC_PROBES] = damage == 1 ? 1000 : 2;
        wild.scope = damage == 2 ? TC_FOR_STORE : TC_FOR_BREAKER;
        wild.given |= damage == 3 ? UINT64_C(1) << TC_WINDOW_CALLS : 0;
        wild.value[TC_WINDOW_CALLS] = 0;
        tc_slot_save(store, worker->hold.slot, (unsigned)slot->newest, &wild);
        slot->variants[slot->newest].checksum += damage == 0;
        assert_null(tc_store_get(store, name, 1, &error));
        assert_message("damaged settings");
        assert_true(damage % 2 || tc_store_remove(store, name, 1, &error));
        breaker_in(store, name, "cooldown=2");
        assert_near(setting_of(watcher_of(store, name), TC_COOLDOWN), 2);
    }
}

TEST(a_worker_that_dies_while_saving_its_settings_leaves_the_last_ones_whole)
{
    tc_store *store = create_store();
    tc_settings first = settings_for(TC_FOR_BREAKER, "cooldown=1");
    tc_breaker_release(tc_breaker_new("api", 3, &first, store, &error));
    tc_slot *slot = &store->slots[watcher_of(store, "api")->hold.slot];
    uint64_t newest = slot->newest;
    breaker_in(store, "api", "cooldown=2");
    slot->variants[slot->newest].checksum++;
    slot->newest = newest;
    assert_near(setting_of(watcher_of(store, "api"), TC_COOLDOWN), 1);
}

TEST(a_damaged_name_is_neither_listed_nor_found_and_its_room_returns)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "capacity=1");
    tc_settings settings = settings_for(TC_FOR_BREAKER, "");
    for (int damage = 0; damage < 4; damage++) {
        tc_breaker *breaker = tc_breaker_new("api", 3, &settings, store, &error);
        assert_int_equal(names_in(store), 1);
        tc_stored_name *name = &store->slots[breaker->hold.slot].name;
        tc_breaker_release(breaker);
        name->length = damage == 0 ? 2 : damage == 1 ? 5000 : 3;
        name->words[0] ^= damage == 2 ? 1 : damage == 3 ? 0x80 : 0;
        assert_null(tc_store_get(store, "api", 3, &error));
        assert_int_equal(error.kind, TC_ERROR_MISSING);
        assert_int_equal(names_in(store), 0);
    }
}

TEST(wild_numbers_in_the_header_stay_in_bounds)
{
    tc_store *store = create_store();
    tc_liveness_leave(store);
    store->header->rows_used = UINT32_MAX;
    store->header->lock = store->header->rows[0] = store->header->rows[1] = UINT64_MAX;
    store->header->tickets = 0 - store->boot; /* The next ticket would be 0, which is nobody's. */
    tc_breaker *breaker = breaker_in(store, "api", "max_concurrent=1");
    assert_int_equal(tc_ticket(store), 1);
    assert_true(tc_maybe_alive(store, 0));
    admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
    assert_int_equal(names_in(store), 1);
}

TEST(a_store_that_was_overwritten_while_open_is_refused)
{
    tc_store *store = create_store(), *other = open_store("other", TC_STORE_CREATE, "capacity=4");
    tc_preamble own = store->header->preamble;
    store->header->preamble = other->header->preamble;
    assert_null(tc_store_open(path_of("store"), TC_STORE_ATTACH, NULL, NULL, &error));
    assert_message("was overwritten");
    store->header->preamble = own;
    store->header->preamble.version = 1;
    error = (tc_error){0};
    assert_null(tc_store_open(path_of("store"), TC_STORE_ATTACH, NULL, NULL, &error));
    assert_message("was overwritten");
}

TEST(a_store_is_refused_if_its_capacity_changed_while_it_was_open)
{
    tc_store *store = create_store();
    store->capacity++;
    assert_null(tc_store_open(path_of("store"), TC_STORE_ATTACH, NULL, NULL, &error));
    store->capacity--;
    assert_message("was overwritten");
}

TEST(a_cause_is_stored_without_control_characters)
{
    tc_cause cause;
    tc_store *store = create_store();
    assert_true(tc_causes_get(store, tc_causes_put(store, "a\x7f", 2), cause) > 0);
    assert_int_equal(cause[0], 'a');
    assert_null(strchr(cause, 0x7f));
}

TEST(without_a_store_only_this_process_is_alive)
{
    assert_true(tc_alive(NULL, tc_ticket(NULL)));
    assert_false(tc_alive(NULL, tc_ticket(NULL) + 1));
    assert_true(tc_maybe_alive(NULL, (uint16_t)tc_ticket(NULL)));
    assert_false(tc_maybe_alive(NULL, (uint16_t)(tc_ticket(NULL) + 1)));
}

int main(void)
{
    return run_every_test();
}
