-- Ties permits to the nginx request, connection or timer that took them, so that none outlives it.
--
-- When a request ends, lua/ext/request.c gives back the permits of its unfinished calls at once.
-- The log phase comes after that, and may still record a bare permit, so the rest waits for `reap`:
-- it runs before the worker's next call, or from a timer.

local core = require("tripcoil.internal.core")
local holders = require("tripcoil.internal.holders")

local ngx = rawget(_G, "ngx")
local base = ngx and package.loaded["resty.core.base"]

local request = { available = base and true or false }

--- The phases that can yield. Only there can a call be cut short.
request.YIELDING_PHASES = {
    server_rewrite = true,
    rewrite = true,
    access = true,
    precontent = true,
    preread = true,
    content = true,
    timer = true,
    ssl_cert = true,
    ssl_client_hello = true,
    ssl_session_fetch = true,
}

if not request.available then
    return request
end

local ffi = require("ffi")
local clear = require("table.clear")

local context, next_ended, watch_of = core.context, core.next_ended, core.watch_of
local watch_add, watch_ended, watch_is_empty = core.watch_add, core.watch_ended, core.watch_is_empty
local get_phase, get_request, remove = ngx.get_phase, base.get_request, table.remove

-- Under names of our own, since other libraries may declare them too.
ffi.cdef([[
    void tripcoil_http_cleanup_add(void) asm("ngx_http_cleanup_add");
    void tripcoil_http_status(void) asm("ngx_http_lua_ffi_get_resp_status");
    void tripcoil_stream_cleanup_add(void) asm("ngx_stream_lua_cleanup_add");
]])
if ngx.config.subsystem == "http" then
    core.watch_setup(context, ffi.C.tripcoil_http_cleanup_add, ffi.C.tripcoil_http_status)
else
    core.watch_setup(context, ffi.C.tripcoil_stream_cleanup_add, nil)
end

local REAP_SECONDS = 0.1
local SWEEP_RUNNING_MAX = 8
local WEAK, WEAK_KEYS = { __mode = "kv" }, { __mode = "k" }
local ADDRESS = ffi.typeof("uintptr_t")

--- The phases that come before the request's cleanup.
local LIVE_PHASES = { set = true, balancer = true, header_filter = true, body_filter = true }
for phase in pairs(request.YIELDING_PHASES) do
    LIVE_PHASES[phase] = true
end

--- One for a request and all its subrequests, and then for a later one.
--- Its tables are weak, so that the collector still finds what a long request has dropped.
---@class tripcoil.Request
---@field watch userdata
---@field addresses number[] its keys in `by_address`
---@field breakers table<userdata, tripcoil.Breaker> by the holders of its permits and calls
---@field threads table<userdata, thread> by the holders of its calls
---@field callers table<userdata, number> the address of the request or subrequest, by the same
---@field proxied tripcoil.ProxiedCall|false the newest, kept by tripcoil.resty

---@type tripcoil.Request[], tripcoil.Request[], table<number, tripcoil.Request>
local by_id, unused, by_address = {}, {}, {}
local timer_set_at = 0

--- A key for the running request or subrequest. A later one may get the same.
---@return number
local function address()
    return (tonumber(ffi.cast(ADDRESS, get_request())))
end
request.address = address

--- What every request runs is recursive, since a loop keeps LuaJIT from compiling its callers.
---@param ended tripcoil.Request
local function forget_addresses(ended)
    local key = remove(ended.addresses)
    if key then
        if by_address[key] == ended then
            by_address[key] = nil
        end
        return forget_addresses(ended)
    end
end

--- A call whose answer had begun was only left unread.
---@param ended tripcoil.Request
---@param outcome integer
local function record_dropped(ended, outcome)
    for holder, breaker in pairs(ended.breakers) do
        local held, answered = core.watches(ended.watch, holder)
        if held then
            holders.record(nil, breaker, holder, answered and core.SUCCESS or outcome)
        end
    end
end

