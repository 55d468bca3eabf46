/* The words for states and reasons, and the state that each reason implies. */
#include "tripcoil.h"

static const struct {
    const char *name;
    tc_state state;
} reasons[TC_REASONS] = {
    [TC_REASON_CREATED] = {"created", TC_CLOSED},
    [TC_REASON_RECOVERED] = {"recovered", TC_CLOSED},
    [TC_REASON_RESET] = {"reset", TC_CLOSED},
    [TC_REASON_FLEET_CLOSE] = {"fleet_close", TC_CLOSED},
    [TC_REASON_FAILURE_THRESHOLD] = {"failure_threshold", TC_OPEN},
    [TC_REASON_FAILURE_RATE] = {"failure_rate", TC_OPEN},
    [TC_REASON_SLOW_RATE] = {"slow_rate", TC_OPEN},
    [TC_REASON_STALL_THRESHOLD] = {"stall_threshold", TC_OPEN},
    [TC_REASON_PROBE_FAILED] = {"probe_failed", TC_OPEN},
    [TC_REASON_TRIP] = {"trip", TC_OPEN},
    [TC_REASON_RETRY_AFTER] = {"retry_after", TC_OPEN},
    [TC_REASON_OUTLIER] = {"outlier", TC_OPEN},
    [TC_REASON_FLEET_TRIP] = {"fleet_trip", TC_OPEN},
    [TC_REASON_COOLDOWN] = {"cooldown", TC_HALF_OPEN},
    [TC_REASON_FORCE_OPEN] = {"force_open", TC_FORCED_OPEN},
    [TC_REASON_FLEET_FORCE_OPEN] = {"fleet_force_open", TC_FORCED_OPEN},
    [TC_REASON_DISABLE] = {"disable", TC_DISABLED},
    [TC_REASON_FLEET_DISABLE] = {"fleet_disable", TC_DISABLED},
    [TC_REASON_REMOVED] = {"created", TC_CLOSED},
    [TC_REASON_SPARE_CLOSED] = {NULL, TC_CLOSED},
    [TC_REASON_FAILURE_RUN] = {"failure_run", TC_OPEN},
    [TC_REASON_NO_ANSWERS] = {"no_answers", TC_OPEN},
    [TC_REASON_CHECK_FAILED] = {"check_failed", TC_OPEN},
    [TC_REASON_FAILURE_COUNT] = {"failure_count", TC_OPEN},
    [TC_REASON_SPARE_HALF_OPEN] = {NULL, TC_HALF_OPEN},
    [TC_REASON_SPARE_FORCED_OPEN] = {NULL, TC_FORCED_OPEN},
    [TC_REASON_SPARE_DISABLED] = {NULL, TC_DISABLED},
};

const char *tc_state_name(tc_state state)
{
    static const char *const names[TC_STATES] = {"closed", "open", "half_open", "forced_open",
                                                 "disabled"};
    return names[state];
}

const char *tc_reason_name(tc_reason reason)
{
    return reasons[reason].name ? reasons[reason].name : "unknown";
}

tc_state tc_reason_state(tc_reason reason)
{
    bool spare_open = reason > TC_REASON_SPARE_CLOSED && reason < TC_REASON_SPARE_HALF_OPEN;
    return spare_open ? TC_OPEN : reasons[reason].state;
}

const char *tc_limit_reason_name(tc_limit_reason reason)
{
    return reason == TC_LIMIT_RECOVERING ? "recovering" : "queueing";
}
