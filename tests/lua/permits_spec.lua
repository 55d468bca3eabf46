local support = require("support")
local tripcoil = require("tripcoil")

local counts, ok = support.counts, support.ok

describe("a bare permit", function()
    it("records its first verdict at once, and no other", function()
        local breaker = tripcoil.new("test")
        for _, verdict in ipairs({ "succeed", "fail", "ignore" }) do
            local permit = breaker:acquire()
            permit[verdict](permit)
            permit:fail()
            permit:record("ok")
        end
        counts(breaker, 1, 1, 1)
    end)

    it("cannot touch the call that comes after it", function()
        local breaker = tripcoil.new("test")
        local stale = breaker:acquire()
        stale:succeed()
        breaker:call(stale.fail, stale)
        counts(breaker, 2, 0, 0)
    end)

    it("counts as nothing when it is dropped", function()
        local breaker = tripcoil.new("test", { max_concurrent = 1 })
        coroutine.wrap(function()
            breaker:acquire()
        end)()
        support.collect()
        assert.equal("ok", breaker:call(ok))
        counts(breaker, 1, 0, 1)
    end)

    it("outlives every other reference to its breaker", function()
        local permit, failures
        coroutine.wrap(function()
            local breaker = tripcoil.new("test")
            permit, failures = breaker:acquire(), support.events(breaker, "failure")
        end)()
        support.collect()
        permit:fail()
        assert.equal(1, #failures)
    end)

    it("refuses a call with a dot", function()
        support.refuses("expected a tripcoil.Permit", tripcoil.new("test"):acquire().fail)
    end)
end)

describe("a tracker", function()
    it("keeps its first verdict until the call ends, whatever follows", function()
        local breaker = tripcoil.new("test")
        assert.equal("partial", breaker:track(function(call, value)
            call:fail()
            call:succeed()
            counts(breaker, 0, 0, 0)
            return value
        end, "partial"))
        support.refuses("later", breaker.track, breaker, function(call)
            call:succeed()
            error("later")
        end)
        breaker:track(function(call)
            call:ignore()
            return nil, "down"
        end)
        breaker:track(function(call)
            call:record(nil, "down")
        end)
        counts(breaker, 1, 2, 1)
    end)

    it("does nothing after its call", function()
        local breaker = tripcoil.new("test")
        local escaped = breaker:track(function(call)
            return call
        end)
        breaker:call(escaped.fail, escaped)
        counts(breaker, 2, 0, 0)
    end)
end)

if _VERSION >= "Lua 5.4" then
    describe("a permit marked <close>", function()
        local scoped = load("local breaker, body = ...; local permit <close> = breaker:acquire(); body(permit)")

        it("records how its block ended, unless it has a verdict", function()
            local breaker = tripcoil.new("test", { ignore = "mine" })
            scoped(breaker, ok)
            scoped(breaker, function(permit)
                permit:fail()
            end)
            for _, message in ipairs({ "down", "mine" }) do
                support.refuses(message, scoped, breaker, function()
                    error(message)
                end)
            end
            counts(breaker, 1, 2, 1)
        end)

        it("is cancelled when its coroutine is closed", function()
            local breaker, time = support.half_open({ slow_call = 1 })
            for _, case in ipairs({ { 0, "half_open" }, { 2, "open" } }) do
                local thread = coroutine.create(scoped)
                assert(coroutine.resume(thread, breaker, coroutine.yield))
                time.now = time.now + case[1]
                coroutine.close(thread)
                assert.equal(case[2], breaker:state())
            end
        end)
    end)
end

describe("fail(err)", function()
    it("keeps the error and its cause, in a permit and in a tracker", function()
        local breaker = support.breaker({ failure_threshold = 9 })
        local failures = support.events(breaker, "failure")
        breaker:acquire():fail("read: timeout")
        assert.equal("timeout", breaker:stats().last_error)
        breaker:track(function(call)
            call:fail(503)
        end)
        assert.equal("503", breaker:stats().last_error)
        assert.same({ "read: timeout", 503 }, { failures[1].error, failures[2].error })
    end)
end)
