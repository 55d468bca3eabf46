rockspec_format = "3.0"
package = "tripcoil"
version = "0.1.0-1"

-- For `luarocks make`, which builds the tree that it is run in.
source = { url = "." }

description = {
    summary = "A circuit breaker with a C core, for Lua 5.4, LuaJIT and OpenResty",
    license = "MIT",
}

supported_platforms = { "linux" }

-- To LuaRocks, LuaJIT is Lua 5.1.
dependencies = { "lua >= 5.1, ~= 5.2, ~= 5.3, < 5.5" }

-- One command compiles straight into the rock. The builtin back end would leave a library in the
-- tree, where one interpreter finds the other's. The library is never unloaded, because nginx and
-- fork() may still hold its handlers when a Lua state closes.
build = {
    type = "command",
    install_command = 'mkdir -p "$(LIBDIR)/tripcoil" && $(CC) $(CFLAGS) -std=gnu11 -fvisibility=hidden'
        .. ' -fno-plt -Icore -I"$(LUA_INCDIR)" core/*.c lua/ext/*.c $(LIBFLAG) -Wl,-z,nodelete -pthread -lm'
        .. ' -o "$(LIBDIR)/tripcoil/native.so"',
    copy_directories = {},
    install = {
        lua = {
            tripcoil = "lua/tripcoil/init.lua",
            ["tripcoil.admission"] = "lua/tripcoil/admission.lua",
            ["tripcoil.breaker"] = "lua/tripcoil/breaker.lua",
            ["tripcoil.call"] = "lua/tripcoil/call.lua",
            ["tripcoil.check"] = "lua/tripcoil/check.lua",
            ["tripcoil.clock"] = "lua/tripcoil/clock.lua",
            ["tripcoil.config"] = "lua/tripcoil/config.lua",
            ["tripcoil.core"] = "lua/tripcoil/core.lua",
            ["tripcoil.events"] = "lua/tripcoil/events.lua",
            ["tripcoil.group"] = "lua/tripcoil/group.lua",
            ["tripcoil.log"] = "lua/tripcoil/log.lua",
            ["tripcoil.metrics"] = "lua/tripcoil/metrics.lua",
            ["tripcoil.outcome"] = "lua/tripcoil/outcome.lua",
            ["tripcoil.permit"] = "lua/tripcoil/permit.lua",
            ["tripcoil.pool"] = "lua/tripcoil/pool.lua",
            ["tripcoil.probes"] = "lua/tripcoil/probes.lua",
            ["tripcoil.request"] = "lua/tripcoil/request.lua",
            ["tripcoil.resty"] = "lua/tripcoil/resty.lua",
            ["tripcoil.slots"] = "lua/tripcoil/slots.lua",
            ["tripcoil.store"] = "lua/tripcoil/store.lua",
            ["tripcoil.timeout"] = "lua/tripcoil/timeout.lua",
            ["tripcoil.wrap"] = "lua/tripcoil/wrap.lua",
        },
    },
}
