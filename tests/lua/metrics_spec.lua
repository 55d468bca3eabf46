local support = require("support")
local tripcoil = require("tripcoil")

local contains = support.contains

describe("prometheus()", function()
    it("passes #promtool with awkward names, and adds up two breakers of one name", function()
        local breakers = {}
        for i, name in ipairs({ 'a "quoted" \\ name', "two\nlines", "支付", "twin", "twin" }) do
            breakers[i] = tripcoil.new(name, { slow_call = 1 })
            breakers[i]:call(support.ok)
        end
        local path, text = support.folder(finally) .. "/metrics", tripcoil.prometheus()
        support.write(path, text)
        assert.equal("", support.tool("promtool check metrics < " .. path))
        contains(text, 'tripcoil_calls_total{breaker="twin",outcome="success"} 2\n')
        contains(text, 'tripcoil_state{breaker="two\\nlines",state="' .. breakers[2]:state() .. '"} 1\n')
    end)

    it("keeps the counts of a breaker that is collected while another of its name lives", function()
        local small, large = tripcoil.group("shops", { max_size = 1 }), tripcoil.group("shops")
        local member = large:get("a")
        member:call(support.ok)
        local line = 'tripcoil_calls_total{breaker="' .. member.name .. '",outcome="success"} %d\n'
        for calls = 2, 8, 2 do
            small:get("a"):call(support.ok)
            contains(tripcoil.prometheus(), line:format(calls))
            small:get("a"):call(support.ok)
            small:get("b")
            collectgarbage()
            collectgarbage()
        end
        contains(tripcoil.prometheus(), line:format(9))
        assert.equal(1, member:stats().successes)
    end)

    it("reads each breaker by its own clock", function()
        local settings, time = support.clocked()
        local breaker = tripcoil.new("clocked", settings)
        breaker:trip(10)
        time.now = time.now + 3
        contains(tripcoil.prometheus(), ('tripcoil_retry_after_seconds{breaker="%s"} 7\n'):format(breaker.name))
    end)

    it("reports every breaker in a store, once", function()
        local path = support.folder(finally) .. "/store"
        local handles = { tripcoil.new("here", { store = path }), tripcoil.new("here", { store = path }) }
        handles[1]:call(support.ok)
        support.process(("require('tripcoil').new('elsewhere', { store = %q }):acquire():fail()"):format(path))
        local text = tripcoil.prometheus()
        contains(text, 'tripcoil_calls_total{breaker="elsewhere",outcome="failure"} 1\n')
        contains(text, ('tripcoil_calls_total{breaker="%s",outcome="success"} 1\n'):format(handles[2].name))
    end)

    it("leaves out a damaged breaker, with a warning, and reports the others", function()
        local folder = support.folder(finally)
        local output = support.process(([[
            local tripcoil, whole, copy = require("tripcoil"), %q, %q
            tripcoil.new("damaged", { store = whole, cooldown = 12.25 })
            tripcoil.new("sound", { store = whole })
            -- The last bytes of the double 12.25 become those of 12.5.
            local image = io.open(whole, "rb"):read("*a"):gsub("\128%%(@", "\0)@")
            local file = io.open(copy, "wb")
            file:write(image)
            file:close()
            collectgarbage()
            collectgarbage()
            local store = tripcoil.store(copy)
            io.write(tripcoil.prometheus(), #store:names(), " names")
        ]]):format(folder .. "/whole", folder .. "/copy"))
        contains(output, 'metrics leave out the breaker "damaged"')
        contains(output, 'tripcoil_opened_total{breaker="sound"} 0\n')
        assert.not_matches('breaker="damaged"', output)
    end)

    it("has no samples without breakers", function()
        assert.not_matches("breaker=", support.process("io.write(require('tripcoil').prometheus())"))
    end)
end)
