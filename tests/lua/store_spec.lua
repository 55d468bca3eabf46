local support = require("support")
local tripcoil = require("tripcoil")

local down, ok, refuses = support.down, support.ok, support.refuses

describe("a store", function()
    it("shares a breaker with other processes, which do not reset it", function()
        local path = support.folder(finally) .. "/store"
        local breaker = tripcoil.new("api", { store = path, failure_threshold = 3 })
        local changes = support.events(breaker, "state")
        breaker:call(down)
        for _ = 1, 2 do
            support.process(([[
                local breaker = require("tripcoil").new("api", { store = %q, failure_threshold = 3 })
                breaker:acquire():fail()
            ]]):format(path))
        end
        assert.equal("circuit open", select(2, breaker:call(ok)))
        assert.same({}, changes)
    end)

    it("forgets a name that is removed, and lists it again at a handle's next call", function()
        local store = tripcoil.store(support.folder(finally) .. "/store", { capacity = 1 })
        local old = tripcoil.new("old", { store = store })
        old:call(down)
        old:force_open()
        assert.same({ true }, { store:remove("old") })
        assert.matches('no breaker named "old"', select(2, store:remove("old")))
        tripcoil.new("new", { store = store }):trip()
        assert.same({ "new" }, store:names())
        old:call(ok)
        support.counts(old, 1, 0, 0)
        assert.same({ "new", "old" }, store:names())
    end)

    it("is not used up by passing keys or hosts, and its metrics drop the hosts that left", function()
        local store = tripcoil.store(support.folder(finally) .. "/store", { capacity = 16 })
        local tenants = tripcoil.group("tenants", { store = store, max_size = 5 })
        local pods = tripcoil.pool("pods", { "pod0" }, { store = store })
        for n = 1, 200 do
            tenants:get("tenant" .. n):call(ok)
            pods:set_hosts({ "pod" .. n })
        end
        tenants:get("tenant200"):trip()
        assert.equal("open", store:get("tenants[tenant200]"):state())
        local metrics = tripcoil.prometheus()
        assert.truthy(metrics:find("pods[pod200]", 1, true))
        assert.falsy(metrics:find("pods[pod199]", 1, true))
    end)

    it("gets back the bulkhead place of a killed process", function()
        local path = support.folder(finally) .. "/store"
        local breaker = tripcoil.new("api", { store = path, max_concurrent = 1 })
        local script = ("require('tripcoil').new('api', { store = '%s', max_concurrent = 1 })"):format(path)
            .. ":call(function() print('in') io.stdout:flush() require('socket').sleep(60) end)"
        local child = io.popen(('echo $$; exec %s -e "%s"'):format(support.interpreter, script))
        local pid = child:read()
        assert.equal("in", child:read())
        local _, err = breaker:call(ok)
        support.tool("kill -9 " .. pid)
        child:close()
        assert.equal("too many calls", err)
        local deadline = os.time() + 20
        while not breaker:call(ok) and os.time() < deadline do
            require("socket").sleep(0.01)
        end
        support.counts(breaker, 1, 0, 0)
    end)

    it("is one object for a file, and is what settings show", function()
        local folder = support.folder(finally)
        local store = tripcoil.store(folder .. "/store")
        assert.equal(store, tripcoil.store(folder .. "/./store"))
        assert.equal(store, tripcoil.new("api", { store = folder .. "/store" }).settings.store)
    end)

    it("lists its breakers, and attaches with their newest settings", function()
        local store = tripcoil.store(support.folder(finally) .. "/store")
        tripcoil.new("b", { store = store, cooldown = 1 })
        local newest = tripcoil.new("b", { store = store, cooldown = 2, max_concurrent = 1 })
        tripcoil.new("a", { store = store })
        assert.same({ "a", "b" }, store:names())

        local attached = store:get("b")
        assert.same(newest.settings, attached.settings)
        assert.equal("too many calls", select(2, attached:call(newest.call, newest, ok)))
        attached:trip()
        assert.equal("open", newest:state())

        local missing, err = store:get("c")
        assert.is_nil(missing)
        support.contains(err, '"c"')
    end)

    it("lets a call ride on the probe of another handle", function()
        local settings = { store = support.folder(finally) .. "/store" }
        local outer, inner = tripcoil.new("api", settings), tripcoil.new("api", settings)
        outer:trip(0)
        assert.equal("ok", outer:call(inner.call, inner, ok))
        support.counts(inner, 1, 0, 0)
    end)

    it("takes a capacity, a mode and a group", function()
        local path = support.folder(finally) .. "/store"
        local group = tonumber((support.tool("id -g")))
        local store = tripcoil.store(path, { capacity = 1, mode = tonumber("660", 8), unix_group = group })
        assert.equal("660 " .. group .. "\n", support.tool("stat -c '%a %g' " .. path))
        local first, second = tripcoil.new("a", { store = store }), nil
        support.contains(support.log_of(function()
            second = tripcoil.new("b", { store = store })
        end)[1], "is full")
        assert.same({ 1 }, { second:stats().unshared, first:stats().unshared })
        support.contains(tripcoil.prometheus(), 'tripcoil_unshared{breaker="b"} 1')
    end)

    it("refuses bad input, naming the cause, and creates or changes nothing", function()
        local folder = support.folder(finally)
        support.write(folder .. "/foreign", "not a store")
        refuses(folder .. "/foreign", tripcoil.store, folder .. "/foreign")
        refuses("No such file", tripcoil.store, folder .. "/missing/store")
        refuses("zero byte", tripcoil.store, folder .. "/a\0b")
        refuses("path must be a string", tripcoil.store)
        refuses("capacity must be", tripcoil.store, folder .. "/new", { capacity = 0 })
        refuses("mode must be", tripcoil.store, folder .. "/new", { mode = 660 })
        refuses("unix_group must be", tripcoil.store, folder .. "/new", { unix_group = {} })
        refuses("store must be a path or a store", tripcoil.new, "x", { store = {} })
        refuses("clock cannot be used", tripcoil.new, "x", { store = folder .. "/new", clock = os.clock })
        refuses("errors takes", tripcoil.new, "x", { store = folder .. "/new", errors = 5 })
        assert.equal("not a store", support.tool("cat " .. folder .. "/*"))
    end)
end)
