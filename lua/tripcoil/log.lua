-- Writes to nginx's error log, or else to stderr.

local core = require("tripcoil.core")

local ngx = rawget(_G, "ngx")

local log = {}

--- Never raises: a log that cannot be written must not fail a call.
---@param level "ERR"|"WARN"|"NOTICE"
---@param name string the breaker's, group's or pool's
---@param text string
function log.write(level, name, text)
    local line = "tripcoil: " .. core.quote(name) .. " " .. text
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
    log.write("ERR", name, "has a " .. role .. " that raised " .. text)
end

return log
