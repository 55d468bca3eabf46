/* Reads the nginx variables that tripcoil.resty needs on every request. Through ngx.var each would
 * make a Lua string, and LuaJIT often fails to compile that path. */
#include <string.h>

#include "binding.h"

/* ngx_str_t */
typedef struct {
    size_t length;
    const char *data;
} text;

/* ngx_http_variable_value_t */
typedef struct {
    unsigned length : 28, valid : 1, no_cacheable : 1, not_found : 1, escape : 1;
    const char *data;
} variable;

FROM_NGINX uintptr_t ngx_hash_key(const char *data, size_t length);
FROM_NGINX variable *ngx_http_get_variable(void *request, text *name, uintptr_t key);

/* Empty if it is not set. */
static text variable_read(void *request, const char *name)
{
    text key = {strlen(name), name};
    const variable *value = ngx_http_get_variable(request, &key, ngx_hash_key(name, key.length));
    return value && !value->not_found ? (text){value->length, value->data} : (text){0, NULL};
}

static uint64_t variable_number(void *request, const char *name)
{
    text digits = variable_read(request, name);
    uint64_t number = 0;
    for (size_t i = 0; i < digits.length; i++)
        number = number * 10 + (uint64_t)(digits.data[i] - '0');
    return number;
}

request_id request_identify(void *request)
{
    return (request_id){variable_number(request, "connection"),
                        variable_number(request, "connection_requests")};
}

/* Counts the first `limit` tries in $upstream_status, or all of them if it is negative, and returns
 * 1000 times that count plus the status of the last, which is 0 if it had no answer. Commas part
 * the tries of one upstream, and colons part upstreams: "502, 500 : -". */
int request_tries(void *request, int limit)
{
    text tries = variable_read(request, "upstream_status");
    int count = tries.length && limit, status = 0;
    for (size_t i = 0; count && i < tries.length; i++) {
        char next = tries.data[i];
        if (next >= '0' && next <= '9') {
            status = (status * 10 + next - '0') % 1000;
        } else if (next == ',' || next == ':') {
            if (count == limit)
                break;
            count++;
            status = 0;
        }
    }
    return count * 1000 + status;
}
