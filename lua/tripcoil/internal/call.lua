-- Guards one call, in steps that hand each other the call's values without packing them. LuaJIT
-- compiles the steps into the caller's trace; on Lua 5.4, lua/ext/call.c cuts across them.

local admission = require("tripcoil.internal.admission")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local outcome = require("tripcoil.internal.outcome")
local holders = require("tripcoil.internal.holders")
local request = require("tripcoil.internal.request")

local ask, give, record = admission.ask, holders.give, core.record
local NOW, SUCCESS, SUCCEEDED = core.NOW, core.SUCCESS, core.SUCCEEDED
local pcall, rawget, response_status, type = pcall, rawget, outcome.response_status, type

local JIT, IN_NGINX = package.loaded.jit ~= nil, request.available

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

--- Records what `pcall` returned, and passes it on.
---@param owner tripcoil.Owner
---@param breaker tripcoil.Breaker
---@param holder userdata
---@param ... any
---@return any ...
local function judge(owner, breaker, holder, ...)
    local verdict, err, _, status = outcome.of(breaker, ...)
    holders.name_cause(holder, status)
    holders.record(owner, breaker, holder, verdict, err)
    return deliver(...)
end
call.judge = judge

---@param breaker tripcoil.Breaker
---@param holder userdata
---@param result integer
---@param ... any what the call returned
---@return any ...
local function recorded(breaker, holder, result, ...)
    give(breaker, holder)
    if result ~= SUCCEEDED then
        events.recorded(breaker, result, holder)
    end
    return ...
end

--- LuaJIT starts no trace at a function that takes `...`, and an nginx handler has no loop to start
--- one at. This function gets compiled there all the same, which makes its FFI call cheap.
---@param breaker tripcoil.Breaker
---@param holder userdata
local function succeed(breaker, holder)
    if JIT and not breaker[1] then
        -- Nothing can take the holder between these two lines. In this order the record's atomic add
        -- completes the store, which the next call's load would otherwise wait for.
        breaker[1] = holder
        local result = record(holder, SUCCESS, NOW)
        if result ~= SUCCEEDED then
            events.recorded(breaker, result, holder)
        end
    else
        recorded(breaker, holder, record(holder, SUCCESS, NOW))
    end
end

---@param breaker tripcoil.Breaker
---@param holder userdata
---@param ok boolean
---@param ... any
---@return any ...
local function finish(breaker, holder, ok, ...)
    local first, second = ...
    if ok and (first or second == nil) and breaker[2] and not response_status(first) then
        succeed(breaker, holder)
        return ...
    end
    return judge(breaker, breaker, holder, ok, ...)
end

---@param breaker tripcoil.Breaker
---@param holder userdata
---@param result integer
---@param fn function
---@param ... any
---@return any ...
local function admitted(breaker, holder, result, fn, ...)
    local held, err, retry_after, explanation = admission.resolve(breaker, breaker, holder, result, nil, fn)
    if held then
        return finish(breaker, held, pcall(fn, ...))
    elseif held == nil then
        return admission.rejection(err, retry_after, explanation)
    end
    return fn(...)
end

--- Makes the `call` method of a class of breakers.
---@param class table
---@return fun(breaker: tripcoil.Breaker, fn: function, ...: any): ...: any
function call.method(class)
    local method
    method = core.shortcut(function(breaker, fn, ...)
        -- A trace has just looked the method up, so this tells a breaker at no cost.
        if type(breaker) ~= "table" or rawget(breaker, "call") ~= method or type(fn) ~= "function" then
            check.self(breaker, class)
            check.callable(fn, "what is guarded")
        end
        local holder, result = ask(breaker)
        if result ~= 0 or IN_NGINX then
            return admitted(breaker, holder, result, fn, ...)
        end
        return finish(breaker, holder, pcall(fn, ...))
    end, admitted, finish, recorded)
    return method
end

return call
