-- Breakers: the methods that users call, and the list of those alive.

local admission = require("tripcoil.internal.admission")
local call = require("tripcoil.internal.call")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local permit = require("tripcoil.internal.permit")
local read_clock = require("tripcoil.internal.clock")
local settings = require("tripcoil.internal.settings")
local wrap = require("tripcoil.internal.wrap")

-- The array part is what a plain call needs, in C too. Each breaker has `call` and `acquire` as fields of
-- its own, which saves a look-up in the class.

--- A circuit breaker: it rejects calls while their dependency is failing.
---@class tripcoil.Breaker
---@field name string the name in errors, logs and metrics
---@field settings tripcoil.Settings a new table of those in force, which makes an equal breaker
---@field package [1] userdata|false the spare holder
---@field package [2] 1|false set while a success needs no clock, filter or listener
---@field package _idle userdata[]|false
---@field package _holders integer how many it has, in use or not
---@field package _serial integer
---@field package _handle userdata
---@field package _reopen (fun(): userdata)|false set while it is suspended
---@field package _config tripcoil.Config
---@field package _clock function|false
---@field package _kept integer at most so many idle connections of this worker's `proxy_pass` lead to it
---@field package _asked_twice boolean whether a spare try has repeated a request, since its last success
---@field package _key string? in a group or a pool
---@field package _listeners tripcoil.Listeners
---@field package _inherited tripcoil.Listeners its group's or its pool's
local Breaker = { __name = "tripcoil.Breaker" }

local NO_LISTENERS = {}

---@type table<integer, tripcoil.Breaker>
local by_serial = setmetatable({}, { __mode = "v" })
local made = 0

--- See `keep_stored`.
---@type table<tripcoil.Breaker, true>|false
local kept = false

local breaker = {}

--- Must follow any change of a breaker's listeners, inherited ones too.
---@param self tripcoil.Breaker
function breaker.refresh(self)
    local needs_more = self._clock or self._reopen or self._config.is_failure
    self[2] = not (needs_more or events.heard(self, "success")) and 1
end

--- Starts the state's age on a user's clock. One that fails is reported by what needs it more.
---@param self tripcoil.Breaker
local function tell_time(self)
    if self._clock then
        local ok, now = pcall(read_clock, self._clock)
        if ok then
            core.tell_time(self._handle, now)
        end
    end
end

--- Announces a transition that was made without the time.
---@param self tripcoil.Breaker
---@param result integer
local function imposed(self, result)
    tell_time(self)
    events.announce(self, result)
end

---@param name string
---@param handle userdata
---@param config tripcoil.Config
---@param inherited tripcoil.Listeners?
---@return tripcoil.Breaker
function breaker.adopt(name, handle, config, inherited)
    made = made + 1
    local self = setmetatable({
        false,
        false,
        name = name,
        call = Breaker.call,
        acquire = Breaker.acquire,
        _idle = false,
        _holders = 0,
        _serial = made,
        _handle = handle,
        _reopen = false,
        _config = config,
        _clock = config.clock,
        _kept = 0,
        _asked_twice = false,
        _listeners = {},
        _inherited = inherited or NO_LISTENERS,
    }, Breaker)
    breaker.refresh(self)
    by_serial[self._serial] = self
    if kept and config.store then
        kept[self] = true
    end
    events.warn(self)
    return self
end

---@param name string
---@param config tripcoil.Config
---@return tripcoil.Breaker
function breaker.new(name, config)
    return breaker.adopt(name, core.breaker(name, config.native, config.store and config.store._store), config)
end

--- Settings can change at any time, so they are read when they are asked for. A suspended breaker
--- gets its handle back when something needs it.
---@param key any
---@return any
function Breaker:__index(key)
    if key == "settings" then
        return settings.with_objects(core.in_force(self._handle), self._config)
    elseif key == "_handle" then
        self._handle, self._reopen = self._reopen(), false
        by_serial[self._serial] = self
        breaker.refresh(self)
        return self._handle
    end
    return Breaker[key]
end

