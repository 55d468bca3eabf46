-- The handlers that guard `proxy_pass`, `grpc_pass` and their kin. `balance` admits a request as nginx
-- sends it upstream, or `admit` does earlier where there is no upstream block. The two filters and
-- `record` follow the answer, and the first of them to know the outcome records it. Nothing here waits.

local address = require("tripcoil.internal.resty.address")
local balancer = require("tripcoil.internal.resty.balancer")
local breaker = require("tripcoil.internal.breaker")
local check = require("tripcoil.internal.check")
local exchange = require("tripcoil.internal.resty.exchange")
local pool = require("tripcoil.internal.pool")
local proxied_call = require("tripcoil.internal.resty.proxied_call")
local request = require("tripcoil.internal.request")
local rules = require("tripcoil.internal.resty.rules")

local ngx, get_phase, here, find = ngx, ngx.get_phase, request.address, proxied_call.find
local settle_all, settle_subrequests = proxied_call.settle_all, proxied_call.settle_subrequests

---@class tripcoil.RestyOptions: tripcoil.StatusOptions
---@field key string? for a pool: requests with one key go to one host

local OPTIONS = { key = true, statuses = true, ignore_statuses = true, retry_after = true }
local ADMIT_PHASES = { server_rewrite = true, rewrite = true, content = true }

local proxy = {}

---@param options any
---@param what string the function that takes them
---@return tripcoil.Rules?
---@return string? key
local function read_options(options, what)
    options = check.given(options)
    if options == nil then
        return nil, nil
    end
    check.options(options, OPTIONS, what)
    if options.key ~= nil then
        check.type(options.key, "string", "key")
    end
    return rules.read(options), options.key
end

---@param guard any
---@param key string?
---@param what string
local function check_guard(guard, key, what)
    if pool.is(guard) then
        pool.restrict(guard, address.check)
    elseif not breaker.is(guard) then
        check.refuse_global(guard, what, "a breaker or a pool")
    elseif key then
        check.fail("key chooses among a pool's hosts, and %s is a breaker", check.show(guard.name))
    end
end

---@param seconds number?
local function send_retry_after(seconds)
    if seconds then
        ngx.header["Retry-After"] = ("%.0f"):format(math.max(1, math.ceil(seconds)))
    end
end

---@param guard tripcoil.Breaker|tripcoil.Pool
---@param options tripcoil.RestyOptions?
function proxy.balance(guard, options)
    local by, key = read_options(options, "balance")
    check_guard(guard, key, "balance")
    check.phase("balancer", "balance")
    return balancer.balance(guard, by, key)
end

---@param guard tripcoil.Breaker|tripcoil.Pool
---@param options tripcoil.RestyOptions?
---@return true?, string?, number?
function proxy.admit(guard, options)
    local phase, by, key = get_phase(), read_options(options, "admit")
    check_guard(guard, key, "admit")
    if not ADMIT_PHASES[phase] then
        -- Under `satisfy any`, an access handler that returns lets the client in.
        check.fail(
            "admit belongs in the rewrite phase, not in the %s phase: call it in rewrite_by_lua, or call "
                .. "resty.balance in the upstream block; a plugin can take a permit with acquire",
            phase
        )
    end
    local current = request.current()
    local call = find(current.proxied, here(), "guard", guard)
    if call then
        call:extend()
    else
        local redirected = ngx.req.is_internal()
        call = proxied_call.open(current, here(), guard, redirected and #exchange.list() + 1 or 1, by, key)
        call.doubtful = redirected and call.exchange == 1 and exchange.has_begun()
        if call.permit and not call.permit.host then
            call:begin_try()
        end
    end
    if call.err then
        return nil, call.err, call.retry_after
    end
    return true
end

---@param retry_after number?
function proxy.reject(retry_after)
    if retry_after ~= nil and (type(retry_after) ~= "number" or retry_after - retry_after ~= 0) then
        check.fail("retry_after must be seconds, not %s", check.show(retry_after))
    end
    send_retry_after(retry_after)
    local current = request.known()
    local rejected = current and find(current.proxied, here(), "err")
    if rejected then
        rejected.told, rejected.exchange = "reject", #exchange.list()
    end
    return ngx.exit(ngx.HTTP_SERVICE_UNAVAILABLE)
end

--- Makes the response to a rejection a 503 with Retry-After, unless a spare has answered.
---@param call tripcoil.ProxiedCall
local function correct_headers(call)
    local status, list = ngx.status, exchange.list()
    local spare = #list > call.exchange and list[#list]
    local unanswered = (status >= 500 or status == 429) and not (spare and (spare.status or 502) == status)
    if call.told == "reject" then
        if not unanswered then
            ngx.header["Retry-After"] = ngx.var.upstream_http_retry_after
        end
    elseif unanswered then
        send_retry_after(call.retry_after)
        if status == ngx.HTTP_BAD_GATEWAY then
            ngx.status, call.told = ngx.HTTP_SERVICE_UNAVAILABLE, "status"
        end
    end
end

function proxy.header_filter()
    check.phase("header_filter", "header_filter")
    local current = request.find()
    local newest = current and current.proxied
    if newest then
        settle_all(newest, here(), "headers")
        if not ngx.is_subrequest then
            settle_subrequests(newest, here(), false)
        end
        local rejected = find(newest, here(), "told")
        if rejected then
            correct_headers(rejected)
        end
    end
end

---@param call tripcoil.ProxiedCall|false
---@param own number
local function see_chunk(call, own)
    if call then
        if call.request == own and call.permit then
            call:see_chunk()
        elseif call.request == own and call.told == "status" then
            -- Of one length, as Content-Length has been sent.
            ngx.arg[1] = ngx.arg[1]:gsub("502 Bad Gateway", "503 Unavailable")
        end
        return see_chunk(call.next, own)
    end
end

function proxy.body_filter()
    check.phase("body_filter", "body_filter")
    local current = request.known()
    see_chunk(current and current.proxied, here())
end

---@param options tripcoil.RestyOptions?
function proxy.record(options)
    local defaults, key = read_options(options, "record")
    if key then
        check.fail('record has no option "key"')
    end
    local current = request.find()
    if current then
        local in_log = get_phase() == "log"
        settle_all(current.proxied, here(), in_log and "log" or "end", defaults)
        local over = in_log and not ngx.is_subrequest
        settle_subrequests(current.proxied, here(), over)
        if over then
            request.finish(current)
        end
    end
end

return proxy
