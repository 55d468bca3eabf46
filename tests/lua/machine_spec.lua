local support = require("support")
local tripcoil = require("tripcoil")

local begin, counts, down, ok = support.begin, support.counts, support.down, support.ok

describe("a half-open breaker", function()
    it("admits exactly `probes` of 50 coroutines", function()
        local breaker = support.half_open({ probes = 3 })
        local running = {}
        for _ = 1, 50 do
            local resume = coroutine.wrap(function()
                return breaker:call(coroutine.yield, true)
            end)
            running[#running + 1] = resume() and resume
        end
        assert.equal(3, #running)
        for _, resume in ipairs(running) do
            assert.equal("half_open", breaker:state())
            resume("ok")
        end
        assert.equal("closed", breaker:state())
    end)

    for name, lose_probe in pairs({
        ignored = function(breaker)
            breaker:acquire():ignore()
        end,
        dropped = function(breaker)
            breaker:acquire()
        end,
        ["left in a dropped coroutine"] = begin,
        hung = function(breaker, time)
            time.hung = begin(breaker)
            assert.is_nil((breaker:call(ok)))
            time.now = time.now + 60
        end,
    }) do
        it("stays half-open, and probes again, after a probe is " .. name, function()
            local breaker, time = support.half_open()
            coroutine.wrap(function()
                lose_probe(breaker, time)
            end)()
            support.collect()
            assert.equal("half_open", breaker:state())
            assert.equal("ok", breaker:call(ok))
            assert.equal("closed", breaker:state())
        end)
    end

    it("gains no probe from a permit that is reported twice", function()
        local breaker = support.half_open()
        local first = breaker:acquire()
        first:ignore()
        local second = assert(breaker:acquire())
        first:ignore()
        assert.is_nil((breaker:acquire()))
        second:succeed()
    end)

    it("tolerates as many failed probes as it is told to", function()
        local breaker = support.half_open({ probes = 3, probe_tolerance = 1 })
        breaker:call(down)
        breaker:call(ok)
        breaker:call(ok)
        assert.equal("closed", breaker:state())
    end)
end)

describe("a call inside a probe", function()
    it("rides on it, through every front end", function()
        local breaker = support.half_open()
        assert.equal("ok", breaker:call(function()
            assert(breaker:acquire()):fail()
            assert.equal("ok", breaker:wrap(ok, { fallback = error })())
            return breaker:track(function()
                return breaker:call(ok)
            end)
        end))
        assert.equal("closed", breaker:state())
        counts(breaker, 1, 0, 0)
    end)

    it("rides on the real clock too", function()
        local breaker = tripcoil.new("test")
        breaker:call(ok)
        breaker:trip(0)
        assert.equal("ok", breaker:call(breaker.call, breaker, ok))
        counts(breaker, 2, 0, 0)
    end)

    it("is on its own in another coroutine, on another breaker, or under a bare permit", function()
        local breaker, other = support.half_open(), tripcoil.new("other")
        local permit = breaker:acquire()
        assert.is_nil((breaker:call(ok)))
        permit:ignore()
        assert.equal("ok", breaker:call(function()
            assert.is_nil((coroutine.wrap(breaker.track)(breaker, ok)))
            return other:call(ok)
        end))
        counts(other, 1, 0, 0)
    end)

    it("cannot ride on a later probe that another coroutine runs", function()
        local breaker = support.half_open({ ignore = "down" })
        breaker:call(down)
        local finish = begin(breaker)
        assert.is_nil((breaker:call(ok)))
        finish("ok")
    end)
end)

describe("late results", function()
    it("of a burst make one transition, one backoff step and one event", function()
        local breaker, time = support.breaker({ failure_threshold = 1, cooldown = 10, cooldown_factor = 2 })
        local changes, late_success, burst = support.events(breaker, "state"), begin(breaker), {}
        for i = 1, 32 do
            burst[i] = begin(breaker)
        end
        for _, finish in ipairs(burst) do
            finish(nil, "down")
            time.now = time.now + 0.25
        end
        late_success("ok")
        assert.equal(1, #changes)
        assert.equal(2, breaker:stats().retry_after)
        counts(breaker, 1, 32, 0)
    end)
end)

describe("the window", function()
    it("counts a call that outlasts it when the call ends", function()
        local breaker, time = support.breaker({ window = 1, min_calls = 1 })
        local finish = begin(breaker)
        time.now = time.now + 15
        finish(nil, "down")
        assert.equal("open", breaker:state())
    end)

    it("never holds a rejection", function()
        local breaker = support.breaker({ max_concurrent = 1, min_calls = 2 })
        local finish = begin(breaker)
        for _ = 1, 10 do
            assert.same({ nil, "too many calls" }, { breaker:call(ok) })
        end
        finish(nil, "down")
        local stats = breaker:stats()
        assert.same({ "closed", 1, 1, 10 }, { stats.state, stats.calls_in_window, stats.failure_rate, stats.rejected })
    end)

    it("may be one call, or one second reused after hours", function()
        local single = support.breaker({ window_calls = 1 })
        single:call(ok)
        single:call(down)
        assert.equal("open", single:state())

        local brief, time = support.breaker({ window = 1, min_calls = 2 })
        brief:call(down)
        time.now = time.now + 5 * 3600
        assert.equal(0, brief:stats().calls_in_window)
        brief:call(down)
        assert.same({ "closed", 1 }, { brief:state(), brief:stats().calls_in_window })
    end)
end)

describe("the cool-down", function()
    it("keeps fractions of a second", function()
        local breaker, time = support.breaker({ failure_threshold = 1, cooldown = 0.25 })
        breaker:call(down)
        time.now = time.now + 0.249
        assert.equal("open", breaker:state())
        time.now = time.now + 0.001
        assert.equal("half_open", breaker:state())
    end)

    it("takes no notice of the wall clock #build", function()
        local library = support.folder(finally) .. "/jumping_clock.so"
        support.tool("cc -shared -fPIC tests/lua/jumping_clock.c -o " .. library)
        local script = "local b = require('tripcoil').new('test'); b:trip(60); local before = os.time();"
            .. "print(b:state(), b:stats().retry_after > 30, os.time() - before >= 3600)"
        local output = support.shell(('LD_PRELOAD=%s %s -e "%s"'):format(library, support.interpreter, script))
        support.contains(output, "open\ttrue\ttrue")
    end)
end)

describe("slow calls", function()
    it("open the breaker by their rate", function()
        local breaker, time = support.breaker({ slow_call = 1, min_calls = 2 })
        breaker:call(ok)
        breaker:call(function()
            time.now = time.now + 2
        end)
        local stats = breaker:stats()
        assert.same({ "open", "slow_rate", 1 }, { stats.state, stats.reason, stats.slow })
    end)

    it("leave at most 240 hanging at 200 calls a second, with a stall threshold", function()
        local breaker, time = support.breaker({ slow_call = 1, stall_threshold = 10 })
        local hanging = {}
        for i = 1, 3000 do
            time.now = 1000 + i / 200
            hanging[#hanging + 1] = breaker:acquire()
        end
        local stats = breaker:stats()
        assert.is_true(#hanging >= 210 and #hanging <= 240, #hanging)
        assert.same({ "stall_threshold", #hanging }, { stats.reason, stats.in_flight })
    end)

    it("do not stall once their coroutine is collected", function()
        local breaker, time = support.breaker({ slow_call = 1, stall_threshold = 1, max_concurrent = 1 })
        coroutine.wrap(function()
            begin(breaker)
        end)()
        support.collect()
        time.now = time.now + 5
        assert.equal("ok", breaker:call(ok))
    end)
end)

describe("the bulkhead", function()
    it("gets its places back on the real clock, from calls that end or are collected", function()
        local breaker = tripcoil.new("test", { max_concurrent = 2, adaptive = false })
        breaker:call(ok)
        coroutine.wrap(function()
            local dropped, finish = begin(breaker), begin(breaker)
            assert.same({ nil, "too many calls" }, { breaker:call(ok) })
            finish("ok")
            assert.equal(1, breaker:stats().in_flight, dropped)
        end)()
        support.collect()
        assert.equal(0, breaker:stats().in_flight)
    end)
end)

describe("manual control", function()
    it("trips for a time, or for the cool-down", function()
        local breaker = support.breaker({ cooldown = 7 })
        breaker:trip()
        assert.equal(7, breaker:stats().retry_after)
        breaker:trip(2)
        assert.equal(2, breaker:stats().retry_after)
        support.refuses("seconds must be", breaker.trip, breaker, -1)
        support.refuses('not "5"', breaker.trip, breaker, "5")
    end)

    it("holds a forced or disabled state until a reset", function()
        local breaker, time = support.breaker({ failure_threshold = 1 })
        breaker:force_open()
        breaker:trip(1)
        time.now = time.now + 1e6
        assert.equal("forced_open", breaker:state())
        breaker:disable()
        breaker:call(down)
        assert.equal("disabled", breaker:state())
        breaker:reset()
        assert.equal("closed", breaker:state())
        counts(breaker, 0, 1, 0)
    end)
end)
