local support = require("support")
local tripcoil = require("tripcoil")

local function new_pool(hosts, settings)
    local clocked, time = support.clocked(settings or { failure_threshold = 1 })
    return tripcoil.pool("api", hosts, clocked), time
end

--- Makes calls that fail where `fails(host, n)`, and counts them by host.
local function spread(pool, calls, fails)
    local served = {}
    for _ = 1, calls do
        local permit = assert(pool:acquire())
        served[permit.host] = (served[permit.host] or 0) + 1
        permit:record(nil, fails and fails(permit.host, served[permit.host]) or nil)
    end
    return served
end

local function only(bad)
    return function(host)
        return host == bad
    end
end

describe("a pool", function()
    it("goes round its hosts, recording against each", function()
        local pool = new_pool({ "a", "b", "c" })
        assert.same({ a = 2, b = 2, c = 2 }, spread(pool, 6))
        assert.same({ "api[b]", 2 }, { pool:get("b").name, pool:get("b"):stats().successes })
        assert.is_nil(pool:get("d"))
    end)

    it("ejects a failing host, for longer each time, until it recovers", function()
        local pool, time = new_pool({ "a", "b", "c" })
        local changes = support.events(pool, "state")
        assert.equal(1, spread(pool, 30, only("b")).b)
        assert.same({ "b" }, pool:ejected())
        assert.equal(pool:get("b"), changes[1].breaker)
        time.now = time.now + 30
        assert.equal(1, spread(pool, 30, only("b")).b)
        assert.equal(60, pool:get("b"):stats().retry_after)
        time.now = time.now + 60
        assert.equal(10, spread(pool, 30).b)
        assert.same({}, pool:ejected())
    end)

    it("ejects one host of three at a cap of half, the earliest", function()
        local pool = new_pool({ "a", "b", "c" }, { failure_threshold = 1, max_ejected = 0.5 })
        spread(pool, 3, only("c"))
        spread(pool, 10, support.ok)
        assert.same({ "c" }, pool:ejected())
        assert.same({ a = 5, b = 5 }, spread(pool, 10, support.ok))
    end)

    it("rejects when it may eject every host, and has", function()
        local pool = new_pool({ "a", "b" }, { cooldown = 30 })
        pool:get("a"):trip(9)
        pool:get("b"):trip(4)
        assert.same({ nil, "circuit open", 4 }, { pool:acquire() })
    end)

    it("ejects a host that is far below its peers", function()
        local pool = new_pool({ "a", "b", "c", "d", "e", "f" }, { outlier_stdev = 1.9, outlier_min_calls = 20 })
        local changes = support.events(pool, "state")
        spread(pool, 300, function(host, n)
            return host == "e" and n % 4 == 0
        end)
        assert.same({ "e" }, pool:ejected())
        assert.same({ 1, "outlier" }, { #changes, changes[1].reason })
    end)

    it("passes over a full host, and frees one whose permit is dropped", function()
        local pool = new_pool({ "a", "b" }, { max_concurrent = 1, adaptive = false })
        coroutine.wrap(function()
            local held = { pool:acquire(), pool:acquire() }
            assert.same({ nil, "too many calls" }, { pool:acquire() })
            held[2]:succeed()
            assert.same({ b = 3 }, spread(pool, 3))
        end)()
        support.collect()
        assert.same({ a = 1, b = 1 }, spread(pool, 2))
    end)

    it("replaces hosts, keeping the state of the others and the permits that are out", function()
        local pool = new_pool({ "a", "b", "c" })
        local out, a = pool:acquire(), pool:get("a")
        pool:get("b"):trip()
        pool:set_hosts({ "d", "c", "b" })
        support.collect()
        out:succeed()
        support.counts(a, 1, 0, 0)
        assert.same({ "d", "c", "b" }, pool:hosts())
        assert.same({ c = 2, d = 2 }, spread(pool, 4))
    end)

    it("lets a listener replace the hosts in the middle of a pick", function()
        local pool, time = new_pool({ "a", "b" })
        pool:get("a"):trip(1)
        time.now = time.now + 1
        pool:on("state", function()
            pool:set_hosts({ "z" })
            support.collect()
        end)
        assert.same({ a = 1, z = 2 }, spread(pool, 3))
    end)

    it("shares its ejections through a store", function()
        local settings = { store = support.folder(finally) .. "/store", failure_threshold = 1 }
        spread(tripcoil.pool("api", { "a", "b" }, settings), 2, only("a"))
        assert.same({ "a" }, tripcoil.pool("api", { "b", "a" }, settings):ejected())
    end)

    it("lets go of a host that left a store's pool at once, and records its last call", function()
        local pool = tripcoil.pool("api", { "a" }, { store = support.folder(finally) .. "/store" })
        local out, a = pool:acquire(), pool:get("a")
        pool:set_hosts({ "b" })
        out:fail()
        assert.is_false(support.is_listed(a))
        assert.same({ b = 2 }, spread(pool, 2))
        support.counts(a, 0, 1, 0)
    end)

    it("refuses a wrong field, option or verdict by its name", function()
        local pool = new_pool({ "a" })
        support.refuses('host "b" must be a number, not "3"', pool.set_hosts, pool, { { host = "b", weight = "3" } })
        support.refuses("must be a boolean, not 1", pool.set_hosts, pool, { { host = "b", backup = 1 } })
        support.refuses('no option "wieght"', pool.set_hosts, pool, { { host = "b", wieght = 2 } })
        support.refuses("a host must be a string, not nil", pool.set_hosts, pool, { { weight = 2 } })
        support.refuses('acquire has no option "keys"', pool.acquire, pool, { keys = "k" })
        support.refuses("key must be a string, not 7", pool.acquire, pool, { key = 7 })
        support.refuses("exclude must be a list", pool.acquire, pool, { exclude = "a" })
        support.refuses("ok must be a boolean, not nil", pool.report, pool, "a")
        assert.same({ a = 2 }, spread(pool, 2))
    end)

    it("refuses bad hosts, and keeps those it had", function()
        local pool = new_pool({ "a" })
        support.refuses('"b" is listed twice', pool.set_hosts, pool, { "b", "b" })
        support.refuses("a host must be a string, not 80", pool.set_hosts, pool, { "b", 80 })
        support.refuses("hosts must be a list", pool.set_hosts, pool, { b = true })
        support.refuses("hosts must be a list", tripcoil.pool, "api", "a")
        assert.same({ "a" }, pool:hosts())
    end)
end)

describe("the call of a pool", function()
    it("passes the host, counts against it, and is rejected once no host will serve", function()
        local pool = tripcoil.pool("test", { "a", "b" }, { failure_threshold = 1, max_ejected = 1 })
        local function fetch(host, path)
            if host == "a" then
                return nil, "down"
            end
            return host .. path, nil
        end
        pool:call(fetch, "/")
        pool:call(fetch, "/")
        assert.same({ "a" }, pool:ejected())
        assert.same({ n = 2, "b/" }, support.pack(pool:call(fetch, "/")))
        assert.same({ false, "b" }, { pcall(pool.call, pool, error, 0) })
        assert.equal("circuit open", (select(2, pool:call(fetch, "/"))))
        support.refuses("what is guarded must be a function", pool.call, pool, "a")
    end)
end)
