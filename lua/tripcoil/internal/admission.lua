-- Asks the core for a permit, and acts on any answer but a plain yes.

local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local outcome = require("tripcoil.internal.outcome")
local probes = require("tripcoil.internal.probes")
local read_clock = require("tripcoil.internal.clock")
local request = require("tripcoil.internal.request")
local holders = require("tripcoil.internal.holders")

local admit, has, take, IN_NGINX = core.admit, core.has, holders.take, request.available

local admission = {}

--- The core's answer, with the holder that it was given.
---@param breaker tripcoil.Breaker
---@return userdata holder
---@return integer result
function admission.ask(breaker)
    if IN_NGINX then
        request.sweep()
    end
    local now = read_clock(breaker._clock)
    local holder = take(breaker)
    return holder, admit(holder, now, false)
end

---@param breaker tripcoil.Breaker
---@param holder userdata
---@param result integer
---@return string err
---@return number? retry_after
---@return string? explanation
local function describe(breaker, holder, result)
    local seconds = core.retry_after(holder)
    return has(result, core.REJECTED_FULL) and outcome.TOO_MANY_CALLS or outcome.CIRCUIT_OPEN,
        seconds >= 0 and seconds or nil,
        has(result, core.RAMPING) and "ramping up after it closed" or core.explain(breaker._handle, result)
end

---@param owner tripcoil.Owner
---@param breaker tripcoil.Breaker
---@param holder userdata
---@param result integer
---@return nil
---@return string err
---@return number? retry_after
---@return string? explanation
local function reject(owner, breaker, holder, result)
    local err, retry_after, explanation = describe(breaker, holder, result)
    holders.give(owner, holder)
    events.announce(breaker, result)
    events.rejected(breaker, err, retry_after, explanation)
    outcome.rejected_by(breaker)
    return nil, err, retry_after, explanation
end

--- What a rejected caller gets. Only an adaptive or a ramping breaker's rejection has the fourth value.
---@param err string?
---@param retry_after number?
---@param explanation string?
---@return nil, string?, number?, string?
function admission.rejection(err, retry_after, explanation)
    if explanation then
        return nil, err, retry_after, explanation
    end
    return nil, err, retry_after
end

--- Acts on the core's answer. Returns one of:
---   holder                 the call runs, and must be recorded
---   holder, err            the same, in shadow mode
---   false                  the call runs unrecorded, riding on a probe
---   nil, err, retry_after  the call is rejected; an adaptive breaker adds its explanation
---@param owner tripcoil.Owner
---@param breaker tripcoil.Breaker
---@param holder userdata
---@param result integer
---@param permit tripcoil.Permit? the bare permit that will hold the holder; nil for a call
---@param fn any what a call will run
---@return userdata|false|nil
---@return string?
---@return number?
function admission.resolve(owner, breaker, holder, result, permit, fn)
    if result == core.FINALIZED then
        breaker._idle = false
        holder = holders.new(breaker)
        result = core.MAY_RIDE
    end
    if result == core.MAY_RIDE then
        if probes.rides(breaker) then
            holders.give(owner, holder)
            return false
        end
        result = admit(holder, read_clock(breaker._clock), true)
    end
    if result == core.WANTS_SITE then
        result = core.admit_with(holder, 0, core.call_site(fn), read_clock(breaker._clock))
    end

    local shadowed = has(result, core.SHADOWED)
    if not shadowed and (has(result, core.REJECTED_OPEN) or has(result, core.REJECTED_FULL)) then
        return reject(owner, breaker, holder, result)
    end
    if IN_NGINX then
        request.watch(breaker, holder, not permit)
    end
    if permit then
        permit._holder = holder
    elseif has(result, core.PROBE) then
        probes.enter(holder)
    end
    -- Listeners come last, because one may never return.
    events.announce(breaker, result)
    if shadowed then
        local err, retry_after, explanation = describe(breaker, holder, result)
        events.rejected(breaker, err, retry_after, explanation)
        return holder, err
    end
    return holder
end

--- Admits a call that the running coroutine is about to make. Returns what `resolve` does.
---@param breaker tripcoil.Breaker
---@param fn any what it will run
---@return userdata|false|nil
---@return string?
---@return number?
function admission.enter(breaker, fn)
    local holder, result = admission.ask(breaker)
    return admission.resolve(breaker, breaker, holder, result, nil, fn)
end

return admission
