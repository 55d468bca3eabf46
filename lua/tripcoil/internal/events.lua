-- Tells listeners and the log what the core did.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local log = require("tripcoil.internal.log")

local has = core.has

---@alias tripcoil.EventKind "state"|"success"|"failure"|"rejected"

---@class tripcoil.Event
---@field breaker tripcoil.Breaker the one that it happened to
---@field old tripcoil.State? the state that was left
---@field new tripcoil.State? the state that was entered
---@field reason string? why the state changed
---@field cause string? for a transition or a rejection: the class or status of the failure that opened it
---@field duration number? the seconds until a timed call was answered
---@field slow boolean? for a timed call: whether that was longer than `slow_call`
---@field error any the error of a failure, if it had one, or of a rejection
---@field retry_after number? seconds, for a rejection while open
---@field explanation string? for an adaptive breaker's rejection: its limit, and what is usual

--- A list is replaced, never changed, so a listener may subscribe and unsubscribe while it runs.
---@alias tripcoil.Listeners table<tripcoil.EventKind, { listener: fun(event: tripcoil.Event) }[]?>

local KINDS = { state = true, success = true, failure = true, rejected = true }

local events = {}

--- Those that hear every breaker of this Lua state.
---@type tripcoil.Listeners
local of_all = {}
events.of_all_breakers = of_all

---@param list table[]?
---@param added table?
---@param removed table?
---@return table[]? list nil if it is empty
local function edited(list, added, removed)
    local copy = {}
    for _, entry in ipairs(list or {}) do
        if entry ~= removed then
            copy[#copy + 1] = entry
        end
    end
    copy[#copy + 1] = added
    return copy[1] and copy
end

---@param listeners tripcoil.Listeners
---@param kind tripcoil.EventKind
---@param listener fun(event: tripcoil.Event)
---@param changed fun()? runs after subscribing and after unsubscribing
---@return fun() unsubscribe
function events.subscribe(listeners, kind, listener, changed)
    if not KINDS[kind] then
        check.fail('the event must be "state", "success", "failure" or "rejected", not %s', check.show(kind))
    end
    check.callable(listener, "the listener")
    local function edit(added, removed)
        listeners[kind] = edited(listeners[kind], added, removed)
        if changed then
            changed()
        end
    end
    local entry = { listener = listener }
    edit(entry, nil)
    return function()
        edit(nil, entry)
    end
end

---@param breaker tripcoil.Breaker
---@param kind tripcoil.EventKind
---@return boolean
local function heard(breaker, kind)
    return breaker._listeners[kind] ~= nil or breaker._inherited[kind] ~= nil or of_all[kind] ~= nil
end
events.heard = heard

---@param list table[]?
---@param event tripcoil.Event
---@param name string
local function notify(list, event, name)
    for i = 1, list and #list or 0 do
        local ok, err = pcall(list[i].listener, event)
        if not ok then
            log.raised(name, "listener", err)
        end
    end
end

---@param breaker tripcoil.Breaker
---@param kind tripcoil.EventKind
---@param event table
local function emit(breaker, kind, event)
    event.breaker = breaker
    notify(breaker._listeners[kind], event, breaker.name)
    notify(breaker._inherited[kind], event, breaker.name)
    notify(of_all[kind], event, breaker.name)
end

--- A suspended member is not reopened just for this.
---@param breaker tripcoil.Breaker
---@return string?
local function state_cause(breaker)
    return not breaker._reopen and core.state_cause(breaker._handle) or nil
end

--- Logs the warning that the core has for a breaker, if any.
---@param breaker tripcoil.Breaker
function events.warn(breaker)
    local warning = core.warning(breaker._handle)
    if warning then
        log.write("warning", "breaker %s %s", breaker.name, warning)
    end
end

--- Announces the transition or the warning in a result, if it has one.
---@param breaker tripcoil.Breaker
---@param result integer
function events.announce(breaker, result)
    if has(result, core.WARNING) and not breaker._reopen then
        events.warn(breaker)
    end
    if has(result, core.CHANGED) then
        local old, new, reason, alarming = core.transition(result)
        local cause = state_cause(breaker)
        local level = alarming and "warning" or "notice"
        local why = cause and new == "open" and "; caused by " .. cause or ""
        local dry = breaker.settings.shadow and "; in shadow" or ""
        log.write(level, "breaker %s: %s -> %s (%s)%s%s", breaker.name, old, new, reason, why, dry)
        emit(breaker, "state", { old = old, new = new, reason = reason, cause = cause })
    end
end

--- Announces the result of a record.
---@param breaker tripcoil.Breaker
---@param result integer
---@param holder userdata that was recorded, and not used since
---@param err any
function events.recorded(breaker, result, holder, err)
    local kind = has(result, core.FAILED) and "failure" or has(result, core.SUCCEEDED) and "success"
    if kind and heard(breaker, kind) then
        local event = {}
        event.duration, event.slow = core.duration(holder)
        if kind == "failure" then
            event.error = err
        end
        emit(breaker, kind, event)
    end
    events.announce(breaker, result)
end

---@param breaker tripcoil.Breaker
---@param err string
---@param retry_after number?
---@param explanation string?
function events.rejected(breaker, err, retry_after, explanation)
    if heard(breaker, "rejected") then
        local event = { error = err, retry_after = retry_after, explanation = explanation }
        event.cause = state_cause(breaker)
        emit(breaker, "rejected", event)
    end
end

return events
