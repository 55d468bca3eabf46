local support = require("support")
local tripcoil = require("tripcoil")

local function class(parent)
    local made = setmetatable({}, parent and { __index = parent })
    made.__index = made
    return made
end

--- How an error counts, which must be the same whether it is raised or returned.
local function verdict(settings, err)
    local breaker = tripcoil.new("test", settings)
    pcall(breaker.call, breaker, error, err, 0)
    breaker:call(function()
        return nil, err
    end)
    breaker:acquire():record(false, err)
    local stats = breaker:stats()
    return stats.successes == 3 and "success" or stats.failures == 3 and "failure" or stats.ignored == 3 and "nothing"
end

describe("filters", function()
    local Base = class()
    local Derived, Other = class(Base), class()

    it("count any error by default", function()
        assert.equal("failure", verdict({}, "anything"))
        assert.equal("failure", verdict({}, {}))
    end)

    it("match a class along the metatable and __index chain", function()
        assert.equal("failure", verdict({ errors = Base }, setmetatable({}, Derived)))
        assert.equal("failure", verdict({ errors = { Base } }, setmetatable({}, { __index = Derived })))
        assert.equal("failure", verdict({ errors = Base }, setmetatable({}, setmetatable({}, Base))))
        assert.equal("failure", verdict({ errors = getmetatable(io.stdout) }, io.stdout))
        assert.equal("success", verdict({ errors = Derived }, setmetatable({}, Base)))
        assert.equal("success", verdict({ errors = Base }, setmetatable({}, Other)))
    end)

    it("match a class that is an empty table, or the error itself", function()
        local Empty = {}
        assert.equal("failure", verdict({ errors = Empty }, setmetatable({}, Empty)))
        assert.equal("failure", verdict({ errors = Empty }, Empty))
        assert.equal("success", verdict({ errors = {} }, "anything"))
    end)

    it("end on a chain that loops", function()
        local a, b = {}, {}
        a.__index, b.__index = setmetatable(b, a), setmetatable(a, b)
        assert.equal("success", verdict({ errors = Base }, a))
    end)

    it("match a string as a plain part of a string error", function()
        assert.equal("failure", verdict({ errors = "time.out" }, "a time.out b"))
        assert.equal("success", verdict({ errors = "time.out" }, "time-out"))
        assert.equal("success", verdict({ errors = "1" }, { "1" }))
    end)

    it("ask predicates, and look into nested lists", function()
        local function is_server_error(err)
            return err.status >= 500
        end
        local settings = { errors = { Other, { { is_server_error } } } }
        assert.equal("failure", verdict(settings, { status = 503 }))
        assert.equal("success", verdict(settings, { status = 404 }))
    end)

    it("put ignore before errors", function()
        assert.equal("nothing", verdict({ errors = Base, ignore = Derived }, setmetatable({}, Derived)))
    end)

    it("ignore another breaker's rejection, unless errors names it", function()
        assert.equal("nothing", verdict({}, "circuit open"))
        assert.equal("nothing", verdict({ errors = "timeout" }, "app.lua:3: too many calls"))
        assert.equal("failure", verdict({ errors = "circuit open" }, "circuit open"))
        assert.equal("failure", verdict({}, "the server has too many calls"))
    end)

    it("know a rejection behind the positions that error and assert add", function()
        local inner = tripcoil.new("inner")
        inner:force_open()
        local _, raised = pcall(function()
            error(select(2, inner:call(support.ok)))
        end)
        assert.equal("nothing", verdict({}, raised))
        for _, position in ipairs({
            "a.lua:3: b/c.lua:14: ",
            '[string "local a = b: c()..."]:1: ',
            "content_by_lua(nginx.conf:40):2: ",
            "./bin/worker:7: ",
            "(command line):1: ",
        }) do
            assert.equal("nothing", verdict({}, position .. "circuit open"), position)
        end
    end)

    it("count a dependency's own error that ends like a rejection", function()
        for _, start in ipairs({
            "vendor said: ",
            "app.lua:3: vendor said: ",
            "vendor said: app.lua:3: ",
            "10.0.0.1:6379: ",
            "db.internal:5432: ",
            "http://vendor:80: ",
            ": ",
        }) do
            assert.equal("failure", verdict({}, start .. "too many calls"), start)
            assert.equal("failure", verdict({}, start .. "circuit open"), start)
        end
    end)

    it("show every return value to is_failure", function()
        local seen
        local breaker = tripcoil.new("test", {
            is_failure = function(...)
                seen = support.pack(...)
                return seen[2] == 503
            end,
        })
        for _, status in ipairs({ 200, 503 }) do
            breaker:call(function()
                return "body", status, nil
            end)
        end
        assert.same(support.pack("body", 503, nil), seen)
        support.counts(breaker, 1, 1, 0)
    end)

    it("that raise are reported, count a failure and leave the result alone", function()
        local function broken()
            error("broken\nfilter", 0)
        end
        local log = support.log_of(function()
            assert.equal("failure", verdict({ ignore = broken }, "down"))
            local breaker = tripcoil.new("test", { is_failure = broken, errors = broken })
            assert.equal("ok", breaker:call(support.ok))
            support.refuses("own", breaker.call, breaker, error, "own")
            support.counts(breaker, 0, 2, 0)
        end)
        assert.equal(5, #log)
        assert.matches('^tripcoil: breaker "test" has a filter that raised "broken\\[^\n]*filter"\n$', log[1])
    end)

    it("may use the breaker, and drop the last reference to it", function()
        local holder = {}
        holder.breaker = tripcoil.new("test", {
            errors = function()
                holder.breaker:call(support.ok)
                holder.breaker:reset()
                holder.breaker = nil
                support.collect()
                return true
            end,
        })
        local failures = support.events(holder.breaker, "failure")
        assert.same({ nil, "down" }, { holder.breaker:call(support.down) })
        support.counts(failures[1].breaker, 1, 1, 0)
    end)

    it("are checked at construction", function()
        local cycle = {}
        cycle[1] = cycle
        support.refuses("errors takes classes, strings and functions, not 5", tripcoil.new, "x", { errors = { 5 } })
        support.refuses('ignore takes classes, strings and functions, not ""', tripcoil.new, "x", { ignore = "" })
        support.refuses("without gaps", tripcoil.new, "x", { errors = { nil, "timeout" } })
        support.refuses("or cycles", tripcoil.new, "x", { errors = cycle })
        support.refuses("is_failure must be a function", tripcoil.new, "x", { is_failure = true })
    end)
end)

describe("a returned HTTP response", function()
    local function respond(status)
        return { status = status, headers = {} }
    end

    it("is judged by its status, and still returned", function()
        local breaker = support.breaker({ failure_threshold = 9 })
        for _, status in ipairs({ 200, 404, 429, 503 }) do
            assert.equal(status, breaker:call(respond, status).status)
            breaker:wrap(respond, { fallback = error, fallback_on_failure = true })(status)
            breaker:acquire():record(respond(status))
        end
        support.counts(breaker, 6, 3, 3)
        assert.equal("503", breaker:stats().last_error)
    end)

    it("needs headers and a real status", function()
        local breaker = support.breaker({ failure_threshold = 9 })
        breaker:call(select, 1, { status = 503 })
        for _, status in ipairs({ "503", 503.5, -1, 1e9, 0 / 0 }) do
            breaker:call(respond, status)
        end
        breaker:call(setmetatable, {}, { __index = error })
        support.counts(breaker, 7, 0, 0)
    end)

    it("is left to errors or is_failure if either is given", function()
        for _, settings in ipairs({ { errors = "timeout" }, { is_failure = function() end } }) do
            local breaker = support.breaker(settings)
            breaker:call(respond, 503)
            support.counts(breaker, 1, 0, 0)
        end
    end)
end)
