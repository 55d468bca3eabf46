-- The balancer phase, which nginx runs before each try: admission, a pool's choice of host, and retries.

local address = require("tripcoil.internal.resty.address")
local breaker = require("tripcoil.internal.breaker")
local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")
local exchange = require("tripcoil.internal.resty.exchange")
local ngx_balancer = require("ngx.balancer")
local pool = require("tripcoil.internal.pool")
local proxied_call = require("tripcoil.internal.resty.proxied_call")
local request = require("tripcoil.internal.request")

local ngx, var, is_internal, find = ngx, ngx.var, ngx.req.is_internal, proxied_call.find

local NGX_BUSY = -3

--- nginx adds a try when a kept connection turns out to be closed. OpenResty takes that try away from
--- a Lua balancer since 1.29.2, so there a spare one must be asked for in advance.
local BUNDLES_UPSTREAM = package.preload["ngx.upstream"] ~= nil
local IS_OPENRESTY = BUNDLES_UPSTREAM or ngx.config.nginx_configure():find("/ngx_lua-", 1, true) ~= nil
local NEEDS_SPARE = IS_OPENRESTY and ngx.config.nginx_version >= 1029002

--- A try is known by the length of $upstream_status as it starts, which only grows.
local FIRST_TRY = #"-"

---@class tripcoil.ProxiedCall
---@field tried string[]|false the hosts of a pool that its exchange has been to
---@field is_last boolean whether there is nowhere to go after this try
---@field upstream string? the name of its upstream block, if a breaker has had to look
---@field repeated boolean? whether an answer that nginx discarded has been asked for again
---@field refused integer? the try that it turned away

local balancer = {}

--- By the name of an upstream block: its address, or false if it has several, or if other code in its
--- balancer has been seen to choose the peer.
---@type table<string, string|false>
local only_servers = {}

--- A spare try comes only with a peer, so a breaker names the one that nginx would have chosen. With
--- several servers nginx has more tries of its own.
---@param call tripcoil.ProxiedCall
---@return string|false|nil
local function only_server(call)
    local upstream = BUNDLES_UPSTREAM and require("ngx.upstream")
    local name = upstream and (var.proxy_host or select(2, pcall(upstream.current_upstream_name)))
    if not name then
        return nil
    elseif only_servers[name] == nil then
        local servers = upstream.get_servers(name) or {}
        local only = #servers == 1 and not servers[1].down and servers[1].addr
        only_servers[name] = type(only) == "string" and not address.fault(only) and only
    end
    -- This fails, and does nothing, unless a peer has been set.
    if only_servers[name] and ngx_balancer.enable_keepalive() then
        only_servers[name] = false
    end
    call.upstream = name
    return only_servers[name]
end

--- Other code that chose the peer after the breaker had named one also decides on retries.
---@param call tripcoil.ProxiedCall
local function notice_other_peer(call)
    if call.is_last and call.upstream and var.upstream_addr:match("(%S+) : $") ~= only_servers[call.upstream] then
        only_servers[call.upstream], call.is_last = false, false
    end
end

--- Sends a try on its way.
---@param call tripcoil.ProxiedCall
---@param after_answer boolean? nginx has discarded an answer, so with a spare it might discard the last
local function send(call, after_answer)
    call:begin_try()
    local spare = NEEDS_SPARE and call.may_be_kept and not (after_answer or call.permit._breaker._asked_twice)
    local host = call.permit.host
    if host then
        if call.tried then
            table.insert(call.tried, host)
        else
            call.tried = { host }
        end
        call.is_last = not pool.has_untried(call.guard, call.tried)
    else
        host = spare and only_server(call)
        call.is_last = host and true or false
    end
    if not host then
        return
    end
    local ok, err = ngx_balancer.set_current_peer(host)
    if not ok then
        call:finish(core.IGNORED)
        check.fail("the host %s must be an IP address with a port: %s", check.show(host), address.fault(host) or err)
    elseif spare or not call.is_last then
        ngx_balancer.set_more_tries(1)
    end
end

--- Gives back the permits that pools have taken for a try that will not be made.
---@param call tripcoil.ProxiedCall|false
---@param refuser tripcoil.ProxiedCall
local function withdraw(call, refuser)
    if call then
        if call.tried and call.request == refuser.request and call.balanced == refuser.balanced and call ~= refuser then
            call:finish(core.IGNORED)
        end
        return withdraw(call.next, refuser)
    end
end

--- Turns the try away. Without a status nginx logs "no live upstreams" and makes a 502, which no guard
--- must count.
---@param current tripcoil.Request
---@param call tripcoil.ProxiedCall
---@param status integer?
local function refuse(current, call, status)
    call.refused = call.balanced
    withdraw(current.proxied, call)
    proxied_call.settle_all(current.proxied, call.request, "balancer")
    return ngx.exit(status or NGX_BUSY)
end

---@param guard tripcoil.Breaker|tripcoil.Pool
---@return boolean
local function within_budget(guard)
    if breaker.is(guard) then
        return breaker.allow_retry({ guard }, false)
    end
    return guard:allow_retry()
end

--- nginx also comes back after a last try, with its own extra try or our spare. That is for a closed
--- connection, or else to ask again for the answer that nginx has discarded, and never to wait again.
---@param current tripcoil.Request
---@param call tripcoil.ProxiedCall
---@param before tripcoil.Exchange
local function retry(current, call, before)
    notice_other_peer(call)
    local was_closed = (call.may_be_kept or call.is_last) and exchange.was_dropped(before)
    if call.is_last and not was_closed then
        if call.repeated or not call.permit or not exchange.was_answered(before) then
            -- Only OpenResty takes a status from here, and it then serves no stale page.
            local timed_out = IS_OPENRESTY and before.status == 504 and var.upstream_cache_status ~= "EXPIRED"
            return refuse(current, call, timed_out and 504 or nil)
        end
        call.repeated, call.permit._breaker._asked_twice = true, true
    elseif call.tried and not was_closed then
        call:settle("balancer")
    end
    if not (was_closed or within_budget(call.guard)) then
        return refuse(current, call)
    elseif call.tried then
        call:finish(core.IGNORED)
        if call.is_last then
            table.remove(call.tried)
        end
        call.permit = pool.pick(call.guard, call.tried, call.key or nil) or false
    end
    if not call.permit then
        return refuse(current, call)
    end
    send(call, call.repeated or exchange.was_answered(before))
end

--- Admits the try that is starting, or turns it away.
---@param guard tripcoil.Breaker|tripcoil.Pool
---@param rules tripcoil.Rules?
---@param key string?
function balancer.balance(guard, rules, key)
    local current, here = request.current(), request.address()
    local try, place, list = FIRST_TRY, 1, nil
    if current.proxied or is_internal() then
        list = exchange.list(true)
        try, place = #var.upstream_status, #list
    end
    local call = find(current.proxied, here, "guard", guard)
    -- ngx.exit returns in this phase, so another guard may have turned this try away.
    if call and call.balanced == try or find(current.proxied, here, "refused", try) then
        return
    elseif call and call.balanced and call.exchange == place then
        call.balanced = try
        return retry(current, call, list[place])
    end

    -- `admit` may have taken the permit for this exchange already.
    local admitted = call and call.permit and call.exchange == place and (not key or key == call.key)
    if not (admitted or call and call.err) then
        if call then
            call:settle("balancer")
        end
        call = proxied_call.open(current, here, guard, place, rules, key)
    end
    call.balanced, call.exchange, call.rules = try, place, rules or call.rules
    if call.err then
        call.told = "balancer"
        return refuse(current, call)
    end
    send(call)
end

return balancer
