local support = require("support")

describe("the rock", function()
    it("builds outside the checkout, without Python, and leaves the sources clean #build #slow", function()
        local folder, version = support.folder(finally) .. "/a b", _VERSION:sub(5)
        local output = support.tool(([[
            set -e
            mkdir "@" "@/source"
            cp -r core lua LICENSE tripcoil-*.rockspec "@/source"
            cd "@/source"
            find . | sort > ../before
            luarocks --lua-version VERSION --tree ../tree make CFLAGS="-O0 -fPIC" >/dev/null 2>&1
            find . | sort | diff ../before -
            cd ../tree
            diff -r ../source/lua/tripcoil share/lua/VERSION/tripcoil || true
            nm -D --defined-only lib/lua/VERSION/tripcoil/internal/native.so | cut -d ' ' -f 3
            export LUA_PATH='share/lua/VERSION/?.lua' LUA_CPATH='lib/lua/VERSION/?.so'
            LUAPROGRAM -e 'print(require("tripcoil").new("test"):call(tostring, "called"))'
        ]]):gsub("@", folder):gsub("VERSION", version):gsub("LUAPROGRAM", support.interpreter))
        assert.equal("Only in ../source/lua/tripcoil: init.lua\nluaopen_tripcoil_internal_native\ncalled\n", output)
    end)

    it("names each folder of the core for Windows, where it cannot match them", function()
        local rockspec = support.tool("cat *.rockspec")
        for folder in support.tool("ls -d core/*/ core/*/*/ | grep -v /os/"):gmatch("%S+") do
            support.contains(rockspec, " " .. folder .. "*.c")
        end
    end)

    it("has the version of the module", function()
        support.contains(support.tool("ls *.rockspec"), "tripcoil-" .. require("tripcoil")._VERSION .. "-")
    end)

    it("refuses a C module of another version", function()
        local output = support.process([[
            require("tripcoil.internal.native").VERSION = "0.0.1"
            print(pcall(require, "tripcoil"))
        ]])
        assert.matches("^false.*C module in this process is version 0%.0%.1; restart", output)
    end)

    it("sets no globals, and refuses tripcoil.resty outside nginx", function()
        local output = support.process([[
            setmetatable(_G, { __index = error, __newindex = error })
            print(require("tripcoil").new("test"):call(tostring, "called"), pcall(require, "tripcoil.resty"))
        ]])
        assert.equal("called\tfalse\ttripcoil: tripcoil.resty needs nginx's HTTP Lua module\n", output)
    end)
end)
