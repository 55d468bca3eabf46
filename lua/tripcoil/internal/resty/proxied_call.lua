-- A proxied call ties a permit from a breaker or a pool to the exchange that decides its outcome.
-- Where nginx's variables cannot tell who broke an exchange, it counts as nothing.
--
-- A request and its subrequests keep their calls in one list, outside ngx.ctx, which an internal
-- redirect wipes. Walks of the list are recursive, since a loop keeps LuaJIT from compiling its callers.

local breaker = require("tripcoil.internal.breaker")
local core = require("tripcoil.internal.core")
local exchange = require("tripcoil.internal.resty.exchange")
local log = require("tripcoil.internal.log")
local pool = require("tripcoil.internal.pool")
local rules = require("tripcoil.internal.resty.rules")

local ngx, var = ngx, ngx.var
local SUCCESS, FAILURE, IGNORED = core.SUCCESS, core.FAILURE, core.IGNORED

local CLIENT_CLOSED_REQUEST = 499
local NOT_RESENT = { POST = true, PATCH = true, LOCK = true }
local UNRECORDED = "%s admitted an earlier request that was never recorded, and cannot count such failures: "
    .. "call resty.record() in log_by_lua, in the server and in each location that has its own"

--- The lists for a $upstream_status that is one status, which spares most requests the parsing.
---@type table<string, tripcoil.Exchange[]>
local ONE_TRY = {}
for status = 100, 599 do
    ONE_TRY[tostring(status)] = { { status = status, try = 1 } }
end

--- When a call is judged: by the try before the one that is starting; by its headers; by what has come,
--- which is taken to be all; or when the request is over.
---@alias tripcoil.Moment "balancer"|"headers"|"end"|"log"

---@class tripcoil.ProxiedCall
---@field guard tripcoil.Breaker|tripcoil.Pool
---@field request number the address of its request or subrequest
---@field in_subrequest boolean
---@field exchange integer the place of its exchange among that request's
---@field doubtful boolean? an earlier exchange has left no trace, so one without a try may not be its own
---@field rules tripcoil.Rules|false
---@field key string|false by which a pool picks
---@field permit tripcoil.Permit|false false if it was rejected, or has been recorded
---@field unsent integer? the outcome if the exchange is never made, unless that is nothing
---@field may_be_kept boolean whether its try may have gone over a kept connection
---@field status integer|false set once good headers have come
---@field is_grpc boolean
---@field body_begun boolean the body filter has seen a chunk, so it will see the last
---@field balanced integer|false which try the balancer last saw: see balancer.lua
---@field err string? why it was rejected
---@field retry_after number?
---@field told "reject"|"balancer"|"status"|nil how its rejection was last put to nginx
---@field next tripcoil.ProxiedCall|false the request's call before it
local ProxiedCall = {}
ProxiedCall.__index = ProxiedCall

local proxied_call = {}
local reported = false

--- nginx does not say whether a try reuses a connection. It can only if an earlier one was answered.
function ProxiedCall:begin_try()
    local server = self.permit._breaker
    self.may_be_kept = server._kept > 0
    server._kept = math.max(0, server._kept - 1)
end

---@param outcome integer
---@param cause any
---@param delay number?
function ProxiedCall:finish(outcome, cause, delay)
    local permit = self.permit
    if permit then
        self.permit = false
        permit:_settle(outcome, outcome == FAILURE and cause or nil, delay)
    end
end

--- Finishes a call whose answer may leave its connection open.
---@param outcome integer
---@param cause any
---@param delay number?
function ProxiedCall:finish_answered(outcome, cause, delay)
    local server = self.permit._breaker
    server._kept, server._asked_twice = server._kept + 1, server._asked_twice and outcome ~= SUCCESS
    self:finish(outcome, cause, delay)
end

