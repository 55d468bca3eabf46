local support = require("support")
local tripcoil = require("tripcoil")

local down, ok = support.down, support.ok

local function resident_kib()
    local file = assert(io.open("/proc/self/status"))
    local kib = tonumber(file:read("*a"):match("VmRSS:%s*(%d+)"))
    file:close()
    return kib
end

local function repeated(times, step)
    for i = 1, times do
        step(i)
    end
end

local function calls(settings, fn, prepare)
    return function()
        local breaker = tripcoil.new("test", settings)
        if prepare then
            prepare(breaker)
        end
        return function()
            pcall(breaker.call, breaker, fn, "raised", 0)
        end
    end
end

local function disable(breaker)
    breaker:disable()
end

local WITHOUT_GARBAGE = {
    successes = calls({}, ok),
    ["timed successes"] = calls({ window = 9, slow_call = 9, stall_threshold = 2, max_concurrent = 9 }, ok),
    ["returned errors"] = calls({ errors = { "down" } }, down, disable),
    ["raised errors"] = calls({}, error, disable),
    ["rejections under fixed rules"] = calls({ adaptive = false }, ok, function(breaker)
        breaker:trip(9999)
    end),
    ["wrapped calls"] = function()
        return tripcoil.new("test"):wrap(ok, { fallback = ok })
    end,
    ["nested calls"] = function()
        local breaker = tripcoil.new("test")
        return breaker:wrap(breaker:wrap(breaker:wrap(ok)))
    end,
}

local WITH_GARBAGE = {
    ["explained rejections"] = calls({}, ok, function(breaker)
        breaker:trip(9999)
    end),
    ["calls with a listener"] = calls({}, ok, function(breaker)
        breaker:on("success", ok)
    end),
    ["tracked calls"] = function()
        local breaker = tripcoil.new("test")
        return function()
            breaker:track(ok)
        end
    end,
    ["fallbacks on failure"] = function()
        local breaker = tripcoil.new("test")
        breaker:disable()
        return breaker:wrap(down, { fallback = ok, fallback_on_failure = true })
    end,
    ["ignored probes"] = calls({ ignore = "down" }, down, function(breaker)
        breaker:trip(0)
    end),
    ["dropped permits"] = function()
        local breaker = tripcoil.new("test")
        return function()
            breaker:acquire()
        end
    end,
    ["picks from a pool"] = function()
        local pool = tripcoil.pool("test", { "a", "b" })
        return function()
            pool:acquire():succeed()
        end
    end,
}

-- Lua counts its heap exactly, so a few calls show any growth there. What the C module allocates shows
-- only in the size of the process, which takes many.
for _, size in ipairs({
    { name = "20,000", calls = 20000 },
    { name = "a million #slow", calls = 1000000, shows_size = true },
}) do
    local function assert_flat(step, settle, heap_kib, process_kib)
        repeated(size.calls / 10, step)
        settle()
        local heap, resident = collectgarbage("count"), resident_kib()
        repeated(size.calls, function(i)
            step(size.calls + i)
        end)
        settle()
        assert.is_true(collectgarbage("count") - heap < heap_kib, "the Lua heap grew")
        assert.is_true(not size.shows_size or resident_kib() - resident < process_kib, "the process grew")
    end

    describe(size.name, function()
        for name, make in pairs(WITHOUT_GARBAGE) do
            it(name .. " make no garbage", function()
                finally(function()
                    collectgarbage("restart")
                end)
                assert_flat(make(), function()
                    collectgarbage("stop")
                end, 100, 4000)
            end)
        end

        for name, make in pairs(WITH_GARBAGE) do
            it(name .. " leak nothing", function()
                assert_flat(make(), support.collect, 200, 8000)
            end)
        end

        it("keys leave a group flat, and push out no open breaker", function()
            local group = tripcoil.group("test", { max_size = 100 })
            group:get("down"):force_open()
            assert_flat(function(i)
                group:get("key" .. i):call(ok)
            end, support.collect, 200, 8000)
            assert.same({ 100, "forced_open" }, { #group, group:get("down"):state() })
        end)
    end)
end

describe("a finalizer of the user's", function()
    it("can use an older breaker that is collected with it, and gets an error from a newer one", function()
        local output = support.process([[
            local tripcoil = require("tripcoil")
            local function on_collect(fn)
                local object = newproxy and newproxy(true) or setmetatable({}, { __gc = true })
                getmetatable(object).__gc = fn
                return object
            end
            local function use(holder)
                return function()
                    print(pcall(holder[1].call, holder[1], tostring, "ok"))
                end
            end
            collectgarbage("stop")
            coroutine.wrap(function()
                local finalized_first, finalized_last = {}, { tripcoil.new("test") }
                on_collect(use(finalized_first))
                finalized_first[1] = tripcoil.new("test")
                on_collect(use(finalized_last))
                finalized_first[1]:call(tostring, 1)
                finalized_last[1]:call(tostring, 1)
            end)()
            collectgarbage()
        ]])
        assert.equal("true\tok\nfalse\ttripcoil: used after it was collected\n", output)
    end)
end)
