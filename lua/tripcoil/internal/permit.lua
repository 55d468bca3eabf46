-- Permits: the bare ones of `acquire`, which record at once, and the trackers of `track`, which
-- keep their verdict until the call ends. Each that a user gets is a new table, so one that is kept
-- too long can never touch a later call.

local admission = require("tripcoil.internal.admission")
local call = require("tripcoil.internal.call")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local outcome = require("tripcoil.internal.outcome")
local slots = require("tripcoil.internal.slots")

---@class tripcoil.Permit
---@field host string? the host that a pool picked
---@field package _home tripcoil.Home|false false for a tracker
---@field package _breaker tripcoil.Breaker|false
---@field package _slot userdata|false
---@field package _verdict integer|false
---@field package _error any
local Permit = { __name = "tripcoil.Permit" }
Permit.__index = Permit

local permit = {}

---@param home tripcoil.Home|false
---@param breaker tripcoil.Breaker|false
---@param host string?
---@return tripcoil.Permit
local function new(home, breaker, host)
    return setmetatable({ host = host, _home = home, _breaker = breaker, _slot = false, _verdict = false }, Permit)
end

--- Makes a permit that `grant` can fill. One that is given counts as nothing if it is still unrecorded.
---@param used tripcoil.Permit? nothing else may refer to it
---@return tripcoil.Permit
function permit.blank(used)
    if not used then
        return new(false, false)
    end
    used:_settle(core.IGNORED)
    used._home, used._breaker, used._verdict = false, false, false
    return used
end

--- The first verdict stands.
---@param verdict integer
---@param err any
function Permit:_settle(verdict, err)
    if self._verdict then
        return
    end
    self._verdict = verdict
    local slot = self._slot
    if slot then
        self._slot = false
        slots.record(self._home, self._breaker, slot, verdict, err)
    elseif not self._home then
        self._error = err
    end
end

function Permit:succeed()
    check.self(self, Permit)
    self:_settle(core.SUCCESS)
end

function Permit:fail()
    check.self(self, Permit)
    self:_settle(core.FAILURE)
end

function Permit:ignore()
    check.self(self, Permit)
    self:_settle(core.IGNORED)
end

--- Judges a call's return values by the breaker's filters.
---@param ... any such as `res, err`
function Permit:record(...)
    check.self(self, Permit)
    if not self._verdict then
        self:_settle(outcome.of(self._breaker, true, ...))
    end
end

--- Lua 5.4's `<close>`. Only `coroutine.close` calls this with no function below it on the stack.
---@param err any
function Permit:__close(err)
    if self._verdict then
        return
    elseif err ~= nil then
        self:_settle(outcome.of(self._breaker, false, err))
    else
        self:_settle(debug.getinfo(2, "") and core.SUCCESS or core.CANCELLED)
    end
end

--- Wraps the core's answer in a bare permit.
---@param home tripcoil.Home
---@param breaker tripcoil.Breaker
---@param slot userdata
---@param result integer
---@param host string?
---@param blank tripcoil.Permit? saves making a table
---@return tripcoil.Permit?
---@return string? err
---@return number? retry_after
function permit.grant(home, breaker, slot, result, host, blank)
    local granted = blank or new(home, breaker, host)
    if blank then
        blank.host, blank._home, blank._breaker = host or false, home, breaker
    end
    if result == 0 then
        granted._slot = slot
        return granted
    end
    local held, err, retry_after = admission.resolve(home, breaker, slot, result, granted)
    if held == nil then
        return nil, err, retry_after
    end
    return granted
end

---@param breaker tripcoil.Breaker
---@param slot userdata|false
---@param tracker tripcoil.Permit
---@param ... any what `pcall` returned
---@return any ...
local function finish(breaker, slot, tracker, ...)
    if slot then
        if not tracker._verdict then
            tracker:_settle(outcome.of(breaker, ...))
        end
        slots.record(breaker, breaker, slot, tracker._verdict, tracker._error)
    end
    return call.deliver(...)
end

---@param breaker tripcoil.Breaker
---@param fn fun(call: tripcoil.Permit, ...: any): ...: any
---@param ... any
---@return any ...
function permit.track(breaker, fn, ...)
    local tracker = new(false, breaker)
    local slot, err, retry_after = admission.enter(breaker)
    if slot == nil then
        return nil, err, retry_after
    end
    return finish(breaker, slot, tracker, pcall(fn, tracker, ...))
end

return permit
