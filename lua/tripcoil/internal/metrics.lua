-- Prometheus text for this Lua state's breakers, and for all the others in its stores.

local breaker = require("tripcoil.internal.breaker")
local core = require("tripcoil.internal.core")
local log = require("tripcoil.internal.log")
local read_clock = require("tripcoil.internal.clock")
local store = require("tripcoil.internal.store")

--- Prometheus's text format, for every live breaker and all the others in every open store.
---@return string
local function prometheus()
    local handles, times, reported = {}, {}, {}
    for _, opened in pairs(store.by_file) do
        reported[opened] = {}
    end
    for i, alive in ipairs(breaker.alive()) do
        handles[i], times[i] = alive._handle, read_clock(alive._clock)
        local names = reported[alive._config.store]
        if names then
            names[alive.name] = true
        end
    end

    local own = #handles
    for opened, names in pairs(reported) do
        for _, name in ipairs(core.names(opened._store)) do
            if not names[name] then
                local handle, message, kind = core.attach(opened._store, name)
                if handle then
                    handles[#handles + 1], times[#handles + 1] = handle, core.NOW
                elseif kind ~= core.ERROR_MISSING then
                    -- Raising would lose all the other metrics.
                    log.write("warning", "metrics leave out the breaker %s: %s", name, message)
                end
            end
        end
    end

    local text = core.metrics(handles, times)
    for i = own + 1, #handles do
        core.release(handles[i])
    end
    return text
end

return prometheus
