local support = require("support")
local tripcoil = require("tripcoil")

describe("an embedder", function()
    it("can send the log to a function, and back", function()
        local lines = {}
        tripcoil.set_logger(function(level, line)
            lines[#lines + 1] = level .. " " .. line
        end)
        finally(function()
            tripcoil.set_logger(nil)
        end)
        local breaker = tripcoil.new("test")
        assert.same({}, support.log_of(function()
            breaker:force_open()
            breaker:reset()
        end))
        assert.same({
            'warning tripcoil: breaker "test": closed -> forced_open (force_open)',
            'notice tripcoil: breaker "test": forced_open -> closed (reset)',
        }, lines)

        tripcoil.set_logger(nil)
        assert.equal(1, #support.log_of(function()
            breaker:disable()
        end))
        support.refuses("the logger must be a function", tripcoil.set_logger, "file.log")
    end)

    it("loses no call to a logger that raises", function()
        tripcoil.set_logger(error)
        finally(function()
            tripcoil.set_logger(nil)
        end)
        assert.same({ nil, "down" }, { tripcoil.new("test", { failure_threshold = 1 }):call(support.down) })
    end)

    it("may leave out io, os, debug and coroutine", function()
        local output = support.process([[
            io, os, debug, coroutine = nil
            local breaker = require("tripcoil").new("test", { failure_threshold = 1, errors = { {}, "down" } })
            local fails = setmetatable({}, { __call = function() return nil, "down" end })
            breaker:call(function() return nil, {} end)
            print(breaker:call(fails))
            breaker:trip(0)
            print(breaker:call(breaker.call, breaker, tostring, "nested"), breaker:state())
        ]])
        assert.equal("nil\tdown\nnested\tclosed\n", output)
    end)
end)
