-- Asks the core for a permit, and acts on any answer but a plain yes.

local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local outcome = require("tripcoil.internal.outcome")
local probes = require("tripcoil.internal.probes")
local read_clock = require("tripcoil.internal.clock")
local request = require("tripcoil.internal.request")
local slots = require("tripcoil.internal.slots")

local admit, has, take, NOW = core.admit, core.has, slots.take, core.NOW

local admission = {}

--- The core's answer, with the slot that it was given.
---@param breaker tripcoil.Breaker
---@return userdata slot
---@return integer result
function admission.ask(breaker)
    local now = NOW
    if not breaker[2] then
        if breaker._sweeps then
            request.sweep()
        end
        now = read_clock(breaker._clock)
    end
    local slot = take(breaker)
    return slot, admit(slot, now, false)
end

---@param home tripcoil.Home
---@param breaker tripcoil.Breaker
---@param slot userdata
---@param result integer
---@return false|nil
---@return string err
---@return number? retry_after
local function reject(home, breaker, slot, result)
    local err = has(result, core.REJECTED_FULL) and outcome.TOO_MANY_CALLS or outcome.CIRCUIT_OPEN
    local seconds = core.retry_after(slot)
    local retry_after = seconds >= 0 and seconds or nil
    slots.give(home, slot)
    events.announce(breaker, result)
    events.rejected(breaker, err, retry_after)
    if has(result, core.SHADOWED) then
        return false, err
    end
    return nil, err, retry_after
end

--- Acts on the core's answer. Returns one of:
---   slot                   the call runs, and must be recorded
---   false                  the call runs unrecorded, riding on a probe
---   false, err             the call runs unrecorded, in shadow mode
---   nil, err, retry_after  the call is rejected
---@param home tripcoil.Home
---@param breaker tripcoil.Breaker
---@param slot userdata
---@param result integer
---@param permit tripcoil.Permit? the bare permit that will hold the slot; nil for a call
---@return userdata|false|nil
---@return string?
---@return number?
function admission.resolve(home, breaker, slot, result, permit)
    if result == core.FINALIZED then
        breaker._idle = false
        slot = core.slot(breaker._handle)
        result = core.MAY_RIDE
    end
    if result == core.MAY_RIDE then
        if request.available then
            request.sweep()
        end
        if probes.rides(breaker) then
            slots.give(home, slot)
            return false
        end
        result = admit(slot, read_clock(breaker._clock), true)
    end

    if has(result, core.REJECTED_OPEN) or has(result, core.REJECTED_FULL) then
        return reject(home, breaker, slot, result)
    end
    -- Listeners come last, because one may never return.
    if permit then
        permit._slot = slot
        if has(result, core.HOLDS) then
            request.watch_permit(permit)
        end
    else
        if has(result, core.HOLDS) then
            request.watch_call(breaker, slot)
        end
        if has(result, core.PROBE) then
            probes.lend(slot)
        end
    end
    events.announce(breaker, result)
    return slot
end

--- Admits a call that the running coroutine is about to make. Returns what `resolve` does.
---@param breaker tripcoil.Breaker
---@return userdata|false|nil
---@return string?
---@return number?
function admission.enter(breaker)
    local slot, result = admission.ask(breaker)
    if result == 0 then
        return slot
    end
    return admission.resolve(breaker, breaker, slot, result)
end

return admission
