-- Runs a function in an OpenResty light thread, and kills the thread if it takes too long.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local probes = require("tripcoil.internal.probes")
local request = require("tripcoil.internal.request")

local ngx = rawget(_G, "ngx")

local ADVICE = "set the client's own timeout instead, and slow_call to count the calls that take too long"

--- nginx counts milliseconds in 31 bits.
local SECONDS_MAX = 2147483

local timeout = {}

--- Stands where `pcall` puts true or false.
timeout.EXPIRED = {}

---@param seconds any
function timeout.check(seconds)
    core.check("timeout", seconds)
    if not (ngx and ngx.thread) then
        check.fail("timeout needs OpenResty's light threads, since nothing else can stop a Lua call; %s", ADVICE)
    elseif seconds > SECONDS_MAX then
        check.fail("timeout must be at most %d seconds in nginx, not %s", SECONDS_MAX, check.show(seconds))
    end
end

function timeout.check_phase()
    local phase = ngx.get_phase()
    if not request.YIELDING_PHASES[phase] then
        check.fail("timeout cannot stop a call in the %s phase, which has no light threads; %s", phase, ADVICE)
    end
end

---@param done table a semaphore
---@param ... any
---@return any ...
local function signal(done, ...)
    done:post()
    return ...
end

---@param parent thread
---@param done table
---@param ... any the function and its arguments
---@return any ...
local function work(parent, done, ...)
    probes.inherit(parent)
    return signal(done, pcall(...))
end

--- Like `pcall`, but returns `EXPIRED` after `seconds`. It waits on a semaphore because a thread with
--- a pending subrequest cannot be killed, and would later wake a parent that had waited on it.
---@param seconds number
---@param ... any the function and its arguments
---@return boolean|table
---@return any ...
function timeout.pcall(seconds, ...)
    local done = assert(require("ngx.semaphore").new())
    local thread = ngx.thread.spawn(work, coroutine.running(), done, ...)
    if done:wait(math.max(seconds, 0.001)) or done:count() > 0 then
        return select(2, ngx.thread.wait(thread))
    end
    ngx.thread.kill(thread)
    if request.available then
        request.sweep(true)
    end
    return timeout.EXPIRED
end

return timeout