--- Releases a breaker's handle until something needs it, and unlists the breaker meanwhile.
---@param self tripcoil.Breaker
---@param reopen fun(): userdata
function breaker.suspend(self, reopen)
    core.release(self._handle)
    self._handle, self._reopen, self[2] = nil, reopen, false
    by_serial[self._serial] = nil
end

--- Lists the breakers of this Lua state that have not been collected, oldest first.
---@return tripcoil.Breaker[]
function breaker.alive()
    local list, serials = {}, {}
    for serial, alive in pairs(by_serial) do
        list[#list + 1], serials[alive] = alive, serial
    end
    table.sort(list, function(a, b)
        return serials[a] < serials[b]
    end)
    return list
end

--- While on, keeps the breakers that are in stores alive, since their state would outlive them.
---@param on boolean
function breaker.keep_stored(on)
    kept = on and {}
    for _, alive in pairs(on and by_serial or {}) do
        kept[alive] = alive._config.store and true or nil
    end
end

--- Spends a retry of the one budget that the breakers of `list`, which is not empty, have.
---@param list tripcoil.Breaker[]
---@param is_call boolean whether the retry will be recorded as a call of its own
---@return boolean
function breaker.allow_retry(list, is_call)
    local now, handles = read_clock(list[1]._clock), {}
    for i = 1, #list do
        handles[i] = list[i]._handle
    end
    return core.allow_retry(handles, is_call, now)
end

--- Like a breaker's `on`, for every present and future breaker of this Lua state.
---@param kind tripcoil.EventKind
---@param listener fun(event: tripcoil.Event)
---@return fun() unsubscribe
function breaker.on_all(kind, listener)
    return events.subscribe(events.of_all_breakers, kind, listener, function()
        for _, alive in pairs(by_serial) do
            breaker.refresh(alive)
        end
    end)
end

---@param value any
---@return boolean
function breaker.is(value)
    return getmetatable(value) == Breaker
end

--- Calls `fn(...)` and returns what it does, or `nil, err, retry_after` if the call is rejected.
---@type fun(self: tripcoil.Breaker, fn: function, ...: any): ...: any
Breaker.call = call.method(Breaker)

--- Like `call`, but `fn` first gets a tracker, through which it may give its own verdict.
---@param fn fun(call: tripcoil.Permit, ...: any): ...: any
---@param ... any
---@return any ...
function Breaker:track(fn, ...)
    check.self(self, Breaker)
    check.callable(fn, "what is guarded")
    return permit.track(self, fn, ...)
end

--- Gives a function that guards each call of `fn`, and may have a fallback or a timeout.
---@generic F: function
---@param fn F
---@param options tripcoil.WrapOptions?
---@return F
function Breaker:wrap(fn, options)
    check.self(self, Breaker)
    check.callable(fn, "what is guarded")
    return wrap(self, fn, options)
end

--- A permit for one call, or `nil, err, retry_after` if it is rejected.
---@return tripcoil.Permit?
---@return string? err
---@return number? retry_after
function Breaker:acquire()
    check.self(self, Breaker)
    return permit.grant(self, self, admission.ask(self))
end

--- Spends one retry of `retry_budget` and returns true, or returns false if none is left. Ask last,
--- once the retry is otherwise decided. Always true without a budget.
---@return boolean
function Breaker:allow_retry()
    check.self(self, Breaker)
    return breaker.allow_retry({ self }, true)
end

---@alias tripcoil.State "closed"|"open"|"half_open"|"forced_open"|"disabled"

--- The state now. Reading it ends a cool-down that is over.
---@return tripcoil.State
function Breaker:state()
    check.self(self, Breaker)
    local result, state = core.state(self._handle, read_clock(self._clock))
    events.announce(self, result)
    return state
end

--- Times are seconds. A field that does not apply is nil.
---@class tripcoil.Stats
---@field state tripcoil.State the state now
---@field reason string why it entered that state, such as "failure_rate" or "recovered"
---@field state_age number? since the state began
---@field successes integer calls that have succeeded, ever
---@field failures integer calls that have failed, ever
---@field slow integer those of both that took longer than `slow_call`
---@field ignored integer calls that have counted as nothing, ever
---@field rejected integer calls that it has rejected, ever, or with `shadow` would have
---@field opened integer times that it became open or forced open, ever
---@field shadow_failures integer calls that it would have rejected but for `shadow`, and that failed
---@field shadow_successes integer those that succeeded
---@field shadow_failure_seconds number the time that those failures took, in all
---@field calls_in_window integer until it closes again, those of the window that it opened with
---@field failure_rate number the fraction of the window that failed
---@field slow_rate number the fraction of the window that was slow
---@field retry_after number? to the next probe, while it is open
---@field in_flight integer? calls running now, with `max_concurrent`, `slow_call` or `adaptive`
---@field stalled integer? calls that are still running past `slow_call`
---@field last_error string? the class or status of the last failure; never a message
---@field consecutive_failures integer? since the last success, or since it last closed
---@field latency_p50 number? the median duration of timed calls in the last 30 to 60 seconds
---@field latency_p99 number? their 99th percentile
---@field limit integer? the calls that an adaptive breaker lets wait for an answer, while it limits them
---@field limit_reason "queueing"|"recovering"|nil why it limits them
---@field usual_latency number? the mean time of a success, once an adaptive breaker has learned that
---@field usual_failure_rate number? the fraction of calls that it has seen fail outside outages
---@field overridden integer? how many settings `tripcoil set` overrides, if any
---@field ignored_overrides integer? how many of those do not fit and are left out, if any
---@field unshared integer? 1 while its store has no room for it
---@field sync_age number? since the last exchange with the fleet, if an agent serves it

--- A snapshot of the state and the counts.
---@return tripcoil.Stats
function Breaker:stats()
    Breaker.state(self)
    return core.stats(self._handle, read_clock(self._clock))
end

---@class tripcoil.HistoryEntry
---@field time number seconds since 1970
---@field old tripcoil.State the state that was left
---@field new tripcoil.State the state that was entered
---@field reason string why; or "set" or "unset", which change no state
---@field cause string? the class or status of the failure that opened it, or the settings that changed
---@field calls_in_window integer just before
---@field failure_rate number the fraction of them that failed
---@field slow_rate number the fraction of them that were slow

--- The last 16 transitions, 2 openings and 5 changes of settings, oldest first, whoever made them.
---@return tripcoil.HistoryEntry[]
function Breaker:history()
    check.self(self, Breaker)
    return core.history(self._handle)
end

--- Calls the listener at each event of this kind, until the result is called.
---@param kind tripcoil.EventKind
---@param listener fun(event: tripcoil.Event)
---@return fun() unsubscribe
function Breaker:on(kind, listener)
    check.self(self, Breaker)
    return events.subscribe(self._listeners, kind, listener, function()
        breaker.refresh(self)
    end)
end

--- Opens now, for `seconds` or the cool-down, and then recovers as usual.
---@param seconds number?
function Breaker:trip(seconds)
    check.self(self, Breaker)
    seconds = check.optional(seconds)
    if seconds then
        core.check("seconds", seconds)
    end
    events.announce(self, core.trip(self._handle, seconds or nil, read_clock(self._clock)))
end

--- Changes these settings from the next call on, keeping the state and the other settings. Raises an
--- error, and changes nothing, if one is wrong.
---@param changes tripcoil.Settings
function Breaker:configure(changes)
    check.self(self, Breaker)
    changes = check.given(changes)
    settings.check_names(changes)
    core.configure(self._handle, changes)
    events.warn(self)
end

--- Rejects every call until `reset`.
function Breaker:force_open()
    check.self(self, Breaker)
    imposed(self, core.force_open(self._handle))
end

--- Admits every call until `reset`.
function Breaker:disable()
    check.self(self, Breaker)
    imposed(self, core.disable(self._handle))
end

--- Closes, with an empty window.
function Breaker:reset()
    check.self(self, Breaker)
    imposed(self, core.reset(self._handle))
end

---@return string
function Breaker:__tostring()
    return Breaker.__name .. " " .. core.quote(self.name)
end

return breaker
