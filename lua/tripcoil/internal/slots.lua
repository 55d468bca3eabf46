-- Lends out slots, the reusable userdata that hold permits, and records what they hold.
--
-- A slot's home is a breaker or a pool, which keeps one spare at index 1 and the rest in `_idle`.
-- A home does not refer to a slot that is in use, so the collector finds an abandoned one.

local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local log = require("tripcoil.internal.log")
local read_clock = require("tripcoil.internal.clock")

local record, NOW, IGNORED, SUCCEEDED = core.record, core.NOW, core.IGNORED, core.SUCCEEDED

---@alias tripcoil.Home tripcoil.Breaker|tripcoil.Pool

local slots = {}

---@param home tripcoil.Home
---@return userdata
function slots.take(home)
    local slot = home[1]
    if slot then
        home[1] = false
        return slot
    end
    local idle = home._idle
    return idle and table.remove(idle) or core.slot(home._handle)
end

---@param home tripcoil.Home
---@param slot userdata
function slots.give(home, slot)
    if not home[1] then
        home[1] = slot
    elseif home._idle then
        table.insert(home._idle, slot)
    else
        home._idle = { slot }
    end
end

--- Records an outcome and announces it. A broken clock must not replace the call's own result.
---@param home tripcoil.Home? nil drops the slot
---@param breaker tripcoil.Breaker
---@param slot userdata
---@param outcome integer
---@param err any
function slots.record(home, breaker, slot, outcome, err)
    local now = NOW
    if breaker._clock and outcome ~= IGNORED then
        local ok
        ok, now = pcall(read_clock, breaker._clock)
        if not ok then
            log.raised(breaker.name, "clock", now)
            outcome, now = IGNORED, NOW
        end
    end
    local result = record(slot, outcome, now)
    if home then
        slots.give(home, slot)
    end
    if result ~= SUCCEEDED or not breaker[2] then
        events.recorded(breaker, result, err)
    end
end

return slots
