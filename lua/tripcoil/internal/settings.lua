-- Reads a user's settings: the core checks the numbers, and this file the Lua objects.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local outcome = require("tripcoil.internal.outcome")

--- Settings as a breaker uses them. The members of a group or a pool share one.
---@class tripcoil.Config
---@field native userdata?
---@field shown tripcoil.Settings as they were given, with the defaults
---@field errors any[]|false
---@field ignore any[]|false
---@field is_failure function|false
---@field clock function|false
---@field store tripcoil.Store|false

--- Durations are seconds, rates are fractions, and false turns a rule off.
---@class tripcoil.Settings
---@field adaptive boolean? learn what is usual; on unless a setting of the fixed rules is named
---@field failure_rate number|false|nil open when this share of the window failed; 0.5 without the next two
---@field failure_threshold integer|false|nil open on this many failures in a row
---@field failure_count integer|false|nil open on this many failures in the window
---@field slow_call number|false|nil a call that takes longer than this is slow
---@field slow_rate number|false|nil open when this share of the window was slow; 0.5 with `slow_call`
---@field stall_threshold integer|false|nil open when this many calls are still running past `slow_call`
---@field window_calls integer|false|nil the window is this many of the last calls; 100 unless given
---@field window number|false|nil instead, it is the calls of the last so many seconds
---@field min_calls integer|false|nil calls that the window must hold before a rate counts; 20 unless given
---@field cooldown number? time spent open; 30 unless given
---@field cooldown_factor number? each reopening multiplies the cool-down by this; 1 unless given, or 2 in a pool
---@field cooldown_max number? the cap on that growth; 300 unless given
---@field jitter number|false|nil spreads each cool-down by up to this fraction
---@field probes integer? trial calls admitted after the cool-down; 1 unless given
---@field probe_tolerance integer? how many of them may fail or be slow; none unless given
---@field probe_timeout number? a silent probe is replaced after this long; 60 unless given
---@field ramp number|false|nil after it closes, the admitted share grows to all over this time
---@field errors tripcoil.Filter|false|nil the errors that are failures; all unless given
---@field ignore tripcoil.Filter|false|nil the errors that count as nothing
---@field is_failure (fun(...: any): any)|false|nil a predicate on what the call returned
---@field max_concurrent integer|false|nil reject while this many calls are in flight
---@field retry_budget number|false|nil the share of recent calls that `allow_retry` lets retries add
---@field timed boolean? time each call, for latency in statistics, metrics and events
---@field shadow boolean? run the calls that it would reject, and count what became of them
---@field store tripcoil.Store|string|false|nil a store or its path, to share the state between processes
---@field clock (fun(): number)|false|nil returns seconds, for tests

---@class tripcoil.GroupSettings: tripcoil.Settings
---@field max_size integer? beyond this many keys, each new one drops another; 1000 unless given

---@class tripcoil.PoolSettings: tripcoil.Settings
---@field policy "round_robin"|"least_busy"|nil how a host is picked; in turn unless given
---@field max_ejected number? the share of hosts that may be ejected; all unless given
---@field share_hosts boolean? `set_hosts` reaches every worker of the store
---@field outlier_stdev number|false|nil eject a host whose success rate is this many deviations below the mean
---@field outlier_min_hosts integer? closed hosts with enough calls that this rule needs; 5 unless given
---@field outlier_min_calls integer? calls in a host's window that are enough; 100 unless given

local config = {}

local OBJECTS = { "errors", "ignore", "is_failure", "clock", "store" }

---@param settings any
function config.check_names(settings)
    check.type(settings, "table", "settings")
    for name in next, settings do
        check.type(name, "string", "a setting's name")
    end
end

--- Has the core check settings.
---@param settings any
---@param scope integer
---@param ... string? the values of TRIPCOIL_STORE, TRIPCOIL_SHADOW and TRIPCOIL_DISABLED
---@return userdata native
---@return tripcoil.Settings shown
---@return string? path in TRIPCOIL_STORE, if the settings get that store
function config.native(settings, scope, ...)
    config.check_names(settings)
    return core.settings(settings, scope, ...)
end

---@param settings tripcoil.Settings
---@param name string
---@return function|false
local function callable(settings, name)
    local value = settings[name] or false
    if value and not check.is_callable(value) then
        core.refuse(name, value)
    end
    return value
end

---@param shown tripcoil.Settings a breaker's own settings, to which the objects are added
---@param objects tripcoil.Settings
---@return tripcoil.Config
function config.new(shown, objects)
    for _, name in ipairs(OBJECTS) do
        shown[name] = objects[name] or nil
    end
    return {
        shown = shown,
        errors = outcome.filter("errors", objects.errors),
        ignore = outcome.filter("ignore", objects.ignore),
        is_failure = callable(objects, "is_failure"),
        clock = callable(objects, "clock"),
        store = objects.store or false,
    }
end

--- Adds the objects, which never change, to the settings that the core has.
---@param numbers tripcoil.Settings
---@param of tripcoil.Config
---@return tripcoil.Settings
function config.with_objects(numbers, of)
    for _, name in ipairs(OBJECTS) do
        numbers[name] = of.shown[name]
    end
    return numbers
end

return config
