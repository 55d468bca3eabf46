-- The environment's variables, and what becomes of calls in shadow.

local support = require("support")
local tripcoil = require("tripcoil")

describe("the environment", function()
    local getenv, variables = os.getenv, nil

    before_each(function()
        variables = {}
        rawset(os, "getenv", function(name)
            return variables[name]
        end)
    end)

    after_each(function()
        rawset(os, "getenv", getenv)
    end)

    it("gives a store to whatever has neither one nor a clock", function()
        local path, settings = os.tmpname(), { share_hosts = true }
        os.remove(path)
        variables.TRIPCOIL_STORE = ('"%s"\r'):format(path)
        local kept = { tripcoil.new("a"), tripcoil.pool("p", { "x" }, settings), (support.breaker()) }
        assert.same({ "a", "p[x]" }, kept[1].settings.store:names())
        assert.same({ share_hosts = true }, settings)
        os.remove(path)
    end)

    it("refuses a wrong value with its cause", function()
        for name, value in pairs({ TRIPCOIL_SHADOW = "2", TRIPCOIL_DISABLED = "x", TRIPCOIL_STORE = "/missing/s" }) do
            variables = { [name] = value }
            local _, err = pcall(tripcoil.new, "a")
            assert.matches("^tripcoil: " .. name .. '.*"' .. value .. '"', err)
        end
    end)

    it("disables a breaker for good, though the store is broken", function()
        variables = { TRIPCOIL_DISABLED = "true", TRIPCOIL_STORE = "/missing/s" }
        local breaker = tripcoil.new("a")
        breaker:force_open()
        assert.same({ "ok", "disabled" }, { breaker:call(support.ok), breaker:state() })
    end)

    it("puts a breaker in shadow, where every way of calling is counted", function()
        variables.TRIPCOIL_SHADOW = "1"
        local breaker, time = support.breaker({ shadow = false })
        local function hang()
            time.now = time.now + 10
            return nil, "timeout"
        end
        breaker:force_open()
        breaker:call(support.ok)
        breaker:call(hang)
        breaker:track(hang)
        breaker:wrap(hang)()
        breaker:acquire():record(hang())
        local stats = breaker:stats()
        assert.same({ 4, 1, 40 }, { stats.shadow_failures, stats.shadow_successes, stats.shadow_failure_seconds })
        assert.same({ 5, 0 }, { stats.rejected, stats.failures })
    end)
end)
