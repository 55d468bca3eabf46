-- Pools: a breaker for each host of one service. The core picks among them.

local admission = require("tripcoil.internal.admission")
local breaker = require("tripcoil.internal.breaker")
local call = require("tripcoil.internal.call")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local events = require("tripcoil.internal.events")
local log = require("tripcoil.internal.log")
local member = require("tripcoil.internal.member")
local outcome = require("tripcoil.internal.outcome")
local permit = require("tripcoil.internal.permit")
local read_clock = require("tripcoil.internal.clock")
local request = require("tripcoil.internal.request")
local holders = require("tripcoil.internal.holders")
local store = require("tripcoil.internal.store")

local exclude, pick, picked, outdated = core.pool_exclude, core.pool_pick, core.pool_picked, core.pool_outdated

--- A host with more to say than its name.
---@class tripcoil.Host
---@field host string its name, which a permit's `host` gives back
---@field weight integer? its share of the calls, against the others' weights; 1 unless given
---@field backup boolean? it serves only when no other host will

---@class tripcoil.AcquireOptions
---@field key string? calls with one key go to one host, in every process
---@field exclude string[]? the hosts that this call has tried already

--- Replaced whole, never changed, because a listener may set new hosts in the middle of a pick.
---@class tripcoil.HostList
---@field native userdata|false
---@field hosts string[]
---@field breakers tripcoil.Breaker[]
---@field index table<string, integer>

--- One breaker for each host. `acquire` picks a host that is not ejected.
---@class tripcoil.Pool
---@field name string each host's breaker is named `name[host]`
---@field package [1] userdata|false the spare holder
---@field package _idle userdata[]|false
---@field package _holders integer
---@field package _config tripcoil.Config
---@field package _list tripcoil.HostList
---@field package _shared boolean whether other workers may set its hosts
---@field package _check_host fun(host: string)|false
---@field package _listeners tripcoil.Listeners
local Pool = { __name = "tripcoil.Pool" }
Pool.__index = Pool

local pool = {}

local HOST_FIELDS = { host = true, weight = true, backup = true }
local ACQUIRE_OPTIONS = { key = true, exclude = true }

---@param item any
---@return [string, number, boolean]
local function read_host(item)
    if type(item) ~= "table" then
        check.type(item, "string", "a host")
        return { item, 1, false }
    end
    item = check.given(item)
    check.options(item, HOST_FIELDS, "a host")
    check.type(item.host, "string", "a host")
    local weight, backup = item.weight, item.backup
    if weight ~= nil then
        check.type(weight, "number", "the weight of the host " .. check.show(item.host))
    end
    if backup ~= nil then
        check.type(backup, "boolean", "backup, of the host " .. check.show(item.host) .. ",")
    end
    return { item.host, weight or 1, backup or false }
end

---@param value any
---@param what string
local function check_list(value, what)
    if type(value) ~= "table" or not check.is_list(value) then
        check.fail("%s must be a list of strings, not %s", what, check.show(value))
    end
end

--- Puts a new pool of the core's in the place of the old one.
---@param self tripcoil.Pool
---@param native userdata
---@param size integer
local function adopt(self, native, size)
    local list, old = { native = native, hosts = {}, breakers = {}, index = {} }, self._list
    for i = 1, size do
        local host, was = core.pool_host(native, i)
        list.hosts[i], list.index[host] = host, i
        list.breakers[i] = old.breakers[was] or member.adopt(self, host, core.pool_breaker(native, i))
    end
    self._list = list

    if old.native then
        core.release_pool(old.native)
    end
    for i, host in ipairs(old.hosts) do
        if list.breakers[list.index[host]] ~= old.breakers[i] then
            holders.release_idle(self)
            member.drop(self, old.breakers[i])
        end
    end
end

---@param self tripcoil.Pool
local function follow(self)
    local config = self._config
    local native, size = core.pool_follow(self.name, config.native, config.store._store, self._list.native)
    if native then
        adopt(self, native, size)
    else
        log.write("warning", "pool %s keeps its old hosts for now: %s", self.name, size)
    end
end

--- The hosts, with any change that another worker has made.
---@param self tripcoil.Pool
---@return tripcoil.HostList
local function current(self)
    if self._shared and outdated(self._list.native) then
        follow(self)
    end
    return self._list
