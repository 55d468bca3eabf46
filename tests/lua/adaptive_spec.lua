local tripcoil = require("tripcoil")

describe("a breaker with no settings", function()
    local now, breaker

    local function work(seconds, ok)
        now = now + seconds
        assert(ok, "down")
        return true
    end

    local function open()
        for _ = 1, 100 do
            if breaker:state() == "closed" then
                pcall(breaker.call, breaker, work, 0.5, false)
            end
        end
    end

    before_each(function()
        now = 0
        breaker = tripcoil.new("test", {
            clock = function()
                return now
            end,
        })
        for _ = 1, 200 do
            breaker:call(work, 0.25, true)
        end
    end)

    it("explains each kind of rejection", function()
        local heard
        breaker:on("rejected", function(event)
            heard = event.explanation
        end)
        open()
        local usual = select(4, breaker:call(work))
        assert.matches("^usual latency 0.25 s, usual failure rate", usual)
        assert.equal(usual, select(4, breaker:acquire()))
        assert.equal(usual, select(4, breaker:track(work)))
        assert.equal(usual, select(4, breaker:wrap(work)()))
        assert.equal(usual, heard)
    end)

    it("says why it limits calls", function()
        open()
        now = now + 60
        breaker:call(work, 0.25, true)
        local permits = {}
        for i = 1, breaker:stats().limit do
            permits[i] = assert(breaker:acquire())
        end
        local _, err, _, explanation = breaker:acquire()
        assert.equal("too many calls", err)
        assert.matches("^limit " .. #permits .. " while the dependency is recovering, usual latency", explanation)
        assert.equal("recovering", breaker:stats().limit_reason)
    end)

    it("leaves the rejections of other breakers as they were", function()
        local fixed = tripcoil.new("fixed", { adaptive = false })
        fixed:trip()
        assert.equal(3, select("#", fixed:call(work)))
    end)
end)
