/* Calls that outlast something: a change of settings, a span of the histogram, or a reset. */
#include "breaker/handle.h"
#include "circuit/in_flight.h"

#include "support.h"

TEST(a_call_from_a_fast_loop_starts_no_sampling_under_a_new_bulkhead)
{
    tc_breaker *breaker = breaker_with("");
    calls(breaker, 300, TC_SUCCESS);
    tc_permit untimed = admitted(breaker);
    assert_true(untimed.flags & TC_PERMIT_COARSE);
    assert_true(reconfigure(breaker, "max_concurrent=1"));
    calls(breaker, 1, TC_SUCCESS);
    tc_record(breaker, &untimed, TC_SUCCESS, now);
    admitted(breaker);
    assert_int_equal(try_call(breaker), TC_REJECTED_FULL);
}

TEST(the_end_of_a_long_stream_leaves_the_recent_percentiles)
{
    tc_breaker *breaker = breaker_with(FIXED "timed=true");
    tc_permit stream = admitted(breaker);
    tc_answered(breaker, &stream, now);
    now += 600;
    for (int i = 0; i < 10; i++) {
        tc_permit permit = admitted(breaker);
        tc_record(breaker, &permit, TC_SUCCESS, now += 1);
    }
    tc_record(breaker, &stream, TC_SUCCESS, now);
    assert_true(fabs(stat_of(breaker, TC_STAT_LATENCY_P50) - 1) < 0.21);
}

TEST(a_call_does_not_wait_beyond_a_reset_that_takes_the_epoch_back)
{
    tc_breaker *breaker = breaker_with("");
    tc_circuit *circuit = tc_circuit_of(breaker);
    circuit->shared->adaptive.epoch = 1;
    admitted(breaker);
    assert_int_equal(tc_flight_waiting(circuit, circuit->shared->control), 1);
    tc_reset(breaker);
    assert_int_equal(tc_flight_waiting(circuit, circuit->shared->control), 0);
}

TEST(a_long_window_that_lost_its_timeline_to_three_others_gets_one_at_its_next_failure)
{
    tc_store *store = open_store("store", TC_STORE_CREATE, "");
    tc_breaker *breaker = breaker_in(store, "api", "failure_count=3 window=100000");
    calls(breaker, 1, TC_SUCCESS);
    calls(breaker_in(store, "api", "window=1"), 1, TC_SUCCESS);
    calls(breaker_in(store, "api", "window=2"), 1, TC_SUCCESS);
    calls(breaker_in(store, "api", "window=3"), 1, TC_SUCCESS);
    calls(breaker, 3, TC_FAILURE);
    assert_int_equal(reason_of(breaker), TC_REASON_FAILURE_COUNT);
}

int main(void)
{
    return run_every_test();
}
