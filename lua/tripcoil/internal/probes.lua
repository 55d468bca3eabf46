-- Remembers which coroutine runs which probe, so that calls nested in a probe can ride on it, and
-- tells the core what it needs for those that are nested across coroutines.

local core = require("tripcoil.internal.core")
local outcome = require("tripcoil.internal.outcome")

local running = core.running

local WEAK_KEYS = { __mode = "k" }

--- For each coroutine, the holders of its probes, each with the number of that probe. Holders and
--- coroutines are both reused, so only a holder's latest probe counts.
---@type table<thread, table<userdata, integer>>
local inside = setmetatable({}, WEAK_KEYS)
---@type table<userdata, integer>
local latest = setmetatable({}, WEAK_KEYS)

local probes = {}

---@param holder userdata
function probes.enter(holder)
    local thread = running()
    inside[thread] = inside[thread] or setmetatable({}, WEAK_KEYS)
    latest[holder] = (latest[holder] or 0) + 1
    inside[thread][holder] = latest[holder]
    core.start_probe(holder)
end

--- Whether the running coroutine is inside a probe of this breaker.
---@param breaker tripcoil.Breaker
---@return boolean
function probes.rides(breaker)
    local own = inside[running()]
    if own then
        for holder, number in pairs(own) do
            if latest[holder] == number and core.rides(breaker._handle, holder) then
                return true
            end
        end
    end
    return false
end

--- The running coroutine, which is new, works for `parent` and is inside the same probes.
---@param parent thread
function probes.inherit(parent)
    inside[running()] = inside[parent]
end

--- Whether the holder has a probe that ended with `err` because a call inside it was rejected.
---@param holder userdata
---@param err any
---@return boolean
function probes.ended_by_nested_call(holder, err)
    return type(err) == "string" and err:find(outcome.CIRCUIT_OPEN, 1, true) ~= nil and core.may_be_nested(holder)
end

return probes
