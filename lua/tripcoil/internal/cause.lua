-- Names why a call failed, in words that cannot hold a secret. A message may hold anything, so no
-- part of one is ever copied: it only chooses among the phrases below.

local core = require("tripcoil.internal.core")

local find, lower, match, rawget, type = string.find, string.lower, string.match, rawget, type

--- What cosockets, LuaSocket and tripcoil.resty say. The first that a message contains names it.
local PHRASES = {
    "connection refused",
    "connection reset",
    "broken pipe",
    "no route to host",
    "network is unreachable",
    "could not be resolved",
    "host not found",
    "no resolver",
    "handshake failed",
    "certificate",
    "too many waiting connect operations",
    "incomplete body",
    "circuit open",
    "too many calls",
    "timeout",
    "timed out",
    "closed",
}

--- The bytes of a message that are searched.
local SEARCHED = 300

local EXACT = {}
for _, phrase in ipairs(PHRASES) do
    EXACT[phrase] = phrase
end
for code = 1, 16 do
    EXACT["grpc-status " .. code] = "grpc-status " .. code
end

local cause = {}

---@param value any
---@return string?
local function status(value)
    if type(value) == "number" and value >= 100 and value <= 999 and value % 1 == 0 then
        return ("%d"):format(value)
    end
end

---@param message string
---@return string
local function of_message(message)
    -- Without the position that `error` adds, since a file may be called timeout.lua.
    local text = lower(message:sub(1, SEARCHED))
    text = match(text, "^.-%.lua:%d+: (.*)") or text
    for _, phrase in ipairs(PHRASES) do
        if find(text, phrase, 1, true) then
            return phrase
        end
    end
    return "error"
end

--- The status of a result that `is_failure` refused, such as lua-resty-http's response.
---@param result any
---@return string?
function cause.of_result(result)
    return status(type(result) == "table" and rawget(result, "status") or result)
end

--- A status; a class's `__name` or `name`; a well-known phrase; or else "error". Runs no user's code.
---@param err any
---@return string
function cause.of_error(err)
    if type(err) == "string" then
        return EXACT[err] or of_message(err)
    end
    local class = (type(err) == "table" or type(err) == "userdata") and core.metatable(err)
    local name = class and (rawget(class, "__name") or rawget(class, "name"))
    return cause.of_result(err) or type(name) == "string" and name or "error"
end

return cause
