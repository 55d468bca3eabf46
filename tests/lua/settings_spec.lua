local support = require("support")
local tripcoil = require("tripcoil")

local refuses = support.refuses

describe("settings", function()
    it("show their defaults, with false for off", function()
        assert.is_true(tripcoil.new("test").settings.adaptive)
        local settings = tripcoil.new("test", { adaptive = false }).settings
        assert.same({ 0.5, "100", false, false }, {
            settings.failure_rate,
            tostring(settings.window_calls),
            settings.slow_call,
            settings.shadow,
        })
    end)

    it("round-trip, filters and clock too", function()
        for _, given in ipairs({
            {},
            { failure_threshold = 3, errors = { "timeout" }, is_failure = support.ok, clock = os.clock },
            { failure_rate = false, slow_call = 2, window = 10, stall_threshold = 4, jitter = 0.1, shadow = true },
        }) do
            local settings = tripcoil.new("test", given).settings
            assert.same(settings, tripcoil.new("copy", settings).settings)
            for name, value in pairs(given) do
                assert.equal(value, settings[name])
            end
        end
    end)

    it("never change on a breaker", function()
        local given = { failure_threshold = 1, errors = { "down" } }
        local breaker = tripcoil.new("test", given)
        given.errors[1], breaker.settings.failure_threshold = "other", 5
        breaker:call(support.down)
        assert.equal("open", breaker:state())
    end)

    it("are refused by name and value", function()
        refuses("not 50; did you mean 0.5?", tripcoil.new, "x", { failure_rate = 50 })
        refuses("not 2; it is a share of the hosts", tripcoil.pool, "x", {}, { max_ejected = 2 })
        refuses("did you mean cooldown?", tripcoil.new, "x", { cooldwn = 5 })
        refuses('not "5"', tripcoil.new, "x", { cooldown = "5" })
        refuses("not false", tripcoil.new, "x", { cooldown = false })
        refuses("not a table", tripcoil.new, "x", { probes = {} })
        refuses("not 1.5", tripcoil.new, "x", { probes = 1.5 })
        refuses("cooldown must be", tripcoil.new, "x", { cooldown = 0 / 0 })
        refuses("no effect without slow_call", tripcoil.new, "x", { slow_rate = 0.5 })
        refuses('unknown setting "max_size"', tripcoil.new, "x", { max_size = 5 })
        refuses("clock must be a function that returns seconds, not 5", tripcoil.new, "x", { clock = 5 })
        refuses("name must be a string, not 1", tripcoil.new, "x", { "timeout" })
        refuses("settings must be a table, not 5", tripcoil.new, "x", 5)
    end)
end)

describe("a name", function()
    it("is any text up to 255 bytes", function()
        for _, name in ipairs({ ("x"):rep(255), "a\0b", "支付" }) do
            assert.equal(name, tripcoil.new(name).name)
        end
        refuses("255", tripcoil.new, ("x"):rep(256))
        refuses("UTF-8", tripcoil.new, "\255")
        refuses("empty", tripcoil.new, "")
        refuses("a name must be a string, not a table", tripcoil.new, { cooldown = 5 })
    end)
end)

describe("a broken clock", function()
    it("raises before a call, and after one leaves the result alone and the place free", function()
        local breaker, time = support.breaker({ max_concurrent = 1 })
        local log = support.log_of(function()
            assert.equal("ok", breaker:call(function()
                time.now = nil
                return "ok"
            end))
        end)
        support.contains(log[1], "has a clock that raised")
        refuses("clock must return seconds, not nil", breaker.call, breaker, support.ok)
        time.now = 2000
        assert.equal(0, breaker:stats().in_flight)
    end)
end)

describe("the registry", function()
    it("has one breaker of a name, and keeps it", function()
        tripcoil.breaker("payments", { cooldown = 5 }):trip()
        support.collect()
        assert.equal("open", tripcoil.breaker("payments"):state())
        assert.equal(tripcoil.breaker("payments", {}), tripcoil.breaker("payments", { cooldown = 5 }))
        assert.not_equal(tripcoil.breaker("payments"), tripcoil.new("payments"))
    end)

    it("refuses other settings, or another store", function()
        tripcoil.breaker("search", { cooldown = 5 })
        local path = support.folder(finally) .. "/store"
        refuses('"search" already exists with cooldown=5', tripcoil.breaker, "search", { cooldown = 6 })
        refuses("another store", tripcoil.breaker, "search", { cooldown = 5, store = path })
    end)

    it("lists the live breakers in order, and keeps none alive", function()
        support.collect()
        local before = #tripcoil.breakers()
        local first = tripcoil.new("first")
        coroutine.wrap(function()
            tripcoil.new("dropped"):call(support.ok)
        end)()
        local second = tripcoil.new("second")
        support.collect()
        local alive = tripcoil.breakers()
        assert.equal(before + 2, #alive)
        assert.equal(first, alive[before + 1])
        assert.equal(second, alive[before + 2])
    end)
end)

describe("JSON's null", function()
    local cjson = require("cjson")

    it("means that a setting was not given", function()
        local given = cjson.decode([[{"cooldown": null, "failure_rate": null, "errors": null, "store": null,
            "clock": null, "shadow": null, "probes": 2}]])
        local expected = tripcoil.new("test", { probes = 2 }).settings
        assert.same(expected, tripcoil.new("test", given).settings)
        assert.same(expected, tripcoil.group("test", given):get("a").settings)
        assert.equal(2, tripcoil.pool("test", { "a" }, given):get("a").settings.probes)
        assert.equal(cjson.null, given.cooldown)
    end)

    it("stands for any optional argument", function()
        local null = cjson.null
        local breaker = tripcoil.breaker("null", { cooldown = 5 })
        assert.equal(breaker, tripcoil.breaker("null", { cooldown = null }))
        assert.is_true(tripcoil.new("test", null).settings.adaptive)
        assert.equal("ok", breaker:wrap(support.ok, { fallback = null, timeout = null })())
        breaker:trip(null)
        assert.near(5, breaker:stats().retry_after, 4)
        local path = support.folder(finally) .. "/store"
        assert.same({}, tripcoil.store(path, { capacity = null, mode = null, unix_group = null }):names())
    end)
end)

describe("a breaker that is found by name", function()
    it("takes filters that are written alike, and refuses others", function()
        local function find(phrase)
            return tripcoil.breaker("filtered", { errors = { phrase }, is_failure = function() end })
        end
        assert.equal(find("timeout"), find("timeout"))
        support.refuses("exists with another errors setting", find, "refused")
        local other = { errors = "timeout", is_failure = print }
        support.refuses("exists with another is_failure setting", tripcoil.breaker, "filtered", other)
    end)
end)
