local support = require("support")
local tripcoil = require("tripcoil")

local down, ok = support.down, support.ok

describe("listeners", function()
    it("hear each transition once, and so does the log", function()
        local breaker, time = support.breaker({ failure_threshold = 1 })
        local changes = support.events(breaker, "state")
        local log = support.log_of(function()
            breaker:call(down)
            time.now = time.now + 30
            breaker:stats()
            breaker:call(ok)
            breaker:reset()
        end)
        assert.same({
            { breaker = breaker, old = "closed", new = "open", reason = "failure_threshold", cause = "error" },
            { breaker = breaker, old = "open", new = "half_open", reason = "cooldown", cause = "error" },
            { breaker = breaker, old = "half_open", new = "closed", reason = "recovered" },
        }, changes)
        assert.equal(3, #log)
        assert.equal('tripcoil: breaker "test": closed -> open (failure_threshold); caused by error\n', log[1])
    end)

    it("are told by the log when an opening is only in shadow", function()
        local log = support.log_of(function()
            tripcoil.new("dry", { shadow = true }):trip()
        end)
        assert.same({ 'tripcoil: breaker "dry": closed -> open (trip); in shadow\n' }, log)
    end)

    it("hear successes, failures and rejections, but not ignored calls", function()
        local breaker = tripcoil.new("test", { failure_threshold = 1, ignore = "mine" })
        breaker:call(ok)
        local successes, failures = support.events(breaker, "success"), support.events(breaker, "failure")
        local rejections = support.events(breaker, "rejected")
        breaker:call(ok)
        breaker:acquire():record(nil, "mine")
        breaker:call(down)
        local _, _, retry_after = breaker:call(ok)
        assert.same({ { breaker = breaker } }, successes)
        assert.same({ { breaker = breaker, error = "down" } }, failures)
        local rejection = { breaker = breaker, error = "circuit open", retry_after = retry_after, cause = "error" }
        assert.same({ rejection }, rejections)
    end)

    it("hear of a success that opens the breaker", function()
        local breaker = tripcoil.new("test", { min_calls = 2 })
        local changes = support.events(breaker, "state")
        breaker:call(down)
        assert.same({ "ok" }, { breaker:call(ok) })
        assert.equal("open", changes[1].new)
    end)

    it("unsubscribe one subscription, also while they run", function()
        local breaker, heard = tripcoil.new("test"), 0
        local function count()
            heard = heard + 1
        end
        local unsubscribe
        breaker:on("success", function()
            unsubscribe()
        end)
        unsubscribe = breaker:on("success", count)
        breaker:on("success", count)
        breaker:call(ok)
        breaker:call(ok)
        assert.equal(3, heard)
    end)

    it("that raise are reported, and stop neither the trip nor each other", function()
        local breaker = tripcoil.new("test", { failure_threshold = 1 })
        breaker:on("state", function()
            error(setmetatable({}, { __tostring = error }))
        end)
        local changes = support.events(breaker, "state")
        local log = support.log_of(function()
            assert.same({ nil, "down" }, { breaker:call(down) })
        end)
        assert.same({ "open", 1 }, { breaker:state(), #changes })
        assert.equal('tripcoil: breaker "test" has a listener that raised a table\n', log[2])
    end)

    it("may read, reset and call the breaker", function()
        local breaker, seen = tripcoil.new("test", { failure_threshold = 1 }), {}
        breaker:on("state", function()
            seen[#seen + 1] = breaker:stats().state
            breaker:reset()
            breaker:call(ok)
        end)
        breaker:call(down)
        assert.same({ "open", "closed" }, seen)
        support.counts(breaker, 2, 1, 0)
    end)

    it("may drop the last reference to the breaker", function()
        local holder = { tripcoil.new("test", { failure_threshold = 1 }) }
        holder[1]:on("failure", function(event)
            holder[1], event.breaker = nil, nil
            support.collect()
        end)
        local changes = support.events(holder[1], "state")
        assert.same({ nil, "down" }, { holder[1]:call(down) })
        assert.equal("open", changes[1].breaker:state())
    end)

    it("run on the calling coroutine, and may yield", function()
        local breaker = tripcoil.new("test", { min_calls = 2 })
        coroutine.wrap(function()
            breaker:on("state", function()
                coroutine.yield((coroutine.running()))
            end)
            breaker:call(down)
        end)()
        support.collect()
        local caller = coroutine.create(function()
            return breaker:call(ok)
        end)
        assert.same({ true, caller }, { coroutine.resume(caller) })
        assert.same({ true, "ok" }, { coroutine.resume(caller) })
    end)

    it("are checked when subscribing", function()
        local breaker = tripcoil.new("test")
        support.refuses('not "open"', breaker.on, breaker, "open", ok)
        support.refuses("listener must be a function", breaker.on, breaker, "state")
    end)

    it("see names escaped in the log", function()
        local log = support.log_of(function()
            tripcoil.new("a\nb\27[31m%s"):trip()
        end)
        assert.matches("^[^%c]*%%s[^%c]*\n$", log[1])
    end)
end)
