#include "support.h"

#include <string.h>

static tc_settings settings;
static tc_parent parent = {"pool", 4, &settings, NULL};
static tc_pool *pool;

/* Each letter is a host. */
static bool set_hosts(const char *letters)
{
    tc_pool *made = pool_of_letters(&parent, pool, letters, 1);
    if (made) {
        tc_pool_free(pool);
        pool = made;
    }
    return made;
}

static void forget_pool(void)
{
    tc_pool_free(pool);
    pool = NULL;
}

static void make_pool(const char *letters, const char *text, tc_store *store)
{
    forget_pool();
    parent.store = store;
    assert_true(parse_settings(&settings, TC_FOR_POOL, text));
    assert_true(set_hosts(letters));
}

static const char *serve(size_t picks, char failing)
{
    static char served[16];
    for (size_t i = 0; i < picks; i++) {
        size_t host;
        tc_permit permit;
        while (tc_pool_pick(pool, NULL, 0, NULL, &host, &permit, now) & TC_AGAIN) {
        }
        tc_breaker *breaker = tc_pool_breaker(pool, host);
        served[i] = tc_breaker_name(breaker, NULL)[5];
        tc_record(breaker, &permit, served[i] == failing ? TC_FAILURE : TC_SUCCESS, now);
    }
    served[picks] = '\0';
    return served;
}

TEST(hosts_that_stay_keep_their_handles_and_their_turns)
{
    make_pool("abcd", FIXED, NULL);
    const tc_breaker *d = tc_pool_breaker(pool, 3);
    assert_string_equal(serve(2, 0), "ab");
    set_hosts("edba");
    assert_ptr_equal(tc_pool_breaker(pool, 1), d);
    assert_int_equal(tc_pool_host(pool, 0).was, TC_NO_HOST);
    assert_int_equal(tc_pool_host(pool, 1).was, 3);
    assert_string_equal(serve(6, 0), "dabeda");
    set_hosts("abde");
    assert_string_equal(serve(4, 0), "beda");
}

TEST(new_lists_do_not_put_off_the_outlier_rule)
{
    make_pool("abcde", "failure_rate=off outlier_stdev=1.5 outlier_min_calls=10", NULL);
    for (int i = 0; i < 100; i++) {
        set_hosts(i % 2 ? "abcde" : "abcdef");
        serve(3, 'c');
    }
    assert_int_equal(reason_of(tc_pool_breaker(pool, 2)), TC_REASON_OUTLIER);
}

TEST(a_bad_list_makes_no_name_in_the_store)
{
    static char many[TC_HOSTS_MAX + 2];
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    make_pool("a", "", store);
    assert_false(set_hosts(memset(many, 'x', TC_HOSTS_MAX + 1)));
    assert_message("at most 1000 hosts, not 1001");
    assert_false(set_hosts("bcdb"));
    assert_message("\"b\" is listed twice");
    assert_false(set_hosts("bc\xff"));
    assert_message("UTF-8");
    assert_int_equal(names_in(store), 1);
    forget_pool();
}

TEST(a_host_without_room_in_the_store_serves_and_is_ejected_all_the_same)
{
    make_pool("ab", "failure_threshold=1", open_store("store", TC_STORE_CREATE, "capacity=1"));
    assert_near(stat_of(tc_pool_breaker(pool, 1), TC_STAT_UNSHARED), 1);
    assert_string_equal(serve(5, 'b'), "abaaa");
    forget_pool();
}

static int share_of(char host)
{
    int count = 0;
    for (int i = 0; i < 300; i++)
        count += serve(1, 0)[0] == host;
    return count / 3;
}

TEST(with_a_ramp_a_host_that_joins_others_starts_slowly)
{
    tc_store *const stores[] = {NULL, open_store("store", TC_STORE_CREATE, "")};
    for (int i = 0; i < 2; i++) {
        make_pool("a", "ramp=100", stores[i]);
        for (int returns = 0; returns < 2; returns++) {
            set_hosts("a");
            set_hosts("ab");
            assert_in_range(share_of('b'), 8, 10);
            now += 50;
            set_hosts("ab");
            assert_in_range(share_of('b'), 32, 34);
            now += 50;
            assert_int_equal(share_of('b'), 50);
        }
    }
    make_pool("ab", "ramp=100", stores[1]);
    assert_int_equal(share_of('b'), 50);
    forget_pool();
}

int main(void)
{
    return run_every_test();
}
