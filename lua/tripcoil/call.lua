-- Guards one call, in steps that hand each other the call's values without packing them. LuaJIT
-- compiles the steps into the caller's trace; on Lua 5.4, lua/ext/call.c cuts across them.

local admission = require("tripcoil.admission")
local check = require("tripcoil.check")
local core = require("tripcoil.core")
local events = require("tripcoil.events")
local outcome = require("tripcoil.outcome")
local slots = require("tripcoil.slots")

local ask, give, record = admission.ask, slots.give, core.record
local NOW, SUCCESS, SUCCEEDED = core.NOW, core.SUCCESS, core.SUCCEEDED
local getmetatable, pcall, type = getmetatable, pcall, type

local call = {}

--- Undoes `pcall`.
---@param ok boolean
---@param ... any
---@return any ...
local function deliver(ok, ...)
    if not ok then
        error((...), 0)
    end
    return ...
end
call.deliver = deliver

---@param breaker tripcoil.Breaker
---@param slot userdata
---@param result integer
---@param ... any what the call returned
---@return any ...
local function recorded(breaker, slot, result, ...)
    give(breaker, slot)
    if result ~= SUCCEEDED then
        events.recorded(breaker, result)
    end
    return ...
end

---@param breaker tripcoil.Breaker
---@param slot userdata
---@param ok boolean
---@param ... any
---@return any ...
local function finish(breaker, slot, ok, ...)
    local first, second = ...
    if ok and (first or second == nil) and breaker[2] then
        return recorded(breaker, slot, record(slot, SUCCESS, NOW), ...)
    end
    local verdict, err = outcome.of(breaker, ok, ...)
    slots.record(breaker, breaker, slot, verdict, err)
    return deliver(ok, ...)
end

---@param breaker tripcoil.Breaker
---@param slot userdata
---@param result integer
---@param fn function
---@param ... any
---@return any ...
local function admitted(breaker, slot, result, fn, ...)
    local held, err, retry_after = admission.resolve(breaker, breaker, slot, result)
    if held then
        return finish(breaker, held, pcall(fn, ...))
    elseif held == nil then
        return nil, err, retry_after
    end
    return fn(...)
end

--- Makes the `call` method of a class of breakers.
---@param class table
---@return fun(breaker: tripcoil.Breaker, fn: function, ...: any): ...: any
function call.method(class)
    return core.shortcut(function(breaker, fn, ...)
        if getmetatable(breaker) ~= class or type(fn) ~= "function" then
            check.self(breaker, class)
            check.callable(fn, "what is guarded")
        end
        local slot, result = ask(breaker)
        if result ~= 0 then
            return admitted(breaker, slot, result, fn, ...)
        end
        return finish(breaker, slot, pcall(fn, ...))
    end, admitted, finish, recorded)
end

return call
