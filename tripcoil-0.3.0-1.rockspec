rockspec_format = "3.0"
package = "tripcoil"
version = "0.3.0-1"

-- For `luarocks make`, which builds the tree that it is run in. `make rock` puts a git URL here.
source = { url = "." }

description = {
    summary = "A circuit breaker with a C core, for Lua 5.3 to 5.5, LuaJIT and OpenResty",
    license = "MIT",
}

supported_platforms = { "linux", "macosx", "windows" }

-- To LuaRocks, LuaJIT is Lua 5.1.
dependencies = { "lua >= 5.1, ~= 5.2, < 5.6" }

-- One command compiles straight into the rock. The builtin back end has no compiler flags, and would
-- leave a library in the tree, where one interpreter finds the other's.
local function on_unix(system, flags)
    return {
        install_command = 'mkdir -p "$(LIBDIR)/tripcoil/internal" && $(CC) $(CFLAGS) -std=gnu11 -fvisibility=hidden'
            .. ' -Icore -I"$(LUA_INCDIR)" core/*/*.c core/os/posix/*.c core/os/' .. system
            .. "/*.c lua/ext/*.c " .. flags .. ' $(LIBFLAG) -o "$(LIBDIR)/tripcoil/internal/native.so"',
    }
end

-- Compilers there expand a wildcard only in a file's name.
local function on_windows(flags, link)
    return {
        build_command = "$(CC) $(CFLAGS) " .. flags .. ' -Icore -I"$(LUA_INCDIR)" core/breaker/*.c core/fleet/*.c'
            .. " core/circuit/*.c core/members/*.c core/metrics/*.c core/os/windows/*.c core/store/*.c core/values/*.c"
            .. ' lua/ext/*.c "$(LUA_LIBDIR)/$(LUALIB)" ' .. link,
        install = { lib = { ["tripcoil.internal.native"] = "native.dll" } },
    }
end

build = {
    type = "command",
    platforms = {
        linux = on_unix("linux", "-fno-plt -pthread -lm -ldl"),
        macosx = on_unix("macos", "-mmacosx-version-min=11.0"),
        win32 = on_windows("/std:c11 /experimental:c11atomics /utf-8", "advapi32.lib bcrypt.lib /LD /Fenative.dll"),
        mingw32 = on_windows("-std=gnu11", "$(LIBFLAG) -static-libgcc -ladvapi32 -lbcrypt -o native.dll"),
    },
    copy_directories = {},
    install = {
        lua = {
            tripcoil = "lua/tripcoil/init.lua",
            ["tripcoil.resty"] = "lua/tripcoil/resty.lua",
            ["tripcoil.handlers"] = "lua/tripcoil/handlers.conf",
            ["tripcoil.testing"] = "lua/tripcoil/testing.lua",
            ["tripcoil.internal.admission"] = "lua/tripcoil/internal/admission.lua",
            ["tripcoil.internal.breaker"] = "lua/tripcoil/internal/breaker.lua",
            ["tripcoil.internal.call"] = "lua/tripcoil/internal/call.lua",
            ["tripcoil.internal.cause"] = "lua/tripcoil/internal/cause.lua",
            ["tripcoil.internal.check"] = "lua/tripcoil/internal/check.lua",
            ["tripcoil.internal.clock"] = "lua/tripcoil/internal/clock.lua",
            ["tripcoil.internal.settings"] = "lua/tripcoil/internal/settings.lua",
            ["tripcoil.internal.core"] = "lua/tripcoil/internal/core.lua",
            ["tripcoil.internal.events"] = "lua/tripcoil/internal/events.lua",
            ["tripcoil.internal.group"] = "lua/tripcoil/internal/group.lua",
            ["tripcoil.internal.log"] = "lua/tripcoil/internal/log.lua",
            ["tripcoil.internal.member"] = "lua/tripcoil/internal/member.lua",
            ["tripcoil.internal.metrics"] = "lua/tripcoil/internal/metrics.lua",
            ["tripcoil.internal.outcome"] = "lua/tripcoil/internal/outcome.lua",
            ["tripcoil.internal.permit"] = "lua/tripcoil/internal/permit.lua",
            ["tripcoil.internal.pool"] = "lua/tripcoil/internal/pool.lua",
            ["tripcoil.internal.probes"] = "lua/tripcoil/internal/probes.lua",
            ["tripcoil.internal.request"] = "lua/tripcoil/internal/request.lua",
            ["tripcoil.internal.holders"] = "lua/tripcoil/internal/holders.lua",
            ["tripcoil.internal.resty.address"] = "lua/tripcoil/internal/resty/address.lua",
            ["tripcoil.internal.resty.balancer"] = "lua/tripcoil/internal/resty/balancer.lua",
            ["tripcoil.internal.resty.check_plan"] = "lua/tripcoil/internal/resty/check_plan.lua",
            ["tripcoil.internal.resty.checker"] = "lua/tripcoil/internal/resty/checker.lua",
            ["tripcoil.internal.resty.clients"] = "lua/tripcoil/internal/resty/clients.lua",
            ["tripcoil.internal.resty.exchange"] = "lua/tripcoil/internal/resty/exchange.lua",
            ["tripcoil.internal.resty.guard"] = "lua/tripcoil/internal/resty/guard.lua",
            ["tripcoil.internal.resty.health"] = "lua/tripcoil/internal/resty/health.lua",
            ["tripcoil.internal.resty.proxied_call"] = "lua/tripcoil/internal/resty/proxied_call.lua",
            ["tripcoil.internal.resty.proxy"] = "lua/tripcoil/internal/resty/proxy.lua",
            ["tripcoil.internal.resty.rules"] = "lua/tripcoil/internal/resty/rules.lua",
            ["tripcoil.internal.store"] = "lua/tripcoil/internal/store.lua",
            ["tripcoil.internal.timeout"] = "lua/tripcoil/internal/timeout.lua",
            ["tripcoil.internal.wrap"] = "lua/tripcoil/internal/wrap.lua",
        },
    },
}
