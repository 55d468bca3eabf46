-- Refuses arguments of the wrong kind. The core checks settings and names.

local core = require("tripcoil.internal.core")

local ngx = rawget(_G, "ngx")

local check = {}

--- Raises for a caller's mistake.
---@param format string
---@param ... string|number
function check.fail(format, ...)
    error("tripcoil: " .. format:format(...), 0)
end

---@param value any
---@return string? name such as "tripcoil.Pool", if the value is one of our objects
local function class_of(value)
    local meta = type(value) == "table" and core.metatable(value)
    local name = meta and rawget(meta, "__name")
    return type(name) == "string" and name:match("^tripcoil%.%a+$") or nil
end

--- How a message shows a value.
---@param value any
---@return string
function check.show(value)
    local kind = type(value)
    if kind == "string" then
        return core.quote(value)
    elseif kind == "nil" or kind == "boolean" or kind == "number" then
        return tostring(value)
    end
    return "a " .. (class_of(value) or kind)
end

---@param value any
---@param kind type
---@param what string
function check.type(value, kind, what)
    if type(value) ~= kind then
        check.fail("%s must be a %s, not %s", what, kind, check.show(value))
    end
end

---@param value any
---@return boolean
function check.is_callable(value)
    if type(value) == "function" then
        return true
    end
    local meta = core.metatable(value)
    return meta ~= nil and rawget(meta, "__call") ~= nil
end

---@param value any
---@param what string
function check.callable(value, what)
    if not check.is_callable(value) then
        check.fail("%s must be a function, not %s", what, check.show(value))
    end
end

--- Catches `object.method()` for `object:method()`.
---@param self any
---@param class table
function check.self(self, class)
    if getmetatable(self) ~= class then
        check.fail("expected a %s before ':', not %s", class.__name, check.show(self))
    end
end

--- Raises for a value that nginx's configuration should have found in a global.
---@param value any
---@param what string
---@param wanted string
function check.refuse_global(value, what, wanted)
    local hint = value == nil and "; is the variable misspelt, or local to init_by_lua?" or ""
    check.fail("%s takes %s, not %s%s", what, wanted, check.show(value), hint)
end

--- Inside nginx only.
---@param phase string
---@param what string
function check.phase(phase, what)
    if ngx.get_phase() ~= phase then
        check.fail("%s belongs in the %s phase, not in the %s phase", what, phase, ngx.get_phase())
    end
end

--- Turns JSON's null, as cjson decodes it, into nil.
---@param value any
---@return any
function check.optional(value)
    if type(value) == "userdata" and core.is_null(value) then
        return nil
    end
    return value
end

--- Leaves out the fields that are JSON's null, which means "not given". Copies only if there is one.
---@param value any settings or options
---@return any
function check.given(value)
    if type(value) ~= "table" then
        return check.optional(value)
    end
    local nulls = false
    for _, field in next, value do
        nulls = nulls or check.optional(field) == nil
    end
    if not nulls then
        return value
    end
    local copy = {}
    for name, field in next, value do
        copy[name] = check.optional(field)
    end
    return setmetatable(copy, core.metatable(value))
end

---@param options any
---@param known table<string, true>
---@param what string the function that takes them
function check.options(options, known, what)
    check.type(options, "table", "options")
    if class_of(options) then
        check.fail("%s got %s in place of its options; is there a ':' for a '.'?", what, check.show(options))
    end
    for name in pairs(options) do
        if not known[name] then
            check.fail("%s has no option %s", what, check.show(name))
        end
    end
end

--- Whether a table's keys are 1 to n, and nothing else.
---@param value table
---@return boolean
function check.is_list(value)
    local count = 0
    for _ in pairs(value) do
        count = count + 1
        if rawget(value, count) == nil then
            return false
        end
    end
    return true
end

return check
