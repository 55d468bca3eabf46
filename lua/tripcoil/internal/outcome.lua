-- Turns what a call raised or returned into an outcome, through the user's filters.

local cause = require("tripcoil.internal.cause")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local log = require("tripcoil.internal.log")

local SUCCESS, FAILURE, IGNORED = core.SUCCESS, core.FAILURE, core.IGNORED

--- A string that an error contains, a class that it belongs to, a predicate, or a list of them.
---@alias tripcoil.Filter table|string|(fun(err: any): any)|tripcoil.Filter[]

local outcome = { CIRCUIT_OPEN = "circuit open", TOO_MANY_CALLS = "too many calls" }

local NESTING_MAX = 16

---@param setting string
---@param filter any
---@param into any[]
---@param depth integer
local function flatten(setting, filter, into, depth)
    local kind = type(filter)
    if kind == "table" and (rawget(filter, 1) ~= nil or type(next(filter)) == "number") then
        -- A gap is most likely a class whose name is misspelt.
        if not check.is_list(filter) or depth > NESTING_MAX then
            check.fail("%s must be a list without gaps, names or cycles", setting)
        end
        for _, entry in ipairs(filter) do
            flatten(setting, entry, into, depth + 1)
        end
    elseif kind == "table" or kind == "function" or (kind == "string" and filter ~= "") then
        into[#into + 1] = filter
    else
        check.fail("%s takes classes, strings and functions, not %s", setting, check.show(filter))
    end
end

--- Checks a filter and lists its entries. An empty table passes for a class, which matches nothing.
---@param setting "errors"|"ignore"
---@param filter tripcoil.Filter|false|nil
---@return any[]|false
function outcome.filter(setting, filter)
    if not filter then
        return false
    end
    local entries = {}
    flatten(setting, filter, entries, 1)
    return entries
end

---@param value any
---@param class table
---@param seen table
---@return boolean
local function descends(value, class, seen)
    local kind = type(value)
    if (kind ~= "table" and kind ~= "userdata") or seen[value] then
        return false
    end
    seen[value] = true
    return rawequal(value, class)
        or descends(core.metatable(value), class, seen)
        or (kind == "table" and descends(rawget(value, "__index"), class, seen))
end

---@param entries any[]
---@param err any
---@return boolean
local function matches(entries, err)
    for i = 1, #entries do
        local entry, found = entries[i]
        if type(entry) == "function" then
            found = entry(err)
        elseif type(entry) == "string" then
            found = type(err) == "string" and err:find(entry, 1, true)
        else
            found = type(err) ~= "string" and descends(err, entry, {})
        end
        if found then
            return true
        end
    end
    return false
end
outcome.matches = matches

--- How Lua, LuaJIT and nginx name a chunk. These tell a position from an address, as in "db:5432: ".
local CHUNK_NAMES = { "lua$", '^%[string ".*"%]$', "_by_lua", "^stdin$", "^%(.*%)$", "^[^:]*/[^:]*$" }

--- Whether `text` is nothing but the positions that `error` and `assert` put in front of a message.
---@param text string
---@return boolean
local function is_positions(text)
    local chunk, rest = text:match("^(.-):%d+: (.*)$")
    if not chunk or (chunk:find(": ", 1, true) and not chunk:find("^%[string ")) then
        return text == ""
    end
    for _, pattern in ipairs(CHUNK_NAMES) do
        if chunk:find(pattern) then
            return is_positions(rest)
        end
    end
    return false
end

---@param err string
---@param rejection string
---@return string|false|nil
local function as(err, rejection)
    return (err == rejection or err:find(rejection, -#rejection, true) and is_positions(err:sub(1, -#rejection - 1)))
        and rejection
end

--- The breaker that last rejected a call, since a rejection is a plain string that cannot say.
local last = setmetatable({ rejecter = false }, { __mode = "v" })

---@param breaker tripcoil.Breaker
function outcome.rejected_by(breaker)
    last.rejecter = breaker
end

--- A rejection counts only if a string in `errors` names it, so a catch-all predicate need not allow
--- for one. A breaker's own rejections never count, not even from a nested call.
---@param breaker tripcoil.Breaker
---@param rejection string
---@return boolean
local function counts_rejection(breaker, rejection)
    local errors, own = breaker._config.errors, last.rejecter == breaker
    last.rejecter = false
    for i = 1, errors and not own and #errors or 0 do
        if type(errors[i]) == "string" and rejection:find(errors[i], 1, true) then
            return true
        end
    end
    return false
end

---@param breaker tripcoil.Breaker
---@param err any
---@return integer
local function apply_filters(breaker, err)
    local config = breaker._config
    local rejection = type(err) == "string" and (as(err, outcome.CIRCUIT_OPEN) or as(err, outcome.TOO_MANY_CALLS))
    if rejection and not counts_rejection(breaker, rejection) or config.ignore and matches(config.ignore, err) then
        return IGNORED
    end
    return (rejection or not config.errors or matches(config.errors, err)) and FAILURE or SUCCESS
end

---@param breaker tripcoil.Breaker
---@param err any
---@return integer
local function of_error(breaker, err)
    local ok, verdict = pcall(apply_filters, breaker, err)
    if ok then
        return verdict
    end
    log.raised(breaker.name, "filter", verdict)
    return FAILURE
end

--- The status of an HTTP response, such as lua-resty-http's. Runs no user's code.
---@param result any
---@return integer?
function outcome.response_status(result)
    local status = type(result) == "table" and rawget(result, "status")
    local is_status = type(status) == "number" and status >= 100 and status <= 999 and status % 1 == 0
    return is_status and rawget(result, "headers") and status or nil
end

--- Takes what `pcall` returned.
---@param breaker tripcoil.Breaker
---@param ok boolean
---@param ... any
---@return integer outcome
---@return any err the error that counted, if one did
---@return boolean? by_error whether one did, since nil can be raised too
---@return string? status of a result that counted as a failure
function outcome.of(breaker, ok, ...)
    local first, second = ...
    if not ok or (not first and second ~= nil) then
        local err = second
        if not ok then
            err = first
        end
        local verdict = of_error(breaker, err)
        if verdict ~= SUCCESS or not ok then
            return verdict, err, verdict == FAILURE
        end
    end

    local is_failure = breaker._config.is_failure
    if not is_failure then
        local status = not breaker._config.errors and outcome.response_status(first)
        local verdict = status and core.status_outcome(nil, status) or SUCCESS
        return verdict, nil, nil, verdict == FAILURE and cause.of_result(first) or nil
    end
    local judged, failed = pcall(is_failure, ...)
    if not judged then
        log.raised(breaker.name, "filter", failed)
    end
    if failed or not judged then
        return FAILURE, nil, nil, cause.of_result(first)
    end
    return SUCCESS
end

return outcome