--- For a good answer whose body was not seen to end. When an upstream closes or stalls, nginx sends
--- what it has and completes the request. It leaves the request incomplete both when the upstream
--- breaks its protocol and when the client leaves.
---@param status integer
---@return integer outcome
function ProxiedCall:judge_body(status)
    local missing = exchange.missing_bytes()
    if missing and missing <= 0 then
        return SUCCESS
    elseif var.request_completion ~= "OK" then
        return IGNORED
    end
    local wanted = status < 300 and status ~= 204 and ngx.req.get_method() ~= "HEAD" and exchange.is_relayed(status)
    return (self.body_begun or missing and wanted) and FAILURE or SUCCESS
end

--- For the latest exchange, after a good status.
---@param moment tripcoil.Moment
---@param status integer
---@param by tripcoil.Rules
function ProxiedCall:settle_answer(moment, status, by)
    if not self.status then
        self.status, self.is_grpc = status, (var.sent_http_content_type or ""):sub(1, 16) == "application/grpc"
    end
    local code = self.is_grpc and tonumber(var.upstream_http_grpc_status or var.upstream_trailer_grpc_status)
    if code then
        self:finish_answered(rules.judge(by, core.grpc_status(code), false), "grpc-status " .. code)
    elseif moment == "headers" then
        self.permit:_answered()
    elseif moment == "log" and not self.in_subrequest then
        self:finish_answered(self:judge_body(status), "incomplete body")
    else
        self:finish_answered(SUCCESS)
    end
end

--- For an exchange that has no answer.
---@param moment tripcoil.Moment
---@param own tripcoil.Exchange? none if the list does not show it
function ProxiedCall:settle_unanswered(moment, own)
    if ngx.status == CLIENT_CLOSED_REQUEST then
        self:finish(core.CANCELLED)
    elseif not own then
        local is_first = moment ~= "balancer" and self.exchange == 1 and not self.doubtful
        self:finish(is_first and exchange.did_not_resolve() and FAILURE or self.unsent or IGNORED, 502)
    elseif not own.try then
        self:finish((self.doubtful or self.balanced or moment == "balancer") and IGNORED or FAILURE, 502)
    elseif not own.status or own.status == CLIENT_CLOSED_REQUEST then
        self:finish(IGNORED)
    else
        -- nginx would have sent any other request again.
        local excused = self.may_be_kept and NOT_RESENT[ngx.req.get_method()] and exchange.was_dropped(own)
        self:finish(excused and IGNORED or FAILURE, own.status)
    end
end

--- Records the outcome, if there is one by now. Only its own request or subrequest can see it.
---@param moment tripcoil.Moment
---@param defaults tripcoil.Rules? for a call with no rules of its own
function ProxiedCall:settle(moment, defaults)
    if not self.permit then
        return
    end
    local by = self.rules or defaults or rules.DEFAULT
    if self.status then
        return self:settle_answer(moment, self.status, by)
    elseif self.permit.host and not self.balanced then
        return self:finish(IGNORED)
    end
    local list = ONE_TRY[var.upstream_status] or exchange.list(moment == "balancer")
    local own, is_latest = list[self.exchange], self.exchange == #list
    local status = own and own.status
    if not status or status == CLIENT_CLOSED_REQUEST or not exchange.was_answered(own) then
        return self:settle_unanswered(moment, own)
    end
    local outcome, delay = rules.judge(by, status, is_latest and exchange.header)
    if outcome == SUCCESS and is_latest and status ~= 101 and moment ~= "balancer" then
        return self:settle_answer(moment, status, by)
    end
    return self:finish_answered(outcome, status, delay)
end

--- For the body filter, which relies on neither of the other handlers: a location may have its own,
--- and a subrequest has no log phase in which to find that its body was cut.
function ProxiedCall:see_chunk()
    if ngx.arg[2] then
        return self:settle("end")
    elseif not self.status then
        self:settle("headers")
    end
    self.body_begun = true
    if self.status and exchange.flushes_cut_body() and exchange.is_relayed(self.status) then
        self:finish(FAILURE, "incomplete body")
    end
end

