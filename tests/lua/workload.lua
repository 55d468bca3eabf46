-- What tests/lua/host.c runs.

local tripcoil = require("tripcoil")

local path = ...

rawset(io, "stderr", { write = function() end })

local function ok()
    return "ok"
end

local function down()
    return nil, "down"
end

-- These outlive the failures, and must never lose their one place.
local bulkhead = tripcoil.new("bulkhead", { max_concurrent = 1, store = path })
local probing = tripcoil.new("probing", { ignore = "down" })
local hosts = tripcoil.pool("hosts", { "a" }, { max_concurrent = 1 })

local workload = {}

function workload.everything()
    local breaker = tripcoil.new("test", { failure_threshold = 2, errors = { "down", {} }, slow_call = 60 })
    breaker:on("state", ok)
    breaker:call(ok)
    breaker:track(down)
    breaker:wrap(down, { fallback = ok, fallback_on_failure = true })()
    breaker:call(ok)
    breaker:stats()

    bulkhead:call(bulkhead.call, bulkhead, ok)
    bulkhead:acquire():succeed()
    probing:trip(0)
    probing:call(probing.call, probing, down)
    hosts:acquire():succeed()
    hosts:set_hosts({ "a", "b" })
    hosts:ejected()
    hosts:set_hosts({ "a" })

    local group = tripcoil.group("group", { max_size = 1, store = path })
    group:get("a"):call(ok)
    group:get("b"):call(ok)
    tripcoil.store(path):get("bulkhead")
    tripcoil.prometheus()
end

function workload.check_recovered()
    collectgarbage()
    collectgarbage()
    bulkhead:reset()
    assert(bulkhead:call(ok))
    -- Running out of memory inside the probe is a failure like any other.
    if probing:state() == "open" then
        probing:trip(0)
    end
    assert(probing:call(ok))
    hosts:set_hosts({ "a" })
    assert(hosts:acquire()):succeed()
end

function workload.share(rounds)
    local shared = tripcoil.breaker("shared", { store = path })
    for round = 1, rounds do
        assert(shared:call(ok))
        local own = tripcoil.new("own", { failure_threshold = 1 })
        own:call(down)
        assert(own:state() == "open")
        own:trip(0)
        assert(own:call(own.call, own, ok), round)
    end
end

function workload.check_shared(calls)
    assert(tripcoil.store(path):get("shared"):stats().successes == calls)
end

return workload
