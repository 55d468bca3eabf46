-- tripcoil inside nginx: `proxy_pass` and its kin, pools as the balancer, and the cosocket clients.

local check = require("tripcoil.internal.check")

if not require("tripcoil.internal.request").available then
    check.fail("tripcoil.resty needs nginx's HTTP Lua module")
elseif ngx.config.nginx_version < 1015008 then
    check.fail("tripcoil.resty needs nginx 1.15.8 or later")
end

local address = require("tripcoil.internal.resty.address")
local check_plan = require("tripcoil.internal.resty.check_plan")
local checker = require("tripcoil.internal.resty.checker")
local guard_client = require("tripcoil.internal.resty.guard")
local pool = require("tripcoil.internal.pool")

local proxy = ngx.config.subsystem == "http" and require("tripcoil.internal.resty.proxy")
    or setmetatable({}, {
        __index = function(_, name)
            check.fail("resty.%s needs nginx's HTTP Lua module", name)
        end,
    })

local resty = {}

--- Gives a lua-resty-http, lua-resty-redis or lua-resty-memcached client a breaker for each server.
--- Guards with the same name and settings share their breakers for the life of the worker.
---@generic C: table
---@param client C what the library's `new` gave
---@param settings tripcoil.GuardOptions?
---@return C client the same one
---@return tripcoil.Group breakers
function resty.guard(client, settings)
    return guard_client(client, settings)
end

--- Makes a pool as `tripcoil.pool` does, but refuses any host that `balance` could not use.
---@param name string
---@param hosts (string|tripcoil.Host)[] such as "10.0.0.1:80", "[::1]:80" or "unix:/run/app.sock"
---@param settings tripcoil.PoolSettings?
---@return tripcoil.Pool
function resty.pool(name, hosts, settings)
    return pool.restricted(name, hosts, settings, address.check)
end

--- For `init_worker_by_lua`. Checks the pool's hosts on a timer, in one of the workers that share
--- its store, and reports on them. Another worker takes over when that one is gone.
---@param guard tripcoil.Pool
---@param options tripcoil.CheckOptions?
function resty.check(guard, options)
    if not pool.is(guard) then
        check.refuse_global(guard, "check", "a pool")
    end
    local plan = check_plan.read(options)
    check.phase("init_worker", "check")
    checker.start(guard, plan)
end

--- For `balancer_by_lua`. Admits the request as nginx sends it upstream. A breaker leaves the choice of
--- server to nginx, and counts all the tries as one call. A pool chooses, and counts each against its host.
---@param guard tripcoil.Breaker|tripcoil.Pool a pool's hosts are addresses, such as "10.0.0.1:80"
---@param options tripcoil.RestyOptions?
function resty.balance(guard, options)
    return proxy.balance(guard, options)
end

--- For `rewrite_by_lua`, where `proxy_pass` has no upstream block. After an internal redirect it gives
--- the same answer again.
---@param guard tripcoil.Breaker|tripcoil.Pool
---@param options tripcoil.RestyOptions?
---@return true?
---@return string? err
---@return number? retry_after
function resty.admit(guard, options)
    return proxy.admit(guard, options)
end

--- Answers 503, with a Retry-After if there is a time to give.
---@param retry_after number?
function resty.reject(retry_after)
    return proxy.reject(retry_after)
end

--- For `header_filter_by_lua`. Records a failing status or a WebSocket's handshake at once, and
--- times any other call to here. Turns the 502 that nginx makes of a rejection into a 503.
function resty.header_filter()
    return proxy.header_filter()
end

--- For `body_filter_by_lua`. Records a call when its body has ended, and so shows `record` the
--- bodies that never did.
function resty.body_filter()
    return proxy.body_filter()
end

--- For `log_by_lua`. Records whatever the request and its subrequests have not yet recorded. In an
--- earlier phase, it goes by what the upstream has sent so far.
---@param options tripcoil.RestyOptions? for guards that got none from `balance` or `admit`
function resty.record(options)
    return proxy.record(options)
end

return resty
