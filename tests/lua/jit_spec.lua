if not package.loaded.jit then
    return
end

local support = require("support")

-- In a process of its own, since busted's hooks and earlier traces change what is compiled.
local function compile(settings, setup)
    return support.process(([[
        local breaker = require("tripcoil").new("test", %s)
        local function add(a, b)
            return a + b, "more"
        end
        %s
        local function loop(times)
            local sum = 0
            for i = 1, times do
                sum = sum + guarded(i, 1)
            end
            return sum
        end

        local ends, exits = {}, 0
        jit.attach(function(what, trace)
            ends[#ends + 1] = what == "stop" and require("jit.util").traceinfo(trace).linktype or nil
        end, "trace")
        loop(1000)
        jit.attach(function()
            exits = exits + 1
        end, "texit")

        -- Hooks do not run in compiled code.
        local interpreted = 0
        debug.sethook(function()
            interpreted = interpreted + 1
        end, "", 100)
        loop(100000)
        debug.sethook()
        io.write(table.concat(ends, " "), "; ", exits, " exits; ", interpreted * 100, " interpreted")
    ]]):format(settings, setup))
end

describe("LuaJIT", function()
    local CALL = "local function guarded(...) return breaker:call(add, ...) end"

    for name, case in pairs({
        call = { "{}", CALL },
        ["a call with every rule on"] = { "{ window = 9, slow_call = 9, max_concurrent = 9 }", CALL },
        wrap = { "{}", "local guarded = breaker:wrap(add)" },
        ["wrap with a fallback"] = { "{}", "local guarded = breaker:wrap(add, { fallback = add })" },
        ["a pool's call"] = {
            "{}",
            [[local pool = require("tripcoil").pool("p", { "a", "b", "c" })
            local function length(host, i) return #host + i end
            local function guarded(i) return (pool:call(length, i)) end]],
        },
    }) do
        it("keeps " .. name .. " inside a compiled loop", function()
            local report = compile(case[1], case[2])
            local exits, interpreted = report:match("(%d+) exits; (%d+) interpreted")
            assert.matches("loop", report)
            assert.not_matches("stitch", report)
            assert.is_true(tonumber(exits) < 100 and tonumber(interpreted) < 10000, report)
        end)
    end

    it("declares the functions that it calls as the C module does #build", function()
        local declaration = require("tripcoil.internal.core").HOT_DECLARATION
        local lines = {
            '#include "module.c"',
            "typedef " .. declaration .. " lua_side;",
            "typedef struct tripcoil_hot c_side;",
            '_Static_assert(sizeof(lua_side) == sizeof(c_side), "size");',
        }
        for name in declaration:gmatch("%(%*([%w_]+)%)") do
            lines[#lines + 1] = ([[
                _Static_assert(offsetof(lua_side, @) == offsetof(c_side, @), "the place of @");
                _Static_assert(__builtin_types_compatible_p(typeof(((lua_side *)0)->@), typeof(((c_side *)0)->@)),
                               "the type of @");
            ]]):gsub("@", name)
        end
        assert.is_true(#lines > 4)
        local path = support.folder(finally) .. "/declarations.c"
        support.write(path, table.concat(lines, "\n"))
        assert.equal("", support.tool("cc -fsyntax-only -Icore -Ilua/ext $(pkg-config --cflags luajit) " .. path))
    end)
end)
