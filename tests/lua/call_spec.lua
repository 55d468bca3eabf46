local support = require("support")
local tripcoil = require("tripcoil")

local counts, down, ok, pack = support.counts, support.down, support.ok, support.pack

local function echo(...)
    return ...
end

local FRONTS = {
    call = function(breaker, fn, ...)
        return breaker:call(fn, ...)
    end,
    wrap = function(breaker, fn, ...)
        return breaker:wrap(fn)(...)
    end,
    ["wrap with a fallback"] = function(breaker, fn, ...)
        return breaker:wrap(fn, { fallback = error })(...)
    end,
    track = function(breaker, fn, ...)
        return breaker:track(function(_, ...)
            return fn(...)
        end, ...)
    end,
}

for name, guard in pairs(FRONTS) do
    describe(name, function()
        local breaker

        -- A breaker's first call makes its holder; the later ones take the shortcut.
        before_each(function()
            breaker = tripcoil.new("test", { failure_threshold = 3 })
            breaker:acquire():ignore()
        end)

        it("passes all arguments and results, trailing nils too", function()
            assert.same(pack(1, nil, 3, nil, nil), pack(guard(breaker, echo, 1, nil, 3, nil, nil)))
            assert.same(pack(), pack(guard(breaker, echo)))
            assert.same(pack(nil, "down", nil), pack(guard(breaker, echo, nil, "down", nil)))
            counts(breaker, 2, 1, 1)
        end)

        it("passes thousands of results", function()
            assert.equal(3000, select("#", guard(breaker, string.byte, ("x"):rep(3000), 1, -1)))
        end)

        it("counts nil or false as a failure only with an error", function()
            guard(breaker, echo, nil)
            guard(breaker, echo, false)
            guard(breaker, echo, false, nil, "later")
            guard(breaker, echo, true, "warning")
            counts(breaker, 4, 0, 1)
            guard(breaker, echo, false, "down")
            guard(breaker, echo, nil, false)
            counts(breaker, 4, 2, 1)
        end)

        it("raises the call's own error, also from the call that trips", function()
            local object = {}
            assert.same(pack(false, "plain"), pack(pcall(guard, breaker, error, "plain", 0)))
            assert.same(pack(false, nil), pack(pcall(guard, breaker, error, nil)))
            assert.equal(object, select(2, pcall(guard, breaker, error, object)))
            assert.equal("open", breaker:state())
        end)

        it("lets the function yield, and counts how it ends", function()
            local function ask(question)
                local answer, err = coroutine.yield(question)
                return answer or error(err), nil
            end
            local function protected(...)
                return pcall(...)
            end
            local first, second = coroutine.wrap(protected), coroutine.wrap(protected)
            assert.equal("one", first(guard, breaker, ask, "one"))
            assert.equal("two", second(guard, breaker, ask, "two"))
            counts(breaker, 0, 0, 1)
            assert.same(pack(true, "answer", nil), pack(first("answer", nil)))
            assert.is_false((second(nil, "down")))
            counts(breaker, 1, 1, 1)
        end)

        it("takes a callable table", function()
            assert.equal("ok", guard(breaker, setmetatable({}, { __call = ok })))
        end)
    end)
end

describe("a rejection", function()
    it("gives the reason and the time left, and does not run the function", function()
        local breaker, time = support.breaker({ failure_threshold = 1, cooldown = 10 })
        breaker:call(down)
        time.now = time.now + 4
        local expected = pack(nil, "circuit open", 6)
        assert.same(expected, pack(breaker:call(error)))
        assert.same(expected, pack(breaker:wrap(error)()))
        assert.same(expected, pack(breaker:track(error)))
        assert.same(expected, pack(breaker:acquire()))
        assert.equal(4, breaker:stats().rejected)
    end)

    it("has no time while forced open", function()
        local breaker = tripcoil.new("test", { adaptive = false })
        breaker:call(ok)
        breaker:force_open()
        assert.same(pack(nil, "circuit open", nil), pack(breaker:call(error)))
    end)
end)