end

--- Replaces the hosts: with `share_hosts`, in every worker of the store. Those that stay keep their
--- state and their turns; on an error nothing changes.
---@param hosts (string|tripcoil.Host)[]
function Pool:set_hosts(hosts)
    check.self(self, Pool)
    check_list(hosts, "hosts")
    local items, config = {}, self._config
    for i, item in ipairs(hosts) do
        items[i] = read_host(item)
        if self._check_host then
            self._check_host(items[i][1])
        end
    end
    adopt(self, core.pool(self.name, config.native, config.store and config.store._store, items, self._list.native))
end

--- The names of the hosts, in the order they were given.
---@return string[]
function Pool:hosts()
    check.self(self, Pool)
    local hosts = {}
    for i, host in ipairs(current(self).hosts) do
        hosts[i] = host
    end
    return hosts
end

--- The breaker of one host, or nil if the pool does not have it.
---@param host string
---@return tripcoil.Breaker?
function Pool:get(host)
    check.self(self, Pool)
    local list = current(self)
    return list.breakers[list.index[host]]
end

--- The hosts that are passed over now because they are failing, or were forced open.
---@return string[]
function Pool:ejected()
    check.self(self, Pool)
    local now = read_clock(self._config.clock)
    local list = current(self)
    local hosts = core.ejected(list.native, now)
    for i, index in ipairs(hosts) do
        hosts[i] = list.hosts[index]
    end
    return hosts
end

--- Takes a health checker's verdict: false ejects the host, and true brings it back. It never lifts
--- an operator's state, nor cuts short a cool-down that live traffic began. A host that is not in
--- the pool is passed over, as it may have left while it was being checked.
---@param host string
---@param ok boolean
---@return boolean known whether the pool has the host
function Pool:report(host, ok)
    check.self(self, Pool)
    check.type(host, "string", "a host")
    check.type(ok, "boolean", "ok")
    local now = read_clock(self._config.clock)
    local list = current(self)
    local index = list.index[host]
    if index then
        events.announce(list.breakers[index], core.pool_report(list.native, index, ok, now))
    end
    return index ~= nil
end

--- The first host needs no loop, which LuaJIT would compile apart from its caller.
---@param list tripcoil.HostList
---@param tried string[]
local function exclude_all(list, tried)
    exclude(list.native, list.index[tried[1]] or 0)
    if tried[2] then
        for i = 2, #tried do
            exclude(list.native, list.index[tried[i]] or 0)
        end
    end
end

--- Whether a retry has somewhere to go: a host that is not in `tried`, and admits calls as they come.
---@param self tripcoil.Pool
---@param tried string[]?
---@return boolean
function pool.has_untried(self, tried)
    local list = self._list
    if tried and tried[1] then
        exclude_all(list, tried)
    end
    return core.pool_has_untried(list.native)
end