--- A redirect has brought the request back to `admit`. It stays one call, which succeeds only if
--- every exchange does.
function ProxiedCall:extend()
    local list = exchange.list()
    local own = self.permit and not self.balanced and list[self.exchange]
    if not own then
        return
    end
    local answered = own.status and exchange.was_answered(own)
    if answered and rules.judge(self.rules or rules.DEFAULT, own.status, exchange.header) == SUCCESS then
        self.exchange, self.unsent = #list + 1, SUCCESS
    else
        self:settle("end")
    end
end

--- For a call that no handler will see again. Good headers stand, unless a body began and never ended.
---@param client_left boolean
function ProxiedCall:abandon(client_left)
    if self.status and not self.body_begun then
        self:finish_answered(SUCCESS)
    else
        self:finish(client_left and not self.status and core.CANCELLED or IGNORED)
    end
end

--- Ends this call and the earlier ones of its request. A guard whose answers no handler sees looks
--- healthy and never opens, so the log says so, once in each worker.
---@param client_left boolean
function ProxiedCall:close(client_left)
    if self.permit then
        if not (self.status or client_left or reported) then
            reported = true
            log.write("error", UNRECORDED, self.guard.name)
        end
        self:abandon(client_left)
    end
    return self.next and self.next:close(client_left)
end

--- Settles the calls of one request or subrequest.
---@param call tripcoil.ProxiedCall|false the newest
---@param request number
---@param moment tripcoil.Moment
---@param defaults tripcoil.Rules?
local function settle_all(call, request, moment, defaults)
    if call then
        if call.request == request then
            call:settle(moment, defaults)
        end
        return settle_all(call.next, request, moment, defaults)
    end
end
proxied_call.settle_all = settle_all

--- Settles the calls of other subrequests that wanted only headers, as `auth_request` does, since no
--- handler of theirs runs again. When the request is over, the rest were cut short with it.
---@param call tripcoil.ProxiedCall|false the newest
---@param request number the one that is running
---@param over boolean
local function settle_subrequests(call, request, over)
    if call then
        local is_done = over or call.status and not call.body_begun
        if is_done and call.in_subrequest and call.permit and call.request ~= request then
            call:abandon(ngx.status == CLIENT_CLOSED_REQUEST)
        end
        return settle_subrequests(call.next, request, over)
    end
end
proxied_call.settle_subrequests = settle_subrequests

--- A request's newest call in which a field has a value, or with `value` nil has any.
---@param call tripcoil.ProxiedCall|false the newest
---@param request number
---@param field string
---@param value any
---@return tripcoil.ProxiedCall|false
local function find(call, request, field, value)
    if not call or call.request == request and call[field] and (value == nil or call[field] == value) then
        return call
    end
    return find(call.next, request, field, value)
end
proxied_call.find = find

--- Asks `guard` for a permit, and adds the call to the request. The fields that every call gets are
--- there from the start, since a table that grows is rebuilt.
---@param current tripcoil.Request
---@param request number
---@param guard tripcoil.Breaker|tripcoil.Pool
---@param place integer of its exchange
---@param by tripcoil.Rules?
---@param key string?
---@return tripcoil.ProxiedCall
function proxied_call.open(current, request, guard, place, by, key)
    -- A subrequest that has ended may hold the very place that this call needs.
    settle_subrequests(current.proxied, request, false)
    local permit, err, retry_after
    if breaker.is(guard) then
        permit, err, retry_after = guard:acquire()
    else
        permit, err, retry_after = pool.pick(guard, nil, key)
    end
    local call = setmetatable({
        guard = guard,
        request = request,
        in_subrequest = ngx.is_subrequest,
        exchange = place,
        permit = permit or false,
        may_be_kept = false,
        balanced = false,
        tried = false,
        is_last = false,
        status = false,
        is_grpc = false,
        body_begun = false,
        key = key or false,
        rules = by or false,
        next = current.proxied,
    }, ProxiedCall)
    if not permit then
        call.err, call.retry_after = err, retry_after
    end
    current.proxied = call
    return call
end

return proxied_call
