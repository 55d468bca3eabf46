-- Permits: the bare ones of `acquire`, which record at once, and the trackers of `track`, which
-- keep their verdict until the call ends. Each that a user gets is a new table, so one that is kept
-- too long can never touch a later call.

local admission = require("tripcoil.internal.admission")
local call = require("tripcoil.internal.call")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local outcome = require("tripcoil.internal.outcome")
local read_clock = require("tripcoil.internal.clock")
local holders = require("tripcoil.internal.holders")

--- One admitted call. Its first verdict stands; dropped, it counts as nothing.
---@class tripcoil.Permit
---@field host string? the host that a pool picked
---@field package _owner tripcoil.Owner|false false for a tracker
---@field package _breaker tripcoil.Breaker
---@field package _holder userdata|false
---@field package _verdict integer|false
---@field package _error any
local Permit = { __name = "tripcoil.Permit" }
Permit.__index = Permit

local permit = {}

---@param owner tripcoil.Owner|false
---@param breaker tripcoil.Breaker
---@param host string?
---@return tripcoil.Permit
local function new(owner, breaker, host)
    return setmetatable({ host = host, _owner = owner, _breaker = breaker, _holder = false, _verdict = false }, Permit)
end

--- The first verdict stands.
---@param verdict integer
---@param err any
---@param delay number? the seconds for which a failure asks to open the circuit
function Permit:_settle(verdict, err, delay)
    if self._verdict then
        return
    end
    self._verdict = verdict
    local holder = self._holder
    if holder then
        self._holder = false
        holders.record(self._owner, self._breaker, holder, verdict, err, delay)
    elseif not self._owner then
        self._error = err
    end
end

--- Gives the verdict of the breaker's filters.
---@param holder userdata|false its own, or a tracker's call's
---@param ... any what `pcall` returned
function Permit:_judge(holder, ...)
    local verdict, err, _, status = outcome.of(self._breaker, ...)
    holders.name_cause(not self._verdict and holder, status)
    self:_settle(verdict, err)
end

--- Times the call to here, and passes a probe, though it goes on. LuaJIT only.
--- A broken clock is reported by the record.
function Permit:_answered()
    if self._holder then
        local ok, now = pcall(read_clock, self._breaker._clock)
        if ok then
            events.announce(self._breaker, core.answered(self._holder, now))
        end
    end
end

--- Counts the call as a success.
function Permit:succeed()
    check.self(self, Permit)
    self:_settle(core.SUCCESS)
end

--- Counts the call as a failure.
---@param err any the error, for listeners and for the failure's cause
function Permit:fail(err)
    check.self(self, Permit)
    self:_settle(core.FAILURE, err)
end

--- Counts the call as nothing.
function Permit:ignore()
    check.self(self, Permit)
    self:_settle(core.IGNORED)
end

--- Judges a call's return values by the breaker's filters.
---@param ... any such as `res, err`
function Permit:record(...)
    check.self(self, Permit)
    if not self._verdict then
        self:_judge(self._holder, true, ...)
    end
end

--- Lua 5.4's `<close>`. Only `coroutine.close` calls this with no function below it on the stack.
---@param err any
function Permit:__close(err)
    if self._verdict then
        return
    elseif err ~= nil then
        self:_judge(self._holder, false, err)
    else
        self:_settle(core.has_caller() and core.SUCCESS or core.CANCELLED)
    end
end

--- Wraps the core's answer in a bare permit.
---@param owner tripcoil.Owner
---@param breaker tripcoil.Breaker
---@param holder userdata
---@param result integer
---@param host string?
---@return tripcoil.Permit?
---@return string? err
---@return number? retry_after
function permit.grant(owner, breaker, holder, result, host)
    local granted = new(owner, breaker, host)
    local held, err, retry_after, explanation = admission.resolve(owner, breaker, holder, result, granted)
    if held == nil then
        return admission.rejection(err, retry_after, explanation)
    end
    return granted
end

--- A permit for a call that must run, whatever the state.
---@param breaker tripcoil.Breaker
---@return tripcoil.Permit
function permit.unrefusable(breaker)
    local now, holder = read_clock(breaker._clock), holders.take(breaker)
    return permit.grant(breaker, breaker, holder, core.admit_with(holder, core.UNREFUSABLE, 0, now))
end

---@param breaker tripcoil.Breaker
---@param holder userdata|false
---@param tracker tripcoil.Permit
---@param ... any what `pcall` returned
---@return any ...
local function finish(breaker, holder, tracker, ...)
    if holder then
        if not tracker._verdict then
            tracker:_judge(holder, ...)
        end
        holders.record(breaker, breaker, holder, tracker._verdict, tracker._error)
    end
    return call.deliver(...)
end

---@param breaker tripcoil.Breaker
---@param fn fun(call: tripcoil.Permit, ...: any): ...: any
---@param ... any
---@return any ...
function permit.track(breaker, fn, ...)
    local tracker = new(false, breaker)
    local holder, err, retry_after, explanation = admission.enter(breaker, fn)
    if holder == nil then
        return admission.rejection(err, retry_after, explanation)
    end
    return finish(breaker, holder, tracker, pcall(fn, tracker, ...))
end

return permit
