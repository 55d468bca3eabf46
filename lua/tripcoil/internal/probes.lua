-- Remembers which coroutine runs which probe, so that calls nested in a probe can ride on it.

local core = require("tripcoil.internal.core")

local WEAK_KEYS = { __mode = "k" }
local MAIN_THREAD = {}

--- For each coroutine, the slots of its probes, each with the number of that loan. Slots and
--- coroutines are both reused, so only a slot's latest loan counts.
---@type table<thread|table, table<userdata, integer>>
local loans = setmetatable({}, WEAK_KEYS)
---@type table<userdata, integer>
local latest = setmetatable({}, WEAK_KEYS)

local probes = {}

---@return thread|table
local function running()
    return coroutine.running() or MAIN_THREAD
end

---@param slot userdata
function probes.lend(slot)
    local thread = running()
    loans[thread] = loans[thread] or setmetatable({}, WEAK_KEYS)
    latest[slot] = (latest[slot] or 0) + 1
    loans[thread][slot] = latest[slot]
    core.lend(slot)
end

--- Whether the running coroutine is inside a probe of this breaker.
---@param breaker tripcoil.Breaker
---@return boolean
function probes.rides(breaker)
    local own = loans[running()]
    if own then
        for slot, loan in pairs(own) do
            if latest[slot] == loan and core.rides(breaker._handle, slot) then
                return true
            end
        end
    end
    return false
end

--- The running coroutine, which is new, works for `parent` and is inside the same probes.
---@param parent thread
function probes.inherit(parent)
    loans[running()] = loans[parent]
end

return probes
