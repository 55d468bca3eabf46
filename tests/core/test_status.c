#include "support.h"

#include <string.h>

TEST(server_errors_fail_and_throttling_is_nothing_by_default)
{
    const tc_statuses zeroed = {0};
    for (int status = -1; status < 1100; status++) {
        tc_outcome expected = status / 100 == 5 ? TC_FAILURE : TC_SUCCESS;
        if (status == 429)
            expected = TC_IGNORED;
        assert_int_equal(tc_status_outcome(NULL, status), expected);
        assert_int_equal(tc_status_outcome(&zeroed, status), expected);
    }
}

TEST(a_list_replaces_the_default)
{
    tc_statuses statuses = {.own_failures = true};
    assert_int_equal(tc_status_outcome(&statuses, 500), TC_SUCCESS);
    assert_true(tc_statuses_add(&statuses, TC_FAILURE, 100, &error));
    assert_true(tc_statuses_add(&statuses, TC_FAILURE, 999, &error));
    assert_int_equal(tc_status_outcome(&statuses, 429), TC_IGNORED);
    assert_true(tc_statuses_add(&statuses, TC_FAILURE, 429, &error));
    for (int status = -1; status < 1100; status++) {
        bool listed = status == 100 || status == 429 || status == 999;
        assert_int_equal(tc_status_outcome(&statuses, status), listed ? TC_FAILURE : TC_SUCCESS);
    }
}

TEST(an_ignored_status_counts_as_nothing_even_if_listed_as_failing)
{
    tc_statuses statuses = {0};
    assert_true(tc_statuses_add(&statuses, TC_IGNORED, 429, &error));
    assert_int_equal(tc_status_outcome(&statuses, 429), TC_IGNORED);
    assert_int_equal(tc_status_outcome(&statuses, 500), TC_FAILURE);
    assert_true(tc_statuses_add(&statuses, TC_FAILURE, 429, &error));
    assert_int_equal(tc_status_outcome(&statuses, 429), TC_IGNORED);
    assert_int_equal(tc_status_outcome(&statuses, 500), TC_SUCCESS);
}

TEST(only_statuses_are_listed)
{
    static const double bad[] = {99, 1000, 500.5, -500, NAN, INFINITY};
    tc_statuses statuses = {0};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_false(tc_statuses_add(&statuses, TC_FAILURE, bad[i], &error));
    assert_false(tc_statuses_add(&statuses, TC_IGNORED, 5, &error));
    assert_message("ignore_statuses must hold HTTP statuses from 100 to 999, not 5");
}

TEST(retry_after_needs_a_failure_that_names_a_delay)
{
    tc_statuses statuses = {0};
    for (int status = -1; status < 1100; status++)
        assert_int_equal(tc_status_delay_is_obeyed(&statuses, status),
                         status == 429 || status == 503);
    assert_true(tc_statuses_allow_retry_after(&statuses, &error));
    assert_true(tc_statuses_add(&statuses, TC_IGNORED, 429, &error));
    assert_true(tc_statuses_allow_retry_after(&statuses, &error));
    assert_true(tc_statuses_add(&statuses, TC_IGNORED, 503, &error));
    assert_false(tc_statuses_allow_retry_after(&statuses, &error));
    assert_message("retry_after has no effect");
}

TEST(grpc_codes_stand_for_statuses)
{
    const int expected[18] = {[4] = 504, [8] = 429, [13] = 500, [14] = 503};
    for (int code = 0; code < 18; code++)
        assert_int_equal(tc_grpc_status(code), expected[code] ? expected[code] : 200);
}

int main(void)
{
    return run_every_test();
}
