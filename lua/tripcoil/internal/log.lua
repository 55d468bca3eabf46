-- Writes to nginx's error log, or else to stderr.

local core = require("tripcoil.internal.core")

local ngx = rawget(_G, "ngx")

local log = {}

--- Never raises: a log that cannot be written must not fail a call.
---@param level "ERR"|"WARN"|"NOTICE"
---@param format string its first %s is for the name
---@param name string
---@param ... string
function log.write(level, format, name, ...)
    local line = "tripcoil: " .. format:format(core.quote(name), ...)
    if ngx and ngx.log then
        ngx.log(ngx[level], line)
    else
        pcall(io.stderr.write, io.stderr, line .. "\n")
    end
end

--- Reports an error from a user's function, which the caller must not see.
---@param name string
---@param role string such as "listener"
---@param err any
function log.raised(name, role, err)
    local printable, text = pcall(tostring, err)
    text = printable and type(text) == "string" and core.quote(text) or "a " .. type(err)
    log.write("ERR", "breaker %s has a %s that raised %s", name, role, text)
end

return log
