-- tripcoil: circuit breakers. This module, tripcoil.resty and tripcoil.testing are public;
-- tripcoil.internal is not.

local breaker = require("tripcoil.internal.breaker")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local store = require("tripcoil.internal.store")

local tripcoil = {
    _VERSION = core.VERSION,
    breakers = breaker.alive,
    on = breaker.on_all,
    store = store.open,
    group = require("tripcoil.internal.group"),
    pool = require("tripcoil.internal.pool").new,
    set_logger = require("tripcoil.internal.log").set_logger,
    prometheus = require("tripcoil.internal.metrics"),
}

--- Makes a breaker.
---@param name string
---@param settings tripcoil.Settings?
---@return tripcoil.Breaker
function tripcoil.new(name, settings)
    return breaker.new(name, store.configure(name, settings, core.FOR_BREAKER))
end

---@type table<string, tripcoil.Breaker>
local registry = {}

---@param found tripcoil.Breaker
---@param wanted tripcoil.Config
---@return string
local function difference(found, wanted)
    local parts = {}
    for setting, value in pairs(core.own_settings(found._handle)) do
        if value ~= wanted.shown[setting] then
            parts[#parts + 1] = ("%s=%s, not %s"):format(setting, tostring(value), tostring(wanted.shown[setting]))
        end
    end
    table.sort(parts)
    return table.concat(parts, "; ")
end

--- Whether two filters are the same. A function is new each time that its line runs, so its code counts.
---@param one any
---@param other any
---@param is_entry boolean? of a list, where a table is a class
---@return boolean
local function alike(one, other, is_entry)
    if rawequal(one, other) or type(one) ~= type(other) then
        return rawequal(one, other)
    elseif type(one) == "function" then
        local dumped, code = pcall(string.dump, one)
        return dumped and code == select(2, pcall(string.dump, other))
    elseif is_entry or type(one) ~= "table" or #one ~= #other then
        return false
    end
    for i, entry in ipairs(one) do
        if not alike(entry, other[i], true) then
            return false
        end
    end
    return true
end

--- This Lua state's one breaker of that name, made on first use. Raises if settings are given, and
--- differ from those it was made with.
---@param name string
---@param settings tripcoil.Settings?
---@return tripcoil.Breaker
function tripcoil.breaker(name, settings)
    local found = registry[name]
    settings = check.given(settings)
    if not found then
        found = tripcoil.new(name, settings)
        registry[name] = found
    elseif settings ~= nil and (type(settings) ~= "table" or next(settings) ~= nil) then
        local wanted = store.configure(name, settings, core.FOR_BREAKER)
        if not core.has_settings(found._handle, wanted.native) then
            check.fail("the breaker %s already exists with %s", core.quote(name), difference(found, wanted))
        elseif wanted.store ~= found._config.store then
            check.fail("the breaker %s already exists with another store setting", core.quote(name))
        end
        for _, filter in ipairs({ "errors", "ignore", "is_failure" }) do
            if not alike(wanted[filter], found._config[filter]) then
                check.fail("the breaker %s already exists with another %s setting", core.quote(name), filter)
            end
        end
    end
    return found
end

return tripcoil
