/* Which HTTP statuses and gRPC codes mean an outage, for every client and for nginx. */
#include "values/text.h"

enum {
    HTTP_OK = 200,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_GATEWAY_TIMEOUT = 504,
    HTTP_LAST_SERVER_ERROR = 599
};

enum {
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14
};

static bool has(const uint8_t *set, int status)
{
    return status >= TC_STATUS_MIN && status <= TC_STATUS_MAX && set[status / 8] >> status % 8 & 1;
}

bool tc_statuses_add(tc_statuses *statuses, tc_outcome outcome, double status, tc_error *error)
{
    bool ignored = outcome == TC_IGNORED;
    if (!(status >= TC_STATUS_MIN && status <= TC_STATUS_MAX) || status != (int)status)
        return tc_fail(error, TC_ERROR_VALUE, "%s must hold HTTP statuses from %d to %d, not %.15g",
                       ignored ? "ignore_statuses" : "statuses", TC_STATUS_MIN, TC_STATUS_MAX,
                       status);
    uint8_t *set = ignored ? statuses->ignored : statuses->failing;
    set[(int)status / 8] |= 1U << (int)status % 8;
    statuses->own_failures |= !ignored;
    return true;
}

bool tc_statuses_allow_retry_after(const tc_statuses *statuses, tc_error *error)
{
    return tc_status_delay_is_obeyed(statuses, HTTP_TOO_MANY_REQUESTS) ||
           tc_status_delay_is_obeyed(statuses, HTTP_UNAVAILABLE) ||
           tc_fail(error, TC_ERROR_VALUE,
                   "retry_after has no effect unless statuses has 429 or 503, and "
                   "ignore_statuses does not");
}

tc_outcome tc_status_outcome(const tc_statuses *statuses, int status)
{
    if (statuses && has(statuses->ignored, status))
        return TC_IGNORED;
    bool server_error = status >= HTTP_INTERNAL_ERROR && status <= HTTP_LAST_SERVER_ERROR;
    if (statuses && statuses->own_failures ? has(statuses->failing, status) : server_error)
        return TC_FAILURE;
    /* Throttling is about one caller's quota, and says nothing of the server either way. */
    return status == HTTP_TOO_MANY_REQUESTS ? TC_IGNORED : TC_SUCCESS;
}

bool tc_status_delay_is_obeyed(const tc_statuses *statuses, int status)
{
    bool names_delay = status == HTTP_TOO_MANY_REQUESTS || status == HTTP_UNAVAILABLE;
    return names_delay && !has(statuses->ignored, status) &&
           (!statuses->own_failures || has(statuses->failing, status));
}

int tc_grpc_status(int code)
{
    switch (code) {
    case GRPC_DEADLINE_EXCEEDED:
        return HTTP_GATEWAY_TIMEOUT;
    case GRPC_RESOURCE_EXHAUSTED:
        return HTTP_TOO_MANY_REQUESTS;
    case GRPC_INTERNAL:
        return HTTP_INTERNAL_ERROR;
    case GRPC_UNAVAILABLE:
        return HTTP_UNAVAILABLE;
    default:
        return HTTP_OK;
    }
}