describe("a mistake in a call", function()
    it("is refused, and is not counted", function()
        local breaker = tripcoil.new("test")
        breaker:call(ok)
        support.refuses("must be a function, not nil", breaker.call, breaker, nil)
        support.refuses("must be a function, not 5", breaker.wrap, breaker, 5)
        support.refuses('must be a function, not "f"', breaker.track, breaker, "f")
        support.refuses("expected a tripcoil.Breaker before ':'", breaker.call, ok)
        support.refuses("expected a tripcoil.Breaker before ':'", breaker.call, { io.stdout, 1 }, ok)
        support.refuses("expected a tripcoil.Breaker before ':'", breaker.stats)
        counts(breaker, 1, 0, 0)
    end)

    it("of endless recursion is an error, not a crash", function()
        local breaker = tripcoil.new("test", { errors = "never" })
        local function recurse()
            return (breaker:call(recurse))
        end
        support.refuses("overflow", recurse)
        assert.equal("ok", breaker:call(ok))
    end)
end)

describe("a fallback", function()
    local function fallback(...)
        return "fallback", ...
    end

    it("answers a rejection, with the error and the call's arguments", function()
        local breaker = tripcoil.new("test", { failure_threshold = 1 })
        local guarded = breaker:wrap(down, { fallback = fallback })
        assert.same(pack(nil, "down"), pack(guarded("user")))
        assert.same(pack("fallback", "circuit open", "user", nil), pack(guarded("user", nil)))
    end)

    it("on failure answers only the errors that count", function()
        local breaker = tripcoil.new("test", {
            errors = "down",
            ignore = "mine",
            is_failure = function(result)
                return result == 500
            end,
        })
        local options = { fallback = fallback, fallback_on_failure = true }
        local returns, raises = breaker:wrap(echo, options), breaker:wrap(error, options)
        assert.same(pack("fallback", "down", nil, "down"), pack(returns(nil, "down")))
        assert.same(pack("fallback", "down", "down", 0), pack(raises("down", 0)))
        assert.same(pack(nil, "mine"), pack(returns(nil, "mine")))
        assert.equal(500, returns(500))
        support.refuses("not found", raises, "not found")
        counts(breaker, 1, 3, 1)
    end)

    it("that raises reaches the caller, and is not counted", function()
        local breaker = tripcoil.new("test")
        support.refuses("down", breaker:wrap(down, { fallback = error, fallback_on_failure = true }))
        counts(breaker, 0, 1, 0)
    end)

    it("is checked when wrapping", function()
        local breaker = tripcoil.new("test")
        support.refuses('no option "fallbak"', breaker.wrap, breaker, ok, { fallbak = ok })
        support.refuses("fallback must be a function", breaker.wrap, breaker, ok, { fallback = {} })
        support.refuses("no effect without fallback", breaker.wrap, breaker, ok, { fallback_on_failure = true })
        support.refuses("options must be a table", breaker.wrap, breaker, ok, ok)
    end)
end)

describe("a timeout outside OpenResty", function()
    it("is refused, with what to do instead", function()
        local breaker = tripcoil.new("test")
        support.refuses("client's own timeout instead, and slow_call", breaker.wrap, breaker, ok, { timeout = 1 })
        support.refuses("timeout must be a number of seconds", breaker.wrap, breaker, ok, { timeout = -1 })
    end)
end)

describe("shadow mode", function()
    it("counts and announces a rejection, but runs the call unrecorded and without its fallback", function()
        local breaker = tripcoil.new("test", { failure_threshold = 1, shadow = true })
        local rejections = support.events(breaker, "rejected")
        breaker:call(down)
        assert.equal("ok", breaker:call(ok))
        assert.equal("ok", breaker:track(ok))
        assert.same(pack(nil, "down"), pack(breaker:wrap(down, { fallback = error, fallback_on_failure = true })()))
        breaker:acquire():fail()
        assert.equal(4, #rejections)
        assert.equal(4, breaker:stats().rejected)
        counts(breaker, 0, 1, 0)
    end)
end)
