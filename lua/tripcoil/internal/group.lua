-- Groups: a breaker for each key, up to a limit. The core decides which one a full group drops.

local breaker = require("tripcoil.internal.breaker")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local holders = require("tripcoil.internal.holders")
local member = require("tripcoil.internal.member")
local read_clock = require("tripcoil.internal.clock")
local store = require("tripcoil.internal.store")

local getmetatable, use = getmetatable, core.group_use

-- The array part holds the members by their places in the core, which gives `#group` on LuaJIT too.

--- One breaker for each host, endpoint or tenant. `#group` is how many it has.
---@class tripcoil.Group
---@field name string each member is named `name[key]`
---@field package _native userdata
---@field package _config tripcoil.Config
---@field package _places table<string, integer>
---@field package _busy table<string, tripcoil.Breaker> dropped with calls in flight; weak
---@field package _listeners tripcoil.Listeners
local Group = { __name = "tripcoil.Group" }
Group.__index = Group

--- About the C memory of a private handle, which the collector cannot see.
local HANDLE_KIB = 4

local SPARED = { open = true, forced_open = true, disabled = true }
local WEAK_VALUES = { __mode = "v" }

--- Gives a member a place, which in a full group is that of another.
---@param self tripcoil.Group
---@param kept tripcoil.Breaker
local function keep(self, kept)
    local key, handle, now = kept._key, kept._handle, read_clock(self._config.clock)
    local place = self._places[key] or core.group_choose(self._native, now)
    local dropped = self[place]
    -- Only these two can run out of memory, and in this order that leaves the group whole.
    self[place] = dropped or kept
    self._places[key] = place
    core.group_put(self._native, place, handle)
    self[place], self._busy[key] = kept, nil
    if not dropped or dropped == kept then
        return
    elseif dropped._key ~= key then
        self._places[dropped._key] = nil
        self._busy[dropped._key] = holders.busy(dropped) and dropped or nil
    end
    member.drop(self, dropped)
    if not dropped._config.store and collectgarbage("isrunning") then
        collectgarbage("step", HANDLE_KIB)
    end
end

---@param self tripcoil.Group
---@param key string
---@return tripcoil.Breaker
local function add(self, key)
    check.type(key, "string", "a key")
    local found = self._busy[key]
    if not (found and holders.busy(found)) then
        found = member.adopt(self, key, member.handle(self.name, self._config, key))
    end
    breaker.refresh(found)
    keep(self, found)
    return found
end

--- The breaker for a key, made on first use.
---@param key string
---@return tripcoil.Breaker
function Group:get(key)
    if getmetatable(self) ~= Group then
        check.self(self, Group)
    end
    local place = self._places[key]
    return place and use(self._native, place) and self[place] or add(self, key)
end

--- Listens to every member, present and future.
---@param kind tripcoil.EventKind
---@param listener fun(event: tripcoil.Event)
---@return fun() unsubscribe
function Group:on(kind, listener)
    check.self(self, Group)
    return member.subscribe(self, function()
        return self
    end, kind, listener)
end

--- Makes a group, which has a breaker for each key.
---@param name string
---@param settings tripcoil.GroupSettings?
---@return tripcoil.Group
local function new_group(name, settings)
    local configured = store.configure(name, settings, core.FOR_GROUP)
    local self = setmetatable({
        name = name,
        _native = core.group(configured.native),
        _config = configured,
        _places = {},
        _busy = setmetatable({}, WEAK_VALUES),
        _listeners = {},
    }, Group)

    -- A dropped member that opens, as its last calls fail, is taken back.
    events.subscribe(self._listeners, "state", function(event)
        if SPARED[event.new] and not self._places[event.breaker._key] then
            keep(self, event.breaker)
        end
    end)
    return self
end

return new_group
