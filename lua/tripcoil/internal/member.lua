-- The breakers of groups and pools: making one, and letting go of one that was dropped.

local breaker = require("tripcoil.internal.breaker")
local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local holders = require("tripcoil.internal.holders")

local member = {}

--- Asks the core for the handle of a key.
---@param name string the group's or the pool's
---@param config tripcoil.Config
---@param key string
---@return userdata handle
function member.handle(name, config, key)
    return core.member(name, config.native, config.store and config.store._store, key)
end

---@param parent tripcoil.Group|tripcoil.Pool
---@param key string
---@param handle userdata
---@return tripcoil.Breaker
function member.adopt(parent, key, handle)
    local made = breaker.adopt(core.name(handle), handle, parent._config, parent._listeners)
    made._key = key
    return made
end

--- Lets go of a member's place in its store now, since the collector may not come for thousands of
--- keys. Its calls in flight keep the place until they end. If a user has kept the member, its next
--- use opens the name again.
---@param parent tripcoil.Group|tripcoil.Pool
---@param dropped tripcoil.Breaker
function member.drop(parent, dropped)
    if dropped._config.store then
        local name = parent.name
        holders.release_idle(dropped)
        breaker.suspend(dropped, function()
            return member.handle(name, dropped._config, dropped._key)
        end)
    end
end

--- Subscribes to every member, present and future.
---@param parent tripcoil.Group|tripcoil.Pool
---@param members fun(): tripcoil.Breaker[]
---@param kind tripcoil.EventKind
---@param listener fun(event: tripcoil.Event)
---@return fun() unsubscribe
function member.subscribe(parent, members, kind, listener)
    return events.subscribe(parent._listeners, kind, listener, function()
        for _, each in ipairs(members()) do
            breaker.refresh(each)
        end
    end)
end

return member
