-- Writes to the user's logger, or else to nginx's error log, or else to stderr if there is one.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")

---@alias tripcoil.LogLevel "error"|"warning"|"notice"

local NGINX_LEVELS = { error = "ERR", warning = "WARN", notice = "NOTICE" }

---@param level tripcoil.LogLevel
---@param line string
local function default_logger(level, line)
    local ngx = rawget(_G, "ngx")
    if ngx and ngx.log then
        ngx.log(ngx[NGINX_LEVELS[level]], line)
    else
        io.stderr:write(line .. "\n")
    end
end

local logger = default_logger

local log = {}

--- Sends this Lua state's log to a function, or with nil back to where it goes by default.
---@param to fun(level: tripcoil.LogLevel, line: string)?
function log.set_logger(to)
    if to ~= nil then
        check.callable(to, "the logger")
    end
    logger = to or default_logger
end

--- Never raises: a log that cannot be written must not fail a call.
---@param level tripcoil.LogLevel
---@param format string its first %s is for the name
---@param name string
---@param ... string
function log.write(level, format, name, ...)
    pcall(logger, level, "tripcoil: " .. format:format(core.quote(name), ...))
end

--- Reports an error from a user's function, which the caller must not see.
---@param name string
---@param role string such as "listener"
---@param err any
function log.raised(name, role, err)
    local printable, text = pcall(tostring, err)
    text = printable and type(text) == "string" and core.quote(text) or "a " .. type(err)
    log.write("error", "breaker %s has a %s that raised %s", name, role, text)
end

return log
