#include "support.h"

#include <string.h>

enum { PLACES_MAX = 128, KEYS = 4096 };

static tc_settings settings;
static tc_group *group;
static int key_at[PLACES_MAX];
static tc_breaker *members[KEYS]; /* borrowed from the group; NULL once dropped */

static void make_group(const char *text)
{
    assert_true(parse_settings(&settings, TC_FOR_GROUP, text));
    tc_group_free(group);
    group = tc_group_new(&settings, &error);
    memset((void *)members, 0, sizeof members);
}

/* What a binding does. */
static tc_breaker *get(int key)
{
    size_t place = 0;
    if (members[key]) {
        while (key_at[place] != key)
            place++;
        tc_group_use(group, place);
        return members[key];
    }
    assert_true(tc_group_choose(group, &place, now, &error));
    if (place < tc_group_size(group))
        members[key_at[place]] = NULL;
    key_at[place] = key;
    members[key] = tc_member_new(&(tc_parent){"group", 5, &settings, NULL}, "key", 3, &error);
    tc_group_put(group, place, members[key]);
    tc_breaker_release(members[key]);
    return members[key];
}

static void pass(int from, int to)
{
    for (int key = from; key < to; key++)
        get(key);
}

static void trip(int from, int to, double seconds)
{
    for (int key = from; key < to; key++)
        tc_trip(get(key), seconds, now);
}

static int held(int from, int to)
{
    int count = 0;
    for (int key = from; key < to; key++)
        count += members[key] != NULL;
    return count;
}

/* The calls that `keys` failing keys get through, taking turns. */
static int let_through(int first, int keys)
{
    int count = 0;
    for (int i = 0; i < 2000; i++) {
        tc_permit permit;
        tc_breaker *member = get(first + i % keys);
        count += !(tc_admit(member, &permit, 0, 0, now) & TC_REJECTED);
        tc_record(member, &permit, TC_FAILURE, now);
    }
    return count;
}

TEST(the_longest_idle_goes_first)
{
    make_group(FIXED "max_size=100");
    pass(0, 100);
    pass(0, 10);
    pass(100, 190);
    assert_int_equal(held(0, 10), 10);
    assert_int_equal(held(10, 100), 0);
    assert_int_equal(tc_group_size(group), 100);
}

TEST(a_tripped_member_is_spared_until_a_cooldown_after_its_own)
{
    make_group(FIXED "max_size=100");
    trip(0, 30, 1000);
    trip(30, 90, -1);
    now += 59;
    pass(100, 400);
    assert_int_equal(held(0, 90), 90);
    now += 1;
    pass(400, 700);
    assert_int_equal(held(0, 30), 30);
    assert_int_equal(held(30, 90), 0);
}

TEST(a_half_open_member_is_spared_for_a_cooldown_after_its_last_use)
{
    make_group(FIXED "max_size=4");
    trip(0, 2, 0);
    assert_int_equal(state_of(members[0]), TC_HALF_OPEN);
    assert_int_equal(state_of(members[1]), TC_HALF_OPEN);
    pass(10, 20);
    now += 30;
    get(1);
    pass(20, 30);
    assert_null(members[0]);
    assert_non_null(members[1]);
}

TEST(failing_keys_open_in_a_group_of_lapsed_ones)
{
    for (int read = 0; read < 2; read++) {
        make_group("max_size=100 failure_threshold=2");
        trip(0, 100, -1);
        now += 86400;
        for (int key = 0; read && key < 100; key++)
            state_of(members[key]);
        assert_int_equal(let_through(100, 100), 200);
    }
}

TEST(failing_keys_get_up_to_half_of_a_group_of_open_ones)
{
    make_group("max_size=100 failure_threshold=2");
    trip(0, 100, -1);
    assert_int_equal(let_through(100, 2), 4);
    for (int key = 200; key < 1000; key++)
        calls(get(key), 1, TC_FAILURE);
    assert_int_equal(held(0, 102), 50);
}

TEST(a_state_set_by_hand_goes_last_and_is_not_spared_once_reset)
{
    make_group(FIXED "max_size=3");
    tc_force_open(get(0));
    tc_disable(get(1));
    trip(10, 20, -1);
    now += 86400;
    pass(20, 30);
    assert_int_equal(held(0, 2), 2);
    tc_reset(members[1]);
    tc_force_open(get(30));
    assert_int_equal(held(0, 2) + held(29, 31), 3);
    assert_null(members[1]);
    tc_force_open(get(29));
    get(31);
    assert_null(members[0]);
}

int main(void)
{
    return run_every_test();
}