--- Asks the core for a host. With any in `tried` it is a retry, which goes to none of those.
---@param self tripcoil.Pool
---@param tried string[]?
---@param key string?
---@return tripcoil.Breaker? breaker nil if no host was left to ask
---@return userdata? holder
---@return integer? result
local function choose(self, tried, key)
    if request.available then
        request.sweep()
    end
    local now = read_clock(self._config.clock)
    local list = current(self)
    local holder = holders.take(self)
    if tried and tried[1] then
        exclude_all(list, tried)
    end
    local result = pick(list.native, holder, key, key and #key or 0, now)
    local chosen = list.breakers[picked(list.native)]
    if chosen and not core.has(result, core.AGAIN) then
        return chosen, holder, result
    end
    holders.give(self, holder)
    if chosen then
        events.announce(chosen, result)
        return choose(self, tried, key)
    end
end

--- Like `acquire`, with arguments that have been checked.
---@param self tripcoil.Pool
---@param tried string[]?
---@param key string?
---@return tripcoil.Permit?
---@return string? err
---@return number? retry_after
function pool.pick(self, tried, key)
    local chosen, holder, result = choose(self, tried, key)
    if not chosen then
        return nil, outcome.CIRCUIT_OPEN, nil
    end
    return permit.grant(self, chosen, holder, result, chosen._key)
end

--- Calls `fn(host, ...)` with the next host and returns what it does, or `nil, err, retry_after` if
--- no host will serve.
---@param fn fun(host: string, ...: any): ...: any
---@param ... any
---@return any ...
function Pool:call(fn, ...)
    check.self(self, Pool)
    check.callable(fn, "what is guarded")
    local chosen, holder, result = choose(self)
    if not chosen then
        return nil, outcome.CIRCUIT_OPEN, nil
    end
    local held, err, retry_after, explanation = admission.resolve(self, chosen, holder, result, nil, fn)
    if held then
        return call.judge(self, chosen, held, pcall(fn, chosen._key, ...))
    elseif held == nil then
        return admission.rejection(err, retry_after, explanation)
    end
    return fn(chosen._key, ...)
end

---@param options any
---@return string? key
---@return string[]? exclude
local function read_options(options)
    check.options(options, ACQUIRE_OPTIONS, "acquire")
    local key, tried = check.optional(options.key), check.optional(options.exclude)
    if key ~= nil then
        check.type(key, "string", "key")
    end
    if tried ~= nil then
        check_list(tried, "exclude")
        for _, host in ipairs(tried) do
            check.type(host, "string", "a host")
        end
    end
    return key, tried
end

--- A permit whose `host` should serve the call, or `nil, err, retry_after` if no host will.
---@param options tripcoil.AcquireOptions?
---@return tripcoil.Permit?
---@return string? err
---@return number? retry_after
function Pool:acquire(options)
    check.self(self, Pool)
    local key, tried
    if options ~= nil then
        key, tried = read_options(options)
    end
    return pool.pick(self, tried, key)
end

--- Spends one retry and returns true, or returns false if none is left. The calls to all the hosts
--- earn one `retry_budget`. Always true without that setting.
---@return boolean
function Pool:allow_retry()
    check.self(self, Pool)
    local hosts = current(self).breakers
    return not hosts[1] or breaker.allow_retry(hosts, true)
end

--- Listens to every host, present and future.
---@param kind tripcoil.EventKind
---@param listener fun(event: tripcoil.Event)
---@return fun() unsubscribe
function Pool:on(kind, listener)
    check.self(self, Pool)
    return member.subscribe(self, function()
        return self._list.breakers
    end, kind, listener)
end

--- Has `check_host`, which raises to refuse one, see the hosts of each later `set_hosts`.
---@param self tripcoil.Pool
---@param check_host fun(host: string)
function pool.restrict(self, check_host)
    self._check_host = check_host
end

--- Takes or renews the right to check the hosts, which one worker of a store has at a time.
---@param self tripcoil.Pool
---@param who integer
---@param seconds number 0 gives it up
---@return boolean held
function pool.lease_checks(self, who, seconds)
    return core.pool_lease_checks(current(self).native, who, seconds, read_clock(self._config.clock))
end

---@param self tripcoil.Pool
---@return tripcoil.Settings own not to be changed
function pool.settings(self)
    return self._config.shown
end

---@param value any
---@return boolean
function pool.is(value)
    return getmetatable(value) == Pool
end

---@param name string
---@param hosts (string|tripcoil.Host)[]
---@param settings tripcoil.Settings?
---@param check_host fun(host: string)|false see `restrict`
---@return tripcoil.Pool
function pool.restricted(name, hosts, settings, check_host)
    local self = setmetatable({
        false,
        name = name,
        _idle = false,
        _holders = 0,
        _config = store.configure(name, settings, core.FOR_POOL),
        _list = { native = false, hosts = {}, breakers = {}, index = {} },
        _shared = false,
        _check_host = check_host,
        _listeners = {},
    }, Pool)
    self:set_hosts(hosts)
    self._shared = type(settings) == "table" and settings.share_hosts == true
    return self
end

--- Makes a pool, which spreads calls over these hosts and passes over those that fail.
---@param name string
---@param hosts (string|tripcoil.Host)[]
---@param settings tripcoil.PoolSettings?
---@return tripcoil.Pool
function pool.new(name, hosts, settings)
    return pool.restricted(name, hosts, settings, false)
end

return pool