--- Must not run between a request's cleanup and its log phase.
local function reap()
    local id = next_ended(context)
    if id == 0 then
        return
    end
    local ended = by_id[math.abs(id)]
    forget_addresses(ended)
    if ended.proxied then
        ended.proxied:close(id < 0)
        ended.proxied = false
    end
    if not watch_is_empty(ended.watch) then
        record_dropped(ended, id < 0 and core.CANCELLED or core.IGNORED)
    end
    clear(ended.breakers)
    clear(ended.threads)
    clear(ended.callers)
    unused[#unused + 1] = ended
    return reap()
end

--- For the log phase: tidies up at once if nothing is left to record, which spares the next call that.
---@param ended tripcoil.Request the running one
function request.finish(ended)
    if watch_is_empty(ended.watch) then
        reap()
    end
end

local set_timer

---@param premature boolean
local function on_timer(premature)
    reap()
    if #unused < #by_id and not premature then
        set_timer()
    end
end

-- nginx drops a timer that is due while too many run, so only one that was just set is relied on.
function set_timer()
    if math.abs(ngx.now() - timer_set_at) > REAP_SECONDS / 2 and ngx.timer.at(REAP_SECONDS, on_timer) then
        timer_set_at = ngx.now()
    end
end

---@return tripcoil.Request
local function create()
    local id = #by_id + 1
    by_id[id] = {
        watch = core.watch(id),
        addresses = {},
        breakers = setmetatable({}, WEAK),
        threads = setmetatable({}, WEAK),
        callers = setmetatable({}, WEAK_KEYS),
        proxied = false,
    }
    return by_id[id]
end

--- The record of the running request or subrequest, if that has itself asked for it, and not ended.
---@return tripcoil.Request|false|nil
local function known()
    local found = by_address[address()]
    return found and not watch_ended(found.watch) and found
end
request.known = known

--- The record of the running request in any phase, if it or a subrequest has asked for one.
---@return tripcoil.Request?
function request.find()
    local r = get_request()
    return r and (known() or by_id[watch_of(context, r, nil)])
end

--- The record of the running request, which must not have reached its log phase.
---@return tripcoil.Request
function request.current()
    local current = known()
    if not current then
        local spare = remove(unused) or create()
        current = by_id[watch_of(context, get_request(), spare.watch)]
        if current ~= spare then
            unused[#unused + 1] = spare
        end
        if not current then
            error("tripcoil: nginx is out of memory", 0)
        end
        local key = address()
        by_address[key], current.addresses[#current.addresses + 1] = current, key
        set_timer()
    end
    return current
end

--- Has the end of the running request give back a permit that is still unrecorded.
---@param breaker tripcoil.Breaker
---@param holder userdata
---@param is_call boolean whether the running coroutine will record it
function request.watch(breaker, holder, is_call)
    if LIVE_PHASES[get_phase()] then
        local current = request.current()
        watch_add(current.watch, holder, is_call)
        current.breakers[holder] = breaker
        if is_call then
            current.threads[holder], current.callers[holder] = coroutine.running(), address()
        elseif current.threads[holder] then
            current.threads[holder] = nil
        end
    end
end

--- Has a bare permit given back if a light thread is killed before it records that.
---@param holder userdata|false
---@param thread thread? none once any thread may record it
function request.entrust(holder, thread)
    local current = holder and known()
    if current then
        current.threads[holder], current.callers[holder] = thread, address()
    end
end

--- nginx tells nobody that a light thread was killed, and only its own request can see it.
---@param current tripcoil.Request
---@param most number how many running calls to look at, as each takes nginx a search
local function free_killed(current, most)
    for holder, thread in pairs(current.threads) do
        if not core.watches(current.watch, holder) then
            current.threads[holder] = nil
        elseif
            thread ~= coroutine.running()
            and current.callers[holder] == address()
            and coroutine.status(thread) == "dead"
        then
            core.record(holder, core.IGNORED, core.NOW)
        else
            most = most - 1
            if most == 0 then
                return
            end
        end
    end
end

--- Gives back what ended requests hold, and what this one's killed light threads hold.
---@param every_call boolean? go on past a few running calls
function request.sweep(every_call)
    local phase = get_phase()
    if LIVE_PHASES[phase] then
        reap()
        local current = request.YIELDING_PHASES[phase] and known()
        if current and not watch_is_empty(current.watch) then
            free_killed(current, every_call and math.huge or SWEEP_RUNNING_MAX)
        end
    end
end

return request
