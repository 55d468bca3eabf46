local support = require("support")

local function read_cases(path)
    local cases = {}
    for line in io.lines(path) do
        local name, rest = line:match("^case (%S+)(.*)")
        if name then
            local settings = {}
            for setting, value in rest:gmatch("(%S+)=(%S+)") do
                settings[setting] = tonumber(value) or value == "true"
            end
            cases[#cases + 1] = { name = name, settings = settings }
        elseif line:find("^%d") then
            table.insert(cases[#cases], line)
        end
    end
    return cases
end

-- Each starts a call, and returns a function that ends it, or nil if it was rejected.
local FRONTS = {
    permits = function(breaker)
        local permit = breaker:acquire()
        return permit and function(verdict)
            permit[verdict](permit)
        end
    end,
    calls = function(breaker)
        local resume = coroutine.wrap(function()
            return breaker:call(coroutine.yield, true)
        end)
        return resume() and function(verdict)
            resume(verdict == "succeed", verdict)
        end
    end,
}

local function replay(case, start)
    case.settings.ignore = "ignore"
    local breaker, time = support.breaker(case.settings)
    local running = {}
    for _, line in ipairs(case) do
        local ms, verb, id, expected = line:match("^(%d+) (%a+) (%S+) (%S+)$")
        time.now = tonumber(ms) / 1000
        if verb == "acquire" then
            running[id] = start(breaker)
            assert.equal(expected, running[id] and "admitted" or "rejected", line)
        else
            running[id](verb)
            assert.equal(expected, breaker:state(), line)
        end
    end
end

for path in support.tool("ls tests/traces/*.txt"):gmatch("[^\n]+") do
    describe(path, function()
        for _, case in ipairs(read_cases(path)) do
            it("agrees on " .. case.name, function()
                assert.is_true(#case > 0)
                replay(case, FRONTS.permits)
                replay(case, FRONTS.calls)
            end)
        end
    end)
end
