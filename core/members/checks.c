/* A checker's verdicts on a host. They enter no window and no count.
 *
 * While reports come, they stand in for the host's probes. Whatever they bring about ends one
 * cool-down after the last of them, so a checker that dies leaves the host to live traffic. */
#include "circuit/transitions.h"
#include "members/pool.h"

int64_t tc_checked_for(const tc_circuit *host, int64_t time)
{
    uint64_t stamp = atomic_load(&host->shared->checked);
    if (!stamp)
        return 0;
    int64_t lasts = tc_duration(host->settings.value[TC_COOLDOWN]);
    int64_t age = tc_signed((uint64_t)time - (stamp >> 1), 62);
    /* A stamp from far ahead is from before a reboot. */
    return age < lasts && age > -lasts ? lasts - age : 0;
}

tc_result tc_pool_report(tc_pool *pool, size_t host, bool ok, double now)
{
    tc_circuit *circuit = tc_host_circuit(pool, host);
    atomic_store(&circuit->shared->checked, tc_stamp(now));
    tc_result result = 0;
    for (;;) {
        uint64_t control = atomic_load(&circuit->shared->control);
        tc_reason due = tc_control_due(control, now);
        tc_state state = tc_reason_state(due);
        /* An operator's state stays, and a cool-down that anything else began runs to its end. */
        if (due != TC_REASON_CHECK_FAILED && state != TC_HALF_OPEN && (ok || state != TC_CLOSED))
            return result;
        if (ok ? tc_control_begin(circuit, control, TC_REASON_RECOVERED, now, &result)
               : tc_control_hold(circuit, control, TC_REASON_CHECK_FAILED,
                                 circuit->settings.value[TC_COOLDOWN], now, &result))
            return result;
    }
}

/* A lease is its holder, and then the millisecond at which it ends. The first host's decides, so
 * that two claimants cannot split a pool. The others keep it through a change of hosts. */
enum { END_BITS = 40 };

static bool kept_from(uint64_t lease, uint64_t wanted, int64_t millis)
{
    int64_t left = tc_signed(lease - (uint64_t)millis, END_BITS);
    /* An end that is far ahead is from before a reboot. */
    return lease && (lease ^ wanted) >> END_BITS && left > 0 &&
           left <= 2 * tc_signed(wanted - (uint64_t)millis, END_BITS);
}

bool tc_pool_lease_checks(tc_pool *pool, uint32_t who, double seconds, double now)
{
    int64_t millis = tc_time(now) / 1000;
    uint64_t end = (uint64_t)(millis + tc_duration(seconds) / 1000);
    uint64_t wanted = (uint64_t)who << END_BITS | (end & (((uint64_t)1 << END_BITS) - 1));
    for (size_t host = 0; seconds > 0 && host < pool->count; host++) {
        if (kept_from(atomic_load(&tc_host_circuit(pool, host)->shared->lease), wanted, millis))
            return false;
    }
    for (size_t host = 0; host < pool->count; host++) {
        tc_word *word = &tc_host_circuit(pool, host)->shared->lease;
        uint64_t lease = atomic_load(word);
        bool may =
            seconds > 0 ? !kept_from(lease, wanted, millis) : !((lease ^ wanted) >> END_BITS);
        if (!may || !atomic_compare_exchange_strong(word, &lease, wanted))
            return false;
    }
    return true;
}
