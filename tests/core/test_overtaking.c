/* Another worker acts at the worst moment. The linker routes a few of the core's own calls through
 * wrappers here, which run it. */
#include "breaker/handle.h"
#include "store/document.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

static tc_store *store;
static tc_breaker *rival;

static const char *moment;
static void (*act)(void);
static int times;

static void overtake(const char *at, void (*by)(void), int how_often)
{
    moment = at;
    act = by;
    times = how_often;
}

static void reach(const char *at)
{
    if (times == 0 || strcmp(at, moment) != 0)
        return;
    int left = times - 1;
    times = 0;
    act();
    times = left;
}

#define WRAP(type, name, parameters, arguments)                                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        reach("before " #name);                                                                    \
        type result = __real_##name arguments;                                                     \
        reach("after " #name);                                                                     \
        return result;                                                                             \
    }

/* clang-format off */
WRAP(unsigned, tc_holders, (tc_store *a, uint32_t b, unsigned c, unsigned d), (a, b, c, d))
WRAP(bool, tc_store_lock, (tc_store *a, bool b, tc_error *c), (a, b, c))
WRAP(void *, tc_allocate, (size_t a, tc_error *b), (a, b))
WRAP(bool, tc_os_life_lock_take, (void *a, const void *b, uint64_t c), (a, b, c))
/* clang-format on */

static tc_breaker *key(const char *text)
{
    tc_settings settings = settings_for(TC_FOR_GROUP, "");
    return tc_member_new(&(tc_parent){"g", 1, &settings, store}, text, 1, &error);
}

static void hold_the_first_key(void)
{
    rival = keep(key("a"));
}

TEST(a_slot_that_is_held_just_after_it_was_found_unused_is_not_reused)
{
    store = open_store("store", TC_STORE_CREATE, "capacity=1");
    tc_breaker_release(key("a"));
    overtake("after tc_holders", hold_the_first_key, 1);
    tc_force_open(keep(key("b")));
    assert_int_equal(state_of(rival), TC_CLOSED);
    assert_int_equal(state_of(watcher_of(store, "g[a]")), TC_CLOSED);
}

TEST(two_that_make_one_name_at_once_share_it)
{
    store = open_store("store", TC_STORE_CREATE, "capacity=2");
    overtake("before tc_store_lock", hold_the_first_key, 1);
    tc_force_open(keep(key("a")));
    assert_int_equal(state_of(rival), TC_FORCED_OPEN);
}

static void write_both_copies(void)
{
    static char name[8];
    for (int i = 0; i < 2; i++) {
        name[strlen(name)] = 'x';
        assert_true(fleet_override_in(store, name, "probes=2"));
    }
}

TEST(a_reader_whose_copies_are_both_rewritten_reads_again)
{
    tc_document document;
    store = open_store("store", TC_STORE_CREATE, "capacity=1");
    write_both_copies();
    overtake("before tc_allocate", write_both_copies, 2);
    assert_true(tc_document_read(store, TC_OVERRIDES, &document, &error));
    free(document.bytes);
    assert_true(document.size > 0);
    assert_int_equal(document.revision, 6);
}

static tc_settings of_hosts;
static tc_parent parent = {"p", 1, &of_hosts, NULL};

static void start_and_change_the_hosts(void)
{
    tc_pool *first = pool_of_letters(&parent, NULL, "a", 1);
    tc_pool_free(pool_of_letters(&parent, first, "ab", 1));
    tc_pool_free(first);
}

TEST(a_worker_that_starts_does_not_undo_hosts_that_were_set_meanwhile)
{
    parent.store = store = open_store("store", TC_STORE_CREATE, "capacity=2");
    of_hosts = settings_for(TC_FOR_POOL, "share_hosts=true store=path");
    overtake("before tc_store_lock", start_and_change_the_hosts, 1);
    tc_pool *pool = pool_of_letters(&parent, NULL, "a", 1);
    assert_true(tc_pool_outdated(pool));
    tc_pool *followed = tc_pool_follow(&parent, pool, &error);
    assert_int_equal(tc_pool_size(followed), 2);
    tc_pool_free(followed);
    tc_pool_free(pool);
}

static void import_and_make_a_name(void)
{
    breaker_in(open_store("store", TC_STORE_CREATE, ""), "new", "");
}

TEST(an_importer_that_was_overtaken_uses_the_winners_file)
{
    unpack_old_store(1);
    overtake("before tc_os_life_lock_take", import_and_make_a_name, 1);
    assert_int_equal(names_in(open_store("store", TC_STORE_CREATE, "")), 5);
}

int main(void)
{
    return run_every_test();
}
